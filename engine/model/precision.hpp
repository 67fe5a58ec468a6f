// Finds the variables that float32 cannot hold to 1e-3 of float64, and keeps them in float64.
// docs/reproducibility.md states the rules.
#pragma once

#include "engine/model/model.hpp"
#include "hebbly/run.hpp"

namespace hebbly {

// The choice depends on CheckedModel::lifetime_steps, and not on the records.
std::vector<WidenedVariable> widen_variables(CheckedModel& model);

// A message for each Poisson source whose event is read at a rate above one spike a step.
std::vector<std::string> find_saturated_events(const CheckedModel& model);

}  // namespace hebbly
