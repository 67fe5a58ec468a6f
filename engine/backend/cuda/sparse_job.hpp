// Work on a sparse projection that has thread blocks of its own: building it, propagating spikes
// through it, or visiting its synapses. Jobs that do not depend on each other share a stage.
#pragma once

#include "engine/backend/cuda/printer.hpp"

namespace hebbly::cuda {

struct SparseJob {
  enum class Kind {
    visit,           // runs the element operations, none of which is a reduction
    reduce_sources,  // reduces each source's synapses into the accumulator
    scan_magnitude,  // finds the largest term of a row sum
    sum_targets,     // adds each synapse's term to its target's accumulator
    // The steps that build the CSR arrays and their index by target:
    scan_row_counts,
    sort_rows,
    count_incoming,
    scan_incoming_counts,
    insert_incoming,
    clear_offsets,
  };

  Kind kind;
  ParallelLoop parallel_loop;  // for a build step, only its domain and the graph's arrays
  VariableId magnitude{};      // a table with the bits of a float64, unless all terms are equal
  VariableId unit{};           // a table with the value of 1 in the fixed-point sums

  [[nodiscard]] Access get_access() const;
  // The blocks that keep the job's usual work to a few items a thread. No result depends on it.
  [[nodiscard]] i64 count_blocks(const Plan& plan) const;
  // Writes the code for the ThreadRange `threads`.
  void emit(CodeWriter& text, const Printer& printer) const;
};

// The jobs that replace one operation, in order.
struct SparseWork {
  std::vector<SparseJob> jobs;
  Ops collection{};  // then moves a reduction's results to its target
};

// `op` is a CsrBuildStep, or a parallel loop over a sparse projection. It may add tables to the
// plan.
SparseWork split_into_jobs(Plan& plan, const Op& op);

// Whether a step's row sum is a job. Otherwise each block of the partition searches every row for
// its own targets, which pays only if a long delay saves many barriers. The two round differently,
// so the answer never depends on the records.
bool is_propagated_by_job(const Plan& plan, const ParallelLoop& parallel_loop);

// Writes the body of a stage that runs `jobs`, and returns its block count. Jobs whose code differs
// only in numbers share it, and read those from a table. If the jobs need more than `max_blocks` in
// all, each gets proportionally fewer.
i64 emit_sparse_jobs(CodeWriter& text, const Printer& printer, const std::vector<SparseJob>& jobs,
                     i64 max_blocks);

}  // namespace hebbly::cuda
