#include "hebbly/search.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/fit/search_log.hpp"
#include "engine/machine.hpp"
#include "engine/model/source.hpp"
#include "engine/run/status_line.hpp"
#include "engine/stopwatch.hpp"
#include "hebbly/analysis.hpp"

namespace hebbly {
namespace {

constexpr i64 kMaxSearchPopulation = 100'000;
constexpr i64 kMaxSearchGenerations = 1'000'000;
constexpr i64 kMinDefaultPopulation = 16;
constexpr const char* kSearchPhase = "search_candidate";
constexpr const char* kMeanStepRecord = "search_mean_step";

// The model with only the record that is searched. With a stop condition, one phase encloses the
// protocol, and a second record has the mean index of the steps that the agent took.
Source prepare_source(const Source& source, const SearchOptions& options) {
  nlohmann::json root = nlohmann::json::parse(source.get_text());
  nlohmann::json records{{options.record, root.at("record").at(options.record)}};
  if (!options.stop_when.empty()) {
    root["protocol"] = nlohmann::json::array(
        {{{"name", kSearchPhase}, {"until", options.stop_when}, {"phases", root.at("protocol")}}});
    records[kMeanStepRecord] = {{"of", "step"}, {"at", "end"}, {"mean", true}};
  }
  root["record"] = records;
  ModelDocument document = source.get_document();
  document.root = Json::parse(root.dump(), document.name);
  Source prepared(std::move(document));
  if (!options.stop_when.empty()) {
    add_origin_to_errors({"--stop-when", options.stop_when, ""}, [&] {
      return load_model(prepared, options.settings, {}, options.preset);
    });
  }
  return prepared;
}

std::vector<Score> read_scores(const RunOutput& output, const SearchOptions& options) {
  const Result result(output.result);
  const Array samples = result.read(options.record);
  const auto step_count = double(output.report.forecast.steps);
  std::vector<double> steps_taken = result.read("agents/steps_done").values;
  if (!options.stop_when.empty()) {
    const Array mean_steps = result.read(kMeanStepRecord);
    for (auto [steps, mean_step] : std::views::zip(steps_taken, mean_steps.values))
      steps = std::fmin(steps, std::round(2 * mean_step + 1));
  }
  // An agent can also fail after its last step.
  for (const Report::Fault& fault : output.report.faults)
    steps_taken[fault.row] = std::min(steps_taken[fault.row], step_count - 0.5);

  const auto agents = size_t(options.run.agents);
  const size_t sample_count = samples.values.size() / steps_taken.size() * agents;
  std::vector<Score> scores(steps_taken.size() / agents);
  for (size_t k = 0; k < scores.size(); ++k) {
    const double value =
        estimate_mean(std::span(samples.values).subspan(k * sample_count, sample_count)).mean;
    const double steps = estimate_mean(std::span(steps_taken).subspan(k * agents, agents)).mean;
    scores[k] = {options.maximizes ? -value : value,
                 (step_count - steps) / std::max(step_count, 1.0)};
  }
  return scores;
}

double get_record_value(const Score& score, const SearchOptions& options) {
  return score.skipped_fraction > 0 ? NAN : options.maximizes ? -score.loss : score.loss;
}

RunIdentity identify_search(const Model& model, const SearchOptions& options,
                            const std::vector<ParameterRange>& ranges, i64 population) {
  RunIdentity identity(model.get_checked(), {options.run, {}});
  for (const ParameterRange& range : ranges)
    identity.entries["--free"] += fmt::format("{}={}:{} ", range.name, range.low, range.high);
  identity.entries["objective"] = (options.maximizes ? "maximize " : "minimize ") + options.record;
  identity.entries["--stop-when"] = options.stop_when;
  identity.entries["--population"] = std::to_string(population);
  return identity;
}

class Search {
 public:
  Search(const Source& source, const SearchOptions& options)
      : options_(options),
        model_(load_model(source, options.settings, {}, options.preset)),
        ranges_(read_ranges(source, options.free, options.settings, options.preset)),
        population_(read_count("--population", options.population,
                               std::max<i64>(kMinDefaultPopulation, 4 * std::ssize(ranges_)),
                               Optimizer::kMinPopulation, kMaxSearchPopulation)),
        generations_(read_count("--generations", options.generations,
                                15 * (std::ssize(ranges_) + 1), 1, kMaxSearchGenerations)),
        optimizer_(ranges_, population_, options.run.seed) {
    const SourceLocation origin{model_.get_name(), "", ""};
    find_scalar_record(model_.get_checked(), options.record,
                       options.maximizes ? "--maximize" : "--minimize");
    if (!options.run.from.empty() || !options.run.until.empty() || !options.run.load_state.empty())
      origin.fail("a search runs the whole protocol, from the model's initial values",
                  "Leave out from, until and load_state.");
    require_memory(double(generations_ * population_) * double(ranges_.size() + 1) * sizeof(double),
                   {origin.file, "--generations", ""});
    std::vector<std::string> names;
    for (const ParameterRange& range : ranges_) {
      names.push_back(range.name);
      result_.units.push_back(range.si_unit);
    }
    result_.candidates = {{"generation", "candidate", "parameter"},
                          {0, population_, std::ssize(names)}};
    result_.values = {{"generation", "candidate"}, {0, population_}};
    if (!options.log.empty())
      log_.emplace(options.log, options.run, identify_search(model_, options, ranges_, population_),
                   names, model_.get_checked().inputs);
    RunOptions run = options.run;
    run.resume = false;
    run_.emplace(prepare_source(source, options), run, options.free, options.settings,
                 options.preset);
  }

  SearchResult execute() {
    for (size_t k = 0; log_ && k < log_->get_stored_generations().size(); ++k) {
      log_->check_candidates(k, optimizer_.ask());
      add(log_->get_stored_generations()[k]);
    }
    result_.resumed_generations = count_generations();
    const Stopwatch searching;
    while (count_generations() < generations_ && !result_.is_interrupted) run_generation();
    result_.total_seconds = searching.seconds();
    result_.is_interrupted = count_generations() < generations_;

    result_.best = optimizer_.get_best();
    result_.value = get_record_value(optimizer_.get_best_score(), options_);
    for (const auto [range, value] : std::views::zip(ranges_, result_.best))
      result_.settings.push_back(range.make_setting(value));
    result_.warnings.append_range(find_values_at_bounds(ranges_, result_.best));
    if (!std::isfinite(result_.value) && !result_.is_interrupted)
      SourceLocation{model_.get_name(), "--free", ""}.fail(
          fmt::format("no candidate ran to the end with a finite value of {}", options_.record),
          "Narrow the ranges, relax --stop-when, or give more --generations.");
    return std::move(result_);
  }

 private:
  [[nodiscard]] i64 read_count(const char* option, i64 given, i64 otherwise, i64 min,
                               i64 max) const {
    return given == 0 ? otherwise
                      : whole_number(double(given), min, max, {model_.get_name(), option, ""});
  }

  [[nodiscard]] i64 count_generations() const { return result_.values.shape.front(); }

  bool report_progress(double generation_done) {
    const RunOptions& run = options_.run;
    if (run.status) {
      const double best = get_record_value(optimizer_.get_best_score(), options_);
      run.status(
          fmt::format("generation {}", count_generations()) +
          (std::isnan(best) ? "" : fmt::format(", best {} = {:.4g}", options_.record, best)));
    }
    return !run.progress ||
           run.progress((double(count_generations()) + generation_done) / double(generations_));
  }

  void run_generation() {
    Generation generation{optimizer_.ask()};
    const RunOutput output =
        run_->run({.conditions = make_columns(ranges_, generation.candidates),
                   .progress = [this](double done) { return report_progress(done); }});
    const Report& report = output.report;
    result_.simulation_seconds += report.seconds.build + report.seconds.simulate;
    if ((result_.is_interrupted = report.ending != Report::Ending::finished)) return;
    // A subscript that is out of range in every agent is a mistake in the model.
    if (std::ssize(report.faults) == report.forecast.agents && !report.faults.front().is_divergence)
      throw UserError(report.faults.front().message);
    if (count_generations() == result_.resumed_generations) {
      result_.warnings.append_range(report.forecast.description.notes);
      result_.warnings.append_range(report.forecast.description.warnings);
    }
    generation.scores = read_scores(output, options_);
    if (log_) log_->append(generation);
    add(generation);
    result_.is_interrupted = !report_progress(0);
  }

  void add(const Generation& generation) {
    optimizer_.tell(generation.scores);
    for (const Point& candidate : generation.candidates)
      result_.candidates.values.append_range(candidate);
    for (const Score& score : generation.scores)
      result_.values.values.push_back(get_record_value(score, options_));
    result_.candidates.shape.front() = ++result_.values.shape.front();
  }

  const SearchOptions& options_;
  Model model_;
  std::vector<ParameterRange> ranges_;
  i64 population_, generations_;
  Optimizer optimizer_;
  std::optional<SearchLog> log_;
  std::optional<CompiledRun> run_;
  SearchResult result_;
};

}  // namespace

SearchResult search(const Source& model, const SearchOptions& options) {
  return Search(model, options).execute();
}

}  // namespace hebbly
