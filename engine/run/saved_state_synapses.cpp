// Matches the synapses of a saved state with those of a model, or gives the model the saved ones.
#include <fmt/format.h>

#include <numeric>
#include <ranges>

#include "engine/run/saved_state.hpp"
#include "engine/run/state_writer.hpp"

namespace hebbly {
namespace {

// The positions of one agent's synapses in the order of source, target and then position.
std::vector<i64> sort_synapses(std::span<const int> sources, std::span<const int> targets) {
  std::vector<i64> positions(std::ranges::find(sources, -1) - sources.begin());
  std::ranges::iota(positions, 0);
  std::ranges::stable_sort(
      positions, {}, [&](i64 position) { return std::pair(sources[position], targets[position]); });
  return positions;
}

// Each agent's list without its padding.
std::vector<std::vector<std::array<int, 3>>> list_by_agent(const SynapseEnds& ends,
                                                           i64 agent_count) {
  std::vector<std::vector<std::array<int, 3>>> lists(agent_count);
  const size_t width = ends.sources.size() / agent_count;
  for (size_t k = 0; k < ends.sources.size(); ++k) {
    if (ends.sources[k] >= 0)
      lists[k / width].push_back({ends.sources[k], ends.delay_steps[k], ends.targets[k]});
  }
  return lists;
}

}  // namespace

// A rewirable projection takes the synapses that it had when it was saved.
void SavedState::restore_synapses(CompiledModel& compiled_model, GraphId graph_index,
                                  const Wave& wave, const Conditions& conditions) const {
  const SparseProjection& graph = compiled_model.model.sparse_projections[graph_index];
  const std::string group = std::string(kSynapsesGroupPrefix) + graph.name;
  if (!graph.is_rewirable || graph.shared || !file_.has(group + "/delay_steps")) return;
  const SynapseEnds saved{read_wave<int>(group + "/source", wave, conditions),
                          read_wave<int>(group + "/target", wave, conditions),
                          read_wave<int>(group + "/delay_steps", wave, conditions)};
  const auto lists = list_by_agent(saved, wave.agents);
  if (lists == list_by_agent(compiled_model.read_synapse_ends(graph_index), wave.agents)) return;
  const auto is_valid = [&](const std::array<int, 3>& synapse) {
    const auto [source, delay_steps, target] = synapse;
    return source < graph.shape.columns && target >= 0 && target < graph.shape.rows &&
           delay_steps >= graph.min_delay_steps && delay_steps <= graph.max_delay_steps;
  };
  for (const auto& list : lists) {
    if (std::ssize(list) > graph.capacity)
      origin_.fail(fmt::format("the state has {} synapses of {}, whose capacity is {}", list.size(),
                               graph.name, graph.capacity),
                   "Raise the capacity.");
    if (!std::ranges::is_sorted(list) || !std::ranges::all_of(list, is_valid))
      origin_.fail(
          fmt::format("the saved synapses of {} do not fit its units and delays", graph.name),
          "Load the state into a model with the same sizes and delays.");
  }
  for (const Variable& variable : compiled_model.plan().variables) {
    if (variable.role == Variable::Role::state && variable.shape == graph.shape &&
        !file_.has(variable.name))
      origin_.fail(fmt::format("the state has rewired {}, and has no values of {} for its synapses",
                               graph.name, variable.name),
                   "Declare that variable in the model that saves the state too.");
  }
  compiled_model.write_synapse_ends(graph_index, saved);
}

// For each agent and position of the compiled model's list, the index of that synapse in the saved
// array.
std::vector<i64> SavedState::match_synapses(CompiledModel& compiled_model, GraphId graph_index,
                                            const Wave& wave, const Conditions& conditions) const {
  const std::string& name = compiled_model.model.sparse_projections[graph_index].name;
  const std::string group = std::string(kSynapsesGroupPrefix) + name;
  const SynapseEnds saved{read_wave<int>(group + "/source", wave, conditions),
                          read_wave<int>(group + "/target", wave, conditions)};
  const SynapseEnds current = compiled_model.read_synapse_ends(graph_index);
  const i64 saved_width = std::ssize(saved.sources) / wave.agents;
  const i64 width = std::ssize(current.sources) / wave.agents;
  std::vector<i64> indices(current.sources.size());
  for (i64 agent = 0; agent < wave.agents; ++agent) {
    const auto list_synapses = [&](const SynapseEnds& ends, i64 size) {
      const auto sources = std::span(ends.sources).subspan(agent * size, size);
      const auto targets = std::span(ends.targets).subspan(agent * size, size);
      return sort_synapses(sources, targets) | std::views::transform([&](i64 position) {
               return std::pair(std::pair(sources[position], targets[position]),
                                agent * size + position);
             }) |
             std::ranges::to<std::vector>();
    };
    const auto from = list_synapses(saved, saved_width);
    const auto to = list_synapses(current, width);
    const auto [extra, missing] = std::ranges::mismatch(
        from, to, [](const auto& a, const auto& b) { return a.first == b.first; });
    if (extra != from.end() || missing != to.end()) {
      const bool is_extra = missing == to.end() || (extra != from.end() && *extra < *missing);
      const auto [source, target] = (is_extra ? extra : missing)->first;
      origin_.fail(
          fmt::format("in agent {}, only the {} has the synapse of {} from unit {} to unit {}",
                      conditions.number(wave.first_row + agent), is_extra ? "state" : "model", name,
                      source, target),
          "Load it into a model with the same connectivity.");
    }
    for (size_t k = 0; k < to.size(); ++k) indices[to[k].second] = from[k].second;
  }
  return indices;
}

}  // namespace hebbly
