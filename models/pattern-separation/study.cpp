// Wang et al.: which learning rules pull two contexts apart in the dentate gyrus.
#include <fmt/format.h>

#include <array>

#include "models/studies.hpp"

namespace hebbly {
namespace {

constexpr std::array kRules{"Hebbian/anti-Hebbian", "fixed",           "Hebbian",
                            "three-factor",         "backpropagation", "direct feedback alignment"};
constexpr i64 kLastDay = 14;

Series rise(const Experiment& experiment, i64 condition) {
  return experiment.at("similarity", condition) - experiment.at("similarity", condition, 0);
}

Series difference(const Experiment& experiment, const std::string& record, i64 condition,
                  i64 other) {
  return experiment.at(record, condition) - experiment.at(record, other);
}

void compare_rules(Study& study, i64 agents) {
  const Sweep all{"rule", {"0", "1", "2", "3", "4", "5"}};
  const Experiment rules = study.run("rules", agents, {}, {all});
  const Experiment slow = study.run("slow-critic", agents, {{"alpha_v", "0.001"}}, {all});
  study.claim_below(
      "Hebbian/anti-Hebbian learning separates the codes: similarity changes by less than -0.03",
      rise(rules, 0), -0.03);
  Series min_gap = rules.at("value_gap");
  Series slow_lead(HUGE_VAL, min_gap.size());
  for (i64 rule = 1; rule < std::ssize(kRules); ++rule) {
    study.claim_above(
        fmt::format("The {} rule does not: similarity changes by more than -0.03", kRules.at(rule)),
        rise(rules, rule), -0.03);
    const Series gap = rules.at("value_gap", rule);
    const Series lead = difference(slow, "value_gap", 0, rule);
    for (size_t agent = 0; agent < gap.size(); ++agent) {
      min_gap[agent] = std::min(min_gap[agent], gap[agent]);
      slow_lead[agent] = std::min(slow_lead[agent], lead[agent]);
    }
  }
  study.claim_above("Every rule's critic tells the chambers apart: the least value gap", min_gap);
  study.caveat(
      "Hebbian/anti-Hebbian learning values best only with a slow critic: its lead over fixed "
      "weights at the authors' rate",
      difference(rules, "value_gap", 0, 1));
  study.caveat("Its lead over the best other rule at a critic's rate of 0.001", slow_lead);

  const Experiment penalised =
      study.run("penalty", agents, {{"penalty", "0.1"}}, {{"rule", {"4", "5"}}});
  study.caveat(
      "Backpropagation separates too, with a penalty of 0.1 on activity: its similarity less that "
      "of Hebbian/anti-Hebbian",
      penalised.at("similarity") - rules.at("similarity"));
}

void sweep_rates_and_inputs(Study& study, i64 agents) {
  const Experiment rates = study.run("feedforward-rate", agents, {},
                                     {{"alpha_ff", {"1e-6", "1e-5", "2.5e-5", "5e-5", "1e-4"}}});
  study.claim_below("Faster learning separates more: similarity at 1e-4 less that at 1e-5",
                    difference(rates, "similarity", 4, 1));
  const Experiment alone = study.run("feedforward-rate-alone", agents, {{"alpha_lat", "2.5e-5"}},
                                     {{"alpha_ff", {"1e-5", "1e-4"}}});
  study.caveat(
      "With the lateral rate held, a faster feedforward rate separates less: the same difference",
      difference(alone, "similarity", 1, 0));

  const Experiment ratios =
      study.run("rate-ratio", agents, {}, {{"r_alpha", {"0.25", "0.5", "1", "2", "4"}}});
  study.claim_below("A higher r_alpha separates more: similarity at 4 less that at 0.25",
                    difference(ratios, "similarity", 4, 0));
  study.claim_below("A higher r_alpha is sparser: the same for the active fraction",
                    difference(ratios, "active", 4, 0));

  const Experiment inputs = study.run("input-similarity", agents, {},
                                      {{"input_similarity", {"0", "0.1", "0.5", "0.8", "1"}}});
  study.claim_above("More similar inputs give more similar codes: similarity at 0.5 less that at 0",
                    difference(inputs, "similarity", 2, 0));
  study.caveat(
      "Training separates only inputs that already differ: the change of similarity at an input "
      "similarity of 0.8",
      rise(inputs, 3));
  study.caveat("The critic tracks the order of visits: the value gap with identical inputs",
               inputs.at("value_gap", 4));
}

void add_new_cells(Study& study, i64 agents) {
  const Experiment grown = study.run("neurogenesis", agents, {},
                                     {{"new_cells", {"0", "1", "2", "5"}}, {"young", {"0", "1"}}});
  study.claim_above("Mature new cells impair separation: the rise of similarity with 5 a day",
                    difference(grown, "similarity", 6, 0));
  study.claim_above("Young new cells do too", difference(grown, "similarity", 7, 0));
  const Experiment unscaled =
      study.run("neurogenesis-same-weights", agents, {{"new_cells", "5"}, {"weight_scale", "0.1"}});
  study.caveat(
      "Much of that comes from smaller initial weights: the rise with mature cells and unchanged "
      "weights",
      unscaled.at("similarity") - grown.at("similarity"));
}

struct Code {
  Series share, accuracy, sparseness;  // by agent
};

// Of the two visits of a day together.
Code code_on(const Experiment& experiment, i64 day) {
  const auto agents = size_t(experiment.agents());
  Code code{Series(agents), Series(agents), Series(agents)};
  for (i64 row = 0; row < experiment.agents(); ++row) {
    const Array all = experiment.of_agent("code", row);
    const i64 samples = 2 * all.shape[1];
    const i64 size = samples * all.shape[2];
    const Array both{{},
                     {samples, all.shape[2]},
                     {all.values.begin() + day * size, all.values.begin() + (day + 1) * size}};
    const Components components = principal_components(both, 1);
    double agreeing = 0;
    for (i64 sample = 0; sample < samples; ++sample)
      agreeing += double((components.scores.values[sample] > 0) == (2 * sample < samples)) /
                  double(samples);
    code.share[row] = components.shares[0];
    code.accuracy[row] = std::max(agreeing, 1 - agreeing);
    code.sparseness[row] = sparseness({both.values.data(), size_t(size)});
  }
  return code;
}

void examine_code(Study& study, i64 agents) {
  const Experiment run = study.run("code", std::min<i64>(agents, 20), {{"code_interval", "1 s"}});
  const Code first = code_on(run, 0);
  const Code last = code_on(run, kLastDay);
  study.claim_above("One principal component dominates the code: its share on day 14 is over 0.8",
                    last.share, 0.8);
  study.claim_above("Its sign tells the chambers apart: the accuracy is over 0.95", last.accuracy,
                    0.95);
  study.caveat("That does not emerge with training: the accuracy on day 0", first.accuracy);
  study.caveat("At r_alpha = 1 the code hardly gets sparser: the change of sparseness",
               last.sparseness - first.sparseness);
}

}  // namespace

void pattern_separation(Study& study) {
  const i64 agents = study.is_quick() ? 20 : 500;
  compare_rules(study, agents);
  sweep_rates_and_inputs(study, agents);
  add_new_cells(study, agents);
  examine_code(study, agents);
  const Experiment acting = study.run("actor", agents, {{"actor", "1"}});
  study.claim_above(
      "An actor learns to freeze more in the chamber of the shock: freezing in A less that in B",
      acting.each(0, [&](i64 row) {
        const Array freezing = acting.of_agent("freezing", row);
        return freezing.at({kLastDay, 0}) - freezing.at({kLastDay, 1});
      }));
}

}  // namespace hebbly
