#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/analysis/catalogue.hpp"
#include "engine/error.hpp"
#include "engine/fit/profile.hpp"
#include "engine/recording/baseline.hpp"

namespace hebbly {
namespace {

constexpr i64 kQuantiles = 50;
constexpr i64 kSplits = 10;

using Named = std::vector<std::pair<std::string, double>>;
using Curves = std::vector<std::pair<std::string, Series>>;

Named statistics_of(const Aligned& trials, const AnalysisOptions& options,
                    const std::vector<std::string>& class_names) {
  Named all;
  const Array responses = class_means(trials.means(), trials.classes);
  for (size_t class_index = 0; class_index < class_names.size(); ++class_index)
    all.emplace_back("response to " + class_names[class_index],
                     mean(row_of(responses, i64(class_index))));
  Analysis analysis;
  for (const auto measure : {catalogue::responsive, catalogue::sparseness, catalogue::correlation,
                             catalogue::dimensionality})
    measure(trials, options, analysis);
  for (const auto measure : {catalogue::selectivity, catalogue::similarity, catalogue::decode}) {
    if (class_names.size() > 1)
      measure(trials, {.classifier = options.classifier, .seed = options.seed}, analysis);
  }
  for (const auto& [name, values] : analysis.values) {
    if (values.shape.empty() && name != "chance" && name != "balanced_accuracy")
      all.emplace_back(name, values.values[0]);
  }
  return all;
}

Curves curves_of(const Aligned& trials) {
  const Profile profile = profile_of(trials);
  const Array responses = class_means(trials.means(), trials.classes);
  Series quantiles(kQuantiles * responses.shape[0]);
  for (i64 class_index = 0; class_index < responses.shape[0]; ++class_index) {
    Series sorted = row_of(responses, class_index);
    std::sort(std::begin(sorted), std::end(sorted));
    for (i64 k = 0; k < kQuantiles; ++k)
      quantiles[class_index * kQuantiles + k] =
          sorted[(2 * k + 1) * sorted.size() / (2 * kQuantiles)];
  }
  return {{"mean time course", profile.means},
          {"spread over units, in time", profile.spreads},
          {"distribution of responses", quantiles}};
}

Aligned half_of(const Aligned& trials, int half, u64 seed) {
  const Classes halves = stratified_folds(trials.classes, 2, seed);
  return trials.select(where(std::valarray<int>(halves.data(), halves.size()) == half));
}

std::string label_in(const Recording& simulated, const Aligned& data,
                     const std::string& data_label) {
  if (data_label.empty()) return "";
  std::vector<std::string> fitting;
  for (const auto& [name, values] : simulated.trials.labels) {
    if (name == data_label) return name;
    if (levels_of(values).names.size() == data.class_names.size()) fitting.push_back(name);
  }
  if (fitting.size() != 1) {
    SourceLocation{simulated.file, "--model-label", ""}.fail(
        fmt::format("{} of the result's labels have {} classes, as {} has", fitting.size(),
                    data.class_names.size(), data_label),
        "Name the one to use. " + suggest("", fitting, "Run the model with --like."));
  }
  return fitting.front();
}

void describe_data(const Aligned& trials, const AnalysisOptions& options, Comparison& comparison) {
  const Named first = statistics_of(half_of(trials, 0, options.seed), options, trials.class_names);
  const Named second = statistics_of(half_of(trials, 1, options.seed), options, trials.class_names);
  for (const auto& [name, value] : statistics_of(trials, options, trials.class_names)) {
    const size_t k = comparison.statistics.size();
    comparison.statistics.push_back({name, value, {first[k].second, second[k].second}});
  }
  std::vector<double> reliabilities;
  for (u64 split = 0; split < kSplits; ++split) {
    const Curves a = curves_of(half_of(trials, 0, options.seed + split));
    const Curves b = curves_of(half_of(trials, 1, options.seed + split));
    reliabilities.resize(a.size());
    comparison.matches.resize(a.size());
    for (size_t k = 0; k < a.size(); ++k) {
      const double r = reliabilities[k] += correlation(a[k].second, b[k].second) / kSplits;
      comparison.matches[k] = {a[k].first, std::sqrt(std::max(2 * r / (1 + r), 0.0))};
    }
  }
}

}  // namespace

Profile profile_of(const Aligned& trials) {
  auto [means, errors] = trials.averages();
  const i64 cells = means.shape[0] * means.shape[1];
  means.shape = errors.shape = {cells, means.shape[2]};
  Profile profile{Series(cells), Series(cells), Series(cells)};
  for (i64 cell = 0; cell < cells; ++cell) {
    const Series units = row_of(means, cell);
    profile.means[cell] = mean(units);
    const Series deviations = units - profile.means[cell];
    const Series unit_errors = row_of(errors, cell);
    profile.spreads[cell] = std::sqrt(mean(deviations * deviations));
    profile.errors[cell] = std::sqrt(mean(unit_errors * unit_errors));
  }
  return profile;
}

Alignment common_alignment(const Recording& data, double model_rate,
                           const AnalysisOptions& options) {
  Alignment alignment = options.alignment;
  if (!options.has_no_baseline) alignment.baseline = alignment.baseline.value_or(kUsualBaseline);
  alignment.window = Aligned(data, alignment).window;
  alignment.bin = alignment.bin.value_or(1 / std::min(data.rate, model_rate));
  return alignment;
}

Recording read_for_matching(const std::filesystem::path& path, const ReadOptions& reading) {
  Recording recording = read_recording(path, reading);
  if (recording.signal == Signal::fluorescence) {
    ReadOptions running = reading;
    running.dff = ReadOptions::Dff::running;
    divide_by_baseline(recording, running);
    recording.warnings.push_back("the signal is raw fluorescence, so it is taken as " +
                                 recording.processing.back());
  }
  return recording;
}

Comparison compare(const std::filesystem::path& result, const Recording& data,
                   const AnalysisOptions& options, const std::string& record,
                   const std::string& model_label) {
  Comparison comparison;
  comparison.agents = i64(Result(result).number("agents"));
  comparison.conditions = name_conditions(Result(result), comparison.agents);
  const ReadOptions reading{.series = record, .default_bin_rate = data.rate};
  const Recording first = read_recording(result, reading);
  Alignment alignment = common_alignment(data, first.rate, options);
  const Aligned recorded(data, alignment);
  recorded.require(1, 4);
  describe_data(recorded, options, comparison);
  comparison.warnings = data.warnings;
  comparison.warnings.append_range(recorded.warnings);

  alignment.label = model_label.empty() ? label_in(first, recorded, alignment.label) : model_label;
  const Curves curves = curves_of(recorded);
  std::vector<Series> values(comparison.statistics.size() + curves.size(), Series(first.agents));
  std::vector<Curves> model_curves(first.agents);
  for_each_agent(result, reading, [&](i64 agent, Recording& recording) {
    const Aligned trials(recording, alignment);
    if (trials.class_names.size() != recorded.class_names.size()) {
      SourceLocation{result, "--model-label", alignment.label}.fail(
          fmt::format("the result has {} classes, and the data have {}", trials.class_names.size(),
                      recorded.class_names.size()),
          "Give --label, or choose classes with --where.");
    }
    size_t row = 0;
    for (const auto& [name, value] : statistics_of(trials, options, recorded.class_names))
      values[row++][agent] = value;
    const Curves& agent_curves = model_curves[agent] = curves_of(trials);
    for (size_t k = 0; k < agent_curves.size(); ++k)
      values[row++][agent] = correlation(agent_curves[k].second, curves[k].second);
    if (agent > 0) return;
    for (const std::string& warning : trials.warnings)
      comparison.warnings.push_back("in the result, " + warning);
  });
  for (size_t row = 0; row < values.size(); ++row) {
    const size_t statistics = comparison.statistics.size();
    auto& model = row < statistics ? comparison.statistics[row].model
                                   : comparison.matches[row - statistics].model;
    for (size_t condition = 0; condition < comparison.conditions.size(); ++condition) {
      const Series condition_values =
          values[row][std::slice(condition * comparison.agents, comparison.agents, 1)];
      model.push_back({mean(condition_values), std::sqrt(variance(condition_values))});
    }
  }
  comparison.classes = recorded.class_names;
  comparison.times = catalogue::bin_starts(recorded);
  for (size_t k = 0; k < curves.size(); ++k) {
    Comparison::Match& match = comparison.matches[k];
    match.data_curve = curves[k].second;
    match.model_curves.resize(comparison.conditions.size(), Series(match.data_curve.size()));
    for (i64 agent = 0; agent < first.agents; ++agent)
      match.model_curves[agent / comparison.agents] +=
          model_curves[agent][k].second / double(comparison.agents);
  }
  return comparison;
}

std::string to_json(const Comparison& comparison) {
  using Tree = nlohmann::ordered_json;
  Tree rows{
      {"agents", comparison.agents}, {"classes", comparison.classes}, {"time", comparison.times}};
  for (size_t k = 0; k < comparison.conditions.size(); ++k) {
    const std::string& condition = comparison.conditions[k];
    for (const auto& [name, data, halves, model] : comparison.statistics) {
      rows["statistics"].push_back({{"statistic", name},
                                    {"condition", condition},
                                    {"model", model[k].mean},
                                    {"model_sd", model[k].sd},
                                    {"data", data},
                                    {"data_halves", halves}});
    }
    for (const auto& [name, ceiling, model, data_curve, model_curves] : comparison.matches)
      rows["matches"].push_back({{"match", name},
                                 {"condition", condition},
                                 {"model", model[k].mean},
                                 {"model_sd", model[k].sd},
                                 {"ceiling", ceiling},
                                 {"data_curve", data_curve},
                                 {"model_curve", model_curves[k]}});
  }
  rows["warnings"] = comparison.warnings;
  return rows.dump(-1, ' ', false, Tree::error_handler_t::replace);
}

}  // namespace hebbly
