#include "hebbly/compiled_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/io/memory_writer.hpp"
#include "engine/model/bounds.hpp"
#include "engine/run/device_arrays.hpp"

namespace hebbly {

struct CompiledRun::State {
  // Throws a UserError unless `name` is a parameter that the agents of one plan can differ in.
  void check_parameter(const std::string& name) const {
    std::vector<std::string> parameters;
    for (const Variable& variable : model->get_checked().variables) {
      if (variable.role != Variable::Role::parameter) continue;
      if (variable.name == name && !variable.fixes_size && !variable.fixes_time) return;
      if (variable.name == name)
        locate(name).fail(fmt::format("parameter {} fixes a size or the timeline", name),
                          "Set it when compiling, and compile once for each of its values.");
      parameters.push_back(variable.name);
    }
    locate(name).fail(fmt::format("unknown parameter \"{}\"", name),
                      suggest(name, parameters, "Declare it under parameters."));
  }

  [[nodiscard]] SourceLocation locate(const std::string& parameter) const {
    return {model->get_name(), "conditions", parameter};
  }

  // A parameter that varies takes precedence over its setting.
  [[nodiscard]] Model load(const Source& document, const std::vector<Sweep>& sweeps) const {
    std::vector<Setting> fixed = settings;
    std::erase_if(fixed, [&](const Setting& setting) {
      return std::ranges::contains(sweeps, setting.name, &Sweep::name);
    });
    return load_model(document, fixed, sweeps, preset);
  }

  // Plans for two conditions, with the lowest and the highest value of each parameter.
  void plan(const std::vector<std::string>& names, const std::map<std::string, Array>& data) {
    std::vector<Sweep> sweeps;
    sweeps.reserve(names.size());
    for (const std::string& name : names) {
      const auto [low, high] = ranges.at(name);
      sweeps.push_back({name, {fmt::format("{} SI", low), fmt::format("{} SI", high)}, true});
    }
    Source document = source;
    for (const auto& [name, array] : data) document = document.with_array(name, array);
    runner.reset();
    model = load(document, sweeps);
    tables.attach(model->get_checked());
    RunSettings run_settings{options, internals};
    run_settings.prefers_gpu = true;
    if (options.device == DeviceKind::all_gpus) run_settings.device = DeviceKind::cuda;
    auto planned = std::make_unique<Runner>(model->get_checked(), run_settings);
    MemoryResult description;
    MemoryWriter writer(description);
    planned->acquire_job().describe(writer);
    root_attributes = std::move(description.attributes.at("/"));
    runner = std::move(planned);
    gpu = runner->acquire_job().options.gpu;
    device_arrays.reset();
    varied_names = names;
    ++plan_count;
  }

  // Discards the plan if the range of a parameter grows.
  void extend_ranges(const std::vector<RunInputs::Column>& columns) {
    for (const auto& [name, values] : columns) {
      if (!std::ranges::contains(varied_names, name)) check_parameter(name);
      if (values.empty())
        locate(name).fail("the table of conditions has no rows", "Give a row for each condition.");
      const auto invalid =
          std::ranges::find_if_not(values, [](double x) { return std::isfinite(x); });
      if (invalid != values.end())
        locate(name).fail(fmt::format("parameter {} is {} in row {}", name, *invalid,
                                      invalid - values.begin() + 1),
                          "Give a finite value.");
      if (extend_range(ranges.try_emplace(name, kEmptyRange).first->second, values)) runner.reset();
    }
  }

  // Throws a UserError that names `key` if the model runs on the CPU.
  DeviceArrays& acquire_device_arrays(const std::string& key) {
    if (!gpu)
      SourceLocation{model->get_name(), key, ""}.fail("the model runs on the CPU, not on a GPU",
                                                      "Use arrays in the host's memory.");
    if (!device_arrays) device_arrays.emplace(gpu, options.gpu_index.value_or(0));
    return *device_arrays;
  }

  // Gives the device the tables of `inputs`, and plans again if necessary.
  void replace_tables(const RunInputs& inputs, const std::vector<std::string>& names) {
    std::map<std::string, TableSummary> summaries;
    if (!inputs.device_data.empty())
      summaries = acquire_device_arrays("data").summarize(inputs.device_data, model->get_name());
    const TableChange change = tables.replace(inputs.data, summaries);
    if (!runner || change == TableChange::needs_plan || names != varied_names) {
      std::map<std::string, Array> data = inputs.data;
      for (const auto& [name, array] : inputs.device_data)
        data[name] = acquire_device_arrays("data").download(array);
      if (!summaries.empty()) tables.replace(data);
      return plan(names, data);
    }
    CompiledModel& compiled_model = *runner->acquire_job().batches.front().compiled_model;
    if (change == TableChange::needs_rebuild) compiled_model.release_memory();
    if (change == TableChange::needs_upload)
      compiled_model.backend().upload_tables(
          std::bind_front(&ReplaceableTables::is_outdated, &tables));
    for (const auto& [name, array] : inputs.device_data)
      acquire_device_arrays("data").write_table(
          array, compiled_model, std::bind_front(&ReplaceableTables::is_copy_of, &tables, name));
  }

  Job& prepare_job(const RunInputs& inputs) {
    std::vector<RunInputs::Column> columns = inputs.conditions;
    std::ranges::sort(columns, {}, &RunInputs::Column::name);
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), &RunInputs::Column::name);
    extend_ranges(columns);
    replace_tables(inputs, names);
    Job& job = runner->acquire_job();
    job.options.agent_seed = inputs.seed;
    job.replace_conditions(columns, inputs.agents != 0 ? inputs.agents : options.agents);
    return job;
  }

  void add_notes(Report& report) const {
    if (options.device == DeviceKind::all_gpus)
      report.forecast.description.notes.emplace_back("repeated runs use only one of the GPUs");
  }

  RunInternals internals;
  Source source;
  RunOptions options;
  std::vector<Setting> settings;
  std::string preset;
  std::optional<Model> model{};
  std::map<std::string, Range> ranges{};  // of the parameters that have varied
  ReplaceableTables tables{};
  std::vector<std::string> varied_names{};  // in the present plan
  std::unique_ptr<Runner> runner{};         // null if the next run must plan
  std::map<std::string, MemoryResult::Attribute> root_attributes{};
  i64 plan_count = 0;
  std::shared_ptr<cuda::Device> gpu{};  // of the latest plan
  std::optional<DeviceArrays> device_arrays{};
};

CompiledRun::CompiledRun(const Source& source, const RunOptions& options,
                         const std::vector<FreeParameter>& free,
                         const std::vector<Setting>& settings, const std::string& preset)
    : CompiledRun(RunInternals{}, source, options, free, settings, preset) {}

CompiledRun::CompiledRun(const RunInternals& internals, const Source& source,
                         const RunOptions& options, const std::vector<FreeParameter>& free,
                         const std::vector<Setting>& settings, const std::string& preset)
    : state_(std::make_unique<State>(internals, source, options, settings, preset)) {
  State& state = *state_;
  state.model = state.load(source, {});
  if (options.team || options.checkpoint_seconds > 0 || options.resume ||
      !options.save_state.empty())
    SourceLocation{state.model->get_name(), "", ""}.fail(
        "a compiled model has one rank, and writes no checkpoint or saved state",
        "Leave that option out, or use run.");
  std::vector<std::string> names;
  std::vector<Sweep> bounds;
  for (const auto& [name, low, high] : free) {
    state.check_parameter(name);
    names.push_back(name);
    bounds.push_back({name, {low, high}});
  }
  if (!free.empty()) {
    const Model bounded = state.load(source, bounds);
    for (const SweptParameter& swept : bounded.get_checked().swept) {
      const auto [low, high] = std::ranges::minmax(swept.values);
      state.ranges[swept.given.name] = {low, high};
    }
  }
  std::ranges::sort(names);
  state.plan(names, {});
}

CompiledRun::~CompiledRun() = default;

i64 CompiledRun::get_plan_count() const { return state_->plan_count; }

std::vector<double> CompiledRun::evaluate(const Sweep& column) const {
  state_->check_parameter(column.name);
  const Model model = state_->load(state_->source, {{column.name, column.values, true}});
  return model.get_checked().swept.front().values;
}

std::optional<int> CompiledRun::get_gpu_index() const {
  return state_->gpu ? std::optional(state_->options.gpu_index.value_or(0)) : std::nullopt;
}

DeviceOutput CompiledRun::run_on_device(const std::vector<std::string>& names,
                                        const RunInputs& inputs) {
  Job& job = state_->prepare_job(inputs);
  DeviceOutput output =
      state_->acquire_device_arrays("record").execute(job, names, inputs.progress);
  state_->add_notes(output.report);
  return output;
}

RunOutput CompiledRun::run(const RunInputs& inputs) {
  State& state = *state_;
  Job& job = state.prepare_job(inputs);
  const auto result = std::make_shared<MemoryResult>();
  MemoryWriter writer(*result);
  Report report = execute_in_memory(job, writer, inputs.progress);
  state.add_notes(report);

  auto& root = result->attributes["/"] = state.root_attributes;
  const u64 agent_seed = inputs.seed.value_or(job.options.seed);
  root["sweep"] = sweeps_of(job.model);
  root["agents"] = job.options.agents;
  root["agent_seed"] = agent_seed;
  root["complete"] = i64{report.ending == Report::Ending::finished ? 1 : 0};
  root["status"] = report.status();
  RunIdentity identity = job.identity;
  identity.entries["inputs of a compiled model"] =
      fmt::format("{} {} {} {}", sweeps_of(job.model), job.options.agents, agent_seed,
                  state.tables.get_hashes());
  root["identity"] = identity.to_text();
  return {std::move(report), result};
}

}  // namespace hebbly
