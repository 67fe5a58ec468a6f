// One rank's share of a run, planned for one device.
#pragma once

#include "engine/run/communicator.hpp"
#include "engine/run/saved_state.hpp"

namespace hebbly {

struct Job {
  Job(const CheckedModel& base_model, RunSettings chosen, int this_rank, int rank_count);

  // For the next run of a job with one rank and one set of sizes. `columns` has an entry for each
  // swept parameter, and `agents` is the count in each condition.
  void replace_conditions(const std::vector<RunInputs::Column>& columns, i64 agents);
  void describe(ResultSink& file) const;
  // The run's identity, and all else that the bits in a checkpoint depend on.
  [[nodiscard]] RunIdentity get_checkpoint_identity() const;

  // Consecutive rows with the same sizes.
  struct Batch {
    CompiledModel* compiled_model;
    i64 first_row, agents;
  };
  [[nodiscard]] CompiledModel& get_compiled_model(i64 row) {
    return compiled_models.at(conditions.variant(row));
  }

  RunSettings options;
  std::optional<SavedState> saved;

  std::vector<std::string> warnings;
  CheckedModel model;
  Conditions conditions;
  RunIdentity identity;
  int rank, ranks;
  i64 first_row, end_row;  // this rank's share
  std::map<std::vector<size_t>, CompiledModel> compiled_models;
  std::vector<Batch> batches;  // of that share
  Extent extent;
  std::vector<RecordCapacity> capacities;
  Forecast forecast;
  double compile_seconds = 0;

 private:
  [[nodiscard]] CheckedModel with_options(CheckedModel checked);
  void compile_models();
  void make_forecast();
  // A JSON array, with an object for each set of sizes in the sweep.
  [[nodiscard]] std::string list_schedule_configs() const;
};

// execution.cpp
Report execute(Job& job, Communicator* team, const Supervisor& supervisor);
// memory_execution.cpp. Keeps the device's memory, so that the job can be executed again.
Report execute_in_memory(Job& job, ResultSink& result, const std::function<bool(double)>& progress);
// Likewise, but gives each segment to `write`.
Report execute_segments(Job& job, bool downloads_samples,
                        const std::function<void(const SegmentOutput&)>& write,
                        const std::function<bool(double)>& progress);

}  // namespace hebbly
