// A plan as device code, with what the orchestrator needs to launch it.
#pragma once

#include "engine/backend/cuda/resident.hpp"
#include "engine/backend/cuda/stages.hpp"

namespace hebbly::cuda {

struct Program {
  Program(const Plan& scheduled, const ScheduleConfig& config, StagedPlan stages);

  const Plan& plan;
  StagedPlan staged;
  Layout layout;
  std::optional<Kernel> resident;
  std::string source;
};

}  // namespace hebbly::cuda
