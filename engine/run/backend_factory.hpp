// Compiles a model for the device of a run, and schedules it again if the generated resident kernel
// turns out not to fit on the chip.
#pragma once

#include "engine/backend/backend.hpp"
#include "engine/compiler/compile_model.hpp"
#include "engine/run/runner.hpp"

namespace hebbly {

class BackendFactory {
 public:
  // Generates the code, but does not compile it. Both arguments must outlive this object.
  BackendFactory(const CheckedModel& model, const RunSettings& options);

  // Compiles the device code. It may replace the plan and the back end.
  void compile();

  [[nodiscard]] const CompiledPlan& get_compiled_plan() const { return *current_.compiled; }
  [[nodiscard]] Backend& get_backend() const { return *current_.backend; }
  [[nodiscard]] Description describe() const;
  // Runs the passes again with the present schedule.
  void observe_passes(const PassObserver& observer) const;

 private:
  struct Candidate {
    ScheduleRequest request;
    std::unique_ptr<const CompiledPlan> compiled;
    std::unique_ptr<Backend> backend;
  };

  [[nodiscard]] Candidate generate(const ScheduleRequest& request) const;
  [[nodiscard]] Candidate generate_without_resident_kernel() const;

  const CheckedModel& model_;
  const RunSettings& options_;
  TargetInfo target_;
  ScheduleRequest request_;
  Candidate current_;
  std::vector<std::string> notes_;
};

}  // namespace hebbly
