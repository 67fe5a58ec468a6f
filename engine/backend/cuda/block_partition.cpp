#include "engine/backend/cuda/block_partition.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/backend/cuda/sparse_job.hpp"

namespace hebbly::cuda {
namespace {

constexpr int kMaxSteps = 64;

}  // namespace

bool is_block_local(const Plan& plan, const BlockPartition& partition, const Ops& ops) {
  bool is_local = true;
  for_each_op(ops, [&](const Op& op) {
    const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
    if (parallel_loop == nullptr) {
      is_local = is_local && std::holds_alternative<Branch>(op);
      return;
    }
    const Shape& domain = parallel_loop->domain;
    const auto gathers = [](const ElementOp& element_op) {
      return element_op.kind == ElementOp::Kind::reduce ||
             element_op.kind == ElementOp::Kind::reduce_columns;
    };
    is_local = is_local && (!domain.is_synapses() || domain.is_sparse()) &&
               (domain.is_scalar() || partition.first_blocks.contains(domain.rows)) &&
               std::ranges::none_of(parallel_loop->element_ops, gathers) &&
               !is_propagated_by_job(plan, *parallel_loop);
  });
  return is_local && count_steps_per_launch(plan, ops) > 0;
}

int count_steps_per_launch(const Plan& plan, const Ops& ops) {
  const Access access = access_of(ops);
  i64 steps = kMaxSteps;
  for (const VariableId written : access.writes) {
    if (plan.variables[written].is_table() && access.reads.contains(written) &&
        !plan.by_target.contains(written))
      steps = std::min(steps, plan.min_dependence_distance.contains(written)
                                  ? plan.min_dependence_distance.at(written)
                                  : 0);
  }
  return int(steps);
}

std::string get_partitioned_layout(const BlockPartition& partition, i64 unit_count) {
  return fmt::format("Partitioned<Threads, {}, {}, {}, {}>", unit_count, partition.block_count,
                     partition.first_blocks.at(unit_count), partition.units_per_block);
}

}  // namespace hebbly::cuda
