// Trades one more forward sweep for memory that grows as the square root of the steps. The run
// saves its state at intervals, and the backward sweep replays one interval at a time on the tape
// ( Chen et al. 2016). Draws depend only on the step and the iteration, so a replay
// repeats them.
#pragma once

#include "engine/gradient/statement_writer.hpp"
#include "engine/gradient/tape.hpp"

namespace hebbly::gradient {

// The maximum number of executions of all segments in one repeat.
i64 count_executions(const Region& region);
// Runs cases[index]. `index` may be null if there is only one case.
Statements dispatch(const Expr& index, std::vector<Statements> cases);

class Snapshots {
 public:
  // Changes nothing yet, but must see the segments before the tape does.
  explicit Snapshots(Region& region);

  [[nodiscard]] i64 count_state_bytes() const;
  // Makes the segments take a snapshot every `interval` executions, and returns the backward sweep.
  // `reverse_interval` empties the tape that `sweeps` fill. Extends `start`, which begins the
  // prologue, and `shadowed`, the variables that the backward sweep must not overwrite.
  Statements add(i64 interval, const std::vector<Sweeps>& sweeps, Statements reverse_interval,
                 Statements& start, VariableSet& shadowed);
  [[nodiscard]] i64 get_bytes() const { return bytes_; }

 private:
  VariableId add_scalar();
  VariableId add_table(const Shape& shape, i64 slot_count, bool is_f64 = true);
  void add_state_copies(const Expr& index, i64 snapshot_count, Statements& save,
                        Statements& restore);
  void log_runs(const Statements& take_snapshot, i64 interval);
  Statements replay_execution(const std::vector<Sweeps>& sweeps);

  Region& region_;
  CheckedModel& model_;
  VariableSet state_;
  i64 bytes_ = 0;

  // A run is a sequence of executions of one segment, in consecutive steps. The log has a table for
  // each of its properties.
  VariableId execution_, run_count_, is_run_open_;
  VariableId first_executions_, segment_indices_, iterations_;
  VariableMap counter_values_;  // by counter, and the step: at the run's start
};

}  // namespace hebbly::gradient
