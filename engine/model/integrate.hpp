// Lowers differential equations to the assignments of an integration method.
#pragma once

#include <map>

#include "engine/model/document.hpp"
#include "engine/model/model.hpp"

namespace hebbly {

// Removes the terms of white noise from `equation`. Each key of `draws` is a variable that stands
// for one. Returns the sum of their coefficients times their draws.
Expr extract_noise(Statement& equation, const std::map<VariableId, Expr>& draws);

// Each equation is a statement whose value is its target's derivative. `step` is a scalar. The
// equations' times include the variable `stage_offset`, which each method replaces by the number of
// steps from the start of the step to its stage. `noises` has what extract_noise returned for each.
// This adds temporaries to the model.
Statements integrate(const Json& method, const Statements& equations, std::vector<Expr> noises,
                     const Expr& step, VariableId stage_offset, CheckedModel& model);

}  // namespace hebbly
