// Rewrites a plan so that updates wait as vectors, and products are taken a chunk ahead.
#pragma once

#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// Each parallel loop of the result has one element operation, and no routine has a prologue.
void defer_updates(Plan& plan, const DeferralConfig& deferral);

}  // namespace hebbly
