// Checks a saved state against a model, and loads it into a wave of agents.
#pragma once

#include "engine/run/compiled_model.hpp"
#include "hebbly/result.hpp"

namespace hebbly {

class SavedState {
 public:
  explicit SavedState(const std::filesystem::path& path);

  [[nodiscard]] u64 seed() const { return std::stoull(file_.text("state_seed")); }
  [[nodiscard]] i64 step() const { return i64(file_.number("step")); }
  // Call before planning, so that each of the state's variables gets storage of its own.
  void mark_variables(CheckedModel& model) const;
  // Fails if the agents, the time step, or a setting of the values that are recomputed on loading
  // does not match.
  void check_settings(const CheckedModel& model, const Conditions& conditions,
                      const RunSettings& options) const;
  // Fails unless each saved array fits a variable of `compiled_model`, which then counts as
  // written.
  void check_arrays(CompiledModel& compiled_model) const;
  // Agent k of every condition gets agent k's values, unless the state has the same conditions.
  void load(CompiledModel& compiled_model, const Wave& wave, const Conditions& conditions) const;

 private:
  template <class Value>
  Buffer<Value> read_wave(const std::string& name, const Wave& wave,
                          const Conditions& conditions) const;
  [[nodiscard]] std::vector<i64> get_agent_shape(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> list_variables() const;
  [[nodiscard]] bool is_in_storage_order(const CompiledModel& compiled_model,
                                         const std::string& name) const;
  void check_histories(const CompiledModel& compiled_model) const;
  void check_storage_order(const CheckedModel& model, const SparseProjection& graph) const;
  // saved_state_synapses.cpp
  void restore_synapses(CompiledModel& compiled_model, GraphId graph_index, const Wave& wave,
                        const Conditions& conditions) const;
  [[nodiscard]] std::vector<i64> match_synapses(CompiledModel& compiled_model, GraphId graph_index,
                                                const Wave& wave,
                                                const Conditions& conditions) const;

  SourceLocation origin_;
  Result file_;
  bool is_format_1_;
};

}  // namespace hebbly
