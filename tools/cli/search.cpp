// hebbly search.
#include <nlohmann/json.hpp>

#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

struct SearchRequest {
  std::string model;
  std::vector<std::string> free, settings;
  SearchOptions options;
  bool json = false;
};

void print_search(const SearchResult& result, const SearchRequest& request) {
  const SearchOptions& options = request.options;
  const i64 generation_count = result.values.shape.front();
  const auto stopped_count =
      std::ranges::count_if(result.values.values, [](double value) { return std::isnan(value); });
  nlohmann::ordered_json report{{"best", nlohmann::ordered_json::object()}};
  Cells table;
  for (size_t k = 0; k < result.settings.size(); ++k) {
    report["best"][result.settings[k].name] = result.best[k];
    table.push_back({result.settings[k].name, result.settings[k].value});
  }
  report.update(
      {{"value", result.value},
       {"generations", generation_count},
       {"resumed_generations", result.resumed_generations},
       {"candidates", result.values.values.size()},
       {"stopped_candidates", stopped_count},
       {"complete", !result.is_interrupted},
       {"seconds", {{"simulate", result.simulation_seconds}, {"total", result.total_seconds}}},
       {"out", options.log},
       {"warnings", result.warnings}});
  if (request.json) return fmt::print("{}\n", dump(report));
  if (table.empty()) return;
  print_cells(table);
  fmt::print(
      "\n{} = {}, the best of {} candidates in {} generations, of which {} stopped or failed\n",
      options.record, rounded(result.value), result.values.values.size(), generation_count,
      stopped_count);
  fmt::print("wrote {}\n", options.log.string());
}

int run_search(SearchRequest& request) {
  SearchOptions& options = request.options;
  options.free = parse_free_parameters(request.free, request.model);
  options.settings = settings_of(request.settings, request.model);
  if (options.log.empty())
    options.log = std::filesystem::path(request.model).stem().concat("-search.jsonl");
  ProgressBar bar;
  options.run.status = [&](const std::string& text) { bar.status = text; };
  options.run.progress = [&](double done) { return bar.show(done), !is_interrupted(); };
  catch_stop_signals();
  const SearchResult result = hebbly::search(open_model(request.model), options);
  bar.finish();
  print_warnings(result.warnings);
  print_search(result, request);
  if (!result.is_interrupted) return 0;
  fmt::print(stderr, "the search was interrupted\n  Continue it with --resume.\n");
  return kFailure;
}

}  // namespace

void add_search(CLI::App& app, int& status) {
  const auto request = std::make_shared<SearchRequest>();
  SearchOptions& options = request->options;
  CLI::App* command =
      app.add_subcommand("search", "Find the parameter values that minimise a record");
  command->add_option("model", request->model, "A model file, or a built-in model")->required();
  CLI::App* objective = command->add_option_group("The objective")->require_option(1);
  objective->add_option("--minimize", options.record, "A scalar record")->type_name("RECORD");
  const CLI::Option* maximize =
      objective->add_option("--maximize", options.record, "A scalar record")->type_name("RECORD");
  command->add_option("--free", request->free, "The parameters to vary, each with its range")
      ->type_name("NAME=LOW:HIGH")
      ->required();
  command->add_option("--stop-when", options.stop_when, "Stop an agent as soon as this is true")
      ->type_name("CONDITION");
  add_settings(*command, request->settings);
  command->add_option("--preset", options.preset, "Take the values of one of the model's presets")
      ->type_name("NAME");
  add_integer(*command, "--population", options.population,
              "Candidates in a generation (default: 4 for each free parameter, and at least 16)");
  add_integer(*command, "--generations", options.generations,
              "Default: 15 for each free parameter, and 15");
  add_integer(*command, "--agents", options.run.agents, "For each candidate (default 1)");
  add_run_options(*command, options.run);
  command->add_option("--out", options.log,
                      "The log of all candidates (default: MODEL-search.jsonl)");
  command->add_flag("--resume", options.run.resume, "Continue from the log, if there is one");
  command->add_flag("--force", options.run.force, "Replace the log if it exists");
  add_json_flag(*command, request->json);
  command->callback([request, maximize, &status] {
    request->options.maximizes = maximize->count() > 0;
    status = run_search(*request);
  });
}

}  // namespace hebbly::cli
