#include "engine/model/estimate.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "engine/model/algebra.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

constexpr size_t kMaxCornerSweeps = 5;  // more sweeps take their low and high values together
constexpr i64 kMaxTableSamples = 4096;
constexpr size_t kMaxDefinitionCount = 200;  // that one derivative follows
constexpr double kMaxExponential = 1e6;

ValueEstimate with_flags(ValueEstimate value, std::span<const ValueEstimate> args) {
  value.is_noisy = std::ranges::any_of(args, &ValueEstimate::is_noisy);
  return value;
}

// Evaluates the operator at the center, and with each argument moved to either side of it.
ValueEstimate propagate(Operator op, std::span<const ValueEstimate> args) {
  std::array<double, 3> point{};
  for (size_t k = 0; k < args.size(); ++k) point.at(k) = args[k].center;
  ValueEstimate result{compute(op, point)};
  if (!std::isfinite(result.center)) result.center = 0;
  for (unsigned corner = 0; corner < 1U << args.size(); ++corner) {
    for (size_t k = 0; k < args.size(); ++k)
      point.at(k) = args[k].center + (corner >> k & 1 ? args[k].deviation : -args[k].deviation);
    const double deviation = std::abs(compute(op, point) - result.center);
    if (std::isfinite(deviation)) result.deviation = std::max(result.deviation, deviation);
  }
  return with_flags(result, args);
}

ValueEstimate propagate(Operator op, const ValueEstimate& a, const ValueEstimate& b) {
  return propagate(op, std::array{a, b});
}

// One estimate that covers both alternatives.
ValueEstimate unite(const ValueEstimate& a, const ValueEstimate& b) {
  const double low = std::min(a.center - a.deviation, b.center - b.deviation);
  const double high = std::max(a.center + a.deviation, b.center + b.deviation);
  return {(low + high) / 2, (high - low) / 2, a.is_noisy || b.is_noisy,
          a.follows_clock || b.follows_clock};
}

// The smallest magnitude that is not 0, or the largest.
template <class Values>
double pick_extreme(const Values& values, bool takes_high) {
  double extreme = 0;
  for (const double value : values) {
    if (value != 0 && (extreme == 0 || (std::abs(value) > std::abs(extreme)) == takes_high))
      extreme = value;
  }
  return extreme;
}

}  // namespace

Estimator::Estimator(const CheckedModel& model, i64 step_count, bool takes_high_values,
                     const Visitor& visitor)
    : model_(model),
      step_count_(double(step_count)),
      takes_high_values_(takes_high_values),
      visitor_(visitor) {
  values_.reserve(model.variables.size());
  for (const Variable& variable : model.variables) values_.push_back({variable.value});
  values_[kStepVariable] = {step_count_ / 2, step_count_ / 2, false, true};
  for (const VariableId counter : {kAgentVariable, kRowVariable, kSampleVariable})
    values_[counter] = {1, 1};
}

void Estimator::visit_scenarios(const CheckedModel& model, i64 step_count, const Visitor& visitor) {
  const size_t corner_bits = std::min(model.swept.size(), kMaxCornerSweeps);
  for (unsigned scenario = 0; scenario < 2U << corner_bits; ++scenario) {
    Estimator estimator(model, step_count, scenario % 2 != 0, visitor);
    for (size_t k = 0; k < model.swept.size(); ++k) {
      const bool takes_high = (scenario >> (1 + k % corner_bits) & 1) != 0;
      estimator.values_[model.swept[k].variable] = {
          pick_extreme(model.swept[k].values, takes_high)};
    }
    estimator.run_section(model.initial, false);
    // All top-level phases count, so that running only some of them changes no estimate.
    for (int phase = 0; phase < std::ssize(model.phases); ++phase) {
      if (model.phases[phase].parent == kNoPhase) estimator.run_phase(phase);
    }
  }
}

void Estimator::run_phase(int index) {
  const Phase& phase = model_.phases[index];
  const double last_repeat = std::max(estimate(phase.repeat).get_magnitude() - 1, 0.0);
  values_[phase.count] = {takes_high_values_ ? last_repeat : std::min(last_repeat, 1.0)};
  std::vector<std::pair<VariableId, ValueEstimate>> outer_values;
  for (const Statements* settings : {&phase.set, &phase.derived}) {
    for (const Statement& setting : *settings) {
      outer_values.emplace_back(setting.target, values_[setting.target]);
      values_[setting.target] = estimate(setting.value);
    }
  }
  run_section(phase.before, false);
  for (const int child : phase.children) run_phase(child);
  if (phase.children.empty()) {
    // The first round gives magnitudes to the variables that a step reads before it assigns them.
    run_section(model_.steps[phase.step], true, false);
    run_section(model_.steps[phase.step], true);
  }
  run_section(phase.after, false);
  for (const auto& [parameter, value] : outer_values) values_[parameter] = value;
}

void Estimator::run_section(const Statements& statements, bool is_step, bool is_visited) {
  is_step_ = is_step;
  is_visited_ = is_visited;
  definitions_.clear();
  run_statements(statements, 1, false);
  is_step_ = false;
}

void Estimator::run_statements(const Statements& statements, double trip_count,
                               bool is_conditional) {
  for (const Statement& statement : statements) {
    if (statement.kind == Statement::Kind::assign) {
      if (is_visited_) visitor_(*this, statement, {statements, trip_count, is_step_});
      assign(statement, is_conditional);
      continue;
    }
    const ValueEstimate value = estimate(statement.value);
    const bool is_loop = statement.kind == Statement::Kind::loop;
    const bool is_uncertain = value.deviation > 0;
    if (is_uncertain || value.center != 0)
      run_statements(statement.body, trip_count * (is_loop ? value.get_magnitude() : 1),
                     is_conditional || is_uncertain);
    if (is_uncertain || value.center == 0)
      run_statements(statement.otherwise, trip_count, is_conditional || is_uncertain);
  }
}

void Estimator::assign(const Statement& statement, bool is_conditional) {
  const Variable& variable = model_.variables[statement.target];
  ValueEstimate& value = values_[statement.target];
  const std::vector<UpdateEstimate> updates = estimate_updates(statement);
  if (updates.empty()) {
    const bool is_partial =
        statement.subscript || (is_conditional && variable.role != Variable::Role::temporary);
    value = is_partial ? unite(value, estimate(statement.value)) : estimate(statement.value);
    definitions_[statement.target] = statement.value;
    return;
  }
  definitions_.erase(statement.target);
  // A weight keeps the scale of its initial value, since feedback would inflate the estimate.
  const bool keeps_scale = variable.is_weight() && value.get_magnitude() > 0;
  const ValueEstimate old = std::exchange(value, {});
  const ValueEstimate input = estimate(statement.value);
  value = {0, old.get_magnitude(), old.is_noisy || input.is_noisy};
  for (const UpdateEstimate& update : updates) {
    const double gain = update.get_rate() > 0 && update.slope.deviation == 0
                            ? std::clamp(1 / update.get_rate(), 1.0, std::max(step_count_, 1.0))
                            : 1;
    if (!keeps_scale) value.deviation = std::max(value.deviation, gain * input.get_magnitude());
  }
}

Expr Estimator::get_definition(VariableId variable) const {
  const auto entry = definitions_.find(variable);
  return entry == definitions_.end() ? nullptr : entry->second;
}

ValueEstimate Estimator::estimate(const Expr& expr, const Observer& observer) {
  std::array<ValueEstimate, 3> storage;
  const std::span args(storage.data(), expr->args.size());
  for (size_t k = 0; k < args.size(); ++k) args[k] = estimate(expr->args[k], observer);
  if (expr->kind != Kind::apply) return estimate_leaf(*expr, args);
  const ValueEstimate result = estimate_operator(expr, args);
  if (observer) observer(expr, args, result);
  return result;
}

ValueEstimate Estimator::estimate_operator(const Expr& expr,
                                           std::span<const ValueEstimate> args) const {
  using enum Operator;
  const Operator op = expr->op;
  const bool is_exact = std::ranges::none_of(args, &ValueEstimate::deviation);
  // One element cannot stand for all in a comparison.
  if (op == logical_not || (op >= less && op <= logical_or))
    return is_exact && expr->shape.is_scalar() ? propagate(op, args) : with_flags({0.5, 0.5}, args);
  if (op == select) {
    if (args[0].deviation == 0) return args[args[0].center != 0 ? 1 : 2];
    const bool is_constant_choice = !is_step_ && args[1].deviation == 0 && args[2].deviation == 0;
    ValueEstimate result =
        is_constant_choice ? ValueEstimate{pick_extreme(std::array{args[1].center, args[2].center},
                                                        takes_high_values_)}
                           : unite(args[1], args[2]);
    result.is_noisy = result.is_noisy || args[0].is_noisy;
    return result;
  }
  if (!is_exact && (op == sin || op == cos || op == tan)) return with_flags({0, 1}, args);
  if (!is_exact && op == modulo) return with_flags({0, args[1].get_magnitude()}, args);
  ValueEstimate result = propagate(op, args);
  // One element may lie far out in an exponential's tail, where it says nothing of the others.
  const bool is_in_tail =
      result.get_magnitude() < 1 / kMaxExponential || result.get_magnitude() > kMaxExponential;
  if (op == exp && is_in_tail && !expr->shape.is_scalar()) return with_flags({0, 1}, args);
  constexpr std::array kGrowing{negate, add,   subtract, multiply, divide,
                                floor,  round, min,      max,      snap};
  result.follows_clock = std::ranges::contains(kGrowing, op) &&
                         std::ranges::any_of(args, &ValueEstimate::follows_clock);
  return result;
}

ValueEstimate Estimator::estimate_leaf(const Node& node, std::span<const ValueEstimate> args) {
  const auto sum_of = [&](double magnitude, double term_count) {
    return with_flags({0, magnitude * std::sqrt(std::max(term_count, 1.0))}, args);
  };
  switch (node.kind) {
    case Kind::constant:
      return {node.value};
    case Kind::load:
      return values_[node.variable];
    case Kind::index:
      return {takes_high_values_ ? double(node.shape.rows - 1) : 1};
    case Kind::draw: {
      const bool is_normal = node.distribution == Distribution::normal;
      if (!args.empty()) {
        const auto& scale = node.distribution == Distribution::binomial ? args[0] : args.back();
        return {0, std::max(scale.get_magnitude(), 1.0), is_step_};
      }
      if (is_step_) return is_normal ? ValueEstimate{0, 1, true} : ValueEstimate{0.5, 0.5, true};
      // The jitter keeps the difference of two draws from cancelling.
      const double jitter = 0.02 * double(node.rng_site_id % 256) / 256;
      if (is_normal) return {takes_high_values_ ? 1 + 50 * jitter : -1 - 50 * jitter};
      return {takes_high_values_ ? 0.99 - jitter : 0.05 + jitter};
    }
    case Kind::gather: {
      const auto& data = model_.variables[node.variable].data;
      // The columns of an edge list are different quantities.
      const bool is_edge_column =
          node.args[0]->kind == Kind::number && node.args[1]->kind == Kind::constant;
      const i64 column = is_edge_column ? i64(node.args[1]->value) : -1;
      const auto [entry, is_new] = table_extremes_.try_emplace({node.variable, column}, 0);
      // A table with one value per unit holds constants, and any other holds samples of a signal.
      const bool is_sampled = args[0].deviation > 0;
      if (is_new && data) {
        const i64 pitch = is_edge_column ? data->columns : 1;
        const auto stride =
            std::max<i64>(std::ssize(data->values) / pitch / kMaxTableSamples, 1) | 1;
        entry->second = pick_extreme(data->values | std::views::drop(std::max<i64>(column, 0)) |
                                         std::views::stride(pitch * stride),
                                     takes_high_values_ || is_sampled);
      }
      const ValueEstimate cell = data ? ValueEstimate{entry->second} : values_[node.variable];
      return is_sampled ? ValueEstimate{0, cell.get_magnitude(), is_step_} : cell;
    }
    case Kind::since:
      return {step_count_ / 2, step_count_ / 2};
    case Kind::product: {
      const Shape& matrix = model_.variables[node.variable].shape;
      return sum_of(values_[node.variable].get_magnitude() * args[0].get_magnitude(),
                    double(node.transposed ? matrix.rows : matrix.columns));
    }
    case Kind::row_sum:
    case Kind::column_sum:
      return sum_of(args[0].get_magnitude(),
                    model_.synapses_of(node.domain) / double(node.shape.rows));
    case Kind::reduce:
      if (node.reduction == Reduction::argmax) return sum_of(double(node.domain.rows), 1);
      return sum_of(args[0].get_magnitude(),
                    node.reduction == Reduction::sum || node.reduction == Reduction::norm
                        ? model_.synapses_of(node.domain)
                        : 1);
    case Kind::cumsum:
      return sum_of(args[0].get_magnitude(), double(node.shape.rows));
    case Kind::outer:
      return sum_of(args[0].get_magnitude() * args[1].get_magnitude(),
                    double(node.args[0]->shape.columns));
    default:
      return args.empty() ? ValueEstimate{1} : args[0];
  }
}

// The chain rule, through arithmetic and through the variables that the list has overwritten.
ValueEstimate Estimator::estimate_slope(const Expr& expr, VariableId variable) {
  using enum Operator;
  if (expr->kind == Kind::load) {
    if (expr->variable == variable) return {1};
    const auto [entry, is_new] = slopes_.try_emplace(expr->variable);
    const Expr definition = get_definition(expr->variable);
    if (is_new && definition && slopes_.size() < kMaxDefinitionCount)
      entry->second = estimate_slope(definition, variable);
    return entry->second;
  }
  if (expr->kind == Kind::element) return estimate_slope(expr->args[0], variable);
  if (expr->kind != Kind::apply) return {};
  const auto slope_of = [&](size_t k) { return estimate_slope(expr->args[k], variable); };
  const auto scale = [&](Operator op, const ValueEstimate& slope, size_t k) {
    return slope.get_magnitude() == 0 ? slope : propagate(op, slope, estimate(expr->args[k]));
  };
  switch (expr->op) {
    case negate:
      return propagate(subtract, {}, slope_of(0));
    case add:
    case subtract:
      return propagate(expr->op, slope_of(0), slope_of(1));
    case multiply:
      return propagate(add, scale(multiply, slope_of(0), 1), scale(multiply, slope_of(1), 0));
    case divide:
      return scale(divide, slope_of(0), 1);
    case select:
      return unite(slope_of(1), slope_of(2));
    case min:
    case max:
    case clip:
    case relu:
    case modulo:
      return slope_of(0);
    default:
      return {};
  }
}

std::vector<UpdateEstimate> Estimator::estimate_updates(const Statement& statement) {
  slopes_.clear();
  std::vector<UpdateEstimate> updates;
  collect_updates(statement.value, statement.target, 0, updates);
  return updates;
}

void Estimator::collect_updates(const Expr& expr, VariableId target, double bound,
                                std::vector<UpdateEstimate>& updates) {
  using enum Operator;
  if (expr->kind == Kind::load && expr->variable == target) return;
  if (is_operator(expr, select)) {
    const ValueEstimate condition = estimate(expr->args[0]);
    for (const size_t k : {1, 2}) {
      if (condition.deviation > 0 || (condition.center != 0) == (k == 1))
        collect_updates(expr->args[k], target, bound, updates);
    }
    return;
  }
  if (expr->kind == Kind::apply &&
      std::ranges::contains(std::array{min, max, clip, relu}, expr->op)) {
    for (const Expr& arg : expr->args) {
      if (!variables_in(arg).contains(target))
        bound = std::max(bound, estimate(arg).get_magnitude());
    }
    for (const Expr& arg : expr->args) collect_updates(arg, target, bound, updates);
    return;
  }
  const ValueEstimate slope = estimate_slope(expr, target);
  if (slope.get_magnitude() == 0) return;
  const ValueEstimate old = std::exchange(values_[target], {});
  UpdateEstimate& update = updates.emplace_back(slope, estimate(expr), bound);
  values_[target] = old;
  update.increment = {0, update.increment.get_magnitude() + update.get_rate() * old.get_magnitude(),
                      update.increment.is_noisy || slope.is_noisy};
}

}  // namespace hebbly
