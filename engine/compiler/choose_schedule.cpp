#include "engine/compiler/choose_schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "engine/compiler/resident_cost.hpp"
#include "engine/plan/scale_decays.hpp"
#include "engine/plan/target_log.hpp"
#include "kernels/common/target_log.hpp"

namespace hebbly {
namespace {

constexpr int kCpuUnrolledSteps = 8;
constexpr int kMaxAgentThreads = 512;  // in a block
constexpr i64 kSparseSynapsesPerThread = 1024;
constexpr i64 kMinPartitionedUnits = 1025;
// Each logged step adds its rule's arithmetic to every read, and a rule that factors has little.
constexpr int kGeneralRuleLogSteps = 4;
constexpr int kFactoredRuleLogSteps = 8;
constexpr i64 kMaxSmallProduct = 1 << 23;
// A product by cuBLAS takes two launches. If a chunk has fewer steps than this for each of its
// products, those of up to kMaxChunkProduct multiply-adds stay in the persistent kernel.
constexpr i64 kMinStepsPerBlasProduct = 21;
constexpr i64 kMaxChunkProduct = 1 << 27;
// ptxas takes 4 times as long over 150 stage functions together as over each one separately.
constexpr size_t kMaxJointlyCompiledStages = 50;
// If a network with batches has no stage with more virtual blocks, most of its stages have one, and
// barriers between blocks would cost more than the few wider stages gain.
constexpr i64 kMaxSerialBlocks = 4;
constexpr i64 kMinUnitsPerBlock = 96;
constexpr i64 kMinDenseUnitsPerBlock = 512;  // since such a block has no spikes to propagate
constexpr double kMaxResidentSparseSynapses = 2.5e6;
// The weights of a smaller graph stay in a CPU's cache, where scattered updates are cheap.
constexpr double kMinLoggedSynapses = 1.5e6;
constexpr i64 kMinLoggedSynapsesPerSource = 128;

// One size for all kernels, so that the order of a sum does not depend on what is fused with it.
cuda::Tiling choose_thread_group(const Plan& plan, const cuda::Limits& limits) {
  i64 width = cuda::kWarp;
  for (const Variable& variable : plan.variables) {
    if (variable.role == Variable::Role::state)
      width = std::max({width, variable.shape.rows, variable.shape.columns});
  }
  for (const SparseProjection& projection : plan.sparse_projections)
    width = std::max(width, projection.capacity / kSparseSynapsesPerThread);
  const int thread_count = cuda::power_of_two_from(width);
  // A cluster's barrier is slower, so one block serves until it would need more than two rounds.
  const int blocks = width <= 2 * kMaxAgentThreads
                         ? 1
                         : std::min(limits.cluster_blocks, thread_count / kMaxAgentThreads);
  return {blocks * std::min(kMaxAgentThreads, thread_count), 1, blocks};
}

// Returns nothing for a network that suits a single block. Between launches, a dense one has a
// cluster, which is as good.
std::optional<BlockPartition> choose_partition(const Plan& plan, const cuda::Limits& limits,
                                               bool is_persistent) {
  BlockPartition partition;
  i64 unit_count = 0;
  for (const Variable& variable : plan.variables) {
    if (variable.role == Variable::Role::state && variable.shape.is_units() &&
        partition.first_blocks.emplace(variable.shape.rows, 0).second)
      unit_count += variable.shape.rows;
  }
  if ((plan.sparse_projections.empty() && !is_persistent) || unit_count < kMinPartitionedUnits)
    return std::nullopt;
  // Each population rounds its block count up, and all blocks should still run concurrently.
  const i64 block_count =
      divide_up(limits.multiprocessor_count * 10 *
                    (is_persistent ? cuda::kPersistentBlocksPerMultiprocessor : 1),
                11);
  partition.units_per_block =
      std::max(plan.sparse_projections.empty() ? kMinDenseUnitsPerBlock : kMinUnitsPerBlock,
               round_up(divide_up(unit_count, block_count), cuda::kWarp));
  for (auto& [size, first_block] : partition.first_blocks) {
    first_block = partition.block_count;
    partition.block_count += int(divide_up(size, partition.units_per_block));
  }
  return partition;
}

std::optional<ResidentKernelConfig> choose_resident_kernel(const Plan& plan,
                                                           const cuda::Limits& limits,
                                                           const ScheduleRequest& request) {
  const bool is_automatic =
      request.schedule == Schedule::automatic || request.schedule == Schedule::immediate;
  if (!request.allows_resident || !(is_automatic || request.schedule == Schedule::resident))
    return std::nullopt;
  auto config = choose_resident_config(plan, limits, request.resident_rank);
  if (!config) return std::nullopt;
  config->shared_rows += request.extra_shared_rows;
  // A cluster for each agent would hold many copies of a matrix that one product serves to all.
  const bool duplicates_shared_weights =
      config->tiling.blocks > 1 && std::ranges::any_of(plan.variables, &Variable::shared);
  // The spikes of a large sparse network are enough work for the whole GPU.
  double synapse_count = 0;
  for (const SparseProjection& projection : plan.sparse_projections)
    synapse_count += projection.expected;
  const bool exceeds_synapse_limit =
      synapse_count > kMaxResidentSparseSynapses && choose_partition(plan, limits, false);
  if (is_automatic && (duplicates_shared_weights || exceeds_synapse_limit)) return std::nullopt;
  return config;
}

// A scale is kept in float64, and reading a matrix from the host would change how it is rounded.
std::vector<MatrixGroup> choose_decay_groups(const Plan& plan, const TargetInfo& target,
                                             const cuda::Tiling& tiling,
                                             const ScheduleRequest& request) {
  if (target.has_slow_float64() || request.schedule == Schedule::immediate) return {};
  std::vector<MatrixGroup> groups = find_decay_groups(plan);
  std::erase_if(groups, [&](const MatrixGroup& group) {
    i64 weights_per_thread = 0;
    for (const VariableId matrix : group) {
      const Shape& shape = plan.variables[matrix].shape;
      weights_per_thread += i64{tiling.rows(shape.rows)} * tiling.columns(shape.columns);
    }
    return weights_per_thread < request.min_scaled_weights;
  });
  return groups;
}

// A display's watchdog would end a long launch.
std::optional<PersistentKernelConfig> choose_persistent_kernel(const Plan& plan,
                                                               const DeferralConfig& deferral,
                                                               const cuda::Limits& limits,
                                                               const ScheduleRequest& request) {
  if (!request.allows_persistent || !limits.has_cooperative_launch || limits.has_watchdog)
    return std::nullopt;
  const i64 product_count = std::ssize(deferral.terms) + std::ssize(deferral.precomputed);
  const bool has_short_chunks = deferral.chunk_steps < kMinStepsPerBlasProduct * product_count;
  return PersistentKernelConfig{
      cuda::kPersistentBlocksPerMultiprocessor * limits.multiprocessor_count,
      request.prefers_blas ? kMaxSmallProduct / 16 : kMaxSmallProduct,
      has_short_chunks && !request.prefers_blas ? kMaxChunkProduct : 0,
      request.compiles_jointly ? 100 * kMaxJointlyCompiledStages : kMaxJointlyCompiledStages,
      request.allows_serial_blocks && !plan.in_batches.empty() ? kMaxSerialBlocks : 1};
}

// A source's history has about as many values as it has synapses.
TargetLogConfig choose_target_logs(const Plan& plan, Schedule schedule) {
  TargetLogConfig config{.is_adaptive = schedule == Schedule::automatic};
  if (!config.is_adaptive && schedule != Schedule::deferred) return {};
  for (const GraphId graph : find_loggable_graphs(plan)) {
    const SparseProjection& projection = plan.sparse_projections[graph];
    const auto per_source = i64(projection.expected) / projection.shape.columns;
    if (!config.is_adaptive ||
        (projection.expected >= kMinLoggedSynapses && per_source >= kMinLoggedSynapsesPerSource))
      config.max_entries[graph] = std::clamp(per_source, 2 * kLogBlockEntries, kMaxLogEntries) /
                                  kLogBlockEntries * kLogBlockEntries;
  }
  return config;
}

std::vector<ScheduleChoice> explain_resident(const Plan& plan, const ResidentKernelConfig& config) {
  const cuda::Tiling& tiling = config.tiling;
  const std::string reason =
      fmt::format("an agent fits in the registers{} of {}{} threads",
                  config.shared_rows > 0 ? " and shared memory" : "",
                  tiling.blocks > 1 ? fmt::format("a cluster of {} x ", tiling.blocks) : "",
                  tiling.block_threads());
  std::vector<ScheduleChoice> choices;
  for (const VariableId matrix : projection_variables(plan))
    choices.push_back({plan.variables[matrix].name, Schedule::resident, reason});
  return choices;
}

std::vector<ScheduleChoice> explain_sparse_projections(const Plan& plan) {
  IdVector<GraphId, ScheduleChoice> choices;
  for (const SparseProjection& projection : plan.sparse_projections)
    choices.add(
        {projection.name, Schedule::event_driven, "only the synapses of active units are touched"});
  for (const auto& [graph, by_events, origin] : plan.graph_uses) {
    if (by_events || choices[graph].schedule == Schedule::streaming) continue;
    choices[graph].schedule = Schedule::streaming;
    choices[graph].reason =
        fmt::format("{} (\"{}\") visits every synapse", origin.path, origin.text);
  }
  std::vector<ScheduleChoice> visible_choices;
  for (const GraphId graph : choices.ids()) {
    if (!plan.sparse_projections[graph].is_auxiliary) visible_choices.push_back(choices[graph]);
  }
  return visible_choices;
}

}  // namespace

std::vector<ScheduleRequest> list_tuning_requests() {
  std::vector<ScheduleRequest> requests{{},
                                        {.prefers_blas = true},
                                        {.compiles_jointly = true},
                                        {.allows_serial_blocks = false},
                                        {.min_scaled_weights = std::numeric_limits<i64>::max()}};
  for (const bool is_persistent : {true, false}) {
    for (const i64 chunk_steps : {0, 16, 32, 64, 128})
      requests.push_back({.allows_resident = false,
                          .allows_persistent = is_persistent,
                          .chunk_steps = chunk_steps});
    requests.push_back({.schedule = Schedule::deferred, .allows_persistent = is_persistent});
    for (const int factor : {1, 2})
      requests.push_back({.schedule = Schedule::streaming,
                          .allows_persistent = is_persistent,
                          .update_log_factor = factor});
  }
  // These come last, because on a CPU they only repeat the config of streaming.
  for (const int rank : {0, 1, 2, 3})
    requests.push_back({.schedule = Schedule::resident, .resident_rank = rank});
  return requests;
}

SamplingConfig choose_sampling(const TargetInfo& target) {
  return {.defers_spatial_reductions = target.gpu.has_value(),
          .compensates_sums = target.has_slow_float64()};
}

ScheduleDecision choose_schedule(const Plan& plan, const TargetInfo& target,
                                 const ScheduleRequest& request) {
  ScheduleDecision decision{{.sampling = choose_sampling(target)}};
  auto& [config, choices, schedule] = decision;
  if (target.gpu) {
    config.thread_group = choose_thread_group(plan, *target.gpu);
    config.resident = choose_resident_kernel(plan, *target.gpu, request);
  } else {
    config.unrolled_steps = kCpuUnrolledSteps;
    config.target_logs = choose_target_logs(plan, request.schedule);
  }
  if (config.resident) {
    config.decay_groups = choose_decay_groups(plan, target, config.resident->tiling, request);
    choices = explain_resident(plan, *config.resident);
    schedule = Schedule::resident;
  } else {
    std::tie(config.deferral, choices) = choose_deferral(
        plan, request.schedule, request.chunk_steps, target.get_costs(weight_bytes(plan)));
    if (target.gpu) {
      config.persistent = choose_persistent_kernel(plan, config.deferral, *target.gpu, request);
      if (config.persistent) config.thread_group = {cuda::kSweepThreads, 1};
      config.partition = choose_partition(plan, *target.gpu, config.persistent.has_value());
      config.update_log = {kGeneralRuleLogSteps * request.update_log_factor,
                           kFactoredRuleLogSteps * request.update_log_factor};
    }
  }
  // A CPU thread keeps its agent in cache on any schedule, so there resident equals streaming.
  for (ScheduleChoice& choice : choices) {
    if (!target.gpu && request.schedule == Schedule::resident) choice.schedule = request.schedule;
  }
  choices.append_range(explain_sparse_projections(plan));
  for (const ScheduleChoice& choice : choices) schedule = std::max(schedule, choice.schedule);
  return decision;
}

}  // namespace hebbly
