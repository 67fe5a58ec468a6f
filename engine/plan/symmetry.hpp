// Finds the matrices of which a CPU may read only one triangle.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

// Fills Plan::symmetry_flags, for the large square matrices that are fixed, or that change only
// when deferred updates are applied.
void add_symmetry_flags(Plan& plan);

}  // namespace hebbly
