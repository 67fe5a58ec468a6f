// hebbly data and hebbly analyze.
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

using Tree = nlohmann::ordered_json;

constexpr size_t kMaxValuesShown = 12;
constexpr size_t kMaxValuesInArrayShown = 400;

struct AnalysisRequest {
  std::string measure, file;
  ReadOptions reading;
  AnalysisOptions options;
  bool json = false;
};

void show_data(const AnalysisRequest& request) {
  const Recording recording = read_recording(request.file, request.reading);
  const double duration = recording.times.back() - recording.times.front() + 1 / recording.rate;
  Tree labels = Tree::object();
  for (const auto& [name, values] : recording.trials.labels) labels[name] = levels_of(values).names;
  print_warnings(recording.warnings);
  if (request.json) {
    return fmt::print("{}\n", dump({{"format", recording.format},
                                    {"series", recording.series},
                                    {"signal", name_of(recording.signal)},
                                    {"units", recording.units()},
                                    {"frames", recording.frames()},
                                    {"rate", recording.rate},
                                    {"trials", recording.trials.size()},
                                    {"start", recording.times.front()},
                                    {"duration", duration},
                                    {"agents", recording.agents},
                                    {"labels", labels},
                                    {"processing", recording.processing},
                                    {"warnings", recording.warnings}}));
  }
  fmt::print("{}: {}{}\n", request.file, recording.format,
             recording.series.empty() ? "" : ", " + recording.series);
  fmt::print("{} units, {} frames at {:g} Hz ({:g} s), {} trials\n", recording.units(),
             recording.frames(), recording.rate, duration, recording.trials.size());
  fmt::print("signal: {}\n", name_of(recording.signal));
  for (const std::string& step : recording.processing) fmt::print("  {}\n", step);
  for (const auto& label : labels.items()) {
    const auto names = label.value().get<std::vector<std::string>>();
    fmt::print("{}: {}\n", label.key(),
               names.size() > kMaxValuesShown ? fmt::format("{} values", names.size())
                                              : fmt::format("{}", fmt::join(names, ", ")));
  }
}

Tree nested(const Array& array, size_t axis, size_t& next) {
  if (axis == array.shape.size()) {
    const double value = array.values[next++];
    return value == std::round(value) && std::abs(value) < 1e15 ? Tree(i64(value)) : Tree(value);
  }
  Tree list = Tree::array();
  for (i64 k = 0; k < array.shape[axis]; ++k) list.push_back(nested(array, axis + 1, next));
  return list;
}

Tree json_of(const Analysis& analysis) {
  Tree object = Tree::object();
  for (const auto& [name, array] : analysis.values) {
    size_t next = 0;
    object[name] = nested(array, 0, next);
  }
  return object;
}

// The scalars and the arrays that mean the same in every agent, with their standard errors.
std::pair<Analysis, Analysis> over_agents(std::span<const Analysis> agents) {
  if (agents.size() == 1) return {agents.front(), {}};
  Analysis means{{}, agents.front().axis_labels};
  Analysis errors;
  for (const auto& [name, first] : agents.front().values) {
    const auto is_per_agent_axis = [](const std::string& axis) {
      return axis == "unit" || axis == "event" || axis == "trial" || axis == "component";
    };
    const auto differs = [&, &name = name, &first = first](const Analysis& other) {
      return other.at(name).shape != first.shape;
    };
    if (std::ranges::any_of(first.axes, is_per_agent_axis) || std::ranges::any_of(agents, differs))
      continue;
    means.add(name, first);
    errors.add(name, first);
    for (size_t k = 0; k < first.values.size(); ++k) {
      std::vector<double> values;
      for (const Analysis& agent : agents) values.push_back(agent.at(name).values[k]);
      const Estimate estimate = estimate_mean(values);
      means.values.back().second.values[k] = estimate.mean;
      errors.values.back().second.values[k] = estimate.standard_error;
    }
  }
  return {means, errors};
}

void print_analysis(const Analysis& means, const Analysis& errors) {
  Cells scalars;
  std::vector<std::string> unshown;
  std::vector<Cells> tables;
  for (const auto& [name, array] : means.values) {
    const auto cell = [&, &name = name, &array = array](size_t k) {
      return rounded(array.values[k], errors.values.empty() ? NAN : errors.at(name).values[k]);
    };
    const auto heading = [&, &array = array](size_t axis, i64 index) {
      const std::string& axis_name = array.axes[axis];
      return axis_name == "bin" ? rounded(means.at("time").values[index]) + " s"
                                : means.axis_labels.at(axis_name)[index];
    };
    const bool is_labelled = std::ranges::all_of(array.axes, [&](const std::string& axis) {
      return means.axis_labels.contains(axis) ||
             (axis == "bin" &&
              std::ranges::contains(means.values, "time", &std::pair<std::string, Array>::first));
    });
    if (array.shape.empty()) {
      scalars.push_back({name, cell(0)});
    } else if (!is_labelled || array.shape.size() > 2 ||
               array.values.size() > kMaxValuesInArrayShown) {
      unshown.push_back(name);
    } else if (name != "time") {
      const i64 columns = array.shape.size() == 2 ? array.shape[0] : 1;
      const bool is_confusion = name == "confusion";
      Cells& table =
          tables.emplace_back(Cells{{is_confusion ? "confusion (true by predicted)" : name}});
      for (i64 column = 0; column < columns; ++column)
        table[0].push_back(array.shape.size() == 2 ? heading(0, column) : "");
      for (i64 row = 0; row < array.shape.back(); ++row) {
        table.push_back({heading(array.shape.size() - 1, row)});
        for (i64 column = 0; column < columns; ++column)
          table.back().push_back(
              cell(is_confusion ? row * columns + column : column * array.shape.back() + row));
      }
    }
  }
  print_cells(scalars);
  for (const Cells& table : tables) fmt::print("\n"), print_cells(table);
  if (!unshown.empty()) fmt::print("\n--json also has {}\n", fmt::join(unshown, ", "));
}

void analyze(const AnalysisRequest& request, bool is_one_agent) {
  const std::vector<Analysis> agents =
      analyse_file(request.measure, request.file, request.reading, request.options, is_one_agent);
  std::vector<std::string> warnings;
  for (const Analysis& agent : agents) {
    std::ranges::copy_if(
        agent.warnings, std::back_inserter(warnings),
        [&](const std::string& text) { return !std::ranges::contains(warnings, text); });
  }
  print_warnings(warnings);
  const size_t agents_per_condition =
      agents.size() == 1 ? 1 : size_t(Result(request.file).number("agents"));
  const std::vector<std::string> conditions =
      agents.size() == 1 ? std::vector<std::string>{""}
                         : name_conditions(Result(request.file), i64(agents_per_condition));
  if (!request.json) {
    for (size_t k = 0; k < conditions.size(); ++k) {
      if (!conditions[k].empty()) fmt::print("{}{}\n", k > 0 ? "\n" : "", conditions[k]);
      std::apply(print_analysis, over_agents(std::span(agents).subspan(k * agents_per_condition,
                                                                       agents_per_condition)));
    }
    return;
  }
  Tree object = json_of(over_agents(agents).first);
  for (const auto& [name, array] : agents.front().values) {
    if (!array.axes.empty()) object["axes"][name] = array.axes;
  }
  object["labels"] = agents.front().axis_labels;
  for (size_t row = 0; row < agents.size() && agents.size() > 1; ++row) {
    object["agents"].push_back(json_of(agents[row]));
    object["agents"].back()["condition"] = conditions[row / agents_per_condition];
  }
  object["warnings"] = warnings;
  fmt::print("{}\n", dump(object));
}

void add_file(CLI::App& command, AnalysisRequest& request) {
  command.add_option("file", request.file, "A recording, or a result")->required();
  add_integer(command, "--agent", request.reading.agent, "Only this row of a result");
  add_json_flag(command, request.json);
  add_reading_options(*command.add_option_group("Reading"), request.reading);
}

}  // namespace

void add_data(CLI::App& app, int& /*status*/) {
  const auto request = std::make_shared<AnalysisRequest>();
  CLI::App* command = app.add_subcommand("data", "Read a recording, and say what is in it");
  add_file(*command, *request);
  command->callback([request] { show_data(*request); });
}

void add_analyze(CLI::App& app, int& /*status*/) {
  const auto request = std::make_shared<AnalysisRequest>();
  AnalysisOptions& options = request->options;
  CLI::App* command =
      app.add_subcommand("analyze", "Take a measure of a recording, or of every agent of a result");
  std::string list = "Measures:\n";
  for (const auto& [name, measure] : measures())
    list += fmt::format("  {:<19}{}\n", name, measure.about);
  command->footer(list);
  command->add_option("measure", request->measure, "One of those below")->required();
  add_file(*command, *request);
  add_alignment_options(*command, options);
  add_integer(*command, "--seed", options.seed, "Of folds and shuffles (default 0)");
  CLI::App* group = command->add_option_group("For one measure");
  add_choice(*group, "--classifier", options.classifier,
             {{"logistic", Classifier::logistic}, {"svm", Classifier::svm}},
             "decode (default logistic)");
  group->add_option("--cost", options.cost, "decode: C, the weight of the loss (default 1)");
  add_integer(*group, "--folds", options.folds, "decode (default 5)");
  add_integer(*group, "--resamples", options.resamples,
              "decode: new folds so many times (default 1)");
  group->add_option("--alpha", options.alpha, "responsive (default 0.01)")
      ->check(CLI::Range(0.0, 1.0));
  group->add_option("--least-response", options.least_response, "responsive (default 0.05)");
  group->add_flag("--pairs", options.pairs,
                  "correlation, count-correlation: give every pair's too");
  add_integer(*group, "--factors", options.factors, "factors (default: by cross-validation)");
  add_seconds(
      *group, "--segment", [&options](double seconds) { options.segment = seconds; },
      "spectrum: the length of Welch's segments (default 1s)");
  group->add_option("--by", options.by, "stability: the column of days (default day)");
  add_seconds(
      *group, "--margin", [&options](double seconds) { options.margin = seconds; },
      "reactivations: the time to skip after each window");
  group
      ->add_option("--covariates", options.covariates,
                   "mbtdr: columns, and products such as angle*day")
      ->delimiter(',')
      ->allow_extra_args(false);
  command->callback([request, command] { analyze(*request, command->count("--agent") > 0); });
}

}  // namespace hebbly::cli
