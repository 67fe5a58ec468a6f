// Writes the resident kernel, which keeps an agent in the registers and shared memory of one block
// or cluster.
#pragma once

#include <optional>

#include "engine/backend/cuda/block_emitter.hpp"
#include "engine/backend/cuda/device.hpp"

namespace hebbly::cuda {

// One kernel for all the blocks after the initial one.
Kernel emit_resident(const Plan& plan, const Layout& layout, const ResidentTypes& resident_config,
                     CodeWriter& text);

}  // namespace hebbly::cuda
