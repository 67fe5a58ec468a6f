// Writes the body of a stage that sweeps over a dense matrix in device memory.
#pragma once

#include "engine/backend/cuda/stages.hpp"

namespace hebbly::cuda {

// Sets the stage's launch dimensions, and returns the scalars that the body reads.
std::set<VariableId> emit_sweep(CodeWriter& text, const Printer& printer, Stage& stage);

}  // namespace hebbly::cuda
