// The limits that docs/model-format.md states.
#pragma once

#include "kernels/common/base.hpp"

namespace hebbly::limits {

constexpr i64 kFileBytes = 4 << 20;
constexpr int kJsonDepth = 64;
constexpr int kBrackets = 64;          // nested in one expression
constexpr int kExpressionDepth = 256;  // operators applied one to the result of another
constexpr int kDefinitionDepth = 512;  // the same, through the names that an expression reads
constexpr int kStatementDepth = 32;    // if, repeat, blocks and parts within each other
constexpr int kStatements = 5000;      // with every block written out
constexpr int kTerms = 200000;         // in all expressions, with every part written out
constexpr int kNames = 5000;
constexpr i64 kUnits = 1 << 24;  // float32 holds every unit's index exactly
constexpr i64 kPatchSide = 64;
constexpr i64 kLayers = 64;
constexpr i64 kTableRows = 1'000'000'000;
constexpr i64 kIterations = 1'000'000'000;  // of a repeat, and of all phases together
constexpr i64 kSteps = 1'000'000'000'000;
constexpr i64 kListedSynapses = 4'000'000'000;  // of one sparse projection
constexpr i64 kKernelTerms = 1 << 27;           // a kernel's entries times its positions
constexpr size_t kSpatialAxes = 3;
constexpr i64 kDelaySteps = 100'000;
constexpr i64 kBatch = 1 << 20;
constexpr int kExactEquations = 12;
constexpr i64 kAgents = 10'000'000;  // over all conditions

}  // namespace hebbly::limits
