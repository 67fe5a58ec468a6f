// Automatic differentiation, as a pass from a model with gradient requests to one with the
// statements that compute them. Every schedule and device then runs those like any others.
#pragma once

#include "engine/model/model.hpp"
#include "hebbly/run.hpp"

namespace hebbly {

// `since` and the delays within the phases concerned must have been replaced by variables.
std::vector<GradientReport> differentiate(CheckedModel& model, Precision precision);

}  // namespace hebbly
