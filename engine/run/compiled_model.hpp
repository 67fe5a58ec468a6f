// A model with one choice of sizes, planned for one device, and run wave by wave.
#pragma once

#include <future>

#include "engine/run/backend_factory.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/stopwatch.hpp"

namespace hebbly {

class ModelTooLarge : public UserError {
 public:
  using UserError::UserError;
};

struct Wave {
  i64 first_row, agents;
};

// The site of an agent that had failed before its state was saved.
constexpr int kSavedFaultSite = (1 << kFaultSiteBits) - 1;

// By agent and then by position in a list of synapses. Shorter lists are padded with -1.
struct SynapseEnds {
  Buffer<int> sources, targets;
  Buffer<int> delay_steps{};  // only of a rewirable projection
};

class CompiledModel {
 public:
  // Throws ModelTooLarge if not even one agent fits in memory.
  CompiledModel(CheckedModel checked, const RunSettings& options);
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;

  // Compiles, and decides how many of `agents` run at once.
  void prepare(const Extent& extent, i64 agents, bool in_one_wave);
  [[nodiscard]] const Plan& plan() const { return factory.get_compiled_plan().plan; }
  [[nodiscard]] Backend& backend() const { return factory.get_backend(); }
  [[nodiscard]] i64 memory_bytes() const {
    return backend().layout().shared_bytes + wave_size * stride();
  }

  // Frees the device's memory. The next wave copies the tables and builds the shared projections.
  void release_memory();
  // Initialises the wave's variables. `start` and `run` both add to `report`.
  void start(const Wave& wave, const Conditions& conditions, Report& report);
  // Runs from `mark`. Calls `take` with each segment's samples and a suggested step count for the
  // next segment. `take` returns the maximum step count, or 0 to stop. A task that it stores in
  // `deferred` runs concurrently with the next segment.
  void run(i64 mark, const Conditions& conditions, Report& report,
           const std::function<i64(SegmentOutput, i64)>& take, const std::future<void>& deferred);

  // compiled_model_access.cpp: between segments, for all agents of the wave.
  void save(BlockFile& file);
  void restore(BlockFile& file);
  [[nodiscard]] std::optional<VariableId> find(const std::string& name) const;
  // A projection that joins all pairs is a matrix, however it is stored. Any other is a list.
  [[nodiscard]] bool is_synapse_list(VariableId variable) const;
  // Of one agent. A list is as long as the wave's longest, and is padded with NaN.
  [[nodiscard]] std::vector<i64> get_shape(VariableId variable);
  // In the shape of get_shape, in row-major order, as float or double.
  template <class Values = std::vector<double>>
  Values read(VariableId variable);
  template <class Value>
  void write(VariableId variable, std::span<const Value> values);
  // As `write`, but a graph's variable has a value for each position up to the graph's capacity.
  template <class Value>
  void write_stored(VariableId variable, std::span<const Value> values);

  // compiled_model_state.cpp
  i64 count_listed_synapses(GraphId graph_index);  // the maximum over the agents
  SynapseEnds read_synapse_ends(GraphId graph_index);
  // Replaces the synapses of a rewirable projection. They must be in order, and fit its capacity.
  void write_synapse_ends(GraphId graph_index, const SynapseEnds& ends);
  // A history's array has a row for each of the steps before `step`, the latest first.
  struct HistoryShape {
    i64 delay_count, unit_count;
    bool uses_f64;
  };
  [[nodiscard]] std::optional<HistoryShape> get_history_shape(HistoryId history) const;
  template <class Value>
  Buffer<Value> read_history(HistoryId history, i64 step);
  void write_history(HistoryId history, i64 step, std::span<const double> values, i64 delay_count);
  std::vector<u64> read_faults();
  void write_faults(std::span<const u64> faults);

  const CheckedModel model;

  BackendFactory factory;
  i64 wave_size = 0;
  int running_phase = kNoPhase;            // the innermost one, at the end of the latest segment
  std::set<VariableId> written_variables;  // by the host, so that a saved state must hold them
  bool downloads_samples = true;           // if not, a SegmentOutput has none

 private:
  // How many agents fit in one of `sharer_count` equal shares of the free memory. At least 1 if
  // there are several shares.
  [[nodiscard]] i64 agents_that_fit(int sharer_count) const;
  [[nodiscard]] i64 stride() const {
    return backend().layout().agent_bytes + round_up(sample_capacity_, kAlignment);
  }
  void set_initial_values(const Wave& wave, const Conditions& conditions);

  void flush_updates(VariableId variable);
  // Gives `visit` the first agent's range, and the bytes from one agent's to the next. If
  // `is_written`, the bytes that `visit` does not write may become 0.
  void reach(i64 offset, i64 bytes, bool is_written,
             const std::function<void(std::byte*, i64)>& visit);
  void clear_samples(i64 bytes);
  template <class Values>
  Values read_stored(VariableId variable);
  // Calls visit(index in the logical array, index in the stored one) for each synapse of each
  // agent.
  template <class Visit>
  void for_each_stored_index(VariableId variable, const Visit& visit);
  [[nodiscard]] std::vector<i64> limit_segment_steps() const;

  template <class Value>
  std::vector<Value> read_per_agent(i64 offset) {
    std::vector<Value> values(wave_.agents);
    backend().read(offset, sizeof(Value), reinterpret_cast<std::byte*>(values.data()));
    return values;
  }

  template <class Value>
  std::vector<std::vector<Value>> read_array(VariableId table, i64 first, i64 count) {
    const bool shared = plan().variables[table].shared;
    std::vector<Value> all(count * (shared ? 1 : wave_.agents));
    if (count > 0) {
      (backend().*(shared ? &Backend::read_shared : &Backend::read))(
          backend().layout().offsets[table] + first * sizeof(Value), count * sizeof(Value),
          reinterpret_cast<std::byte*>(all.data()));
    }
    std::vector<std::vector<Value>> by_agent;
    for (i64 agent = 0; agent < wave_.agents; ++agent) {
      const auto agent_begin = all.begin() + (shared ? 0 : agent * count);
      by_agent.emplace_back(agent_begin, agent_begin + count);
    }
    return by_agent;
  }

  // Calls visit(agent, position, source, target).
  template <class Visit>
  void for_each_synapse(GraphId graph_index, const Visit& visit) {
    const i64 delay_count = model.sparse_projections[graph_index].delay_count();
    for (i64 agent = 0; const auto& [row_offsets, targets] : get_synapses(graph_index)) {
      for (i64 row = 0; row + 1 < std::ssize(row_offsets); ++row) {
        for (i64 position = row_offsets[row]; position < row_offsets[row + 1]; ++position)
          visit(agent, position, row / delay_count, i64{targets[position]});
      }
      ++agent;
    }
  }

  i64 count_synapses();
  std::vector<Synapses> read_graph(GraphId graph_index);
  const std::vector<Synapses>& get_synapses(GraphId graph_index);
  std::shared_ptr<Buffer<std::byte>> unused_buffer();
  void add_outcome(const Wave& wave, const Conditions& conditions, Report& report);

  const RunSettings& options_;
  i64 sample_capacity_ = 0;
  Wave wave_{};
  bool has_flushed_updates_ = false;
  bool is_compiled_ = false;
  std::optional<u64> shared_fault_;   // set once the shared projections have been built
  std::vector<double> step_seconds_;  // the estimate for each step list
  std::array<std::shared_ptr<Buffer<std::byte>>, 2> buffers_;
  std::shared_ptr<const std::map<GraphId, std::vector<Synapses>>> synapses_;  // of recorded graphs
  std::map<GraphId, std::vector<Synapses>>
      synapse_cache_;  // of the graphs that the host has accessed
};

}  // namespace hebbly
