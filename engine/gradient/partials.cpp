#include "engine/gradient/partials.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "engine/model/algebra.hpp"

namespace hebbly::gradient {
namespace {

// Below this magnitude, the closed form of exprel's derivative cancels.
constexpr double kMaxExprelSeriesArgument = 0.1;
constexpr int kExprelSeriesTerms = 9;

Expr differentiate_exprel(const Expr& x, const Expr& value) {
  Expr series = constant(0);
  for (int power = kExprelSeriesTerms - 1; power >= 0; --power) {
    series = simplified(Operator::multiply, {series, x}) +
             constant((power + 1) / std::tgamma(power + 3));
  }
  const Expr is_small =
      apply(Operator::less, {apply(Operator::abs, {x}), constant(kMaxExprelSeriesArgument)});
  return choose(is_small, series, (apply(Operator::exp, {x}) - value) / x);
}

// A seed of 0 gives 0, even where the derivative is infinite.
Expr multiply_unless_zero(const Expr& seed, const Expr& partial) {
  return simplified(Operator::select, {seed, seed * partial, constant(0)});
}

Expr differentiate_power(const Expr& expr, size_t k, const Expr& seed, const ValueReader& read) {
  const Expr base = read(expr->args[0]);
  if (k == 1) return choose(base, seed * read(expr) * apply(Operator::log, {base}), constant(0));
  const Expr exponent = read(expr->args[1]);
  if (is_constant(exponent, 2)) return seed * exponent * base;
  const Expr partial = exponent * apply(Operator::power, {base, exponent - constant(1)});
  return multiply_unless_zero(seed, simplified(Operator::select, {exponent, partial, constant(0)}));
}

bool is_logical(Operator op) {
  return op == Operator::logical_not || op == Operator::logical_and || op == Operator::logical_or;
}

}  // namespace

bool is_differentiable(const Node& node, size_t k) {
  using enum Operator;
  using Kind = Node::Kind;
  if (node.kind == Kind::draw || node.kind == Kind::gather || node.kind == Kind::slot) return false;
  if (node.kind == Kind::reduce) return k == 0 && node.reduction != Reduction::argmax;
  if (node.kind == Kind::element || (node.kind == Kind::apply && node.op == surrogate))
    return k == 0;
  if (node.kind != Kind::apply) return true;
  if (node.op == select) return k > 0;
  // On the 0 or 1 of a surrogate, the logical operators are products and differences.
  if (is_logical(node.op)) {
    const Expr& arg = node.args[k];
    return arg->kind == Kind::apply && (arg->op == surrogate || is_logical(arg->op));
  }
  constexpr std::array kFlat{floor, round, sign, non_finite, stop_gradient};
  return !std::ranges::contains(kFlat, node.op) && !(node.op >= less && node.op <= nest_iteration);
}

Expr get_condition(const Expr& expr, size_t k, const ValueReader& read) {
  using enum Operator;
  const std::vector<Expr>& args = expr->args;
  const auto read_or_negate = [&](const Expr& condition, bool holds) {
    return holds ? read(condition) : negation(read(condition));
  };
  switch (expr->op) {
    case select:
      return read_or_negate(args[0], k == 1);
    case logical_and:
    case logical_or:
      return read_or_negate(args[1 - k], expr->op == logical_and);
    case relu:
      return read(expr);
    case min:
    case max:
      return read_or_negate(apply(expr->op == min ? less : greater, args), k == 0);
    case clip: {
      const Expr is_below_high = apply(less, {apply(max, {args[0], args[1]}), args[2]});
      if (k == 2) return read_or_negate(is_below_high, false);
      return read(both(is_below_high, apply(k == 0 ? greater : less_equal, {args[0], args[1]})));
    }
    default:
      return nullptr;
  }
}

Expr multiply_by_partial(const Expr& expr, size_t k, const Expr& seed, const ValueReader& read) {
  using enum Operator;
  const auto arg = [&](size_t index) { return read(expr->args[index]); };
  const Expr one = constant(1);
  switch (expr->op) {
    case logical_not:
    case negate:
      return -seed;
    case subtract:
      return k == 0 ? seed : -seed;
    case multiply:
      return seed * arg(1 - k);
    case divide:
      return k == 0 ? seed / arg(1) : -(seed * read(expr) / arg(1));
    case modulo:
      return k == 0 ? seed : -(seed * apply(floor, {arg(0) / arg(1)}));
    case power:
      return differentiate_power(expr, k, seed, read);
    case exp:
      return seed * read(expr);
    case log:
      return multiply_unless_zero(seed, one / arg(0));
    case sqrt:
      return multiply_unless_zero(seed, constant(0.5) / read(expr));
    case abs:
      return seed * apply(sign, {arg(0)});
    case sin:
      return seed * apply(cos, {arg(0)});
    case cos:
      return -(seed * apply(sin, {arg(0)}));
    case tan:
      return seed * (one + read(expr) * read(expr));
    case erf:
      return seed * constant(std::numbers::inv_sqrtpi * 2) * apply(exp, {-(arg(0) * arg(0))});
    case log1p:
      return multiply_unless_zero(seed, one / (one + arg(0)));
    case atan2:
      return multiply_unless_zero(
          seed, (k == 0 ? arg(1) : -arg(0)) / (arg(0) * arg(0) + arg(1) * arg(1)));
    case tanh:
      return seed * (one - read(expr) * read(expr));
    case sigmoid:
      return seed * (read(expr) - read(expr) * read(expr));
    case softplus:
      return seed * apply(sigmoid, {arg(0)});
    case exprel:
      return seed * differentiate_exprel(arg(0), read(expr));
    case surrogate:  // the derivative of (1 + x / (width + |x|)) / 2
      return seed * (constant(0.5) * arg(1)) /
             apply(power, {arg(1) + apply(abs, {arg(0)}), constant(2)});
    case add:
    case snap:
    case relu:
    case min:
    case max:
    case clip:
    case select:
    case logical_and:
    case logical_or:
      return seed;
    default:
      throw std::logic_error(std::string("no derivative is defined for ") + name_of(expr->op));
  }
}

}  // namespace hebbly::gradient
