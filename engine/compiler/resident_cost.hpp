// The cost model of the resident kernel, in registers and in instructions per step.
#pragma once

#include "engine/backend/cuda/device.hpp"
#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// Of the tilings that fit in a block or a cluster, the one with this rank by estimated instruction
// count. The cheapest has rank 0.
std::optional<ResidentKernelConfig> choose_resident_config(const Plan& plan,
                                                           const cuda::Limits& limits, int rank);

}  // namespace hebbly
