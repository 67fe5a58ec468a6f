// Times learning rules and models, beside the limit that the device's memory sets.
#pragma once

#include "engine/run/run.hpp"

namespace hebbly {

struct Throughput {
  Forecast forecast;
  double seconds_a_step;    // of all agents
  double updates_a_second;  // of the synapses whose weight a step assigns
};

// Stops the run after about `seconds`, and keeps no result.
Throughput measure_throughput(const Model& model, RunOptions options, double seconds);

// The updates a second of a pass that only reads and writes each weight of a very large matrix.
double measure_bandwidth_limit(RunOptions options, double seconds);

// Whether this names a learning rule, built in or in a file, and not a whole model.
bool is_rule(const std::string& path_or_name);

// The rule on all synapses between two populations of `units`, driven by noise. A credit-assignment
// algorithm gets a network of 784, `units` and 10.
Model model_around_rule(const std::string& path_or_name, i64 units,
                        const std::vector<Setting>& settings);

}  // namespace hebbly
