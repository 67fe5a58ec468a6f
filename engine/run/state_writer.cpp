#include "engine/run/state_writer.hpp"

#include <nlohmann/json.hpp>

namespace hebbly {
namespace {

constexpr i64 kSynapsesPerChunk = 1 << 16;

Element get_element(const StateArray& array) {
  return std::array{Element::f32, Element::f64, Element::i32}.at(array.values.index());
}

}  // namespace

std::map<std::string, double> list_settings(const CheckedModel& model) {
  std::map<std::string, double> settings;
  for (const Variable& variable : model.variables) {
    if (variable.role == Variable::Role::parameter) settings[variable.name] = variable.value;
  }
  for (const SparseProjection& graph : model.sparse_projections) {
    if (!graph.is_full() && !graph.is_auxiliary)
      settings[std::string(kSynapsesGroupPrefix) + graph.name] = graph.expected;
  }
  return settings;
}

std::map<std::string, VariableId> list_phase_counters(const CompiledModel& compiled_model) {
  std::map<std::string, VariableId> counters;
  for (const Phase& phase : compiled_model.model.phases) {
    for (const auto& [name, variable] :
         {std::pair{"/repeat", phase.count}, {"/start", phase.start}}) {
      if (compiled_model.backend().layout().has(variable))
        counters[std::string(kPhaseGroupPrefix) + phase.name + name] = variable;
    }
  }
  return counters;
}

std::vector<StateArray> capture_state(CompiledModel& compiled_model, i64 step) {
  std::vector<StateArray> arrays;
  std::set<VariableId> variables = compiled_model.written_variables;
  variables.insert_range(compiled_model.plan().changing);
  std::set<GraphId> sparse_projections;
  for (const VariableId index : variables) {
    const Variable& variable = compiled_model.plan().variables[index];
    if (variable.name.empty() || variable.role == Variable::Role::counter) continue;
    const bool is_listed = compiled_model.is_synapse_list(index);
    if (is_listed) sparse_projections.insert(variable.shape.graph);
    arrays.push_back(
        {variable.name + "/value", compiled_model.get_shape(index),
         is_listed ? compiled_model.model.sparse_projections[variable.shape.graph].capacity : 0,
         variable.is_f64 ? StateArray::Values(compiled_model.read<Buffer<double>>(index))
                         : compiled_model.read<Buffer<float>>(index)});
  }
  for (const GraphId index : sparse_projections) {
    const SparseProjection& graph = compiled_model.model.sparse_projections[index];
    const std::string group = std::string(kSynapsesGroupPrefix) + graph.name;
    const std::vector shape{compiled_model.count_listed_synapses(index)};
    SynapseEnds ends = compiled_model.read_synapse_ends(index);
    arrays.push_back({group + "/source", shape, graph.capacity, std::move(ends.sources)});
    arrays.push_back({group + "/target", shape, graph.capacity, std::move(ends.targets)});
    if (graph.is_rewirable)
      arrays.push_back(
          {group + "/delay_steps", shape, graph.capacity, std::move(ends.delay_steps)});
  }
  for (const HistoryId index : compiled_model.model.histories.ids()) {
    const auto shape = compiled_model.get_history_shape(index);
    if (!shape) continue;
    arrays.push_back(
        {std::string(kHistoryGroupPrefix) + compiled_model.model.histories[index].name + "/value",
         {shape->delay_count, shape->unit_count},
         0,
         shape->uses_f64 ? StateArray::Values(compiled_model.read_history<double>(index, step))
                         : compiled_model.read_history<float>(index, step)});
  }
  for (const auto& [path, variable] : list_phase_counters(compiled_model))
    arrays.push_back({path, {}, 0, compiled_model.read<Buffer<double>>(variable)});
  Buffer<int> has_failed;
  for (const u64 fault : compiled_model.read_faults())
    has_failed.push_back(fault == kNoFault ? 0 : 1);
  arrays.push_back({std::string(kFailedGroup) + "/value", {}, 0, std::move(has_failed)});
  return arrays;
}

StateWriter::StateWriter(const CheckedModel& model, const Conditions& conditions,
                         const RunSettings& options, const RunIdentity& identity, bool replace)
    : file_(options.save_state, replace), agent_count_(conditions.agents()) {
  file_.set_attribute("/", "format", kStateFormat);
  file_.set_attribute("/", "version", version());
  file_.set_attribute("/", "identity", identity.to_text());
  file_.set_attribute("/", "model", model.resolved);
  file_.set_attribute("/", "settings", nlohmann::json(list_settings(model)).dump());
  file_.set_attribute("/", "dt", model.dt);
  file_.set_attribute("/", "state_seed", std::to_string(options.seed));
  file_.set_attribute("/", "agents", options.agents);
  file_.set_attribute("/", "sweep", sweeps_of(model));
}

void StateWriter::write(const SegmentOutput& segment_output) {
  for (const StateArray& array : segment_output.state) {
    ResultWriter::Sizes count = array.shape;
    count.insert(count.begin(), std::ssize(segment_output.faults));
    const auto [entry, is_new] = datasets_.try_emplace(array.path);
    if (is_new) {
      const std::string group = array.path.substr(0, array.path.rfind('/'));
      if (!file_.has(group)) file_.add_group(group);
      ResultWriter::Dataset dataset{array.path, get_element(array), count};
      dataset.shape[0] = agent_count_;
      dataset.is_filled = array.capacity > 0;
      if (array.capacity > 0) {
        dataset.shape[1] = array.capacity;
        dataset.chunk = {1, std::min(array.capacity, kSynapsesPerChunk)};
      }
      entry->second = file_.add_dataset(dataset, {});
    }
    ResultWriter::Sizes start(count.size());
    start[0] = segment_output.first_row;
    const void* const values =
        std::visit([](const auto& buffer) -> const void* { return buffer.data(); }, array.values);
    file_.write(entry->second, start, count, get_element(array), values);
  }
}

void StateWriter::finish(i64 last_step) {
  file_.set_attribute("/", "step", last_step);
  file_.set_status(true, "complete");
  file_.publish();
}

}  // namespace hebbly
