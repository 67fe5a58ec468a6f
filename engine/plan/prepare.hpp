// Rewrites a model into one that has less for a plan to know about.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

// Replaces `since` by variables that count steps, and lists them in Model::ages.
void add_ages(CheckedModel& model);

// A parameter that fixes a size is constant in a plan, so a branch that it rules out costs nothing.
void decide_structural_branches(CheckedModel& model);

// A graph's variable that is fixed, and equal in all synapses, becomes a scalar.
void shrink_even_weights(CheckedModel& model);

}  // namespace hebbly
