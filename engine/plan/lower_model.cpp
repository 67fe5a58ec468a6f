#include "engine/plan/lower_model.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/plan/sampler.hpp"

namespace hebbly {
namespace {

using Role = Variable::Role;

class Planner {
 public:
  Planner(const CheckedModel& model, Precision precision, const SamplingConfig& sampling)
      : model_(model) {
    plan_.precision = precision;
    plan_.variables = model_.variables;
    for (Variable& variable : plan_.variables) {
      variable.is_f64 =
          variable.is_f64 || precision == Precision::f64 || variable.shape.is_scalar();
    }
    add_graph_variables(plan_, model_);
    for (const HistoryId id : model_.histories.ids()) {
      const History& history = model_.histories[id];
      if (history.values != kNoId && !history.is_batch)
        plan_.history_tables[id] = {.values = history.values, .stamps = history.stamps};
    }
    for (const Phase& phase : model_.phases) {
      plan_.phases.push_back({.inside = hidden(), .entries = hidden()});
      // A Simulation reads it.
      plan_.variables[plan_.phases.back().inside].is_host_writable = phase.gradient.has_value();
      if (phase.until && plan_.frozen == kNoId) plan_.frozen = hidden();
    }
    live_ = plan_.frozen == kNoId ? constant(1) : negation(load(plan_.frozen));
    for (const Record& record : model_.records)
      samplers_.emplace_back(plan_, record, live_, sampling);
  }

  // `first` is an earlier plan of the same model, which has found what each history is used for.
  Plan make(const Plan& first = {}) {
    for (const auto& [history, tables] : first.history_tables)
      plan_.history_tables[history].has_both = tables.events != kNoId && tables.values != kNoId;
    unshare_swept();
    add_start("shared weights", true);
    add_start("initial values", false);

    std::map<int, RoutineId> step_routines;
    for (int phase = 0; phase < std::ssize(model_.phases); ++phase) {
      add_boundaries(phase);
      if (!model_.phases[phase].children.empty()) continue;
      const int list = model_.phases[phase].step;
      if (!step_routines.contains(list)) step_routines[list] = add_step(list);
      plan_.phases[phase].step = step_routines[list];
    }
    plan_.finish = add_routine(plan_, "end", false, constant(0), [&](Lowering& code) {
      for (const Sampler& sampler : samplers_) sampler.finish(code);
    });
    add_weight_check();
    add_target_indices(plan_);
    return std::move(plan_);
  }

 private:
  VariableId hidden() { return plan_.add_variable("", Role::hidden); }

  static Expr mark_of(int phase) { return constant(phase + 1); }

  // A projection that follows a swept parameter differs between agents after all.
  void unshare_swept() {
    std::set<VariableId> varying;
    for (const SweptParameter& swept : model_.swept) {
      if (!model_.variables[swept.variable].fixes_size) varying.insert(swept.variable);
    }
    for (const Statement& statement : model_.initial) {
      for_each_node(statement.value, [&](const Node& node) {
        if (!varying.contains(node.variable) || statement.target == kNoId) return;
        varying.insert(statement.target);
        plan_.variables[statement.target].shared = false;
      });
    }
  }

  void add_start(const std::string& name, bool common) {
    Lowering code(plan_, false, constant(0));
    for (const auto& [variable, scale] : plan_.scales) scale.assign(code, constant(1));
    for (const Statement& statement : model_.initial) {
      const Variable* target =
          statement.target == kNoId ? nullptr : &plan_.variables[statement.target];
      const bool shared = target != nullptr ? target->shared
                                            : statement.graph != kNoId &&
                                                  model_.sparse_projections[statement.graph].shared;
      if (shared == common || (target != nullptr && (target->role == Role::parameter ||
                                                     (shared && target->shape.is_scalar()))))
        code.run({statement});
    }
    code.check_assigned(true);
    plan_.routines.push_back({name, false, {}, code.finish()});
  }

  void run_if_live(Lowering& code, const Statements& statements) const {
    if (statements.empty()) return;
    code.branch(live_, [&] {
      code.run(statements);
      code.check_assigned(false);
    });
  }

  RoutineId add_step(int list) {
    return add_routine(plan_, "step", true, constant(0), [&](Lowering& code) {
      run_if_live(code, model_.steps[list]);
      for (const Sampler& sampler : samplers_) sampler.after_step(code);
      // Outer phases come first, so that the outermost one freezes the agent.
      for (int number = 0; number < std::ssize(model_.phases); ++number) {
        const Phase& phase = model_.phases[number];
        if (!phase.until) continue;
        code.branch(both(live_, load(plan_.phases[number].inside)), [&] {
          code.check_subscripts(phase.until, phase.until_origin);
          code.assign(plan_.frozen, choose(phase.until, mark_of(number), constant(0)));
        });
      }
      for (const VariableId age : model_.ages) code.assign(age, plan_.read(age) + constant(1));
      code.assign(kStepVariable, load(kStepVariable) + constant(1));
    });
  }

  void add_boundaries(int number) {
    const Phase& phase = model_.phases[number];
    const Expr iteration = load(plan_.phases[number].entries);
    std::map<VariableId, VariableId> saved;
    for (const Statements* settings : {&phase.set, &phase.derived}) {
      for (const Statement& setting : *settings) saved[setting.target] = hidden();
    }
    const RoutineId enter =
        add_routine(plan_, "before " + phase.name, false, iteration, [&](Lowering& code) {
          for (const auto& [parameter, copy] : saved) code.assign(copy, load(parameter));
          Statements settings = phase.set;
          for (Statement& setting : settings) {
            const VariableId value = hidden();
            code.check_subscripts(setting.value, setting.origin);
            code.assign(value, std::exchange(setting.value, load(value)));
          }
          code.run(settings);
          code.run(phase.derived);
          code.check_assigned(false);
          for (const Sampler& sampler : samplers_) sampler.enter(code, number);
          run_if_live(code, phase.before);
        });
    const RoutineId leave =
        add_routine(plan_, "after " + phase.name, false, iteration, [&](Lowering& code) {
          if (phase.until)
            code.assign(plan_.frozen, choose(equals(load(plan_.frozen), mark_of(number)),
                                             constant(0), load(plan_.frozen)));
          run_if_live(code, phase.after);
          for (const Sampler& sampler : samplers_) sampler.leave(code, number);
          for (const auto& [parameter, copy] : saved) code.assign(parameter, load(copy));
        });
    plan_.phases[number].enter = enter;
    plan_.phases[number].leave = leave;
  }

  void add_weight_check() {
    const Access later = get_running_access(plan_);
    plan_.weight_check =
        add_routine(plan_, "weight check", false, constant(0), [&](Lowering& code) {
          for (const VariableId variable : later.writes) {
            if (plan_.is_per_synapse(variable) && plan_.variables[variable].role == Role::state)
              code.check_finite(variable);
          }
        });
    std::ranges::copy_if(later.writes, std::back_inserter(plan_.changing),
                         [&](VariableId variable) {
                           const Variable& own = plan_.variables[variable];
                           return !own.name.empty() && !own.is_batch && own.integer_bytes == 0 &&
                                  (own.role == Role::state || own.role == Role::table ||
                                   std::ranges::contains(model_.ages, variable));
                         });
    if (!model_.exposes_state) return;
    plan_.flush_updates = add_routine(plan_, "settle", false, constant(0), [&](Lowering& code) {
      for (const VariableId variable : plan_.changing) {
        if (plan_.is_per_synapse(variable) || plan_.scales.contains(variable))
          code.run({{.target = variable, .value = plan_.read(variable)}});
      }
    });
  }

  const CheckedModel& model_;
  Plan plan_;
  Expr live_;
  std::vector<Sampler> samplers_;
};

}  // namespace

RoutineId add_routine(Plan& plan, const std::string& name, bool is_step, const Expr& iteration,
                      const std::function<void(Lowering&)>& write) {
  Lowering code(plan, is_step, iteration);
  write(code);
  Routine routine{name, is_step, {}, code.finish()};
  if (routine.body.empty()) return kNoId;
  return plan.routines.add(std::move(routine));
}

void lower_model(Plan& plan, const CheckedModel& model, Precision precision,
                 const SamplingConfig& sampling) {
  plan = Planner(model, precision, sampling).make();
  if (!plan.histories.empty() && model.steps.size() > 1)
    plan = Planner(model, precision, sampling).make(plan);
}

}  // namespace hebbly
