// hebbly compare and hebbly fit.
#include <nlohmann/json.hpp>

#include "engine/io/output_path.hpp"
#include "engine/machine.hpp"
#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

struct MatchRequest {
  std::string model, recording, model_label;
  std::filesystem::path out;
  std::vector<std::string> free, settings;
  ReadOptions reading;
  FitOptions options;
  bool json = false;
  bool force = false;
};

void compare(const MatchRequest& request) {
  if (!request.out.empty()) check_output_path(request.out, "--plot", request.force);
  const Comparison comparison =
      hebbly::compare(request.model, read_for_matching(request.recording, request.reading),
                      request.options.analysis, request.options.record, request.model_label);
  print_warnings(comparison.warnings);
  if (!request.out.empty()) {
    const ScratchDirectory directory;
    write_text(directory.path / "comparison.json", to_json(comparison), false);
    if (draw(directory.path / "comparison.json", request.out) != 0)
      throw std::runtime_error("the figure could not be drawn");
  }
  if (request.json) return fmt::print("{}\n", to_json(comparison));
  Cells statistics{{"", "data", "its halves"}};
  Cells matches{{"correlation with the data", "ceiling"}};
  for (const std::string& condition : comparison.conditions) {
    for (Cells* table : {&statistics, &matches})
      table->front().push_back(condition.empty() ? "model" : condition);
  }
  for (const auto& [name, data, halves, model] : comparison.statistics) {
    statistics.push_back({name, rounded(data), rounded(halves[0]) + ", " + rounded(halves[1])});
    for (const auto& [mean, sd] : model) statistics.back().push_back(rounded(mean, sd));
  }
  for (const Comparison::Match& match : comparison.matches) {
    matches.push_back({match.name, rounded(match.ceiling)});
    for (const auto& [mean, sd] : match.model) matches.back().push_back(rounded(mean, sd));
  }
  print_cells(statistics);
  fmt::print("\n");
  print_cells(matches);
  if (comparison.agents > 1)
    fmt::print("\n± is the standard deviation over {} agents\n", comparison.agents);
}

void fit(MatchRequest& request) {
  FitOptions& options = request.options;
  options.free = parse_free_parameters(request.free, request.model);
  options.settings = settings_of(request.settings, request.model);
  if (request.out.empty())
    request.out = std::filesystem::path(request.model).stem().concat("-fitted.json");
  check_output_path(request.out, "--out", request.force,
                    {request.model, request.recording, request.reading.events});
  ProgressBar bar;
  options.run.progress = [&](double done) { return bar.show(done), true; };
  const Fitted fitted = hebbly::fit(open_model(request.model),
                                    read_for_matching(request.recording, request.reading), options);
  bar.finish();
  print_warnings(fitted.warnings);
  write_text(request.out, fitted.model, request.force);
  nlohmann::ordered_json report;
  Cells table;
  for (size_t k = 0; k < fitted.values.size(); ++k) {
    report["parameters"][fitted.values[k].name] = fitted.numbers[k];
    table.push_back({fitted.values[k].name, fitted.values[k].value});
  }
  report.update({{"training_loss", fitted.training_loss},
                 {"held_out_loss",
                  {{"fitted", fitted.held_out_loss},
                   {"unfitted", fitted.unfitted_loss},
                   {"shuffled", fitted.shuffled_loss}}},
                 {"training_trials", fitted.training_trials},
                 {"held_out_trials", fitted.held_out_trials},
                 {"out", request.out},
                 {"warnings", fitted.warnings}});
  if (request.json) return fmt::print("{}\n", dump(report));
  print_cells(table);
  fmt::print(
      "\nLoss on {} held-out trials, where 0 is a perfect match and 1 a silent population:\n",
      fitted.held_out_trials);
  print_cells({{"fitted", rounded(fitted.held_out_loss)},
               {"unfitted", rounded(fitted.unfitted_loss)},
               {"fitted to shuffled labels", rounded(fitted.shuffled_loss)}});
  fmt::print("wrote {}\n", request.out.string());
}

void add_recording(CLI::App& command, MatchRequest& request) {
  command.add_option("recording", request.recording, "The data")->required();
  command.add_option("--record", request.options.record, "The model's record, if it has several");
  add_alignment_options(command, request.options.analysis);
  add_json_flag(command, request.json);
  add_reading_options(*command.add_option_group("Reading the recording"), request.reading);
}

}  // namespace

void add_compare(CLI::App& app, int& /*status*/) {
  const auto request = std::make_shared<MatchRequest>();
  CLI::App* command =
      app.add_subcommand("compare", "Set a result's population statistics beside a recording's");
  command->add_option("result", request->model, "A file that hebbly run wrote")->required();
  add_recording(*command, *request);
  command->add_option("--model-label", request->model_label,
                      "The result's label that stands for --label");
  command->add_option("--plot", request->out, "Draw the two side by side, into this file");
  command->add_flag("--force", request->force, "Replace that file if it exists");
  command->callback([request] { compare(*request); });
}

void add_fit(CLI::App& app, int& /*status*/) {
  const auto request = std::make_shared<MatchRequest>();
  FitOptions& options = request->options;
  CLI::App* command = app.add_subcommand("fit", "Fit a model's parameters to a recording");
  command
      ->add_option("model", request->model, "A model that follows trials, such as cued-population")
      ->required();
  add_recording(*command, *request);
  command->add_option("--free", request->free, "The parameters to fit, each with its range")
      ->type_name("NAME=LOW:HIGH")
      ->required();
  add_settings(*command, request->settings);
  add_integer(*command, "--population", options.population,
              "Candidates in a generation (default 8)");
  add_integer(*command, "--generations", options.generations,
              "Default: 15 for each free parameter, and 15");
  add_integer(*command, "--agents", options.run.agents, "For each candidate (default 1)");
  add_run_options(*command, options.run);
  command->add_option("--out", request->out, "The fitted model (default: MODEL-fitted.json)");
  command->add_flag("--force", request->force, "Replace that file if it exists");
  command->callback([request] { fit(*request); });
}

}  // namespace hebbly::cli
