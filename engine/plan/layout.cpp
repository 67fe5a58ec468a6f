#include "engine/plan/layout.hpp"

#include <algorithm>

#include "engine/parallel.hpp"
#include "kernels/common/agent.hpp"

namespace hebbly {

Layout::Layout(const Plan& plan, const DenseStorage& get_dense_storage, Access access)
    : offsets(plan.variables.size(), kNoOffset), scalar_end(sizeof(AgentHeader)) {
  for (const VariableId variable : plan.variables.ids())
    storage.add(get_storage(plan, variable, get_dense_storage));
  for (const Routine& routine : plan.routines) access.add(routine);
  access.reads.insert(kStepVariable);
  for (const VariableId variable : plan.variables.ids()) {
    if (plan.variables[variable].is_host_writable) access.reads.insert(variable);
  }
  for (const SparseProjection& graph : plan.sparse_projections) {
    if (graph.table != kNoId) access.reads.insert(graph.table);
  }
  const std::set<VariableId> used = access.touched();
  for (const VariableId variable : used) {
    if (!plan.variables[variable].shape.is_scalar()) continue;
    offsets[variable] = scalar_end;
    scalar_end += sizeof(double);
  }
  reserve(scalar_end);
  i64 most = 0;
  for (const VariableId variable : used) {
    const Variable& array = plan.variables[variable];
    if (array.shape.is_scalar() || array.role == Variable::Role::output) continue;
    const i64 bytes = storage[variable].padded_count * plan.element_bytes(variable);
    if (array.is_stored_once()) {
      offsets[variable] = shared_bytes;
      shared_bytes = std::min(shared_bytes + round_up(bytes, kAlignment), kSaturatedBytes);
    } else {
      offsets[variable] = reserve(bytes);
    }
    if (bytes > most && !array.name.empty()) {
      most = bytes;
      largest = variable;
    }
  }
}

i64 Layout::reserve(i64 bytes) {
  const i64 offset = agent_bytes;
  agent_bytes = std::min(offset + round_up(bytes, kAlignment), kSaturatedBytes);
  return offset;
}

void Layout::close(const Plan& plan) {
  for (const Plan::Output& output : plan.outputs) offsets[output.table] = agent_bytes;
}

GraphLayout Layout::of_graph(const Plan& plan, GraphId graph_id) const {
  const SparseProjection& graph = plan.sparse_projections[graph_id];
  const Plan::GraphArrays& arrays = plan.get_arrays(graph_id);
  const auto at = [&](VariableId variable) {
    return variable == kNoId ? kNoOffset : offsets[variable];
  };
  // A projection's synapses are numbered by position, and a merge passes those numbers on.
  const auto locate = [&](GraphId input) -> CsrLayout {
    if (input == kNoId) return {};
    const Plan::GraphArrays& input_arrays = plan.graph_arrays[input];
    return {at(input_arrays.row_offsets), at(input_arrays.targets),
            plan.sparse_projections[input].is_auxiliary ? at(input_arrays.numbers) : kNoOffset};
  };
  return {graph.wiring,
          u32(graph.delay_count()),
          u32(graph.min_delay_steps),
          u32(graph.capacity),
          graph.table == kNoId ? 0 : at(graph.table),
          at(arrays.row_offsets),
          at(arrays.targets),
          at(arrays.numbers),
          at(arrays.column_offsets),
          at(arrays.incoming),
          at(arrays.rows),
          locate(graph.source_index),
          locate(graph.target_index),
          locate(graph.kept),
          locate(graph.grown),
          at(graph.rewiring_count)};
}

void Layout::fill_shared(const Plan& plan, const TableFilter& filter, bool takes_threads,
                         const std::function<void(i64, std::span<const std::byte>)>& put) const {
  for (const VariableId variable : plan.variables.ids()) {
    const Variable& table = plan.variables[variable];
    if (!table.data || !has(variable) || (filter && !filter(table.data.get()))) continue;
    const std::vector<double>& values = table.data->values;
    if (table.is_f64) {
      put(offsets[variable], std::as_bytes(std::span(values)));
    } else {
      constexpr i64 kAtOnce = 1 << 18;
      in_parallel(divide_up(std::ssize(values), kAtOnce), takes_threads, [&](i64 piece) {
        const i64 first = piece * kAtOnce;
        const std::vector<float> narrow(
            &values[first], values.data() + std::min(std::ssize(values) + 0LL, first + kAtOnce));
        put(offsets[variable] + first * i64(sizeof(float)), std::as_bytes(std::span(narrow)));
      });
    }
  }
}

}  // namespace hebbly
