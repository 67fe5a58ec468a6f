#include "engine/run/saved_state.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <numeric>
#include <ranges>

#include "engine/model/algebra.hpp"
#include "engine/run/state_writer.hpp"

namespace hebbly {
namespace {

Result open_state(const SourceLocation& origin) {
  try {
    Result file(origin.file);
    if (!file.text("state_seed").empty() && file.complete()) return file;
  } catch (const UserError&) {  // NOLINT(bugprone-empty-catch): the message below says more
  }
  origin.fail("the file is not a complete saved state", "Give a file that --save-state wrote.");
}

// The parameters that this run sets or sweeps, and those that are defined by them.
std::set<VariableId> find_overridden_parameters(const CheckedModel& model) {
  std::set<VariableId> parameters;
  for (const VariableId index : model.variables.ids()) {
    if (model.variables[index].is_overridden) parameters.insert(index);
  }
  add_derived_parameters(model, parameters);
  return parameters;
}

}  // namespace

SavedState::SavedState(const std::filesystem::path& path)
    : origin_{path, "--load-state", ""},
      file_(open_state(origin_)),
      is_format_1_(file_.number("format") == 1) {
  if (file_.number("format") > kStateFormat)
    origin_.fail(
        fmt::format("Hebbly {} wrote this state, in a newer format", file_.text("version")),
        "Upgrade Hebbly.");
}

std::vector<std::string> SavedState::list_variables() const {
  std::vector<std::string> names = file_.records();
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with(kSynapsesGroupPrefix) || name.starts_with(kHistoryGroupPrefix) ||
           name.starts_with(kPhaseGroupPrefix) || name == kFailedGroup;
  });
  return names;
}

std::vector<i64> SavedState::get_agent_shape(const std::string& name) const {
  return file_.describe(name).shape | std::views::drop(1) | std::ranges::to<std::vector>();
}

void SavedState::mark_variables(CheckedModel& model) const {
  const auto names = list_variables() | std::ranges::to<std::set>();
  for (Variable& variable : model.variables) {
    if (names.contains(variable.name) && variable.is_own_state()) variable.is_host_writable = true;
  }
}

void SavedState::check_settings(const CheckedModel& model, const Conditions& conditions,
                                const RunSettings& options) const {
  if (options.seed != seed())
    origin_.fail("the agents' fixed weights and graphs come from another seed",
                 fmt::format("Use --seed {}.", seed()));
  const auto agents = i64(file_.number("agents"));
  const std::string sweep = file_.text("sweep");
  if (options.agents > agents)
    origin_.fail(fmt::format("the state has {} agents", agents), "Ask for no more with --agents.");
  if (!sweep.empty() &&
      (sweep != sweeps_of(model) || conditions.get_agents_per_condition() != agents))
    origin_.fail(fmt::format("the state has {} agents in each condition of {}", agents, sweep),
                 "Give the same --agents and --sweep.");
  if (is_format_1_) return;  // it has neither dt nor the settings as numbers
  if (file_.number("dt") != model.dt)
    origin_.fail(fmt::format("the state's clock and delays count steps of dt = {} s, and the model "
                             "has dt = {} s",
                             file_.number("dt"), model.dt),
                 "Use the same dt.");

  // What the state does not hold is computed again. That may differ only where this run asks for
  // it.
  const auto saved = nlohmann::json::parse(file_.text("settings"));
  const std::set<VariableId> overridden = find_overridden_parameters(model);
  for_each_statement(model.initial, [&](const Statement& statement) {
    if (statement.target == kNoId) return;
    const Variable& target = model.variables[statement.target];
    if (target.role == Variable::Role::parameter || target.is_host_writable) return;
    for (const VariableId index : variables_in(statement.value)) {
      const Variable& parameter = model.variables[index];
      const double saved_value = saved.value(parameter.name, parameter.value);
      if (saved_value == parameter.value || overridden.contains(index)) continue;
      origin_.fail(
          fmt::format("the agents' {} was made with {} = {}, and the model has {} (in SI units)",
                      target.name, parameter.name, saved_value, parameter.value),
          fmt::format("Choose one of the two with --set {}=VALUE.", parameter.name));
    }
  });
  if (std::ranges::any_of(overridden,
                          [&](VariableId index) { return model.variables[index].fixes_size; }))
    return;
  for (const auto& [name, count] : list_settings(model)) {
    if (!name.starts_with(kSynapsesGroupPrefix) || saved.value(name, count) == count) continue;
    origin_.fail(fmt::format("the agents have about {:.0f} {}, and the model has {:.0f}",
                             saved.value(name, count), name, count),
                 "Use the same connectivity, with the same --set.");
  }
}

// Format 1 has the variables of a graph as they lay in memory, without the synapses' ends.
bool SavedState::is_in_storage_order(const CompiledModel& compiled_model,
                                     const std::string& name) const {
  return is_format_1_ &&
         compiled_model.plan().variables[compiled_model.find(name).value()].shape.is_sparse() &&
         get_agent_shape(name).size() == 1;
}

// That order holds if the graph is defined as it was. Parameters that it does not name may differ.
void SavedState::check_storage_order(const CheckedModel& model,
                                     const SparseProjection& graph) const {
  const auto describe_graph = [&](const std::string& model_text) {
    auto root = nlohmann::json::parse(model_text);
    auto& projection = root["projections"][graph.name];
    std::string text = projection["connect"].dump() + projection["delay"].dump();
    for (const Variable& parameter : std::views::reverse(model.variables)) {
      if (parameter.fixes_size && text.contains(parameter.name))
        text += root["parameters"][parameter.name].dump();
    }
    return text;
  };
  const std::string saved = describe_graph(file_.text("model"));
  const std::string current = describe_graph(model.resolved);
  if (saved != current)
    origin_.fail(
        fmt::format("the connect and delay of {} were {}, and are now {}", graph.name, saved,
                    current),
        "Load the state into the model that saved it, and save it again in today's format.");
}

void SavedState::check_arrays(CompiledModel& compiled_model) const {
  for (const std::string& name : list_variables()) {
    const std::vector<i64> shape = get_agent_shape(name);
    const auto index = compiled_model.find(name);
    // The plan's own variables have a space. The poisson part had a queue in format 1.
    if (!index && (name.contains(' ') || (is_format_1_ && name.ends_with(".waiting")))) continue;
    if (!index)
      origin_.fail(fmt::format("the model has no variable {} of the size [{}]", name,
                               fmt::join(shape, ", ")),
                   "Load it into a model with the same variables.");
    const GraphId graph = compiled_model.plan().variables[*index].shape.graph;
    const bool is_by_position = is_in_storage_order(compiled_model, name);
    if (is_by_position)
      check_storage_order(compiled_model.model, compiled_model.model.sparse_projections[graph]);
    const bool is_list = is_by_position || compiled_model.is_synapse_list(*index);
    const std::vector<i64> expected =
        is_list ? std::vector{compiled_model.model.sparse_projections[graph].capacity}
                : compiled_model.get_shape(*index);
    const bool has_ends = is_list && !is_by_position &&
                          file_.has(std::string(kSynapsesGroupPrefix) +
                                    compiled_model.model.sparse_projections[graph].name);
    // Format 1 padded each list to a capacity, which may have been a looser bound than it is now.
    const bool is_padded = is_by_position && shape.front() >= expected.front() &&
                           !compiled_model.model.sparse_projections[graph].fills_capacity();
    if (!has_ends && !is_padded && (shape != expected || (is_list && !is_by_position))) {
      origin_.fail(fmt::format("the model has no variable {} of the size [{}]: its own is {}[{}]",
                               name, fmt::join(shape, ", "), is_list ? "a sparse " : "",
                               fmt::join(expected, ", ")),
                   "Load it into a model with the same variables.");
    }
    if (compiled_model.backend().layout().has(*index))
      compiled_model.written_variables.insert(*index);
  }
  check_histories(compiled_model);
}

// A delayed value that only one of the two has belongs to a statement that was added or removed.
// If each has one of its own, the statement may have moved, and its spikes must not be dropped.
void SavedState::check_histories(const CompiledModel& compiled_model) const {
  std::set<std::string> only_saved;
  for (const std::string& name : file_.records()) {
    if (name.starts_with(kHistoryGroupPrefix)) only_saved.insert(name);
  }
  std::set<std::string> only_current;
  for (const History& history : compiled_model.model.histories) {
    if (history.is_batch) continue;  // it is empty at the start of each repeat
    const std::string name = std::string(kHistoryGroupPrefix) + history.name;
    if (history.max_delay_steps > 0 && only_saved.erase(name) == 0) only_current.insert(name);
    if (file_.has(name) && get_agent_shape(name).back() != history.unit_count)
      origin_.fail(fmt::format("the state has {} units in \"{}\", and the model has {}",
                               get_agent_shape(name).back(), name, history.unit_count),
                   "Load it into a model with the same sizes.");
  }
  if (!only_saved.empty() && !only_current.empty())
    origin_.fail(fmt::format("the state has \"{}\" in flight, and the model reads \"{}\"",
                             *only_saved.begin(), *only_current.begin()),
                 "Keep the statements that send and receive delayed values in the same order.");
}

template <class Value>
Buffer<Value> SavedState::read_wave(const std::string& name, const Wave& wave,
                                    const Conditions& conditions) const {
  const bool has_conditions = !file_.text("sweep").empty();
  std::vector<i64> count = file_.describe(name).shape;
  std::vector<i64> start(count.size());
  const i64 width = std::reduce(count.begin() + 1, count.end(), i64{1}, std::multiplies());
  Buffer<Value> values(wave.agents * width);
  for (i64 done = 0; done < wave.agents && width > 0; done += count[0]) {
    const i64 row = wave.first_row + done;
    start[0] = has_conditions ? row : conditions.number(row);
    count[0] = std::min(wave.agents - done,
                        conditions.get_agents_per_condition() - conditions.number(row));
    file_.read_into(name, start, count, values.data() + done * width);
  }
  return values;
}

template Buffer<int> SavedState::read_wave(const std::string&, const Wave&,
                                           const Conditions&) const;

void SavedState::load(CompiledModel& compiled_model, const Wave& wave,
                      const Conditions& conditions) const {
  const std::set<VariableId> overridden = find_overridden_parameters(compiled_model.model);
  for (const GraphId graph : compiled_model.model.sparse_projections.ids())
    restore_synapses(compiled_model, graph, wave, conditions);
  std::map<GraphId, std::vector<i64>> indices_by_graph;
  for (const std::string& name : list_variables()) {
    const auto index = compiled_model.find(name);
    if (!index || !compiled_model.backend().layout().has(*index) || overridden.contains(*index))
      continue;
    const Variable& variable = compiled_model.plan().variables[*index];
    const auto load_as = [&]<class Value>(Value /*type*/) {
      const Buffer<Value> values = read_wave<Value>(name, wave, conditions);
      if (is_in_storage_order(compiled_model, name)) {
        const i64 capacity = compiled_model.model.sparse_projections[variable.shape.graph].capacity;
        Buffer<Value> stored(wave.agents * capacity);
        for (i64 agent = 0; agent < wave.agents; ++agent)
          std::copy_n(values.begin() + agent * (std::ssize(values) / wave.agents), capacity,
                      stored.begin() + agent * capacity);
        return compiled_model.write_stored<Value>(*index, stored);
      }
      if (!compiled_model.is_synapse_list(*index))
        return compiled_model.write<Value>(*index, values);
      const auto [entry, is_new] = indices_by_graph.try_emplace(variable.shape.graph);
      if (is_new)
        entry->second = match_synapses(compiled_model, variable.shape.graph, wave, conditions);
      Buffer<Value> matched(entry->second.size());
      std::ranges::transform(entry->second, matched.begin(),
                             [&](i64 saved) { return values[saved]; });
      compiled_model.write<Value>(*index, matched);
    };
    variable.is_f64 ? load_as(double{}) : load_as(float{});
  }
  for (const HistoryId history : compiled_model.model.histories.ids()) {
    const std::string name =
        std::string(kHistoryGroupPrefix) + compiled_model.model.histories[history].name;
    if (file_.has(name) && compiled_model.get_history_shape(history))
      compiled_model.write_history(history, step(), read_wave<double>(name, wave, conditions),
                                   get_agent_shape(name).front());
  }
  for (const auto& [path, variable] : list_phase_counters(compiled_model)) {
    if (file_.has(path))
      compiled_model.write<double>(variable, read_wave<double>(path, wave, conditions));
  }
  if (!file_.has(kFailedGroup)) return;
  std::vector<u64> faults = compiled_model.read_faults();
  for (auto [fault, has_failed] :
       std::views::zip(faults, read_wave<int>(kFailedGroup, wave, conditions))) {
    if (has_failed != 0) fault = fault_code(step(), false, kSavedFaultSite);
  }
  compiled_model.write_faults(faults);
}

u64 seed_of_state(const std::filesystem::path& state) { return SavedState(state).seed(); }

}  // namespace hebbly
