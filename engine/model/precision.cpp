#include "engine/model/precision.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/model/estimate.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;

// An update rounds a float32 by up to 2^-24 of its value, and the errors add up over the variable's
// horizon: the number of updates that it takes to forget. These are the longest horizons allowed.
constexpr double kMaxSteadyHorizon = 0x1p14;  // all errors may have one sign, and reach 1e-3
constexpr double kMaxNoisyHorizon = 0x1p17;   // the errors mostly cancel
constexpr double kFrozenHorizon = 0x1p20;     // each update is badly rounded, however short the run
// Updates of either sign that have no decay, after which a weight may have outgrown them.
constexpr double kMaxNoisyWeightUpdates = 0x1p22;

constexpr double kMinMagnitude = 1e-30;
constexpr double kMaxMagnitude = 1e30;
constexpr double kMaxExactInteger = 0x1p23;
constexpr double kMaxAngle = 0x1p13;

class Widener {
 public:
  Widener(CheckedModel& model, i64 step_count) : model_(model), step_count_(double(step_count)) {}

  std::vector<WidenedVariable> widen() {
    Estimator::visit_scenarios(
        model_, i64(step_count_),
        [&](Estimator& estimator, const Statement& statement, const Estimator::Context& context) {
          check_operations(estimator, statement);
          if (&context.list != &model_.initial) check_updates(estimator, statement, context);
        });
    while (widen_copies()) {
    }
    std::map<std::string, std::string> reasons_by_name;
    for (const auto& [variable, reason] : reasons_) {
      model_.variables[variable].is_f64 = true;
      reasons_by_name.emplace(model_.variables[variable].name, reason);
    }
    if (!f64_leaves_.empty()) {
      substitute_everywhere(model_, [&](const Expr& expr) -> Expr {
        if (!f64_leaves_.contains(expr)) return nullptr;
        Node node = *expr;
        node.whole = true;
        return make(std::move(node));
      });
    }
    std::vector<WidenedVariable> widened;
    for (const auto& [name, reason] : reasons_by_name) {
      if (!name.empty()) widened.push_back({name, reason});
    }
    return widened;
  }

 private:
  [[nodiscard]] bool is_narrow(VariableId index) const {
    const Variable& variable = model_.variables[index];
    return !variable.is_f64 && !variable.shape.is_scalar() && !variable.is_event &&
           !reasons_.contains(index);
  }

  void widen_variable(VariableId variable, const std::string& reason) {
    if (is_narrow(variable)) reasons_[variable] = reason;
  }

  // A rounded copy would never equal its original. Returns whether a variable was widened.
  bool widen_copies() {
    const size_t old_count = reasons_.size();
    for_each_list(std::as_const(model_), [&](const Statements& list) {
      for_each_statement(list, [&](const Statement& statement) {
        if (statement.target != kNoId && model_.variables[statement.target].role == Role::state &&
            statement.value->kind == Kind::load && reasons_.contains(statement.value->variable))
          widen_variable(statement.target,
                         fmt::format("{} copies {} to it", statement.origin.path,
                                     model_.variables[statement.value->variable].name));
      });
    });
    return reasons_.size() > old_count;
  }

  // An operation runs in float64 if one of its operands is in float64.
  void widen_operands(Estimator& estimator, const Expr& expr, const std::string& reason,
                      const std::function<bool(VariableId)>& is_selected = {}) {
    if (expr->shape.is_scalar()) return;
    if (expr->kind == Kind::load || expr->kind == Kind::gather) {
      if (!is_narrow(expr->variable) || (is_selected && !is_selected(expr->variable))) return;
      widen_variable(expr->variable, reason);
      if (const Expr definition = estimator.get_definition(expr->variable);
          definition && model_.variables[expr->variable].role == Role::temporary)
        widen_operands(estimator, definition, reason, is_selected);
    } else if (expr->kind == Kind::index || expr->kind == Kind::draw) {
      if (!is_selected) f64_leaves_.insert(expr);
    } else if (expr->kind == Kind::apply || expr->kind == Kind::pre || expr->kind == Kind::post) {
      for (const Expr& arg : expr->args) widen_operands(estimator, arg, reason, is_selected);
    }
  }

  void check_operations(Estimator& estimator, const Statement& statement) {
    using enum Operator;
    const auto describe = [&](const char* problem) {
      return fmt::format("{} {}", statement.origin.path, problem);
    };
    const auto is_out_of_range = [](const ValueEstimate& value) {
      const double magnitude = value.get_magnitude();
      return (magnitude > 0 && magnitude < kMinMagnitude) || magnitude > kMaxMagnitude;
    };
    const auto observe = [&](const Expr& expr, std::span<const ValueEstimate> args,
                             const ValueEstimate& result) {
      const Operator op = expr->op;
      if (expr->shape.is_scalar()) return;
      if ((op == multiply || op == divide || op == power) &&
          (is_out_of_range(result) || std::ranges::any_of(args, is_out_of_range))) {
        widen_operands(estimator, expr, describe("leaves the range of float32"));
      } else if (((op == modulo || op == floor || op == round) &&
                  args[0].get_magnitude() > kMaxExactInteger) ||
                 ((op == sin || op == cos || op == tan) && args[0].get_magnitude() > kMaxAngle)) {
        widen_operands(estimator, expr, describe("needs more digits than float32 has"));
      } else if (op != select && std::ranges::any_of(args, &ValueEstimate::follows_clock) &&
                 (op != multiply || step_count_ > kMaxSteadyHorizon)) {
        widen_operands(estimator, expr, describe("combines it with the clock"));
      }
    };
    const ValueEstimate value = estimator.estimate(statement.value, observe);
    if (value.follows_clock) widen_variable(statement.target, describe("stores the clock in it"));
    if (is_out_of_range(value))
      widen_variable(statement.target, describe("leaves the range of float32"));
  }

  // The shortest horizon that any statement of the list gives `target` on every pass.
  double get_shortest_horizon(Estimator& estimator, const Statements& list,
                              VariableId target) const {
    double horizon = HUGE_VAL;
    for (const Statement& statement : list) {
      if (statement.target != target || statement.subscript) continue;
      const std::vector<UpdateEstimate> updates = estimator.estimate_updates(statement);
      if (updates.empty() && !variables_in(statement.value).contains(target)) return 1;
      // A large uncertain rate is a reset, which may be rare.
      if (updates.size() == 1 && updates[0].slope.deviation < 0.4)
        horizon = std::min(horizon, 1 / updates[0].get_rate());
    }
    return horizon;
  }

  void check_updates(Estimator& estimator, const Statement& statement,
                     const Estimator::Context& context) {
    const VariableId target = statement.target;
    if (!is_narrow(target)) return;
    const Variable& variable = model_.variables[target];
    const bool is_per_synapse = variable.shape.is_synapses() && variable.role == Role::state;
    const double update_count =
        context.trip_count * (context.is_step ? step_count_ : count_repeats(estimator, statement));
    for (const UpdateEstimate& update : estimator.estimate_updates(statement)) {
      const double increment = update.increment.get_magnitude();
      if (increment == 0) continue;
      const bool is_noisy = update.increment.is_noisy;
      const double size = std::max(estimator.get_value(target).get_magnitude(), update.bound);
      const double list_horizon = get_shortest_horizon(estimator, context.list, target);
      const bool has_decay = update.get_rate() > 0 || std::isfinite(list_horizon);
      const double horizon =
          has_decay ? std::min(1 / update.get_rate(), list_horizon) : size / increment;
      const double max_horizon = is_noisy ? kMaxNoisyHorizon : kMaxSteadyHorizon;
      const double max_updates = is_noisy && is_per_synapse ? kMaxNoisyWeightUpdates : max_horizon;
      const bool is_slow =
          horizon > kFrozenHorizon || std::min(horizon, update_count) > max_horizon;
      const bool is_accumulator = !has_decay && update.bound == 0 && update_count > max_updates;
      if (!is_slow && !is_accumulator) continue;
      const std::string reason =
          is_slow ? fmt::format("{} changes it by about {:.1g} of its value", statement.origin.path,
                                1 / horizon)
                  : fmt::format("{} adds to it up to {:.3g} times, with no decay",
                                statement.origin.path, update_count);
      widen_variable(target, reason);
      // A factor such as exp(-dt / tau) would lose its distance from 1.
      widen_operands(estimator, statement.value,
                     fmt::format("the value is a decay factor of {}", variable.name),
                     [&](VariableId factor) {
                       return std::abs(estimator.get_value(factor).center - 1) < 1e-3;
                     });
    }
  }

  // How often the phase runs that has `statement` in its `before` or `after`.
  double count_repeats(Estimator& estimator, const Statement& statement) {
    if (phases_by_statement_.empty()) {
      for (int phase = 0; phase < std::ssize(model_.phases); ++phase) {
        for (const Statements* list : {&model_.phases[phase].before, &model_.phases[phase].after})
          for_each_statement(*list, [&](const Statement& nested_statement) {
            phases_by_statement_[&nested_statement] = phase;
          });
      }
    }
    const auto entry = phases_by_statement_.find(&statement);
    double count = 1;
    for (int phase = entry == phases_by_statement_.end() ? kNoPhase : entry->second;
         phase != kNoPhase; phase = model_.phases[phase].parent)
      count *= estimator.estimate(model_.phases[phase].repeat).get_magnitude();
    return count;
  }

  CheckedModel& model_;
  double step_count_;
  std::map<VariableId, std::string> reasons_;
  std::set<Expr> f64_leaves_;  // draws and indices
  std::map<const Statement*, int> phases_by_statement_;
};

bool is_read(const CheckedModel& model, VariableId variable) {
  bool has_reader = std::ranges::any_of(model.records, [&](const Record& record) {
    return variables_in(record.value).contains(variable);
  });
  for_each_list(model, [&](const Statements& list) {
    for_each_statement(list, [&](const Statement& statement) {
      has_reader = has_reader || variables_in(statement.value).contains(variable);
    });
  });
  return has_reader;
}

// The probability p of an event that is assigned `count > 0 || bernoulli(p)`, as the poisson part's
// is.
Expr find_spike_probability(const CheckedModel& model, const Statement& statement) {
  if (!model.variables[statement.target].is_event ||
      !is_operator(statement.value, Operator::logical_or))
    return nullptr;
  const Expr& test = statement.value->args[1];
  return is_operator(test, Operator::less) && test->args[0]->kind == Kind::draw ? test->args[1]
                                                                                : nullptr;
}

}  // namespace

std::vector<WidenedVariable> widen_variables(CheckedModel& model) {
  return Widener(model, model.lifetime_steps).widen();
}

std::vector<std::string> find_saturated_events(const CheckedModel& model) {
  bool has_source = false;
  for (const Statements& step : model.steps) {
    for_each_statement(step, [&](const Statement& statement) {
      has_source =
          has_source || (statement.target != kNoId && find_spike_probability(model, statement));
    });
  }
  if (!has_source) return {};
  std::set<VariableId> events;
  Estimator::visit_scenarios(
      model, model.lifetime_steps,
      [&](Estimator& estimator, const Statement& statement, const Estimator::Context& /*context*/) {
        const Expr probability = find_spike_probability(model, statement);
        if (probability && estimator.estimate(probability).get_magnitude() > 1 + 1e-9)
          events.insert(statement.target);
      });
  std::vector<std::string> messages;
  for (const VariableId event : events) {
    if (!is_read(model, event)) continue;
    messages.push_back(fmt::format(
        "the rate of {} can exceed 1 / dt = {:g} Hz, and an event holds one spike a step, so "
        "spikes are lost. Read the part's count in its place, or shorten dt",
        model.variables[event].name, 1 / model.dt));
  }
  return messages;
}

}  // namespace hebbly
