// The built-in spiking networks against their published behaviour.
#include <cmath>
#include <complex>
#include <numeric>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::AllOf;
using ::testing::Gt;
using ::testing::Lt;
using Values = std::vector<double>;

double mean_from(const Values& values, size_t first) {
  return estimate_mean(std::span(values).subspan(first)).mean;
}

// Without the first 200 ms.
double settled_rate(const std::string& model) {
  return mean_from(simulate(read_model(model, {{"length", "2.2 s"}}))["rate"], 2);
}

TEST(SpikingNetworks, CubaFiresAtFiveToSixHertz) {
  EXPECT_THAT(settled_rate("cuba"), AllOf(Gt(5.1), Lt(6)));
  const auto shared = source_file("../shared/models/cuba.json");
  if (!std::filesystem::exists(shared)) GTEST_SKIP() << shared << " is not here";
  EXPECT_THAT(settled_rate(shared), AllOf(Gt(5.1), Lt(6)));
}

TEST(SpikingNetworks, CobaFiresAtFifteenToEighteenHertz) {
  EXPECT_THAT(settled_rate("coba"), AllOf(Gt(15), Lt(18.4)));
}

struct Regime {
  const char *name, *g, *eta, *length;
  double rate, share, peak;  // the rate may be off by that share; a peak of 0 is none
};

class Brunel : public ::testing::TestWithParam<Regime> {};
INSTANTIATE_TEST_SUITE_P(In, Brunel,
                         ::testing::Values(Regime{"A", "3", "2", "0.4 s", 333, 0.1, 333},
                                           Regime{"B", "6", "4", "0.7 s", 58, 0.1, 183},
                                           Regime{"C", "5", "2", "0.7 s", 37.6, 0.02, 0},
                                           Regime{"D", "4.5", "0.9", "2.2 s", 5.8, 0.1, 22.5}),
                         [](const auto& info) { return info.param.name; });

TEST_P(Brunel, HasTheRegimesRateAndRhythm) {
  const Regime& regime = GetParam();
  const Values rates = simulate(read_model("brunel", {{"g", regime.g},
                                                      {"eta", regime.eta},
                                                      {"length", regime.length},
                                                      {"bin", "0.5 ms"}}))["rate"];
  constexpr size_t kSettled = 400;
  const double mean = mean_from(rates, kSettled);
  EXPECT_NEAR(mean / regime.rate, 1, regime.share);
  if (regime.peak == 0) return;
  std::pair<double, int> strongest;
  for (int hertz = 5; hertz < 500; ++hertz) {
    std::complex<double> sum;
    for (size_t bin = kSettled; bin < rates.size(); ++bin)
      sum += std::polar(1.0, 2 * kPi * hertz * double(bin) / 2000) * (rates[bin] - mean);
    strongest = std::max(strongest, {std::abs(sum), hertz});
  }
  EXPECT_NEAR(strongest.second / regime.peak, 1, 0.1);
}

// Potentiation and depression balance at 0.3 mV / 3.02.
TEST(SpikingNetworks, BrunelWithStdpKeepsItsWeightsNearTheirFixedPoint) {
  const Outcome outcome = simulate(read_model("brunel-stdp"));
  EXPECT_NEAR(outcome["weight"][0], 0.3e-3 / 3.02, 1e-6);
  EXPECT_THAT(outcome["spread"][0], AllOf(Gt(1e-6), Lt(2e-5)));
}

TEST(SpikingNetworks, SongMillerAbbottsWeightsSplitAndFewerWinAtAHigherRate) {
  const Outcome outcome =
      simulate(read_model("song-miller-abbott", {}, {{"input_rate", {"15 Hz", "30 Hz"}}}));
  const Array weak = outcome.result.read("weak");
  const Array strong = outcome.result.read("strong");
  EXPECT_GT(weak.at({0, 9}), 0.3);
  EXPECT_GT(strong.at({0, 9}), 0.22);
  EXPECT_LT(strong.at({1, 9}), strong.at({0, 9}) / 2);
}

TEST(SpikingNetworks, VogelsInhibitionBringsTheRateTowardItsTarget) {
  const Values rates = simulate(read_model("vogels-2011", {{"length", "3 s"}}))["rate"];
  EXPECT_GT(rates[1], 50);
  EXPECT_THAT(rates.back(), AllOf(Gt(3), Lt(rates[1] / 10)));
}

TEST(SpikingNetworks, IzhikevichsRewardStrengthensTheChosenSynapse) {
  const Outcome outcome =
      simulate(read_model("izhikevich-2007", {{"length", "200 s"}, {"bin", "200 s"}},
                          {{"reward", {"0", "0.5"}}}),
               {.agents = 3});
  const Values chosen = outcome["chosen"];
  EXPECT_GT(chosen[3] + chosen[4] + chosen[5], 2 * (chosen[0] + chosen[1] + chosen[2]));
  EXPECT_NEAR(mean_from(outcome["rate"], 0), 1.2, 0.5);
}

// A smaller network is more correlated, which moves its rates.
TEST(SpikingNetworks, AFifthOfTheMicrocircuitHasNearlyTheReferenceRates) {
  const Outcome outcome =
      simulate(read_model("microcircuit", {{"scale", "0.2"}, {"warm_up", "200 ms"}}));
  for (const auto& [name, rate] : {std::pair{"L23E", 0.903},
                                   {"L23I", 2.965},
                                   {"L4E", 4.414},
                                   {"L4I", 5.876},
                                   {"L5E", 7.569},
                                   {"L5I", 8.633},
                                   {"L6E", 1.105},
                                   {"L6I", 7.829}}) {
    EXPECT_NEAR(outcome[name][0] / rate, 1, 0.25) << name;
  }
}

TEST(SpikingNetworks, TheMicrocircuitTakesUnderEightBytesASynapse) {
  const CompiledPlan compiled = compile_model(read_model("microcircuit"), {});
  const Layout layout = cpu::make_backend(compiled.plan, 1)->layout();
  EXPECT_NEAR(double(read_model("microcircuit").synapses), 298.88e6, 0.01e6);
  EXPECT_LT(double(layout.agent_bytes), 8 * 298.88e6);
}

}  // namespace
}  // namespace hebbly::testing
