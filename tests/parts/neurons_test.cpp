// Each neuron part against a closed form.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

CheckedModel population(const std::string& part, const std::string& with, int size, int steps,
                        const std::string& records = R"("y": {"of": "p.y", "at": "end"})") {
  return model_of(fmt::format(
      R"json("populations": {{"p": {{"size": {}, "use": "{}", "with": {{{}}}}}}},
    "step": ["p"], "protocol": [{{"name": "run", "steps": {}}}], "record": {{{}}})json",
      size, part, with, steps, records));
}

TEST(Neurons, Linear) {
  EXPECT_THAT(
      simulate(population("linear", R"("input": "index", "gain": 2, "bias": -1)", 2, 1))["y"],
      ElementsAre(-1, 1));
}

TEST(Neurons, ALeakyRateRisesExponentially) {
  EXPECT_THAT(simulate(population("leaky_rate", R"("input": "3 * index - 1")", 2, 15))["y"],
              ElementsAre(0, DoubleNear(2 * (1 - std::exp(-1.5)), 1e-6)));
  EXPECT_THAT(simulate(population("leaky_rate", R"j("input": -1, "activation": "tanh(p.u)")j", 1,
                                  500))["y"],
              ElementsAre(DoubleNear(std::tanh(-1), 1e-6)));
}

TEST(Neurons, AnAdaptiveSigmoidForgetsTheScaleOfItsInput) {
  const auto rate = DoubleNear(1 / (1 + std::exp(-5 * (3 * 0.25 / 0.99 - 1))), 1e-5);
  EXPECT_THAT(simulate(population(
                  "adaptive_sigmoid",
                  R"j("tau": "100 ms", "input": "10^(3 * index - 2) * (step % 2 ? 0.25 : 1)")j", 2,
                  1000))["y"],
              ElementsAre(rate, rate));
}

class Winners : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(Winners);

TEST_P(Winners, AreThoseThatASortFinds) {
  constexpr int kUnits = 45;
  options.agents = 1;
  const Outcome outcome = simulate(
      population(
          "k_winners",
          R"j("k": "step", "input": "step % 3 == 0 ? randint(4) + 1 : step % 3 == 1 ? exp(9 * normal()) : normal()")j",
          kUnits, kUnits + 3, R"("u": {"of": "p.u"}, "y": {"of": "p.y"})"),
      options);
  const std::vector<double> inputs = outcome["u"];
  std::vector<double> expected(inputs.size());
  for (int k = 0; k < kUnits + 3; ++k) {
    std::vector<int> order(kUnits);
    std::iota(order.begin(), order.end(), k * kUnits);
    std::ranges::stable_sort(order, [&](int a, int b) { return inputs[a] > inputs[b]; });
    for (int rank = 0; rank < std::min(k, kUnits); ++rank)
      expected[order[rank]] = inputs[order[rank]];
  }
  EXPECT_EQ(outcome["y"], expected);
}

}  // namespace
}  // namespace hebbly::testing
