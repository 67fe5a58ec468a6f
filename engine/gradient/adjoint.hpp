// The adjoint of one assignment: it passes the adjoint of the target on to those of the operands.
#pragma once

#include "engine/gradient/region.hpp"

namespace hebbly::gradient {

struct Adjoint {
  // Assignments of the values that would be costly or impossible to compute again, and then the
  // statement itself.
  Statements forward;
  Statements backward;
  // Whether `backward` reads the target's new value. Otherwise any read is of the old one.
  bool reads_result = false;
};

// `adjoints` has an entry for each active variable.
Adjoint make_adjoint(const Region& region, const VariableMap& adjoints, const Statement& statement);

}  // namespace hebbly::gradient
