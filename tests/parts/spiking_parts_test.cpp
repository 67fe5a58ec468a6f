// Spiking neurons and their rules, against closed forms and published figures.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;
using Values = std::vector<double>;

Outcome one_cell(const std::string& part, const std::string& with, const std::string& length,
                 const std::string& dt = "0.1 ms", const std::string& before = "") {
  return simulate(model_of(fmt::format(R"json("dt": "{}",
    "populations": {{"p": {{"size": 1, "use": "{}", "with": {{{}}}}}}}, "step": ["p"],
    "protocol": [{{"name": "run", "duration": "{}", "before": [{}]}}],
    "record": {{"spikes": {{"of": "p.spike"}}, "v": {{"of": "p.v"}}}})json",
                                       dt, part, with, length, before)),
                  {{.precision = Precision::f64}, {}});
}

// In ms.
Values intervals(const Outcome& outcome) {
  const Values times = outcome["spikes/time"];
  Values gaps;
  for (size_t k = 1; k < times.size(); ++k) gaps.push_back(1000 * (times[k] - times[k - 1]));
  return gaps;
}

TEST(SpikingNeurons, LeakyCellsFireAtTheirClosedFormRates) {
  EXPECT_NEAR(intervals(one_cell("lif_delta", R"("drive": "25 mV")", "200 ms")).back(),
              2 + 20 * std::log(3), 0.1);
  for (const char* part : {"lif_current", "lif_conductance"})
    EXPECT_NEAR(intervals(one_cell(part, R"("current": "200 pA")", "200 ms")).back(),
                5 + 20 * std::log(2), 0.1);
}

TEST(SpikingNeurons, ACurrentGivesADifferenceOfExponentials) {
  const double v = one_cell("lif_current", "", "8 ms", "0.1 ms", R"("p.ie = 10 pA")")["v"].back();
  EXPECT_NEAR(1000 * v + 60, (std::exp(-8.0 / 20) - std::exp(-8.0 / 5)) / 3, 1e-12);
}

TEST(SpikingNeurons, AConductancePullsTowardItsReversalPotential) {
  const Outcome outcome =
      one_cell("lif_conductance", R"("tau_i": "1e9 s")", "200 ms", "0.1 ms", R"("p.gi = 30 nS")");
  EXPECT_NEAR(outcome["v"].back(), -0.075, 1e-9);
}

// With a = 0 the rheobase is leak * (threshold - rest - slope), 546 pA.
TEST(SpikingNeurons, AdexHasItsRheobaseAndAdapts) {
  EXPECT_THAT(one_cell("adex", R"("a": 0, "current": "543 pA")", "2 s")["spikes/time"], IsEmpty());
  EXPECT_FALSE(one_cell("adex", R"("a": 0, "current": "549 pA")", "2 s")["spikes/time"].empty());
  const Values gaps = intervals(one_cell("adex", R"("current": "1 nA")", "500 ms"));
  EXPECT_GT(gaps.back(), 2 * gaps.front());
}

TEST(SpikingNeurons, IzhikevichRestsAtItsFixedPointAndHasItsFiringTypes) {
  EXPECT_NEAR(one_cell("izhikevich", "", "1 s")["v"].back(), -70, 1e-6);
  const Values regular = intervals(one_cell("izhikevich", R"("input": 10)", "300 ms"));
  const Values fast =
      intervals(one_cell("izhikevich", R"("input": 10, "a": 0.1, "d": 2)", "300 ms"));
  const Values chattering =
      intervals(one_cell("izhikevich", R"("input": 10, "c": -50, "d": 2)", "300 ms"));
  EXPECT_GT(regular.back(), 4 * fast.back());
  EXPECT_GT(std::ranges::max(chattering), 10 * std::ranges::min(chattering));
}

// At 10 uA/cm^2 the squid axon fires at 68 Hz, and below 6.2 not for long.
TEST(SpikingNeurons, HodgkinHuxleyHasItsKnownRateAndThreshold) {
  EXPECT_NEAR(
      1000 /
          intervals(one_cell("hodgkin_huxley", R"("current": "1 nA")", "200 ms", "0.01 ms")).back(),
      68.3, 0.5);
  EXPECT_LT(one_cell("hodgkin_huxley", R"("current": "0.6 nA")", "200 ms", "0.01 ms")["spikes/time"]
                .back(),
            0.05);
}

CheckedModel player(const std::string& file) {
  write_file("spikes.csv", file);
  return model_of(
      R"json("data": {"train": {"spikes": "spikes.csv", "population": "p", "unit": "ms"}},
    "populations": {"p": {"size": 3, "use": "spike_file", "with": {"spikes": "train"}}}, "step": ["p"],
    "protocol": [{"name": "run", "steps": 9}], "record": {"spikes": {"of": "p.spike"}})json");
}

TEST(SpikingNeurons, AFileIsPlayedInOrder) {
  for (const char* file :
       {"5,2\n0,0\n4.1,2\n5,0\n", "Neuron\tTime (ms)\n2\t5\n0\t0\n\n2\t4.1\n0\t5\n"}) {
    const Outcome outcome = simulate(player(file));
    EXPECT_THAT(outcome["spikes/time"], ElementsAre(0.001, 0.005, 0.006, 0.006));
    EXPECT_THAT(outcome["spikes/unit"], ElementsAre(0, 2, 0, 2));
  }
  EXPECT_THAT(get_error_message([] { player("1,2\n1.2,2\n"); }),
              HasSubstr("unit 2 fires twice in step 1"));
  EXPECT_THAT(get_error_message([] { player("1,3\n"); }), HasSubstr("from 0 to 2"));
}

// One synapse of weight 1, whose two ends fire on the steps that the conditions give.
Values pairing(const std::string& rule, const std::string& with, const std::string& pre,
               const std::string& post, int steps,
               const std::string& record = R"("of": "W - 1", "at": "end")") {
  return simulate(model_of(fmt::format(R"json(
    "populations": {{"a": {{"size": 1, "state": {{"spike": false}}}}, "b": {{"size": 1, "state": {{"spike": false}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": 1, "use": "{}", "with": {{{}}}}}}},
    "step": ["a.spike = {}", "b.spike = {}", "W"], "protocol": [{{"name": "run", "steps": {}}}],
    "record": {{"r": {{{}}}}})json",
                                       rule, with, pre, post, steps, record)),
                  {{.precision = Precision::f64}, {}})["r"];
}

TEST(SpikingRules, StdpHasAnExponentialWindow) {
  for (const int delay_steps : {-30, -1, 0, 10}) {
    EXPECT_NEAR(pairing("stdp", R"("high": 2)", "step == 50",
                        fmt::format("step == {}", 50 + delay_steps), 99)[0],
                (delay_steps < 0 ? -0.021 : 0.02) * std::exp(-std::abs(delay_steps) / 20.0), 1e-14);
  }
}

TEST(SpikingRules, ATripletAddsToItsTwoPairs) {
  const double down = 7e-3 * std::exp(-5 / 33.7);
  const double up = std::exp(-10 / 16.8) * (5e-10 + 6.2e-3 * std::exp(-15 / 125.0));
  EXPECT_NEAR(pairing("triplet_stdp", R"("high": 2, "scale": 1)", "step == 5",
                      "step == 0 || step == 15", 30)[0],
              up - down, 1e-14);
}

// For independent trains the drift is 2 rate tau times the source's rate times the target's excess.
TEST(SpikingRules, InhibitionGrowsWithTheTargetsExcessRate) {
  for (const double rate : {1.0, 3.0, 20.0}) {
    const double change =
        pairing("inhibitory_stdp", R"("high": 9, "rate": 1e-4)", "bernoulli(0.02)",
                fmt::format("bernoulli({})", rate / 1000), 300000)[0];
    EXPECT_NEAR(change / (2e-4 * 0.02 * 20 * 300) + 3, rate, 0.5 * std::sqrt(rate));
  }
}

TEST(SpikingRules, DopamineTurnsAFadingEligibilityIntoAChange) {
  const auto change = [](const char* dopamine) {
    return pairing("dopamine_stdp", fmt::format(R"("high": 4, "dopamine": "{}")", dopamine),
                   "step == 0", "step == 10", 2000)[0];
  };
  EXPECT_EQ(change("0"), 0);
  EXPECT_NEAR(change("step == 1510"), 0.1 * std::exp(-0.5) * std::exp(-1.5), 1e-12);
}

TEST(SpikingRules, ShortTermPlasticityReachesItsSteadyState) {
  for (const auto& [use, recovery, facilitation] :
       {std::tuple{0.5, 800.0, 1e-9}, {0.1, 100.0, 1000.0}}) {
    const Values release =
        pairing("short_term",
                fmt::format(R"("use": {}, "tau_recovery": "{} ms", "tau_facilitation": "{} ms")",
                            use, recovery, facilitation),
                "step % 50 == 0", "false", 10001, R"("of": "W @ W.pre.release")");
    const double chance = use / (1 - (1 - use) * std::exp(-50 / facilitation));
    const double fading = std::exp(-50 / recovery);
    EXPECT_THAT((Values{release[0], release[1], release.back()}),
                Pointwise(DoubleNear(1e-9),
                          Values{use, 0, chance * (1 - fading) / (1 - (1 - chance) * fading)}));
  }
}

}  // namespace
}  // namespace hebbly::testing
