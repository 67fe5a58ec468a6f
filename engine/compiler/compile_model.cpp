#include "engine/compiler/compile_model.hpp"

#include "engine/gradient/differentiate.hpp"
#include "engine/model/history_tables.hpp"
#include "engine/model/threshold_gates.hpp"
#include "engine/plan/defer.hpp"
#include "engine/plan/defer_adjoints.hpp"
#include "engine/plan/lower_model.hpp"
#include "engine/plan/materialize_tables.hpp"
#include "engine/plan/optimise.hpp"
#include "engine/plan/prepare.hpp"
#include "engine/plan/scale_decays.hpp"
#include "engine/plan/symmetry.hpp"
#include "engine/plan/target_log.hpp"
#include "engine/plan/unroll.hpp"
#include "engine/plan/update_log.hpp"

namespace hebbly {

CompiledPlan compile_model(CheckedModel model, const TargetInfo& target,
                           const CompileOptions& options) {
  CompiledPlan compiled;
  Plan& plan = compiled.plan;
  const ScheduleConfig& config = compiled.config;
  const auto run_pass = [&](std::string_view name, const auto& pass, const auto&... arguments) {
    pass(plan, arguments...);
    if (options.after_pass) options.after_pass(name, plan);
  };

  // Passes on the model.
  if (options.precision != Precision::f64) compiled.widened = widen_variables(model);
  add_ages(model);
  decide_structural_branches(model);
  add_history_tables(model);
  compiled.gradients = differentiate(model, options.precision);
  shrink_even_weights(model);
  add_threshold_events(model);

  // Passes that are the same on every schedule.
  run_pass("lower_model", lower_model, model, options.precision, choose_sampling(target));
  run_pass("sink_checks", sink_checks);
  run_pass("hoist_invariants", hoist_invariants);
  run_pass("fuse_loops", fuse_loops);

  static_cast<ScheduleDecision&>(compiled) = choose_schedule(plan, target, options.request);

  // Passes that carry out the schedule.
  const bool defers = !config.deferral.by_source.empty();
  const bool scales = !config.decay_groups.empty();
  if (defers) run_pass("defer_updates", defer_updates, config.deferral);
  if (scales) run_pass("scale_decays", scale_decays, config.decay_groups);
  const bool defers_adjoints = !target.gpu && model.has_gradient();
  if (defers_adjoints) run_pass("defer_adjoints", defer_adjoints);
  if (defers || scales || defers_adjoints) {
    run_pass("hoist_invariants", hoist_invariants);
    run_pass("fuse_loops", fuse_loops);
  }
  if (config.unrolled_steps > 1) run_pass("unroll_steps", unroll_steps, config.unrolled_steps);
  if (!target.gpu) {
    if (!config.target_logs.max_entries.empty())
      run_pass("add_target_logs", add_target_logs, config.target_logs);
    run_pass("add_symmetry_flags", add_symmetry_flags);
    return compiled;
  }

  run_pass("materialize_tables", materialize_tables);
  run_pass("fuse_loops", fuse_loops);
  if (config.update_log) run_pass("add_update_logs", add_update_logs, *config.update_log);
  run_pass("split_into_kernels",
           [&](Plan& own) { compiled.stages = cuda::split_into_kernels(own, config); });
  return compiled;
}

}  // namespace hebbly
