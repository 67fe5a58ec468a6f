// hebbly tune.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/io/output_path.hpp"
#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

// A smaller gain over the default could be the noise of timing.
constexpr double kMinTuningGain = 1.03;

struct TuneRequest {
  std::string model, preset;
  std::vector<std::string> settings;
  std::filesystem::path out;
  double seconds = 0.5;
  bool force = false;
  bool json = false;
  RunOptions options;
};

// The entries of `config` that the default's config does not have.
std::string list_changed_choices(const std::string& config, const std::string& default_config) {
  const auto choices = nlohmann::ordered_json::parse(config);
  const auto defaults = nlohmann::ordered_json::parse(default_config);
  std::string text;
  for (const auto& [key, value] : choices.items()) {
    if (!defaults.contains(key) || defaults[key] != value)
      text += fmt::format("; {} {}", key, value.dump());
  }
  for (const auto& [key, value] : defaults.items()) {
    if (!choices.contains(key)) text += "; no " + key;
  }
  return text.empty() ? "the default" : text.substr(2);
}

void tune(TuneRequest& request) {
  const Model model =
      load_model(request.model, settings_of(request.settings, request.model), {}, request.preset);
  if (request.out.empty())
    request.out = std::filesystem::path(request.model).stem().concat("-schedule.json");
  check_output_path(request.out, "--out", request.force, {request.model});
  ProgressBar bar;
  request.options.progress = [&](double done) { return bar.show(done), true; };
  std::vector<Throughput> timings = tune_schedule(model, request.options, request.seconds);
  bar.finish();
  const Throughput baseline = timings.front();
  std::ranges::sort(timings, {}, &Throughput::seconds_a_step);
  const Throughput& chosen =
      timings.front().seconds_a_step * kMinTuningGain < baseline.seconds_a_step ? timings.front()
                                                                                : baseline;
  write_text(request.out, fmt::format("[{}]\n", chosen.forecast.description.schedule_config),
             request.force);

  const Description& default_choice = baseline.forecast.description;
  nlohmann::ordered_json rows;
  std::string table;
  for (const Throughput& timing : timings) {
    const Description& description = timing.forecast.description;
    rows.push_back({{"schedule", name_of(description.schedule)},
                    {"seconds_per_step", timing.seconds_a_step},
                    {"is_default", description.schedule_config == default_choice.schedule_config},
                    {"config", nlohmann::ordered_json::parse(description.schedule_config)}});
    table += fmt::format(
        "{:>10.2f}  {:<13}{}\n", timing.seconds_a_step * 1e6, name_of(description.schedule),
        list_changed_choices(description.schedule_config, default_choice.schedule_config));
  }
  if (request.json)
    return fmt::print(
        "{}\n",
        dump({{"device", default_choice.device}, {"out", request.out.string()}, {"rows", rows}}));
  fmt::print(
      "device: {}\n\n µs a step  schedule     choices\n{}\nwrote {}, which is {:.2f} times as fast "
      "as the default\n",
      default_choice.device, table, request.out.string(),
      baseline.seconds_a_step / chosen.seconds_a_step);
}

}  // namespace

void add_tune(CLI::App& app, int& /*status*/) {
  const auto request = std::make_shared<TuneRequest>();
  CLI::App* command =
      app.add_subcommand("tune", "Time a model's schedules on this device, and save the fastest");
  command->add_option("model", request->model, "A model file, or a built-in model")->required();
  add_integer(*command, "--agents", request->options.agents, "Agents (default 1)");
  add_settings(*command, request->settings);
  command->add_option("--preset", request->preset, "Take the values of one of the model's presets")
      ->type_name("NAME");
  add_run_options(*command, request->options);
  command->remove_option(command->get_option("--schedule"));
  command->add_option("--seconds", request->seconds, "How long to time each (default 0.5)")
      ->check(CLI::Range(0.0, 3600.0));
  command->add_option("--out", request->out,
                      "The file for --schedule-config (default: MODEL-schedule.json)");
  command->add_flag("--force", request->force, "Replace that file if it exists");
  add_json_flag(*command, request->json);
  command->callback([request] { tune(*request); });
}

}  // namespace hebbly::cli
