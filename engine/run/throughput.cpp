#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/machine.hpp"
#include "engine/model/layered_templates.hpp"
#include "engine/model/source.hpp"
#include "engine/run/compiled_model.hpp"
#include "hebbly/run.hpp"

namespace hebbly {
namespace {

// Inputs and rates have length 1 or so, which keeps a rule stable at any size.
constexpr const char* kAroundRule = R"json({
  "format": 1, "dt": "1 ms", "state": {"signal": 0},
  "populations": {"source": {"state": {"x": 0, "spike": false}},
                  "target": {"state": {"u": 0, "y": 0, "error": 0, "v": "-65 mV", "spike": false}}},
  "projections": {"W": {"from": "source", "to": "target", "weight": "uniform()", "with": {}}},
  "step": ["signal = uniform(1, 2)", "source.x = uniform(-1, 1) / sqrt(size(source))",
           "target.u = W @ source.x", "target.y = clip(target.u, -1, 1) / sqrt(size(target))",
           "target.error = -target.y", "W"],
  "protocol": [{"name": "run", "steps": 1e9}]})json";

constexpr const char* kOnePass = R"json({
  "format": 1, "dt": "1 ms", "populations": {"p": {"size": 11000}},
  "projections": {"W": {"from": "p", "to": "p", "weight": 1}},
  "step": ["W *= -1"], "protocol": [{"name": "run", "steps": 1e9}]})json";

constexpr double kMinDeferredSteps = 256;  // several chunks

double plastic_synapses(const CheckedModel& model) {
  std::set<VariableId> targets;
  for (const Statements& step : model.steps)
    for_each_statement(step, [&](const Statement& statement) { targets.insert(statement.target); });
  targets.erase(kNoId);
  double count = 0;
  for (const VariableId target : targets) {
    const Variable& variable = model.variables[target];
    if (variable.is_weight()) count += model.synapses_of(variable.shape);
  }
  return count;
}

bool is_built_in_rule(const std::string& name) {
  return std::ranges::contains(built_in_parts("rules"), name);
}

bool is_layered(const std::string& name) { return std::ranges::contains(layered_models(), name); }

// Returns nothing, and runs nothing, if the schedule config is one of `skipped_configs`.
std::optional<Throughput> time_steps(const Model& model, RunSettings options, double seconds,
                                     const std::set<std::string>& skipped_configs) {
  options.prefers_gpu = true;
  const ScratchDirectory directory;
  options.out = directory.path / "result.h5";
  std::optional<Stopwatch> watch;
  double min_share = 0;
  double share = 0;
  options.progress = [&](double done) {
    if (!watch) watch.emplace();
    share = done;
    return watch->seconds() < seconds || done < min_share;
  };
  Runner run(model.get_checked(), options);
  if (skipped_configs.contains(run.forecast().description.schedule_config)) return std::nullopt;
  const auto steps = double(run.forecast().steps);
  if (steps == 0)
    SourceLocation{model.get_name(), "protocol", ""}.fail("there is no step to time", "Add one.");
  if (run.forecast().description.schedule == Schedule::deferred)
    min_share = kMinDeferredSteps / steps / double(run.forecast().waves);
  const Report report = run.execute();
  if (!report.faults.empty()) throw std::runtime_error(report.faults.front().message);
  const double seconds_per_step = report.seconds.simulate / (share * steps);
  return Throughput{
      report.forecast, seconds_per_step,
      plastic_synapses(model.get_checked()) * double(options.agents) / seconds_per_step};
}

}  // namespace

Throughput measure_throughput(const Model& model, RunOptions options, double seconds) {
  return time_steps(model, {std::move(options), {}}, seconds, {}).value();
}

std::vector<Throughput> tune_schedule(const Model& model, const RunOptions& options,
                                      double seconds) {
  std::vector<Throughput> timings;
  std::set<std::string> timed_configs;
  const std::vector<ScheduleRequest> requests = list_tuning_requests();
  for (const auto [index, request] : std::views::enumerate(requests)) {
    if (options.progress && !options.progress(double(index) / double(requests.size()))) break;
    RunSettings settings{options, {.request = request}};
    settings.schedule = request.schedule;
    try {
      const auto timing = time_steps(model, settings, seconds, timed_configs);
      if (timing)
        timed_configs.insert(timings.emplace_back(*timing).forecast.description.schedule_config);
    } catch (const UserError&) {
      // The default has passed the same checks, so a rival fails only if it does not fit.
      if (index == 0) throw;
    }
  }
  return timings;
}

double measure_bandwidth_limit(RunOptions options, double seconds) {
  options.agents = 1;
  options.schedule = Schedule::streaming;
  options.memory_limit = 0;
  return measure_throughput(load_model(Source(kOnePass, "the bandwidth test")), options, seconds)
      .updates_a_second;
}

bool is_rule(const std::string& path_or_name) {
  if (is_built_in_rule(path_or_name) || is_layered(path_or_name)) return true;
  std::vector<std::string> known = built_in_models();
  if (!std::filesystem::exists(path_or_name) && !std::ranges::contains(known, path_or_name)) {
    known.append_range(built_in_parts("rules"));
    SourceLocation{path_or_name, "", ""}.fail(
        "there is no such file, and no built-in rule or model of that name",
        suggest(path_or_name, known, "Give a file's path."));
  }
  const Json root = open_document(path_or_name).root;
  return !root.find("protocol") && !root.find("populations");
}

Model model_around_rule(const std::string& path_or_name, i64 units,
                        const std::vector<Setting>& settings) {
  if (is_layered(path_or_name)) {
    const std::string text = write_layered_model(
        {.algorithm = path_or_name, .layers = {784, units, 10}, .draws_its_data = true});
    return load_model(Source(text, path_or_name), settings);
  }
  nlohmann::json model = nlohmann::json::parse(kAroundRule);
  for (auto& population : model["populations"]) population["size"] = units;
  nlohmann::json& projection = model["projections"]["W"];
  projection["use"] = is_built_in_rule(path_or_name)
                          ? path_or_name
                          : (std::filesystem::path(".") / path_or_name).string();
  const ModelDocument bare = parse_document(projection.dump(), path_or_name);
  const Json part = open_part(bare.root.at("use"), bare).root;
  if (part.dump().contains(".spike")) {
    model["step"] = {"signal = uniform(1, 2)", "source.spike = bernoulli(0.01)",
                     "target.spike = bernoulli(0.01)", "target.u = W @ source.spike", "W"};
    if (part.dump().contains("\"post.v\""))
      model["step"].insert(model["step"].end() - 1, "target.v = target.spike ? -40 mV : -65 mV");
  }
  for (const Json& parameter : part.members_of("parameters")) {
    const auto value = parameter.is_object() ? parameter.find("value") : parameter;
    if (value && value->is_null()) projection["with"][parameter.key()] = "signal";
  }
  // A rule such as `rls` keeps a matrix of its own, and trains the projection named by `weights`.
  if (projection["with"].contains("weights")) {
    projection["with"].update(
        {{"weights", "trained"}, {"x", "source.x"}, {"error", "target.error"}});
    projection.update({{"to", "source"}, {"weight", "pre(index) == post(index)"}});
    model["projections"]["trained"] = {
        {"from", "source"}, {"to", "target"}, {"weight", "uniform()"}};
    model["step"][2] = "target.u = trained @ source.x";
  }
  return load_model(Source(model.dump(), path_or_name), settings);
}

}  // namespace hebbly
