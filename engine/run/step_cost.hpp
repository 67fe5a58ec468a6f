// A rough estimate of how long a step takes, from the statements and sizes alone.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

// For each of `model.steps`, the seconds of one agent on one CPU core, if every branch takes its
// costlier side and every loop runs to its count. Records are left out.
std::vector<double> estimate_step_seconds(const CheckedModel& model);

}  // namespace hebbly
