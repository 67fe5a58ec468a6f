// Reorders a routine's operations without changing any value.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

// Moves the finiteness check of a variable that only one branch of a step writes into that branch.
// Each parallel loop must have one element operation.
void sink_checks(Plan& plan);

// Moves the temporaries that no step changes into the step's prologue, which computes equal scalars
// once. Each parallel loop must have one element operation.
void hoist_invariants(Plan& plan);

// Applies `fuse` to every routine.
void fuse_loops(Plan& plan);

// Joins parallel loops over the same elements, wherever no other operation has to come between
// them.
Ops fuse(const Plan& plan, Ops ops);

// The reverse of fusing: the smallest loops of which none writes a variable that another uses.
std::vector<ParallelLoop> split_independent_ops(const ParallelLoop& parallel_loop);

}  // namespace hebbly
