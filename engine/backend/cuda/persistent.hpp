// The persistent kernels, in which an agent's blocks run stage after stage with a barrier between
// them. One launch takes a list of commands, each of which may be many steps.
#pragma once

#include "engine/backend/cuda/stages.hpp"

namespace hebbly::cuda {

// Replaces each run of stages that makes no call of cuBLAS by one persistent stage.
void group_persistent_stages(Stages& stages);

// Writes the kernels that call the stage functions, and gives each persistent stage its kernel and
// its command number. The routines that initialise have a kernel of their own, so that their
// registers do not limit the occupancy of the steps.
void emit_persistent_kernels(const Plan& plan, const Layout& layout,
                             const PersistentKernelConfig& config, StagedPlan& staged,
                             CodeWriter& text);

}  // namespace hebbly::cuda
