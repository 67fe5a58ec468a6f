// Each learning rule against what theory says it converges to.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;
using Values = std::vector<double>;

struct Lesson {
  std::string rule, with, step;
  int steps;
  int inputs = 2, units = 1;
  std::string weight = "0", connect = R"("all")";
};

// The weights at the end, row by row. `step` sets a.x and b.y.
Values learn(const Lesson& lesson) {
  const CheckedModel model = model_of(fmt::format(
      R"json("state": {{"s": 0}},
    "populations": {{"a": {{"size": {}, "state": {{"x": 0}}}}, "b": {{"size": {}, "state": {{"y": 0, "error": 0}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": "{}", "connect": {}, "use": "{}", "with": {{{}}}}}}},
    "step": [{}, "W"], "protocol": [{{"name": "run", "steps": {}}}], "record": {{"W": {{"of": "W", "at": "end"}}}})json",
      lesson.inputs, lesson.units, lesson.weight, lesson.connect, lesson.rule, lesson.with,
      lesson.step, lesson.steps));
  const Values streamed = simulate(model, {.schedule = Schedule::streaming})["W"];
  Values deferred = simulate(model, {.schedule = Schedule::deferred})["W"];
  EXPECT_THAT(deferred, Pointwise(DoubleNear(1e-3 * (1 + std::abs(streamed[0]))), streamed));
  return deferred;
}

auto near(const Values& expected, double tolerance) {
  return Pointwise(DoubleNear(tolerance), expected);
}

// Principal components (0.6, 0.8) and (0.8, -0.6), with variances 1 and 1/4.
constexpr const char* kCloud = R"j("s = normal()", "a.x = s * (index ? 0.8 : 0.6)",
    "s = normal() / 2", "a.x += s * (index ? -0.6 : 0.8)", "b.y = W @ a.x")j";
constexpr const char* kSlow = R"("rate": 3e-4)";

TEST(Rules, HebbGrowsAlongTheFirstComponent) {
  const Values weights = learn({"hebb", kSlow, kCloud, 25000, 2, 1, "0.1"});
  EXPECT_NEAR(weights[0] / weights[1], 0.75, 0.03);
  EXPECT_NEAR(std::log(std::hypot(weights[0], weights[1]) / 0.14), 7.5, 0.25);
}

TEST(Rules, HebbWithDecaySettlesAtTheCorrelation) {
  EXPECT_THAT(learn({"hebb_decay", R"("rate": 2e-4, "decay": 2)",
                     R"j("a.x = normal()", "b.y = a.x[0] - 3 * a.x[1]")j", 30000}),
              near({0.5, -1.5}, 0.1));
}

TEST(Rules, AntiHebbSubtractsTheBestPrediction) {
  EXPECT_THAT(
      learn({"anti_hebb", kSlow, R"j("s = normal()", "a.x = s + normal()", "b.y = a.x + W @ a.x")j",
             20000, 2, 2, "0", R"({"all": true, "self": false})"}),
      near({0, -0.5, -0.5, 0}, 0.05));
}

TEST(Rules, OjaFindsTheFirstComponent) {
  EXPECT_THAT(learn({"oja", kSlow, kCloud, 40000, 2, 1, "0.1"}), near({0.6, 0.8}, 0.03));
}

TEST(Rules, SangerFindsTheComponentsInOrder) {
  EXPECT_THAT(learn({"sanger", kSlow, kCloud, 150000, 2, 2, "(pre(index) == post(index)) / 4"}),
              near({0.6, 0.8, -0.8, 0.6}, 0.03));
}

TEST(Rules, BcmAnswersOneOfFourPatternsWithFour) {
  EXPECT_THAT(learn({"bcm", R"("rate": 2e-4, "tau": "400 ms")",
                     R"j("a.x = index == step % 4", "b.y = W @ a.x")j", 200000, 4, 1,
                     "pre(index == 2 ? 0.6 : 0.4)"}),
              near({0, 0, 4, 0}, 0.04));
}

TEST(Rules, AGateCountsOnlyTheStepsAboveItsThreshold) {
  EXPECT_THAT(learn({"three_factor", R"("modulator": "step % 10", "threshold": 6.5)",
                     R"j("a.x = index + 1", "b.y = step % 10")j", 100}),
              near({0.24, 0.48}, 1e-5));
}

TEST(Rules, ATraceBridgesTheDelayToTheModulator) {
  EXPECT_THAT(learn({"three_factor_trace", R"("rate": 1, "modulator": "step == 500")",
                     R"j("a.x = step == 300 * index", "b.y = 1")j", 600}),
              near({std::exp(-0.5), std::exp(-0.2)}, 1e-4));
}

// The integral of x dy over a period is pi times the sine of x's lead.
TEST(Rules, RateStdpStrengthensTheInputThatLeads) {
  EXPECT_THAT(
      learn(
          {"rate_stdp", R"("rate": 1)",
           R"j("a.x = sin(2 * pi * step / 2000 + (index ? -1 : 0.5))", "b.y = sin(2 * pi * step / 2000)")j",
           2001}),
      near({kPi * std::sin(0.5), -kPi * std::sin(1)}, 0.01));
}

TEST(Rules, ScalingFixesTheTotalAndKeepsTheRatios) {
  EXPECT_THAT(learn({"synaptic_scaling", R"("total": 2)", R"("s = 0")", 2000, 2, 2,
                     "pre(1 + 2 * index) + post(index)"}),
              near({0.5, 1.5, 2.0 / 3, 4.0 / 3}, 1e-4));
}

TEST(Rules, TheDendriteComesToPredictItsUnitsRate) {
  const auto drive_for = [](double rate) { return 1 + std::log(rate / (1 - rate)) / 5; };
  EXPECT_THAT(learn({"dendritic_prediction", R"("rate": 0.01)",
                     R"j("a.x = index == step % 2", "b.y = step % 2 ? 0.8 : 0.1")j", 6000}),
              near({drive_for(0.1), drive_for(0.8)}, 1e-3));
}

TEST(Rules, RescorlaWagnerSharesCreditAndBlocksALateCue) {
  const char* with = R"("outcome": 2)";
  EXPECT_THAT(learn({"rescorla_wagner", with, R"("a.x = 1")", 2000}), near({1, 1}, 1e-4));
  EXPECT_THAT(learn({"rescorla_wagner", with, R"("a.x = index == 0 || step > 1500")", 3000}),
              near({2, 0}, 1e-4));
}

TEST(Rules, TdLambdaLearnsTheDiscountedValuesOfARing) {
  Values values;
  for (int state = 0; state < 5; ++state)
    values.push_back(std::pow(0.9, 4 - state) / (1 - std::pow(0.9, 5)));
  EXPECT_THAT(learn({"td_lambda", R"("rate": 0.05, "gamma": 0.9, "reward": "step % 5 == 0")",
                     R"("a.x = index == step % 5")", 10000, 5}),
              near(values, 1e-3));
}

TEST(Rules, AdamStepsByItsRateAndFindsTheLeastSquares) {
  EXPECT_THAT(learn({"adam", R"j("gradient": "pre(index ? 300 : -0.02)")j", R"("s = 0")", 50}),
              near({0.05, -0.05}, 1e-5));
  EXPECT_THAT(
      learn({"adam", "",
             R"j("a.x = normal()", "b.error = a.x[0] - 2 * a.x[1] + 0.1 * normal() - W @ a.x")j",
             10000}),
      near({1, -2}, 0.03));
}

TEST(Rules, GradientDescentStepsInProportionToTheGradient) {
  EXPECT_THAT(
      learn({"gradient_descent", R"j("gradient": "pre(index ? 3 : -2)")j", R"("s = 0")", 50}),
      near({1, -1.5}, 1e-5));
}

}  // namespace
}  // namespace hebbly::testing
