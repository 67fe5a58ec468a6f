// Turns the thresholds that gate a learning rule, such as relu(post.v - theta), into events, so
// that the rule visits only the synapses of the units that are above them.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

// Whether `statement` would be event-driven if its thresholds were events.
bool has_threshold_gates(const Statement& statement, const CheckedModel& model);

// Rewrites each such statement on a graph, unless its own events already suffice. No value changes.
void add_threshold_events(CheckedModel& model);

}  // namespace hebbly
