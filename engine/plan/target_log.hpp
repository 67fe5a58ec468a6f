// Lazy plasticity: a rule that targets' events trigger reads and writes only rows of its graph.
#pragma once

#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// The graphs that have exactly one such rule, all of whose changing operands can be logged.
std::set<GraphId> find_loggable_graphs(const Plan& plan);

// Replaces each rule with an entry in a TargetLog, and puts a replay before every other use of the
// variables that the rule touches.
void add_target_logs(Plan& plan, const TargetLogConfig& config);

}  // namespace hebbly
