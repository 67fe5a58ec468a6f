// A run that its caller advances, and whose variables can be read and written in between.
#pragma once

#include "engine/io/result.hpp"
#include "engine/run/run.hpp"

namespace hebbly {

// It stands just before a step: all that the protocol does first, such as `before`, has been done.
// All agents must fit in memory at once, and a weight's update is never deferred.
class Simulation {
 public:
  Simulation(Model model, RunOptions options);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  [[nodiscard]] i64 step() const;
  // The protocol has ended, or every agent has failed.
  [[nodiscard]] bool is_over() const;
  // Takes fewer steps if the protocol ends, or if `progress`, which gets the share done, returns
  // false.
  void advance(i64 steps, const std::function<bool(double)>& progress = {});

  // A variable or a parameter, in SI units. The first axis is the agent. A sparse projection has
  // the axis `synapse`, on which an agent with fewer synapses than another is padded with NaN.
  [[nodiscard]] Array read(const std::string& name);
  [[nodiscard]] std::vector<i64> shape(const std::string& name) const;
  // The parameters that a written one defines follow it. Values in the padding are ignored.
  void write(const std::string& name, std::span<const double> values);
  // The source and the target unit of each entry on that axis, or -1 in the padding.
  [[nodiscard]] std::pair<Array, Array> read_synapses(const std::string& name);

  // Closes the result file, which is incomplete unless the protocol has ended.
  Report finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hebbly
