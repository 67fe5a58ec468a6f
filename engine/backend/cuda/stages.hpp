// Divides the routines into stages, between which all of an agent's threads must synchronise. A
// stage is a kernel of its own, or a function in a persistent kernel. Control flow around a stage
// becomes a guard.
#pragma once

#include <map>

#include "engine/backend/cuda/block_partition.hpp"
#include "engine/backend/cuda/device.hpp"
#include "engine/backend/cuda/printer.hpp"
#include "engine/backend/cuda/sparse_job.hpp"
#include "engine/backend/cuda/vector_job.hpp"

namespace hebbly::cuda {

// Constant memory has 64 KiB for the parameters of the stage functions and for the calls of each of
// two persistent kernels. Larger tables are in global memory, which takes longer to read.
constexpr size_t kMaxConstantTableBytes = 20 << 10;

struct Stage {
  enum class Kind {
    agent,        // one block or cluster runs `ops`
    partitioned,  // each block of the BlockPartition runs its part of `ops`
    synapses,     // a sweep over a matrix
    vectors,      // `jobs`
    sparse,       // `sparse_jobs`
    blas,         // a call of cuBLAS
    loop,         // repeats `body` while `guard` is not 0
    independent,  // runs the sweeps in `body`, which have its guard, with no barrier between them
    persistent,   // runs `body` as one command of a persistent kernel
  };

  Kind kind = Kind::agent;
  Ops ops{};
  VariableId guard{};       // a scalar. An agent for which it is 0 sits the stage or loop out
  bool tests_guard = true;  // unless a persistent kernel calls it only while the guard is not 0

  std::vector<Stage> body{};
  std::optional<i64> trip_count{};
  std::vector<VectorJob> jobs{};         // that depend on no other, and share one launch
  std::vector<SparseJob> sparse_jobs{};  // likewise
  Access sparse_access{};                // of those
  int command_index = 0;                 // of a persistent stage
  int steps_at_once = 1;                 // if it is a whole step
  Kernel kernel{};
  int instance = 0;  // among the stages that share a function: its row of their parameters
};

using Stages = std::vector<Stage>;

struct StagedRoutine {
  Stages prologue, body;
  // If there are any: the body of a step that takes no periodic sample. Where none ever does, they
  // stand in for the body.
  Stages body_without_sampling;
};

struct StagedPlan {
  IdVector<RoutineId, StagedRoutine> routines;
  Access access;

  VariableId finished{};         // a table that counts the finished blocks of a partitioned stage
  VariableId barrier_counter{};  // a table, for the persistent kernels
  std::vector<Kernel> persistent_kernels;  // the one for the steps comes first
};

bool has_sparse_loop(const Ops& ops);

// Visits a loop before the stages in it.
void for_each_stage(const StagedPlan& staged, const std::function<void(const Stage&)>& visitor);

// The last pass for a GPU. It adds guards and tables of partial sums to the plan's variables. With
// a resident kernel, only the two routines that initialise are staged.
StagedPlan split_into_kernels(Plan& plan, const ScheduleConfig& config);

// Writes every stage's kernel, and notes in the stage how to launch it. Returns the number of
// kernels or stage functions.
size_t emit_stages(const Plan& plan, const Layout& layout, const ScheduleConfig& config,
                   StagedPlan& staged, CodeWriter& text);

}  // namespace hebbly::cuda
