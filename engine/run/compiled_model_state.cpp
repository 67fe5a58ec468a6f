// The parts of an agent that are not plain arrays: its synapse lists, its delayed values and its
// fault. They are read and written in a form that depends on no device or schedule.
#include <algorithm>
#include <numeric>

#include "engine/run/compiled_model.hpp"
#include "kernels/common/graph.hpp"

namespace hebbly {

const std::vector<Synapses>& CompiledModel::get_synapses(GraphId graph_index) {
  const auto [entry, is_new] = synapse_cache_.try_emplace(graph_index);
  if (is_new) entry->second = read_graph(graph_index);
  return entry->second;
}

std::vector<Synapses> CompiledModel::read_graph(GraphId graph_index) {
  const SparseProjection& graph = model.sparse_projections[graph_index];
  const Plan::GraphArrays& arrays = plan().graph_arrays[graph_index];
  std::vector<Synapses> agents;
  for (auto& row_offsets :
       read_array<u32>(arrays.row_offsets, 0, graph.shape.columns * graph.delay_count() + 1))
    agents.push_back({std::move(row_offsets), {}});
  const auto keep = [&](const auto& targets) {
    for (size_t k = 0; k < agents.size(); ++k)
      agents[k].targets.assign(targets[k].begin(),
                               targets[k].begin() + agents[k].row_offsets.back());
  };
  has_16_bit_indices(graph.shape.rows)
      ? keep(read_array<unsigned short>(arrays.targets, 0, graph.capacity))
      : keep(read_array<u32>(arrays.targets, 0, graph.capacity));
  return agents;
}

i64 CompiledModel::count_listed_synapses(GraphId graph_index) {
  size_t count = 0;
  for (const Synapses& synapses : get_synapses(graph_index))
    count = std::max(count, synapses.targets.size());
  return i64(count);
}

SynapseEnds CompiledModel::read_synapse_ends(GraphId graph_index) {
  const i64 width = count_listed_synapses(graph_index);
  SynapseEnds ends{Buffer<int>(width * wave_.agents, -1), Buffer<int>(width * wave_.agents, -1)};
  for_each_synapse(graph_index, [&](i64 agent, i64 position, i64 source, i64 target) {
    ends.sources[agent * width + position] = int(source);
    ends.targets[agent * width + position] = int(target);
  });
  const SparseProjection& graph = model.sparse_projections[graph_index];
  if (!graph.is_rewirable) return ends;
  ends.delay_steps.assign(ends.sources.size(), -1);
  for (const auto& [agent, synapses] : std::views::enumerate(get_synapses(graph_index))) {
    const auto first = ends.delay_steps.begin() + agent * width;
    for (i64 row = 0; row + 1 < std::ssize(synapses.row_offsets); ++row)
      std::fill(first + synapses.row_offsets[row], first + synapses.row_offsets[row + 1],
                int(graph.min_delay_steps + row % graph.delay_count()));
  }
  return ends;
}

// Each agent's arrays are built in a buffer, by the same steps as on a device.
void CompiledModel::write_synapse_ends(GraphId graph_index, const SynapseEnds& ends) {
  const Layout& layout = backend().layout();
  const Plan::GraphArrays& arrays = plan().graph_arrays[graph_index];
  GraphView graph{layout.of_graph(plan(), graph_index), nullptr, nullptr, 0};
  const std::array<std::pair<VariableId, i64*>, 5> parts{
      {{arrays.row_offsets, &graph.row_offsets},
       {arrays.targets, &graph.targets},
       {arrays.column_offsets, &graph.column_offsets},
       {arrays.incoming, &graph.incoming},
       {arrays.rows, &graph.rows}}};
  const auto count_bytes = [&](VariableId table) {
    return table == kNoId ? 0 : plan().variables[table].shape.rows * plan().element_bytes(table);
  };
  // The buffer has each array of all agents in turn, as Backend::write takes them.
  i64 total_bytes = 0;
  std::array<i64, parts.size()> starts{};
  for (const auto [part, start] : std::views::zip(parts, starts)) {
    start = total_bytes;
    total_bytes = round_up(start + wave_.agents * count_bytes(part.first), sizeof(u32));
  }
  std::vector<std::byte> buffer(total_bytes);
  graph.memory = reinterpret_cast<char*>(buffer.data());
  graph.numbers = -1;
  const i64 width = std::ssize(ends.sources) / wave_.agents;
  for (i64 agent = 0; agent < wave_.agents; ++agent) {
    for (const auto [part, start] : std::views::zip(parts, starts))
      *part.second = start + agent * count_bytes(part.first);
    std::vector<Synapse> synapses;
    for (i64 k = agent * width; k < (agent + 1) * width && ends.sources[k] >= 0; ++k)
      synapses.push_back({u32(synapses.size()), 0, u32(ends.targets[k]), u32(ends.sources[k]),
                          u32(ends.delay_steps[k])});
    const auto sum_counts = [](u32* counts, u32 count) {
      std::exclusive_scan(counts, counts + count + 1, counts, 0U);
    };
    for (const Synapse& synapse : synapses) graph.count_edge(synapse, synapse.delay_steps);
    sum_counts(graph.at(graph.row_offsets) + 1, graph.row_count());
    for (const Synapse& synapse : synapses) graph.insert_edge(synapse, synapse.delay_steps);
    if (arrays.column_offsets == kNoId) continue;
    for (const Synapse& synapse : synapses) ++graph.at(graph.column_offsets)[synapse.target + 1];
    sum_counts(graph.at(graph.column_offsets) + 1, graph.wiring.targets);
    for (const Synapse& synapse : synapses) graph.insert_incoming_edge(synapse);
  }
  for (const auto [part, start] : std::views::zip(parts, starts)) {
    if (part.first != kNoId)
      backend().write(layout.offsets[part.first], count_bytes(part.first), &buffer[start]);
  }
  synapse_cache_.erase(graph_index);
}

std::optional<CompiledModel::HistoryShape> CompiledModel::get_history_shape(
    HistoryId history) const {
  const auto entry = plan().history_tables.find(history);
  if (entry == plan().history_tables.end() || model.histories[history].max_delay_steps == 0)
    return std::nullopt;
  const Plan::HistoryTables& tables = entry->second;
  const auto is_stored = [&](VariableId table) {
    return table != kNoId && backend().layout().has(table);
  };
  if (!is_stored(tables.values) && !is_stored(tables.events)) return std::nullopt;
  return HistoryShape{model.histories[history].max_delay_steps, model.histories[history].unit_count,
                      is_stored(tables.values) && plan().variables[tables.values].is_f64};
}

template <class Value>
Buffer<Value> CompiledModel::read_history(HistoryId history, i64 step) {
  const Plan::HistoryTables& tables = plan().history_tables.at(history);
  const auto [delay_count, unit_count, uses_f64] = get_history_shape(history).value();
  Buffer<Value> result(wave_.agents * delay_count * unit_count, 0);
  const auto for_each_time = [&](const std::function<void(i64, i64, Value*)>& visit) {
    for (i64 agent = 0; agent < wave_.agents; ++agent) {
      for (i64 delay_steps = 1; delay_steps <= std::min(delay_count, step); ++delay_steps)
        visit(agent, step - delay_steps,
              &result[(agent * delay_count + delay_steps - 1) * unit_count]);
    }
  };
  if (tables.values != kNoId) {
    const auto values = read<Buffer<Value>>(tables.values);
    const auto stamps = read(tables.stamps);
    const i64 slot_count = plan().variables[tables.stamps].shape.rows;
    for_each_time([&](i64 agent, i64 time, Value* row) {
      const i64 slot = time % slot_count;
      if (stamps[agent * slot_count + slot] == double(time + 1))
        std::copy_n(&values[(agent * (slot_count + 1) + slot) * unit_count], unit_count, row);
    });
    return result;
  }
  const Shape& shape = plan().variables[tables.events].shape;
  auto words = read_array<u32>(tables.events, 0, shape.size());
  for_each_time([&](i64 agent, i64 time, Value* row) {
    const EventList list{words[agent].data(), u32(shape.rows), u32(shape.columns)};
    for (const u32 unit : std::span(list.units(time), list.count(time))) row[unit] = 1;
  });
  return result;
}

void CompiledModel::write_history(HistoryId history, i64 step, std::span<const double> values,
                                  i64 delay_count) {
  const Plan::HistoryTables& tables = plan().history_tables.at(history);
  const HistoryShape history_shape = get_history_shape(history).value();
  const auto for_each_time = [&](const std::function<void(i64, i64, const double*)>& visit) {
    for (i64 agent = 0; agent < wave_.agents; ++agent) {
      for (i64 delay_steps = 1;
           delay_steps <= std::min({delay_count, history_shape.delay_count, step}); ++delay_steps)
        visit(agent, step - delay_steps,
              &values[(agent * delay_count + delay_steps - 1) * history_shape.unit_count]);
    }
  };
  if (tables.values != kNoId) {
    const i64 slot_count = plan().variables[tables.stamps].shape.rows;
    std::vector<double> rows(wave_.agents * (slot_count + 1) * history_shape.unit_count);
    std::vector<double> stamps(wave_.agents * slot_count);
    for_each_time([&](i64 agent, i64 time, const double* row) {
      const i64 slot = time % slot_count;
      stamps[agent * slot_count + slot] = double(time + 1);
      std::copy_n(row, history_shape.unit_count,
                  &rows[(agent * (slot_count + 1) + slot) * history_shape.unit_count]);
    });
    write<double>(tables.values, rows);
    write<double>(tables.stamps, stamps);
  }
  if (tables.events == kNoId) return;
  const Shape& shape = plan().variables[tables.events].shape;
  std::vector<u32> words(wave_.agents * shape.size());
  for_each_time([&](i64 agent, i64 time, const double* row) {
    const EventList list{&words[agent * shape.size()], u32(shape.rows), u32(shape.columns)};
    u32 count = 0;
    for (u32 unit = 0; unit < history_shape.unit_count; ++unit) {
      if (row[unit] != 0) list.units(time)[count++] = unit;
    }
    *list.header(time) = list.stamp(time) + count;
  });
  backend().write(backend().layout().offsets[tables.events], shape.size() * i64(sizeof(u32)),
                  reinterpret_cast<const std::byte*>(words.data()));
}

std::vector<u64> CompiledModel::read_faults() {
  return read_per_agent<u64>(offsetof(AgentHeader, fault));
}

void CompiledModel::write_faults(std::span<const u64> faults) {
  backend().write(offsetof(AgentHeader, fault), sizeof(u64), std::as_bytes(faults).data());
}

template Buffer<float> CompiledModel::read_history(HistoryId, i64);
template Buffer<double> CompiledModel::read_history(HistoryId, i64);

}  // namespace hebbly
