// The GPU back end, which generates and compiles a plan's kernels and launches them.
#pragma once

#include <memory>

#include "engine/backend/backend.hpp"
#include "engine/backend/cuda/stages.hpp"

namespace hebbly::cuda {

std::unique_ptr<Backend> make_backend(const Plan& plan, const ScheduleConfig& config,
                                      const StagedPlan& stages, std::shared_ptr<Device> device);

}  // namespace hebbly::cuda
