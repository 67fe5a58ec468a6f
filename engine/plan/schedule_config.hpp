// Every choice that the compiler makes for a model on a device. The passes and the code generators
// read their parameters from here, and decide nothing that depends on the device themselves.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/plan/plan.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly {

// How a record's mean over time is accumulated.
struct SamplingConfig {
  bool defers_spatial_reductions = false;  // a mean over units is taken after the sum over time
  bool compensates_sums = false;           // Kahan's summation in float32 replaces float64
};

// The dense projections whose updates are deferred, or whose products are precomputed.
struct DeferralConfig {
  i64 chunk_steps = 0;
  std::map<VariableId, i64> terms;   // by deferred matrix: the maximum outer products in a step
  std::set<VariableId> precomputed;  // matrices whose open-loop products are taken once a chunk
  std::set<VariableId> by_source;    // all of those, and any other that is stored column by column
};

// The steps between two stores of a matrix that has an update log.
struct UpdateLogConfig {
  int general_rule_steps;
  int factored_rule_steps;
};

// The graphs whose rule may wait in a TargetLog.
struct TargetLogConfig {
  std::map<GraphId, i64> max_entries;
  bool is_adaptive = true;
};

using MatrixGroup = std::set<VariableId>;

// How the resident kernel distributes an agent over a thread block or a cluster.
struct ResidentKernelConfig {
  cuda::Tiling tiling{};
  std::set<i64> by_column;  // the population sizes that every lane group computes redundantly
  int shared_rows = 0;      // of each thread's tiles, that are in shared memory, not in registers
  i64 table_bytes = 0;      // of shared memory, that scratch tables may take
};

// How a large network is divided among thread blocks. A block owns a range of the units of
// one population size, and the synapses that end in them.
struct BlockPartition {
  static constexpr int kThreads = 256;

  std::map<i64, int> first_blocks;  // by population size
  i64 units_per_block = 0;
  int block_count = 0;
};

// The persistent kernels, which run the stages with barriers in place of launches.
struct PersistentKernelConfig {
  i64 max_sparse_blocks = 0;  // in a step's stage of sparse jobs, so that one round takes them all
  i64 max_small_product = 0;  // multiply-adds of a batch's product that is not left to cuBLAS
  i64 max_chunk_product = 0;  // likewise, of a deferred chunk's product
  // With more stage functions, each is compiled separately, which changes no result.
  size_t max_jointly_compiled_stages = 0;
  // If no stage has more virtual blocks, each agent has one block, and no barrier between blocks.
  i64 max_serial_blocks = 1;
};

struct ScheduleConfig {
  SamplingConfig sampling;
  DeferralConfig deferral;
  int unrolled_steps = 1;       // on a CPU, that one parallel loop may take each unit through
  TargetLogConfig target_logs;  // on a CPU

  // Only on a GPU:
  std::optional<cuda::Tiling> thread_group;  // of an agent, in the kernels between matrix sweeps
  std::optional<ResidentKernelConfig> resident;
  std::vector<MatrixGroup> decay_groups;  // each has a scale, which takes its matrices' decay
  std::optional<PersistentKernelConfig> persistent;
  std::optional<BlockPartition> partition;
  std::optional<UpdateLogConfig> update_log;

  // A JSON object that names each matrix as `plan` does, and omits the choices that do not apply.
  [[nodiscard]] std::string to_json(const Plan& plan) const;
};

}  // namespace hebbly
