#include "engine/run/job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace hebbly {
namespace {

constexpr i64 kResultFormat = 1;
constexpr size_t kMaxVariants = 1000;
constexpr double kMaxOutputBytes = 0x1p50;

}  // namespace

Job::Job(const CheckedModel& base_model, RunSettings chosen, int this_rank, int rank_count)
    : options(std::move(chosen)),
      saved(options.load_state.empty() ? std::nullopt
                                       : std::optional(SavedState(options.load_state))),
      model(with_options(base_model)),
      conditions(model, options.agents, options.independent),
      identity(model, options),
      rank(this_rank),
      ranks(rank_count),
      first_row(divide_up(conditions.agents() * rank, ranks)),
      end_row(divide_up(conditions.agents() * (rank + 1), ranks)) {
  if (options.independent && (saved || !options.save_state.empty()))
    SourceLocation{model.file, "--independent", ""}.fail(
        "a saved state numbers its agents within each condition",
        "Leave out --independent, or --save-state and --load-state.");
  if (saved) saved->check_settings(model, conditions, options);
  const Stopwatch compiling;
  compile_models();
  make_forecast();
  compile_seconds = compiling.seconds();
  for (auto& [key, compiled_model] : compiled_models) {
    if (saved) saved->check_arrays(compiled_model);
  }
  if (!options.save_state.empty() && compiled_models.size() > 1)
    SourceLocation{model.file, "--save-state", ""}.fail("the sweep changes sizes",
                                                        "Make one run for each size, with --set.");
}

CheckedModel Job::with_options(CheckedModel checked) {
  std::vector<std::string> names;
  names.reserve(checked.protocol.size());
  for (const int phase : checked.protocol) names.push_back(checked.phases[phase].name);
  const auto find_index = [&](const char* option, const std::string& name, size_t otherwise) {
    const auto index = size_t(std::ranges::find(names, name) - names.begin());
    if (!name.empty() && index == names.size())
      SourceLocation{checked.file, option, name}.fail(
          "the protocol has no such phase at its top level", suggest(name, names, ""));
    return std::ptrdiff_t(name.empty() ? otherwise : index);
  };
  const std::ptrdiff_t first = find_index("--from", options.from, 0);
  const std::ptrdiff_t end = find_index("--until", options.until, names.size());
  if (first >= end)
    SourceLocation{checked.file, "--until", options.until}.fail(
        "no phase would run", "Name the first phase that is not to run.");
  const i64 whole_step_count = measure_timeline(checked, options.seed).steps;
  measure_gradient_phases(checked, options.seed);
  checked.skipped_phases = {checked.protocol.begin(), checked.protocol.begin() + first};
  checked.protocol = {checked.protocol.begin() + first, checked.protocol.begin() + end};
  checked.first_step = saved ? saved->step() : 0;
  if (saved) saved->mark_variables(checked);
  checked.exposes_state = checked.exposes_state || !options.save_state.empty();
  checked.lifetime_steps =
      std::max(whole_step_count,
               saved ? checked.first_step + measure_timeline(checked, options.seed).steps : 0);
  std::vector<std::string> model_warnings = checked.warnings;
  model_warnings.append_range(find_saturated_events(checked));
  for (std::string& warning : model_warnings) {
    if (!std::ranges::contains(warnings, warning)) warnings.push_back(std::move(warning));
  }
  return checked;
}

void Job::compile_models() {
  for (i64 row = 0; row < conditions.agents(); row += conditions.get_agents_per_condition()) {
    const auto key = conditions.variant(row);
    if (!compiled_models.contains(key))
      compiled_models.try_emplace(
          key, key == conditions.variant(0) ? model : with_options(conditions.load_variant(row)),
          options);
    if (compiled_models.size() > kMaxVariants) {
      SourceLocation{model.file, "--sweep", ""}.fail(
          fmt::format("the sweep is over the limit of {} different sizes", kMaxVariants),
          "Split it into several runs.");
    }
    const i64 local_row_count =
        std::min(row + conditions.get_agents_per_condition(), end_row) - std::max(row, first_row);
    if (local_row_count <= 0) continue;
    if (batches.empty() || batches.back().compiled_model != &compiled_models.at(key))
      batches.push_back({&compiled_models.at(key), std::max(row, first_row), 0});
    batches.back().agents += local_row_count;
  }
  extent = measure_timeline(model, options.seed);
  for (const auto& [key, compiled_model] : compiled_models) {
    if (&compiled_model != &get_compiled_model(0) &&
        (compiled_model.model.dt != model.dt ||
         measure_timeline(compiled_model.model, options.seed) != extent)) {
      SourceLocation{model.file, "--sweep", ""}.fail(
          "the swept sizes change the timeline, which all agents of a run share",
          "Make one run for each size, with --set.");
    }
  }
}

void Job::make_forecast() {
  capacities.resize(model.records.size());
  for (const auto& [key, compiled_model] : compiled_models) {
    for (size_t k = 0; k < capacities.size(); ++k) {
      const Record& record = compiled_model.model.records[k];
      capacities[k] = {
          std::max(capacities[k].units, record.unit_count),
          std::max(capacities[k].columns, record.columns()),
          compiled_model.plan().variables[compiled_model.plan().outputs[k].table].is_f64};
    }
  }
  for (size_t k = 0; k < capacities.size(); ++k) {
    if (model.records[k].lists_events) continue;  // nobody knows how many there will be
    forecast.output_bytes += double(conditions.agents()) * double(extent.records[k].trials) *
                             double(extent.records[k].bins) * double(capacities[k].units) *
                             double(capacities[k].columns) * (capacities[k].is_f64 ? 8 : 4);
    if (forecast.output_bytes > kMaxOutputBytes) {
      model.records[k].origin.fail(
          fmt::format("the result would be over the limit of {}", format_bytes(kMaxOutputBytes)),
          R"(Record less, with "every" or "units".)");
    }
  }
  forecast.agents = conditions.agents();
  forecast.steps = extent.steps;
  for (const Batch& batch : batches) {
    CompiledModel& compiled_model = *batch.compiled_model;
    if (compiled_model.wave_size == 0)
      compiled_model.prepare(extent, batch.agents,
                             model.exposes_state && options.save_state.empty());
    forecast.waves += divide_up(batch.agents, compiled_model.wave_size);
    forecast.synapses = std::max(forecast.synapses, compiled_model.model.synapses);
    forecast.memory_bytes = std::max(forecast.memory_bytes, compiled_model.memory_bytes());
    if (compiled_model.backend().layout().agent_bytes <= forecast.agent_bytes) continue;
    forecast.agent_bytes = compiled_model.backend().layout().agent_bytes;
    forecast.description = compiled_model.factory.describe();
  }
  for (const auto& [key, compiled_model] : compiled_models) {
    auto& widened = forecast.description.widened;
    for (const WidenedVariable& variable : compiled_model.factory.get_compiled_plan().widened) {
      if (!std::ranges::contains(widened, variable.name, &WidenedVariable::name))
        widened.push_back(variable);
    }
  }
  forecast.description.warnings = warnings;
}

void Job::replace_conditions(const std::vector<RunInputs::Column>& columns, i64 agents) {
  for (const auto [swept, column] : std::views::zip(model.swept, columns))
    swept.values = column.values;
  conditions = Conditions(model, agents, options.independent);
  options.agents = agents;
  if (saved) saved->check_settings(model, conditions, options);
  Batch& batch = batches.front();
  if (batch.agents != conditions.agents())
    batch.compiled_model->prepare(extent, conditions.agents(), false);
  forecast.agents = end_row = batch.agents = conditions.agents();
  forecast.waves = divide_up(batch.agents, batch.compiled_model->wave_size);
}

void Job::describe(ResultSink& file) const {
  file.set_attribute("/", "format", kResultFormat);
  file.set_attribute("/", "version", version());
  file.set_attribute("/", "identity", identity.to_text());
  file.set_attribute("/", "model", model.resolved);
  file.set_attribute("/", "seed", options.seed);
  file.set_attribute("/", "agents", options.agents);
  file.set_attribute("/", "sweep", sweeps_of(model));
  file.set_attribute("/", "steps", extent.steps);
  file.set_attribute("/", "first_step", model.first_step);
  for (const auto& [name, text] : {std::pair{"from", options.from},
                                   {"until", options.until},
                                   {"load_state", options.load_state.string()}}) {
    if (!text.empty()) file.set_attribute("/", name, text);
  }
  file.set_attribute("/", "dt", model.dt);
  std::vector<std::string> phases;
  phases.reserve(extent.phase_steps.size());
  for (const auto& [phase, steps] : extent.phase_steps)
    phases.push_back(fmt::format(R"("{}": [{}, {}])", model.phases[phase].name,
                                 model.time_of(steps.first), model.time_of(steps.second)));
  file.set_attribute("/", "phases", fmt::format("{{{}}}", fmt::join(phases, ", ")));
  file.set_attribute("/", "device", forecast.description.device);
  file.set_attribute("/", "precision", name_of(options.precision));
  file.set_attribute("/", "schedule", name_of(forecast.description.schedule));
  file.set_attribute("/", "schedule_config", list_schedule_configs());
}

std::string Job::list_schedule_configs() const {
  std::vector<std::string> configs;
  configs.reserve(compiled_models.size());
  for (const auto& [key, compiled_model] : compiled_models)
    configs.push_back(
        compiled_model.factory.get_compiled_plan().config.to_json(compiled_model.plan()));
  return fmt::format("[{}]", fmt::join(configs, ","));
}

RunIdentity Job::get_checkpoint_identity() const {
  const auto of = [](const auto& values) { return checksum(std::as_bytes(std::span(values))); };
  std::string layouts = version();
  for (const Batch& batch : batches) {
    const Layout& layout = batch.compiled_model->backend().layout();
    layouts += fmt::format(" {} {}", of(layout.offsets), layout.agent_bytes);
  }
  RunIdentity extended = identity;
  extended.entries.insert({{"number of ranks or GPUs", std::to_string(ranks)},
                           {"device", options.gpu ? "cuda" : "cpu"},
                           {"version, GPU or schedule",
                            layouts + list_schedule_configs() + of(forecast.description.source)}});
  return extended;
}

}  // namespace hebbly
