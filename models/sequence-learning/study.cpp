// Price, third chapter: what three days of ABCD do to responses in V1.
#include <numeric>

#include "hebbly/population.hpp"
#include "hebbly/statistics.hpp"
#include "models/studies.hpp"

namespace hebbly {
namespace {

// In bins of 25 ms from an element's start.
constexpr i64 kElementBins = 6;
constexpr i64 kEarly = 2;
constexpr i64 kLate = 4;
constexpr i64 kTestDays = 4;
constexpr double kCorrectedLevel = 0.05 / 6;

struct TestDay {
  Array rates;  // trial, bin, unit
  Series novel, held;

  // Each unit's mean over 50 ms of the chosen trials.
  [[nodiscard]] Series response(const std::valarray<bool>& is_chosen, i64 bin) const {
    return unit_means(select_rows(window_means(rates, bin, bin + 2), where(is_chosen)));
  }
};

TestDay test_day(const Experiment& experiment, i64 row, i64 day) {
  const Array rates = experiment.of_agent("rates", row);
  const i64 trials = rates.shape[0] / kTestDays;
  Indices chosen(trials);
  std::iota(chosen.begin(), chosen.end(), day * trials);
  const auto label = [&](const std::string& name) {
    return series_of(select_rows(experiment.of_agent("rates/" + name, row), chosen));
  };
  return {select_rows(rates, chosen), label("novel"), label("held")};
}

// Has a value for each unit, or for each trial.
using DayMeasure = std::function<Series(const TestDay&)>;

struct Effect {
  Series change;  // of each agent's mean, from day 1 to day 4
  double p;       // of the thesis's test, with all agents' values pooled
};

Effect effect_of(const std::vector<std::array<TestDay, 2>>& agents, const DayMeasure& measure) {
  Series change(agents.size());
  std::array<std::vector<double>, 2> pooled;
  for (size_t agent = 0; agent < agents.size(); ++agent) {
    for (const size_t trained : {0, 1}) {
      const Series values = measure(agents[agent][trained]);
      pooled.at(trained).insert(pooled.at(trained).end(), std::begin(values), std::end(values));
      change[agent] += trained == 1 ? mean(values) : -mean(values);
    }
  }
  return {change, permutation_test({pooled[0].data(), pooled[0].size()},
                                   {pooled[1].data(), pooled[1].size()})};
}

}  // namespace

void sequence_learning(Study& study) {
  const Experiment run = study.run("abcd", 8, {{"test_trials", study.is_quick() ? "200" : "600"}});
  std::vector<std::array<TestDay, 2>> agents;
  agents.reserve(run.agents());
  for (i64 row = 0; row < run.agents(); ++row)
    agents.push_back({test_day(run, row, 0), test_day(run, row, kTestDays - 1)});
  const auto claim = [&](const std::string& text, bool rises, const DayMeasure& measure) {
    const auto [change, p] = effect_of(agents, measure);
    rises ? study.claim_above(text, change) : study.claim_below(text, change);
    study.claim_below("  Its permutation test gives a p under 0.05 / 6", {p}, kCorrectedLevel);
  };
  const auto trained_a = [](i64 bin) {
    return [bin](const TestDay& day) { return day.response(day.novel == 0.0, bin); };
  };
  claim("Training suppresses the late response to A: its change in Hz, from day 1 to day 4", false,
        trained_a(kLate));
  study.figure("The change of the early response to A",
               effect_of(agents, trained_a(kEarly)).change);
  claim("The novel E then evokes more than A: the change of their late difference", true,
        [](const TestDay& day) -> Series {
          return day.response(day.novel == 1.0, kLate) - day.response(day.novel == 0.0, kLate);
        });
  constexpr i64 kLateC = 2 * kElementBins + kLate;
  claim("Omitting C evokes a response: the change of the late rate without C, less that with it",
        true, [](const TestDay& day) -> Series {
          return day.response(day.held == 1.0, kLateC) - day.response(day.held == 0.0, kLateC);
        });
  study.figure("The change of the late rate without C, by itself",
               effect_of(agents, [](const TestDay& day) {
                 return day.response(day.held == 1.0, kLateC);
               }).change);
  const Effect timing = effect_of(agents, [](const TestDay& day) {
    const Series conditions = day.novel + 2.0 * day.held;
    return decode_time(day.rates, Classes(std::begin(conditions), std::end(conditions)));
  });
  study.caveat(
      "Time is not decoded better after training, as it is in mice (by 0.066): the change of soft "
      "accuracy",
      timing.change);
  study.caveat("  The p of its permutation test", {timing.p});
}

}  // namespace hebbly
