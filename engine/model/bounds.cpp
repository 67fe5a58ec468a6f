#include "engine/model/bounds.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
constexpr Range kAny{-HUGE_VAL, HUGE_VAL};
constexpr Range kEmpty{HUGE_VAL, -HUGE_VAL};
constexpr double kFurthestNormal = 6.77;  // from 32 bits, by the Box-Muller transform

Range including(Range range, double value) {
  return {std::fmin(range.low, value), std::fmax(range.high, value)};
}

bool holds_zero(Range range) { return range.low <= 0 && range.high >= 0; }

// Most operators are monotonic on each side of 0, so their extremes lie at the ends or there.
Range of_operator(Operator op, const std::array<Range, 3>& args, size_t arity) {
  using enum Operator;
  const auto [a, b, c] = args;
  const bool is_known = std::all_of(args.begin(), args.begin() + std::ptrdiff_t(arity),
                                    [](Range arg) { return arg.low == arg.high; });
  if (!is_known) {
    if (op == sin || op == cos) return {-1, 1};
    if (op == atan2) return {-kPi, kPi};
    if (op == tan) return kAny;
    if (op == divide && holds_zero(b)) return kAny;
    if (op == power && a.low < 0 && (b.low != b.high || b.low < 0)) return kAny;
    if ((op == equal || op == not_equal) && a.low <= b.high && b.low <= a.high) return {0, 1};
    if (op == modulo &&
        (b.low != b.high || !(std::floor(a.low / b.low) == std::floor(a.high / b.low))))
      return including(b, 0);
  }
  Range result = kEmpty;
  for (int corner = 0; corner < (arity == 1 ? 3 : arity == 2 ? 9 : 27); ++corner) {
    std::array<double, 3> values{};
    for (size_t k = 0, rest = corner; k < arity; ++k, rest /= 3) {
      const Range arg = args.at(k);
      values.at(k) = rest % 3 == 0 ? arg.low : rest % 3 == 1 || !holds_zero(arg) ? arg.high : 0;
    }
    result = including(result, compute(op, values));
  }
  return result == kEmpty ? kAny : result;
}

}  // namespace

Range Bounds::of(const Expr& expr, Range targets, Range sources) {
  const auto arg = [&](size_t k) { return of(expr->args[k], targets, sources); };
  switch (expr->kind) {
    case Kind::constant:
      return {expr->value, expr->value};
    case Kind::index:
      return {targets.low, std::min(targets.high, double(expr->shape.rows - 1))};
    case Kind::post:
      return arg(0);
    case Kind::pre:
      return of(expr->args[0], sources, sources);
    case Kind::load:
      return of_variable(expr->variable, targets, sources);
    case Kind::gather:
      return of_cells(expr->variable, arg(0), arg(1));
    case Kind::draw:
      if (expr->distribution == Distribution::binomial) return {0, arg(0).high};
      return expr->distribution == Distribution::uniform  ? Range{0, 1}
             : expr->distribution == Distribution::normal ? Range{-kFurthestNormal, kFurthestNormal}
                                                          : Range{0, HUGE_VAL};
    case Kind::apply: {
      std::array<Range, 3> args{};
      for (size_t k = 0; k < expr->args.size(); ++k) args.at(k) = arg(k);
      return of_operator(expr->op, args, expr->args.size());
    }
    default:
      return kAny;
  }
}

Range Bounds::of_variable(VariableId variable, Range units, Range sources) {
  if (variable == kAgentVariable) return {0, limits::kAgents};
  const Variable& read = model_.variables[variable];
  const auto assigns = [&](const Statement& statement) { return statement.target == variable; };
  const auto sets = [&](const Phase& phase) { return std::ranges::any_of(phase.set, assigns); };
  if (!before_run_ &&
      (read.role != Variable::Role::parameter || std::ranges::any_of(model_.phases, sets)))
    return kAny;
  const std::tuple key{variable, units, read.shape.is_synapses() ? sources : units};
  if (known_.contains(key)) return known_.at(key);
  const auto initial = std::ranges::find_if(model_.initial, assigns);
  Range range = initial != model_.initial.end() ? of(initial->value, units, sources)
                                                : Range{read.value, read.value};
  for (const SweptParameter& swept : model_.swept) {
    for (const double value : swept.values)
      range = swept.variable == variable ? including(range, value) : range;
  }
  return known_[key] = range;
}

Range Bounds::of_cells(VariableId table, Range rows, Range columns) {
  const auto& data = model_.variables[table].data;
  if (!data) return kAny;
  const auto [known, is_new] = known_.try_emplace({table, rows, columns}, kEmpty);
  const auto within = [](double position, i64 count) {
    return i64(std::clamp(position, 0.0, double(count - 1)));
  };
  for (i64 row = within(rows.low, data->rows); is_new && row <= within(rows.high, data->rows);
       ++row) {
    for (i64 column = within(columns.low, data->columns);
         column <= within(columns.high, data->columns); ++column)
      known->second = including(known->second, data->values[row * data->columns + column]);
  }
  return known->second;
}

}  // namespace hebbly
