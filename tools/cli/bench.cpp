// hebbly bench.
#include <nlohmann/json.hpp>

#include "engine/io/csv_writer.hpp"
#include "engine/model/limits.hpp"
#include "engine/model/model.hpp"
#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

struct BenchRequest {
  std::vector<std::string> subjects, sizes, agents, settings;
  double seconds = 0.3;
  std::string format = "table";
  RunOptions options;
};

struct Case {
  std::string subject;
  i64 size;  // 0 for a model's own
  i64 agents;
  Model model;
};

std::vector<i64> counts_of(const char* option, const std::vector<std::string>& texts, i64 max_count,
                           std::vector<i64> defaults) {
  if (!texts.empty()) defaults.clear();
  for (const std::string& text : texts)
    defaults.push_back(
        whole_number(double(read_integer<i64>(option, text)), 1, max_count, {option, "", ""}));
  return defaults;
}

std::vector<std::string> subjects_of(const BenchRequest& request) {
  std::vector<std::string> subjects = request.subjects;
  const bool is_default = subjects.empty();
  if (is_default) subjects = built_in_parts("rules");
  if (std::erase(subjects, "credit-assignment") > 0 || is_default)
    subjects.append_range(credit_assignment_algorithms());
  return subjects;
}

// All are loaded before any is timed, so that a mistake shows at once.
std::vector<Case> cases_of(const BenchRequest& request) {
  std::vector<Case> cases;
  for (const std::string& subject : subjects_of(request)) {
    const bool rule = is_rule(subject);
    for (const i64 size : counts_of("--sizes", request.sizes, limits::kUnits,
                                    rule ? std::vector<i64>{128, 2048} : std::vector<i64>{0})) {
      std::vector<Setting> settings = settings_of(request.settings, subject);
      if (!rule && size > 0) settings.push_back({"units", std::to_string(size)});
      const Model model =
          rule ? model_around_rule(subject, size, settings) : load_model(subject, settings);
      for (const i64 agents : counts_of("--agents", request.agents, limits::kAgents, {16}))
        cases.push_back({subject, size, agents, model});
    }
  }
  return cases;
}

int bench(BenchRequest& request) {
  const std::vector<Case> cases = cases_of(request);
  const double limit = measure_bandwidth_limit(request.options, request.seconds);
  nlohmann::ordered_json rows;
  Cells table{
      {"rule", "size", "agents", "G updates/s", "µs a step", "schedule", "memory", "x limit"}};
  std::string device;
  ProgressBar bar;
  for (const auto& [subject, size, agents, model] : cases) {
    request.options.agents = agents;
    const auto [forecast, seconds_per_step, updates] =
        measure_throughput(model, request.options, request.seconds);
    device = forecast.description.device;
    const char* schedule = name_of(forecast.description.schedule);
    rows.push_back({{"rule", subject},
                    {"size", size > 0 ? nlohmann::json(size) : nlohmann::json()},
                    {"agents", agents},
                    {"updates_per_second", updates},
                    {"seconds_per_step", seconds_per_step},
                    {"schedule", schedule},
                    {"memory_bytes", forecast.memory_bytes},
                    {"bandwidth_ratio", updates / limit}});
    table.push_back({subject, size > 0 ? std::to_string(size) : "-", std::to_string(agents),
                     fmt::format("{:.2f}", updates / 1e9),
                     fmt::format("{:.2f}", seconds_per_step * 1e6), schedule,
                     format_bytes(double(forecast.memory_bytes)),
                     fmt::format("{:.2f}", updates / limit)});
    bar.show(double(rows.size()) / double(cases.size()));
  }
  bar.finish();
  const char* precision = name_of(request.options.precision);
  if (request.format == "json") {
    fmt::print("{}\n", dump({{"device", device},
                             {"precision", precision},
                             {"limit_updates_per_second", limit},
                             {"rows", rows}}));
  } else if (request.format == "csv") {
    fmt::print("{}", csv_of(rows));
  } else {
    fmt::print(
        "device: {}, {}\nlimit: reading and writing each weight in memory gives {:.2f} G "
        "updates/s\n\n",
        device, precision, limit / 1e9);
    print_cells(table);
  }
  return 0;
}

}  // namespace

void add_bench(CLI::App& app, int& status) {
  const auto request = std::make_shared<BenchRequest>();
  CLI::App* command = app.add_subcommand("bench", "Time learning rules or models");
  command->add_option("rules", request->subjects,
                      "Rules or models, built in or in files (default: every built-in rule)");
  command
      ->add_option(
          "--sizes", request->sizes,
          "Units at each end of a rule (default 128,2048), or a model's parameter \"units\"")
      ->type_name("A,B,C")
      ->delimiter(',')
      ->allow_extra_args(false);
  command->add_option("--agents", request->agents, "Numbers of agents (default 16)")
      ->type_name("A,B,C")
      ->delimiter(',')
      ->allow_extra_args(false);
  command->add_option("--seconds", request->seconds, "How long to time each (default 0.3)")
      ->check(CLI::Range(0.0, 3600.0));
  add_settings(*command, request->settings);
  add_run_options(*command, request->options);
  CLI::Option* json = command->add_flag_callback(
      "--json", [request] { request->format = "json"; },
      "Print one JSON object in place of the table");
  command
      ->add_flag_callback(
          "--csv", [request] { request->format = "csv"; }, "Print CSV in place of the table")
      ->excludes(json);
  command->callback([request, &status] { status = bench(*request); });
}

}  // namespace hebbly::cli
