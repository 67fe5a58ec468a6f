// Finds whether a projection's statement can skip the synapses of units that have not fired.
#pragma once

#include <optional>

#include "engine/model/model.hpp"

namespace hebbly {

// Constant bounds, or scalars.
struct Clamp {
  Expr low, high;
};

// The statement's effect on a synapse whose triggers are all 0: none, `decay` or `clamp`.
struct Gating {
  std::vector<Expr> triggers;  // values at one end of a synapse, which are 0 without an event
  Expr decay;                  // a scalar factor
  std::optional<Clamp> clamp;
};

std::optional<Gating> gating_of(const Statement& statement,
                                const IdVector<VariableId, Variable>& variables);

// The bounds that clip, min, max or relu at the top of `value` put on it, and what they enclose.
std::pair<Clamp, Expr> outer_clamp(const Expr& value);

// The outermost parts of `expr` that are a value at one end of a synapse, each once.
std::vector<Expr> ends_in(const Expr& expr);
// `expr` with `value` substituted for `end`.
Expr given(const Expr& expr, const Expr& end, double value);
// The undelayed value per unit that an element of `ends_in` reads.
Expr units_of(const Expr& end);
// Whether `units` can only be 0 or 1.
bool is_zero_or_one(const Expr& units, const IdVector<VariableId, Variable>& variables);

}  // namespace hebbly
