// The compiler's driver: from a checked model to a plan that a back end can generate code for.
#pragma once

#include <functional>
#include <string_view>

#include "engine/backend/cuda/stages.hpp"
#include "engine/compiler/choose_schedule.hpp"
#include "engine/model/precision.hpp"

namespace hebbly {

// Receives the plan after each pass, with the name of the pass.
using PassObserver = std::function<void(std::string_view pass_name, const Plan& plan)>;

struct CompileOptions {
  Precision precision = Precision::f32;
  ScheduleRequest request{};
  PassObserver after_pass{};
};

struct CompiledPlan : ScheduleDecision {
  Plan plan;
  std::vector<WidenedVariable> widened;
  std::vector<GradientReport> gradients;
  cuda::StagedPlan stages;  // only for a GPU
};

CompiledPlan compile_model(CheckedModel model, const TargetInfo& target,
                           const CompileOptions& options = {});

}  // namespace hebbly
