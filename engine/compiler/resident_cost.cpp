#include "engine/compiler/resident_cost.hpp"

#include <algorithm>
#include <bit>

#include "engine/backend/cuda/traversal.hpp"

namespace hebbly {
namespace {

using cuda::kUsualActivity, cuda::kWarp, cuda::Limits, cuda::Tiling;

constexpr i64 kRegisterFile = 65536;
constexpr i64 kMaxRegisters = 255;
constexpr i64 kSpareRegisters = 56;  // for scalars, addresses, and drawing random numbers
constexpr int kMaxReplicatedSlots = 8;
constexpr int kMaxSlots = 32;
constexpr i64 kSpareSharedBytes = 12 << 10;  // for scalars, draws and the exchange
// In instructions that a multiprocessor could issue meanwhile.
constexpr i64 kSharedAccess = 4;
constexpr i64 kClusterBarrier = 4800;
constexpr double kSynapseInstructions = 30;

struct Estimate {
  ResidentKernelConfig resident_config;
  i64 registers = kSpareRegisters;
  i64 instructions = 30;
  i64 shared_bytes = kSpareSharedBytes;
};

Estimate estimate(const Plan& plan, const Access& access, const Tiling& tiling, int shared_rows) {
  Estimate result{{tiling, {}, shared_rows}};
  std::set<i64> targets;
  std::set<i64> sources;
  const std::set<VariableId> used = access.touched();
  for (const VariableId variable : used) {
    if (!plan.is_matrix(variable)) continue;
    const Shape& shape = plan.variables[variable].shape;
    const i64 words = plan.element_bytes(variable) / 4;
    const i64 tile = i64{tiling.rows(shape.rows)} * tiling.columns(shape.columns);
    const i64 in_shared = std::min(tile, i64{shared_rows} * tiling.columns(shape.columns));
    result.registers += (tile - in_shared) * words;
    result.shared_bytes += in_shared * words * 4 * tiling.block_threads();
    result.instructions +=
        (tile + in_shared * (kSharedAccess - 1)) * (access.writes.contains(variable) ? 3 : 1);
    if (targets.insert(shape.rows).second) {
      const int span = tiling.span(shape.rows);
      const int rounds = std::countr_zero(unsigned(tiling.lanes / span));
      result.registers += tiling.rows(shape.rows) * words;
      result.instructions +=
          tiling.row_slots(shape.rows) * (3 * (span - 1) + 2 * rounds) + tiling.rows(shape.rows);
    }
    if (sources.insert(shape.columns).second) {
      result.registers += tiling.columns(shape.columns) * words;
      result.instructions += tiling.columns(shape.columns) / tiling.run(shape.columns);
    }
  }
  // A small input is cheaper to compute in every group than to hand over at a barrier.
  for (const i64 units : sources) {
    const auto ends_here = [&](const Variable& other) {
      return other.shape.is_synapses() && other.role == Variable::Role::state &&
             other.shape.rows == units;
    };
    if (std::ranges::any_of(plan.variables, ends_here)) continue;
    if (tiling.columns(units) <= kMaxReplicatedSlots) {
      result.resident_config.by_column.insert(units);
    } else {
      result.instructions += 60;
    }
  }
  for (const VariableId variable : used) {
    const Variable& array = plan.variables[variable];
    if (!array.shape.is_units()) continue;
    const i64 units = array.shape.rows;
    const i64 slots = result.resident_config.by_column.contains(units) ? tiling.columns(units)
                                                                       : tiling.row_slots(units);
    if (slots > kMaxSlots) result.registers += kMaxRegisters;
    // Only the model's own state counts, so that a record does not change the order of sums.
    if (array.role != Variable::Role::state) continue;
    result.registers += slots * plan.element_bytes(variable) / 4;
    result.instructions += 6 * slots;
  }
  // A spike's synapses are visited by all threads together.
  for (const SparseProjection& graph : plan.sparse_projections)
    result.instructions +=
        i64(kSynapseInstructions * kUsualActivity * graph.expected) / tiling.threads;
  return result;
}

// With as few rows in shared memory as leave enough registers.
std::optional<Estimate> fit(const Plan& plan, const Access& access, const Tiling& tiling,
                            const Limits& limits) {
  for (int shared_rows = 0; shared_rows <= kMaxSlots; ++shared_rows) {
    Estimate candidate = estimate(plan, access, tiling, shared_rows);
    if (candidate.shared_bytes > limits.shared_bytes) break;
    if (candidate.registers <= std::min(kMaxRegisters, kRegisterFile / tiling.block_threads()))
      return candidate;
  }
  return std::nullopt;
}

}  // namespace

std::optional<ResidentKernelConfig> choose_resident_config(const Plan& plan, const Limits& limits,
                                                           int rank) {
  // Only kernels that span the GPU build a graph.
  const bool rewires = std::ranges::any_of(
      plan.sparse_projections, [](const SparseProjection& graph) { return graph.kept != kNoId; });
  if (!plan.in_batches.empty() || rewires) return std::nullopt;
  const Access access = get_running_access(plan);
  std::multimap<i64, ResidentKernelConfig> by_cost;
  for (int blocks = 1; blocks <= limits.cluster_blocks; blocks *= 2) {
    for (int threads = kWarp; threads <= 512; threads *= 2) {
      for (int lanes = 1; lanes <= kWarp; lanes *= 2) {
        const auto candidate = fit(plan, access, {blocks * threads, lanes, blocks}, limits);
        if (!candidate) continue;
        // Each warp issues its own instructions. The one extra stands for a thread's latency.
        const i64 cost = blocks * (candidate->instructions * (threads / kWarp + 1) +
                                   (blocks > 1 ? kClusterBarrier : 0));
        by_cost.emplace(cost, candidate->resident_config)->second.table_bytes =
            (limits.shared_bytes - candidate->shared_bytes) * 3 / 4;
      }
    }
  }
  if (rank >= std::ssize(by_cost)) return std::nullopt;
  return std::next(by_cost.begin(), rank)->second;
}

}  // namespace hebbly
