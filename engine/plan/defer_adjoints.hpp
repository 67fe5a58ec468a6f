// Turns the outer products that a backward sweep adds to a gradient into a few matrix products.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

// Only for a CPU, since it puts products of chunks in loops that agents leave at different times.
void defer_adjoints(Plan& plan);

}  // namespace hebbly
