#include "engine/backend/cuda/integer_scalars.hpp"

#include <algorithm>
#include <cmath>

namespace hebbly::cuda {
namespace {

// Sums of such constants and of step counts stay far below 2^53, where float64 would round.
constexpr double kMaxIntegerConstant = 0x1p31;

bool gives_boolean(Operator op) {
  return op == Operator::logical_not || (op >= Operator::less && op <= Operator::in_range);
}

}  // namespace

IntegerScalars::IntegerScalars(const Plan& plan) {
  using Role = Variable::Role;
  // The host can write any value to a named variable or to a bound, and only integers to the rest.
  for (const VariableId index : plan.variables.ids()) {
    const Variable& variable = plan.variables[index];
    if (variable.shape.is_scalar() &&
        (variable.role == Role::counter ||
         (variable.name.empty() &&
          (variable.role == Role::hidden || variable.role == Role::temporary))))
      variables_.insert(index);
  }
  for (const auto& [variable, bounds] : plan.extremes) {
    variables_.erase(bounds.low);
    variables_.erase(bounds.high);
  }
  for (size_t previous_count = 0; previous_count != variables_.size();) {
    previous_count = variables_.size();
    for (const Routine& routine : plan.routines) {
      for (const Ops* ops : {&routine.prologue, &routine.body}) {
        for_each_element_op(*ops, [&](const ParallelLoop& /*parallel_loop*/,
                                      const ElementOp& element_op) {
          if (element_op.kind != ElementOp::Kind::assign || !has_integer_value(element_op.value))
            variables_.erase(element_op.target);
        });
      }
    }
  }
}

bool IntegerScalars::is_integer_operation(const Expr& expr) const {
  using enum Operator;
  if (variables_.empty() || expr->kind != Node::Kind::apply || !expr->shape.is_scalar())
    return false;
  const bool has_positive_divisor =
      expr->op == modulo && expr->args[1]->value > 0 && expr->args[1]->kind == Node::Kind::constant;
  // A product can overflow, and a negation can give -0.
  constexpr std::array kExactOperators{add, subtract, min, max, select, nest_iteration};
  return (has_positive_divisor || gives_boolean(expr->op) ||
          std::ranges::contains(kExactOperators, expr->op)) &&
         std::ranges::all_of(expr->args, [&](const Expr& arg) { return has_integer_value(arg); });
}

bool IntegerScalars::has_integer_value(const Expr& expr) const {
  if (expr->kind == Node::Kind::constant)
    return !std::signbit(expr->value) && op::in_range(expr->value, kMaxIntegerConstant) != 0;
  if (expr->kind == Node::Kind::load) return contains(expr->variable);
  return expr->kind == Node::Kind::apply && (gives_boolean(expr->op) || is_integer_operation(expr));
}

}  // namespace hebbly::cuda
