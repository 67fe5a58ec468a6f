// Checks the invariants that every pass must keep and that the code generators rely on.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

// Throws a std::logic_error that names the routine, the operation and the violated invariant.
void verify_plan(const Plan& plan);

}  // namespace hebbly
