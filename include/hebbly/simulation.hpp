// A run that its caller advances, and whose variables can be read and written in between.
#pragma once

#include <span>

#include "run.hpp"

namespace hebbly {

struct RunSettings;

// Between calls, the simulation is paused just before a step: the protocol's earlier actions, such
// as a phase's `before` statements, have run. All agents must fit in memory at once, and a weight's
// update is never deferred.
class Simulation {
 public:
  HEBBLY_API Simulation(const Model& model, const RunOptions& options);
  Simulation(CheckedModel model, RunSettings options);  // for the library's own use
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  HEBBLY_API ~Simulation();

  // The index of the next step.
  [[nodiscard]] HEBBLY_API i64 step() const;
  // Whether the protocol has ended, or every agent has failed.
  [[nodiscard]] HEBBLY_API bool is_over() const;
  // Runs `steps` steps. Stops early if the protocol ends, or if `progress`, which is called with
  // the completed fraction, returns false.
  HEBBLY_API void advance(i64 steps, const std::function<bool(double)>& progress = {});

  // Reads a variable or a parameter, in SI units. The first axis is the agent. A sparse projection
  // has the axis `synapse`, on which an agent with fewer synapses than another is padded with NaN.
  [[nodiscard]] HEBBLY_API Array read(const std::string& name);
  // During a phase with a batch: each sample's value of a variable that differs between samples.
  // The axes are agent, sample and, for a population's variable, unit.
  [[nodiscard]] HEBBLY_API Array read_samples(const std::string& name);
  [[nodiscard]] HEBBLY_API std::vector<i64> shape(const std::string& name) const;
  // `values` are in SI units and in the layout of `read`; those in the padding are ignored. Writing
  // a parameter also updates the parameters that are defined in terms of it.
  HEBBLY_API void write(const std::string& name, std::span<const double> values);
  // The source and the target unit of each entry on the axis `synapse`, or -1 in the padding.
  [[nodiscard]] HEBBLY_API std::pair<Array, Array> read_synapses(const std::string& name);

  // Closes the result file, which is incomplete unless the protocol has ended.
  HEBBLY_API Report finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hebbly
