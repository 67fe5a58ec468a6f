// Moberg et al.: what layer 5 IT and ET cells each give to learning a stimulus's value.
#include "models/studies.hpp"

namespace hebbly {
namespace {

// In the grid of silence_it by silence_et.
constexpr i64 kControl = 0;
constexpr i64 kWithoutEt = 1;
constexpr i64 kWithoutIt = 2;
constexpr i64 kWithoutS1 = 3;
constexpr i64 kPairs = 13;
constexpr i64 kFifthDay = 4;

Series gap(const Experiment& experiment, i64 condition, i64 day = kFifthDay) {
  return experiment.at("value_plus", condition, day) - experiment.at("value_minus", condition, day);
}

// How well a record of one day's test trials tells the rewarded stimulus from the other.
Series discrimination(const Experiment& experiment, const std::string& record, i64 condition,
                      i64 day) {
  return experiment.each(condition, [&](i64 row) {
    const auto of_day = [&](const Array& array) {
      return Series(&array.values[day * array.shape[1]], size_t(array.shape[1]));
    };
    const Series rewards = of_day(experiment.of_agent("rewards", row));
    const Series values = of_day(experiment.of_agent(record, row));
    return auroc(values[rewards == 1.0], values[rewards == 0.0]);
  });
}

void silence(Study& study, i64 agents, const Setting& epochs) {
  const Experiment run = study.run("silencing", agents, {epochs},
                                   {{"silence_it", {"0", "1"}}, {"silence_et", {"0", "1"}}});
  const auto less_control = [&](const std::string& record, i64 condition,
                                i64 day = kFifthDay) -> Series {
    return run.at(record, condition, day) - run.at(record, kControl, day);
  };
  const auto licks = [&](i64 condition, i64 day) {
    return discrimination(run, "licks", condition, day);
  };
  study.claim_above(
      "The intact network learns: the value of CS+ less that of CS- on day 5 is over 0.2",
      gap(run, kControl), 0.2);
  study.claim_above(
      "Its licks come to tell the stimuli apart: their auROC on day 5 less that on day 1",
      licks(kControl, kFifthDay) - licks(kControl, 0));
  study.claim_below("Silencing IT slows learning: the change of the value of CS+ on day 2",
                    less_control("value_plus", kWithoutIt, 1));
  study.claim_below("Silencing IT lowers the licks' auROC on day 3",
                    licks(kWithoutIt, 2) - licks(kControl, 2));
  study.claim_above("Silencing ET raises the value of CS- too: its change on day 5",
                    less_control("value_minus", kWithoutEt));
  study.claim_below("Silencing ET lowers the licks' auROC on day 5",
                    licks(kWithoutEt, kFifthDay) - licks(kControl, kFifthDay));
  study.claim_below("Silencing S1 during learning lowers accuracy",
                    less_control("accuracy", kWithoutS1));
  study.claim_above("An expert does without S1: its accuracy stays over 0.7",
                    run.at("accuracy_without_s1"), 0.7);
  study.caveat(
      "It does lose a little, which the authors' test could not show: the change of accuracy",
      run.at("accuracy_without_s1") - run.at("accuracy"));
  study.caveat(
      "Without ET the value still ranks the stimuli, and only the licks fail: the value's auROC on "
      "day 5",
      discrimination(run, "values", kWithoutEt, kFifthDay));
}

void vary_overlap(Study& study, i64 agents, const Setting& epochs) {
  Sweep pairs{"pair", {}};
  for (i64 pair = 0; pair < kPairs; ++pair) pairs.values.push_back(std::to_string(pair));
  const Experiment run = study.run("overlap", agents, {epochs, {"days", "2"}}, {pairs});
  std::vector<Series> distances;
  std::vector<Series> gaps;
  for (i64 pair = 0; pair < kPairs; ++pair) {
    distances.push_back(run.at("distance", pair));
    gaps.push_back(gap(run, pair, 1));
  }
  const auto across_pairs = [](const std::vector<Series>& by_pair, i64 agent) {
    Series values(kPairs);
    for (i64 pair = 0; pair < kPairs; ++pair) values[pair] = by_pair[pair][agent];
    return values;
  };
  study.claim_above(
      "Stimuli whose IT codes overlap less are learnt faster: distance and day 2's value gap "
      "correlate by over 0.7",
      run.each(0,
               [&](i64 agent) {
                 return correlation(across_pairs(distances, agent), across_pairs(gaps, agent));
               }),
      0.7);
}

}  // namespace

void l5_conditioning(Study& study) {
  const Setting epochs{"epochs", study.is_quick() ? "200" : "1000"};
  silence(study, study.is_quick() ? 20 : 30, epochs);
  vary_overlap(study, study.is_quick() ? 4 : 10, epochs);
  const Experiment reversed = study.run("reversed", 10, {epochs, {"reverse", "1"}});
  study.caveat(
      "The result depends on which class is rewarded: day 5's value gap with the other one",
      gap(reversed, 0));
}

}  // namespace hebbly
