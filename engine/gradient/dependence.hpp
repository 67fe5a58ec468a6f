// Finds which variables the loss depends on in a differentiable way.
#pragma once

#include "engine/gradient/region.hpp"

namespace hebbly::gradient {

// Fails unless a differentiable path leads from each input's initial value to the loss.
void check_dependence(const Region& region);

// Takes no account of the order of statements, so it may include too many.
VariableSet find_active_variables(const Region& region);

// Whether a gradient passes from `expr` to one of `variables`.
bool depends_on(const Expr& expr, const VariableSet& variables);

}  // namespace hebbly::gradient
