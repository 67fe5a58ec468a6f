// A cheap step of units that do not interact waits on memory. Several such steps become one
// parallel loop, which takes each unit through them all.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

// Sets `unrolled` in the step routines that gain from it. The results have the same bits.
void unroll_steps(Plan& plan, int step_count);

}  // namespace hebbly
