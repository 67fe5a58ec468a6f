#include <fmt/format.h>

#include <algorithm>

#include "engine/fit/optimizer.hpp"
#include "engine/fit/profile.hpp"
#include "engine/io/spike_list.hpp"
#include "engine/model/model.hpp"
#include "engine/model/source.hpp"
#include "engine/parallel.hpp"
#include "engine/recording/agents.hpp"
#include "hebbly/matching.hpp"
#include "kernels/common/random.hpp"

namespace hebbly {
namespace {

constexpr i64 kMaxCandidates = 1024;
constexpr int kHeldOutOneIn = 3;

Series flattened(const Profile& profile) {
  Series all(3 * profile.means.size());
  size_t first = 0;
  for (const Series* part : {&profile.means, &profile.spreads, &profile.errors}) {
    all[std::slice(first, part->size(), 1)] = *part;
    first += part->size();
  }
  return all;
}

double loss_between(const Series& model, const Series& data) {
  return std::pow(model - data, 2.0).sum() / (data * data).sum();
}

// Runs a batch of candidates through the recording's trials, with one plan for every batch.
class Simulator {
 public:
  Simulator(const Source& model, const FitOptions& options, const Recording& data,
            const std::vector<ParameterRange>& ranges)
      : options_(options),
        data_(data),
        ranges_(ranges),
        name_(model.get_document().name),
        run_(model, options.run, options.free, options.settings) {}

  // For each candidate, the mean profile of its agents over these trials. NaN if one of them
  // failed.
  std::vector<Series> profiles(const std::vector<Point>& values, const Aligned& chosen,
                               Alignment alignment) {
    const RunOutput output = run_.run({.conditions = make_columns(ranges_, values)});
    const Report& report = output.report;
    if (std::ssize(report.faults) == report.forecast.agents && !report.faults.front().is_divergence)
      throw UserError(report.faults.front().message);
    notes = report.forecast.description.notes;
    const Result result(output.result);
    alignment.label.clear();
    const i64 agents = options_.run.agents;
    const Series zeros(3 * chosen.class_names.size() * chosen.bins.size());
    std::vector<Series> by_agent(report.forecast.agents, zeros + double{NAN});
    Indices rows;
    for (i64 row = 0; row < report.forecast.agents; ++row) {
      if (!std::ranges::contains(report.faults, row, &Report::Fault::row)) rows.push_back(row);
    }
    std::vector<SpikeList> agent_cache;
    const auto read_profile = [&](i64 row) {
      const Recording simulated = read_recording(
          result, name_, {.series = options_.record, .agent = row, .default_bin_rate = data_.rate},
          &agent_cache);
      by_agent[row] = flattened(profile_of(matching(Aligned(simulated, alignment), chosen)));
    };
    // The first call fills the cache, which the others only read.
    if (!rows.empty()) read_profile(rows.front());
    in_parallel(std::ssize(rows) - 1, options_.run.threads != 1,
                [&](i64 k) { read_profile(rows[k + 1]); });
    std::vector<Series> all(values.size(), zeros);
    for (i64 row = 0; row < report.forecast.agents; ++row)
      all[row / agents] += by_agent[row] / double(agents);
    return all;
  }

  std::vector<std::string> notes;  // of the latest run

 private:
  // The simulated trials that stand for the chosen ones, with their classes.
  [[nodiscard]] Aligned matching(Aligned simulated, const Aligned& chosen) const {
    const std::vector<std::string>& numbers =
        simulated.recording->label("trial", "--record").values;
    Indices rows;
    for (i64 row = 0; row < simulated.size(); ++row) {
      const i64 trial = std::stoll(numbers[simulated.trials[row]]);
      if (trial >= data_.trials.size())
        SourceLocation{data_.file, "", ""}.fail(
            fmt::format("the model has more trials than the recording, which has {}",
                        data_.trials.size()),
            "Repeat its trial rows(trial_class) times.");
      const auto position = std::ranges::lower_bound(chosen.trials, trial);
      if (position == chosen.trials.end() || *position != trial) continue;
      simulated.classes[row] = chosen.classes[position - chosen.trials.begin()];
      rows.push_back(row);
    }
    simulated.class_names = chosen.class_names;
    simulated = simulated.select(rows);
    simulated.require(1, 2);
    return simulated;
  }

  const FitOptions& options_;
  const Recording& data_;
  const std::vector<ParameterRange>& ranges_;
  std::string name_;
  CompiledRun run_;
};

}  // namespace

Fitted fit(const Source& source, const Recording& data, const FitOptions& options) {
  const ModelDocument& document = source.get_document();
  const std::string& name = document.name;
  const i64 population = std::max(
      whole_number(double(options.population), 3, kMaxCandidates, {name, "--population", ""}),
      Optimizer::kMinPopulation);
  if (!document.root.find("data") || !document.root.at("data").find("trial_class"))
    SourceLocation{name, "data", ""}.fail(
        "the model has no table trial_class, so it cannot follow the trials",
        "See cued-population for one that does.");
  const Source adapted = like(source, data, options.analysis.alignment.label);
  const std::vector<ParameterRange> ranges =
      read_ranges(adapted, options.free, options.settings, "");
  Point first_values;
  for (const ParameterRange& range : ranges) first_values.push_back(range.initial);

  const u64 seed = options.run.seed;
  const Alignment alignment = common_alignment(data, data.rate, options.analysis);
  const Aligned all(data, alignment);
  all.require(1, 3 * kHeldOutOneIn);
  const Classes folds = stratified_folds(all.classes, kHeldOutOneIn, seed);
  const std::valarray<bool> is_held_out = std::valarray<int>(folds.data(), folds.size()) == 0;
  const Aligned training = all.select(where(!is_held_out));
  const Aligned held_out = all.select(where(is_held_out));
  Aligned shuffled = training;
  for (size_t k = 0; k < shuffled.classes.size(); ++k)
    shuffled.classes[k] =
        training.classes[pick(combine(seed, 1), k, shuffled.classes.size(), false)];

  Simulator simulator(adapted, options, data, ranges);
  const i64 generations =
      options.generations > 0 ? options.generations : 15 * (std::ssize(ranges) + 1);
  const bool has_control = all.class_names.size() > 1;
  double done = 0;
  const auto search = [&](const Aligned& target) {
    const Series requested = flattened(profile_of(target));
    Optimizer optimizer(ranges, population, seed);
    for (i64 generation = 0; generation < generations; ++generation) {
      if (options.run.progress &&
          !options.run.progress(++done / double(generations) / (has_control ? 2 : 1)))
        throw std::runtime_error("the fit was interrupted");
      std::vector<Score> scores;
      for (const Series& profile : simulator.profiles(optimizer.ask(), training, alignment))
        scores.push_back({loss_between(profile, requested)});
      optimizer.tell(scores);
    }
    return optimizer.get_best();
  };
  const Point best = search(training);
  const double training_loss = loss_between(simulator.profiles({best}, training, alignment)[0],
                                            flattened(profile_of(training)));
  if (!std::isfinite(training_loss))
    SourceLocation{name, "--free", ""}.fail("no candidate gave a finite loss",
                                            "Narrow the ranges, and check that the traces vary.");
  const std::vector<Series> tested = simulator.profiles(
      {best, first_values, has_control ? search(shuffled) : best}, held_out, alignment);
  const Series requested = flattened(profile_of(held_out));

  Fitted fitted{{},
                "",
                training_loss,
                loss_between(tested[0], requested),
                loss_between(tested[1], requested),
                has_control ? loss_between(tested[2], requested) : NAN,
                training.size(),
                held_out.size(),
                data.warnings};
  fitted.warnings.append_range(all.warnings);
  fitted.warnings.append_range(simulator.notes);
  fitted.warnings.append_range(find_values_at_bounds(ranges, best));
  for (const auto [range, value] : std::views::zip(ranges, best))
    fitted.values.push_back(range.make_setting(value));
  fitted.numbers = best;
  std::vector<Setting> settings = options.settings;
  std::erase_if(settings, [&](const Setting& setting) {
    return std::ranges::contains(ranges, setting.name, &ParameterRange::name);
  });
  settings.append_range(fitted.values);
  fitted.model = load_model(adapted, settings).get_checked().resolved + "\n";
  return fitted;
}

}  // namespace hebbly
