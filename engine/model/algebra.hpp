// Compares, rewrites and decomposes checked expressions.
#pragma once

#include <optional>
#include <set>

#include "engine/model/expr.hpp"

namespace hebbly {

// Orders expressions by their nodes' fields and arguments, not by their addresses.
std::strong_ordering compare_structure(const Expr& left, const Expr& right);
inline bool is_structurally_equal(const Expr& left, const Expr& right) {
  return std::is_eq(compare_structure(left, right));
}

// An expression as the key of a set or a map, in which structurally equal ones coincide.
struct ExprKey {
  Expr expr;

  auto operator<=>(const ExprKey& other) const { return compare_structure(expr, other.expr); }
  bool operator==(const ExprKey& other) const { return is_structurally_equal(expr, other.expr); }
};

std::set<VariableId> variables_in(const Expr& expr);

// As `apply`, but also removes the operands that a 0 or a constant condition makes irrelevant.
Expr simplified(Operator op, std::vector<Expr> args);

// Replaces the outermost nodes for which `replace` returns a non-null expression.
using Replace = std::function<Expr(const Expr&)>;
Expr substitute(const Expr& expr, const Replace& replace);
// Replaces nodes in the same way, and simplifies the expressions that contain them.
Expr specialise(const Expr& expr, const Replace& replace);

// Replaces `surrogate` and `stop_gradient` by their values.
Expr remove_gradient_operators(const Expr& expr);

// The sum of factors[k] * variable k, plus `rest`. No part reads any of the variables.
struct LinearForm {
  std::vector<Expr> factors;
  Expr rest;
};
std::optional<LinearForm> linear_in(const Expr& expr, const std::vector<VariableId>& variables);

}  // namespace hebbly
