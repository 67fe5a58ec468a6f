// The partial derivatives of the element-wise operators, which both modes use.
#pragma once

#include "engine/model/expr.hpp"

namespace hebbly::gradient {

// Gives an expression for the value of a part of the statement that is being differentiated.
using ValueReader = std::function<Expr(const Expr&)>;

// Whether a gradient passes through argument `k` of a node of any kind.
bool is_differentiable(const Node& node, size_t k);

// The condition outside which argument `k` has no effect, or null if there is none. It is applied
// last, so that an infinite derivative in a branch that was not chosen does no harm.
Expr get_condition(const Expr& expr, size_t k, const ValueReader& read);

// `seed` times the derivative with respect to argument `k`, where that condition holds.
Expr multiply_by_partial(const Expr& expr, size_t k, const Expr& seed, const ValueReader& read);

}  // namespace hebbly::gradient
