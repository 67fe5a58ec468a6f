#include "engine/backend/cuda/launch_report.hpp"

#include <algorithm>
#include <ranges>

#include "engine/backend/cuda/launcher.hpp"

namespace hebbly::cuda {
namespace {

// Counts the launches of a sequence of stages that repeats without end.
class LaunchCounter {
 public:
  // A loop with no fixed trip count is counted up to the host's first poll of its condition.
  void add(const Stages& stages, i64 times = 1) {
    if (times > 2) {  // every repetition after the first adds the same count
      add(stages);
      const double before = count_;
      add(stages);
      count_ += (count_ - before) * double(times - 2);
      return;
    }
    for (const Stage& stage : std::views::repeat(std::span(stages), times) | std::views::join) {
      if (stage.kind == Stage::Kind::loop) {
        add(stage.body, stage.trip_count.value_or(kIterationsBetweenPolls));
        continue;
      }
      const bool is_persistent = stage.kind == Stage::Kind::persistent;
      // Consecutive persistent stages are commands of one launch.
      if (!is_persistent || !ends_persistent_) count_ += 1.0 / stage.steps_at_once;
      if (!starts_persistent_) starts_persistent_ = is_persistent;
      ends_persistent_ = is_persistent;
    }
  }

  [[nodiscard]] double get_count() const {
    return count_ - double(ends_persistent_ && starts_persistent_ == true);
  }

 private:
  double count_ = 0;
  std::optional<bool> starts_persistent_;
  bool ends_persistent_ = false;
};

}  // namespace

double count_launches_per_step(const Program& program) {
  if (program.resident) return 0;
  const Plan& plan = program.plan;
  double max_count = 0;
  for (const Plan::PhaseRoutines& phase : plan.phases) {
    if (phase.step == kNoId) continue;
    const StagedRoutine& step = program.staged.routines[phase.step];
    const Stages& body =
        step.body_without_sampling.empty() ? step.body : step.body_without_sampling;
    const i64 step_count = std::max<i64>(plan.chunk, 1);
    LaunchCounter counter;
    const auto add_chunk_routine = [&](RoutineId routine) {
      if (plan.chunk > 0 && routine != kNoId) counter.add(program.staged.routines[routine].body);
    };
    add_chunk_routine(phase.precompute);
    if (plan.chunk > 0) counter.add(step.prologue);
    counter.add(body, step_count);
    add_chunk_routine(plan.apply_pending_updates);
    max_count = std::max(max_count, counter.get_count() / double(step_count));
  }
  return max_count;
}

std::vector<KernelReport> list_kernels(const Program& program, const Module& module) {
  std::vector<KernelReport> reports;
  const auto add_kernel = [&](const Kernel& kernel) {
    if (kernel.name.empty()) return;  // a loop, or a call of cuBLAS
    const auto [registers, local_bytes] = module.get_usage(kernel.name);
    reports.push_back({kernel.name, kernel.blocks_per_agent, kernel.threads, registers, local_bytes,
                       kernel.shared_bytes});
  };
  if (program.resident) add_kernel(*program.resident);
  std::ranges::for_each(program.staged.persistent_kernels, add_kernel);
  if (program.staged.persistent_kernels.empty())
    for_each_stage(program.staged, [&](const Stage& stage) { add_kernel(stage.kernel); });
  return reports;
}

}  // namespace hebbly::cuda
