#include "engine/run/device_arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace hebbly {
namespace {

i64 count_values(const DeviceArray& array) {
  return std::ranges::fold_left(array.shape, 1LL, std::multiplies());
}

i64 get_value_bytes(const DeviceArray& array) { return array.is_f64 ? 8 : 4; }

cuda::StridedRows locate_values(const DeviceArray& array, i64 first = 0, i64 row_length = 0) {
  return {static_cast<char*>(array.values.get()) + first * get_value_bytes(array),
          row_length * get_value_bytes(array), array.is_f64};
}

int find_array_record(const CheckedModel& model, const std::string& name) {
  std::vector<std::string> known_names;
  const SourceLocation origin{model.file, "record." + name, ""};
  for (const auto& [index, record] : std::views::enumerate(model.records)) {
    if (record.is_auxiliary || record.labels >= 0) continue;
    known_names.push_back(record.name);
    if (record.name != name) continue;
    if (record.lists_events || record.lists_synapses)
      origin.fail("a list of events or synapses cannot stay on the GPU", "Get it with run.");
    return int(index);
  }
  origin.fail(fmt::format("the model has no record \"{}\"", name),
              suggest(name, known_names, "Declare it under record."));
}

}  // namespace

DeviceArrays::DeviceArrays(std::shared_ptr<cuda::Device> gpu, int gpu_index)
    : gpu_(std::move(gpu)), gpu_index_(gpu_index), kernels_(gpu_) {}

std::map<std::string, TableSummary> DeviceArrays::summarize(
    const std::map<std::string, DeviceArray>& arrays, const std::string& model_file) {
  gpu_->wait_for_all_streams();
  std::map<std::string, TableSummary> summaries;
  for (const auto& [name, array] : arrays) {
    const SourceLocation origin{model_file, "data." + name, ""};
    if (array.gpu_index != gpu_index_)
      origin.fail(fmt::format("the array is on GPU {}, and the model on GPU {}", array.gpu_index,
                              gpu_index_),
                  "Copy it to that GPU or to the host.");
    const i64 count = count_values(array);
    const cuda::ArraySummary summary = count > 0 ? kernels_.summarize(locate_values(array), count)
                                                 : cuda::ArraySummary{.high = HUGE_VAL};
    if (!std::isfinite(summary.high)) make_table(download(array), origin);  // names the fault
    summaries[name] = {array.shape, {summary.low, summary.high}, summary.hash};
  }
  return summaries;
}

Array DeviceArrays::download(const DeviceArray& array) const {
  Array copy{.shape = array.shape};
  const auto read = [&]<class Value>(Buffer<Value> values) {
    if (!values.empty())
      gpu_->download(values.data(),
                     {locate_values(array).start, i64(std::span(values).size_bytes())});
    copy.values.assign(values.begin(), values.end());
  };
  array.is_f64 ? read(Buffer<double>(count_values(array)))
               : read(Buffer<float>(count_values(array)));
  return copy;
}

void DeviceArrays::write_table(const DeviceArray& array, CompiledModel& model,
                               const TableFilter& is_target) {
  const Layout& layout = model.backend().layout();
  char* shared = model.backend().acquire_device_memory().shared;
  for (const VariableId id : model.plan().variables.ids()) {
    const Variable& table = model.plan().variables[id];
    if (!layout.has(id) || !is_target(table.data.get())) continue;
    kernels_.copy({locate_values(array),
                   {shared + layout.offsets[id], 0, table.is_f64},
                   1,
                   count_values(array),
                   table.data->unit});
  }
}

DeviceArray DeviceArrays::allocate_record(const Job& job, int record_index) {
  const Record& record = job.model.records[record_index];
  const Extent::OfRecord& extent = job.extent.records[record_index];
  DeviceArray array{{}, {job.conditions.agents()}, job.capacities[record_index].is_f64, gpu_index_};
  if (record.by != kNoPhase) array.shape.push_back(extent.trials);
  array.shape.push_back(extent.bins);
  if (!record.shape.is_scalar()) array.shape.push_back(record.unit_count);
  if (record.shape.is_synapses()) array.shape.push_back(record.shape.columns);
  const double bytes =
      std::ranges::fold_left(array.shape, double(get_value_bytes(array)), std::multiplies());
  if (const auto free_bytes = double(gpu_->free_bytes()); bytes > free_bytes)
    record.origin.fail(fmt::format("the record needs {} of memory, and the GPU has {} free",
                                   format_bytes(bytes), format_bytes(free_bytes)),
                       "Record less, or use fewer agents.");
  // The array may outlive the model, so it keeps the device open.
  const auto owner = std::make_shared<std::pair<decltype(gpu_), std::shared_ptr<char>>>(
      gpu_, gpu_->allocate(std::max<i64>(i64(bytes), 1)));
  array.values = {owner, owner->second.get()};
  kernels_.fill_with_nan(locate_values(array), count_values(array));
  return array;
}

// As Recorder::write_values, it leaves NaN in place of the samples after an agent's fault.
void DeviceArrays::copy_samples(const Job& job, int record_index, const SegmentOutput& output,
                                const DeviceArray& array) {
  const TimeSegment::Series& series = output.segment.records[record_index];
  const i64 bytes = sample_bytes(*output.model, *output.plan, record_index);
  const i64 sample_length = bytes / get_value_bytes(array);
  const i64 agent_length = count_values(array) / array.shape.front();
  const DeviceMemory memory = job.batches.front().compiled_model->backend().acquire_device_memory();
  char* samples = memory.agents +
                  job.batches.front().compiled_model->backend().layout().agent_bytes +
                  series.offset;
  const auto get_index = [&](const TimeSegment::Series::Part& part) {
    return part.samples.trial * job.extent.records[record_index].bins + part.samples.first_bin;
  };
  const auto are_adjacent = [&](const auto& first, const auto& second) {
    return get_index(first) + first.samples.count == get_index(second);
  };
  for (const auto& parts : series.parts | std::views::chunk_by(are_adjacent)) {
    std::vector<i64> steps;
    for (const auto& part : parts) {
      for (i64 k = 0; k < part.samples.count; ++k)
        steps.push_back(part.samples.first_step + k * part.samples.interval);
    }
    const i64 first = output.first_row * agent_length + get_index(parts.front()) * sample_length;
    const i64 length = std::ssize(steps) * sample_length;
    kernels_.copy({{samples, memory.stride, array.is_f64},
                   locate_values(array, first, agent_length),
                   std::ssize(output.faults),
                   length,
                   1});
    samples += std::ssize(steps) * bytes;
    for (const auto& [agent, fault] : std::views::enumerate(output.faults)) {
      const i64 last_step = last_good_step(fault, job.model.records[record_index]);
      const i64 valid =
          (std::ranges::upper_bound(steps, last_step) - steps.begin()) * sample_length;
      if (valid < length)
        kernels_.fill_with_nan(locate_values(array, first + agent * agent_length + valid),
                               length - valid);
    }
  }
}

DeviceOutput DeviceArrays::execute(Job& job, const std::vector<std::string>& names,
                                   const std::function<bool(double)>& progress) {
  std::map<int, DeviceArray> arrays;
  for (const std::string& name : names) arrays[find_array_record(job.model, name)] = {};
  for (auto& [record, array] : arrays) array = allocate_record(job, record);
  CompiledModel& model = *job.batches.front().compiled_model;
  // The records have taken some of the memory that several waves would use.
  if (job.forecast.waves > 1) model.prepare(job.extent, job.conditions.agents(), false);
  const auto write = [&](const SegmentOutput& output) {
    for (const auto& [record, array] : arrays) copy_samples(job, record, output, array);
  };
  DeviceOutput output{execute_segments(job, false, write, progress)};
  gpu_->wait();
  for (const auto& [record, array] : arrays) output.records[job.model.records[record].name] = array;
  return output;
}

}  // namespace hebbly
