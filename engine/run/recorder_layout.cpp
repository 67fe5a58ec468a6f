// Makes the result file's groups, axes and datasets.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "engine/run/recorder.hpp"

namespace hebbly {
namespace {

constexpr i64 kChunkBytes = 128 << 10;
constexpr i64 kBytesPerAgentInChunk = 4 << 10;  // so that one agent's series can be read quickly
constexpr i64 kMaxChunkBytes = 64 << 20;
constexpr i64 kSynapseChunk = 1 << 16;

i64 within(i64 requested, i64 length) { return std::max<i64>(1, std::min(requested, length)); }

}  // namespace

Recorder::Recorder(ResultSink& file, const CheckedModel& model, const Conditions& conditions,
                   const Extent& extent, const std::vector<RecordCapacity>& capacities)
    : file_(file),
      model_(model),
      conditions_(conditions),
      extent_(extent),
      groups_(model.records.size()) {
  const i64 agents = conditions.agents();
  file.add_group("agents");
  const int axis = add_numbered_axis("agents/agent", 0, agents);
  std::vector<i64> numbers(agents);
  for (i64 row = 0; row < agents; ++row) numbers[row] = conditions.number(row);
  file.write(file.add_dataset({"agents/number", Element::integer, {agents}}, {axis}), {0}, {agents},
             Element::integer, numbers.data());
  steps_done_ = file.add_dataset({"agents/steps_done", Element::integer, {agents}}, {axis});
  file.write(steps_done_, {0}, {agents}, Element::integer, std::vector<i64>(agents).data());
  fault_times_ = file.add_dataset({"agents/fault_time", Element::f64, {agents}}, {axis});
  file.set_attribute("agents/fault_time", "units", "s");
  std::vector<std::string> swept;
  add_swept("agents", axis, swept);
  file.set_attribute("agents", "swept", fmt::format("{}", fmt::join(swept, " ")));

  for (int record = 0; record < std::ssize(model.records); ++record)
    add_record(record, capacities[record]);
  for (int record = 0; record < std::ssize(model.records); ++record) {
    if (model.records[record].labels >= 0 || groups_[record].coordinates.empty()) continue;
    file.set_attribute(model.records[record].name + "/value", "coordinates",
                       fmt::format("{}", fmt::join(groups_[record].coordinates, " ")));
  }
}

int Recorder::add_numbered_axis(const std::string& path, i64 first, i64 count) {
  const int axis = file_.add_axis({path, Element::integer, {count}});
  std::vector<i64> numbers;
  for (i64 done = 0; done < count; done += std::ssize(numbers)) {
    numbers.resize(std::min(count - done, kChunkBytes));
    std::iota(numbers.begin(), numbers.end(), first + done);
    file_.write(axis, {done}, {std::ssize(numbers)}, Element::integer, numbers.data());
  }
  return axis;
}

// A unit that no edge list mentions has an empty name, or the identifier -1.
int Recorder::add_unit_axis(const std::string& path, i64 first, i64 count,
                            const UnitIdentifiers* identifiers) {
  if (identifiers == nullptr) return add_numbered_axis(path, first, count);
  const auto get_range = [&]<class Value>(std::vector<Value> values, const Value& missing) {
    values.resize(first + count, missing);
    values.erase(values.begin(), values.begin() + first);
    return values;
  };
  if (const auto* names = std::get_if<std::vector<std::string>>(identifiers))
    return file_.add_text_axis(path, get_range(*names, std::string()));
  const int axis = file_.add_axis({path, Element::integer, {count}});
  file_.write(axis, {0}, {count}, Element::integer,
              get_range(std::get<std::vector<i64>>(*identifiers), i64{-1}).data());
  return axis;
}

// A list keeps the units' indices in its column, and this table translates them.
void Recorder::add_identifier_table(const Record& record, const std::string& column, i64 count,
                                    const UnitIdentifiers* identifiers) {
  if (identifiers == nullptr) return;
  const std::string group = record.name + "/identifiers";
  if (!file_.has(group)) file_.add_group(group);
  add_unit_axis(fmt::format("{}/{}_id", group, column), 0, count, identifiers);
}

std::string Recorder::free_name(const std::string& group, std::string name,
                                const char* suffix) const {
  const auto is_label = [&](const Record& record) {
    return record.labels >= 0 && record.name == name && model_.records[record.labels].name == group;
  };
  while (file_.has(fmt::format("{}/{}", group, name)) ||
         std::ranges::any_of(model_.records, is_label)) {
    name += suffix;
  }
  return name;
}

void Recorder::add_swept(const std::string& group, int axis, std::vector<std::string>& names) {
  const i64 agents = conditions_.agents();
  for (size_t sweep = 0; sweep < model_.swept.size(); ++sweep) {
    const Variable& parameter = model_.variables[model_.swept[sweep].variable];
    names.push_back(free_name(group, parameter.name, "_swept"));
    const std::string path = group + "/" + names.back();
    std::vector<double> values(agents);
    for (i64 row = 0; row < agents; ++row) values[row] = conditions_.value(row, sweep);
    file_.write(file_.add_dataset({path, Element::f64, {agents}}, {axis}), {0}, {agents},
                Element::f64, values.data());
    file_.set_attribute(path, "units", parameter.dimension.symbol());
  }
}

void Recorder::add_record(int record_index, const RecordCapacity& capacity) {
  const Record& record = model_.records[record_index];
  Group& group = groups_[record_index];
  if (record.is_auxiliary) return;
  if (record.labels >= 0) {
    Group& owner = groups_[record.labels];
    owner.coordinates.push_back(record.name);
    group.sample_chunk = {within(kBytesPerAgentInChunk / 8, extent_.records[record_index].trials)};
    add_value(record_index, capacity, model_.records[record.labels].name + "/" + record.name,
              {owner.agent_axis, owner.sample_axes.front()});
    return;
  }
  file_.add_group(record.name);
  file_.set_attribute(record.name, "of", record.origin.text);
  if (record.by != kNoPhase) file_.set_attribute(record.name, "by", model_.phases[record.by].name);
  if (!record.sheet_axes.empty()) {
    file_.set_attribute(record.name, "sheet_axes",
                        fmt::format("{}", fmt::join(record.sheet_axes | std::views::keys, " ")));
    file_.set_attribute(record.name, "sheet_shape",
                        fmt::format("{}", fmt::join(record.sheet_axes | std::views::values, " ")));
  }
  if (record.lists_events) return add_event_columns(record_index);
  group.agent_axis = add_numbered_axis(record.name + "/agent", 0, conditions_.agents());
  add_sample_axes(record_index, capacity.units * capacity.columns * (capacity.is_f64 ? 8 : 4));
  std::vector<int> axes = group.sample_axes;
  axes.insert(axes.begin(), group.agent_axis);
  if (record.lists_synapses) {
    axes.push_back(add_numbered_axis(record.name + "/synapse", 0, capacity.units));
  } else if (!record.shape.is_scalar()) {
    axes.push_back(add_unit_axis(record.name + (record.shape.is_units() ? "/unit" : "/target"),
                                 record.first_unit, capacity.units, record.row_identifiers.get()));
    if (record.shape.is_synapses())
      axes.push_back(add_unit_axis(record.name + "/source", 0, capacity.columns,
                                   record.column_identifiers.get()));
  }
  if (!record.lists_synapses && record.row_identifiers)
    file_.set_attribute(record.name, "first_unit", record.first_unit);
  const ResultSink::Dataset values =
      add_value(record_index, capacity, record.name + "/value", axes);
  if (record.synapse_codes >= 0) {
    add_synapse_columns(record_index, values, axes);
  } else if (record.lists_synapses) {
    add_synapse_columns(record_index,
                        {.shape = {conditions_.agents(), capacity.units},
                         .chunk = {1, std::min(capacity.units, kSynapseChunk)}},
                        {group.agent_axis, axes.back()});
  }
  add_phase_counts(record_index);
  add_swept(record.name, group.agent_axis, group.coordinates);
}

void Recorder::add_sample_axes(int record_index, i64 sample_bytes) {
  const Record& record = model_.records[record_index];
  const Extent::OfRecord& extent = extent_.records[record_index];
  Group& group = groups_[record_index];
  const i64 samples =
      std::max(kBytesPerAgentInChunk, kChunkBytes / conditions_.agents()) / sample_bytes;
  const i64 bins = within(samples, extent.bins);
  const std::string time = record.name + "/time";
  if (record.by == kNoPhase) {
    group.sample_chunk = {bins};
    group.time = file_.add_axis(per_sample(record_index, time, Element::f64, 1));
    group.sample_axes = {group.time};
  } else {
    group.sample_chunk = {within(samples / bins, extent.trials), bins};
    group.sample_axes = {add_numbered_axis(record.name + "/trial", 0, extent.trials),
                         add_numbered_axis(record.name + "/bin", 0, extent.bins)};
    group.time =
        file_.add_dataset(per_sample(record_index, time, Element::f64, 2), group.sample_axes);
    group.coordinates.emplace_back("time");
  }
  file_.set_attribute(time, "units", "s");
}

ResultSink::Dataset Recorder::per_sample(int record, const std::string& path, Element element,
                                         size_t rank) const {
  const Extent::OfRecord& extent = extent_.records[record];
  const i64 bins = within(kBytesPerAgentInChunk, extent.bins);
  if (rank == 2)
    return {path,
            element,
            {extent.trials, extent.bins},
            {within(kBytesPerAgentInChunk / bins, extent.trials), bins}};
  const i64 length = model_.records[record].by == kNoPhase ? extent.bins : extent.trials;
  return {path, element, {length}, {within(kBytesPerAgentInChunk, length)}};
}

void Recorder::add_phase_counts(int record_index) {
  const Record& record = model_.records[record_index];
  Group& group = groups_[record_index];
  for (int phase = 0; phase < std::ssize(model_.phases); ++phase) {
    if (!extent_.records[record_index].phases[phase]) continue;
    // A phase around the trials has one count for each trial.
    std::vector<int> axes = group.sample_axes;
    if (record.by != kNoPhase && model_.within(record.by, phase)) axes.pop_back();
    group.coordinates.push_back(free_name(record.name, model_.phases[phase].name, "_repeat"));
    group.counts[phase] =
        file_.add_dataset(per_sample(record_index, record.name + "/" + group.coordinates.back(),
                                     Element::integer, axes.size()),
                          axes);
    if (phase == record.at) file_.set_attribute(record.name, "at", group.coordinates.back());
  }
}

ResultSink::Dataset Recorder::add_value(int record_index, const RecordCapacity& capacity,
                                        const std::string& path, const std::vector<int>& axes) {
  const Record& record = model_.records[record_index];
  Group& group = groups_[record_index];
  const Extent::OfRecord& extent = extent_.records[record_index];
  ResultSink::Dataset dataset{
      path, capacity.is_f64 ? Element::f64 : Element::f32, {conditions_.agents()}, {1}};
  const auto add = [&](i64 length, i64 chunk) {
    dataset.shape.push_back(length);
    dataset.chunk.push_back(chunk);
  };
  if (record.by != kNoPhase) add(extent.trials, group.sample_chunk.front());
  if (record.labels < 0) add(extent.bins, group.sample_chunk.back());
  if (!record.shape.is_scalar())
    add(capacity.units, within(kMaxChunkBytes / 8 / capacity.columns, capacity.units));
  if (record.shape.is_synapses() && !record.lists_synapses) add(capacity.columns, capacity.columns);
  const i64 bytes = std::accumulate(dataset.chunk.begin(), dataset.chunk.end(),
                                    capacity.is_f64 ? 8LL : 4LL, std::multiplies());
  group.agent_chunk = dataset.chunk.front() = within(kChunkBytes / bytes, conditions_.agents());
  group.value = file_.add_dataset(dataset, axes);
  file_.set_attribute(path, "units", record.dimension.symbol());
  return dataset;
}

}  // namespace hebbly
