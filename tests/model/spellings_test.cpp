// Spellings that the manual makes equivalent. The reference interpreter shares the front end, so
// only such pairs, and closed forms, can show a fault there.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

// The statement is a part's, so that it can name both ends. They have one size, so that a value
// taken at the wrong end is no error.
std::vector<double> evaluate_on_projection(const std::string& expression,
                                           const std::string& connect) {
  return simulate(model_of(fmt::format(R"json(
    "parameters": {{"gain": 3}},
    "populations": {{"a": {{"size": 7, "state": {{"x": "normal()", "z": "normal()", "onset": "index * 2 ms"}}}},
                    "b": {{"size": 7, "state": {{"u": "normal()", "y": 0}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": "normal()", "connect": {}, "use": {{"step": ["post.y = {}"]}}}}}},
    "step": ["W"], "protocol": [{{"name": "run", "steps": 15}}], "record": {{"y": {{"of": "b.y"}}}})json",
                                       connect, expression)),
                  {{.precision = Precision::f64}, {}})["y"];
}

TEST(Spellings, OfOneValueAgree) {
  const std::vector<std::vector<std::string>> groups{
      {"(bernoulli(0.5) * W) @ a.x", "(W * bernoulli(0.5)) @ a.x",
       "row_sum(bernoulli(0.5) * W * pre.x)"},
      {"(pre.x * W) @ pre.z", "pre.x * W @ pre.z", "W @ (a.x * a.z)", "(W * pre(a.x)) @ a.z"},
      {"(post.u * W) @ a.x", "b.u * W @ a.x", "post.u * W @ pre.x", "b.u * (W @ a.x)"},
      {"(gain * W) @ a.x", "gain * W @ a.x", "W @ (gain * a.x)", "(W * gain) @ a.x",
       "-(-gain * W) @ a.x"},
      {"(gain * W.T) @ b.u", "gain * W.T @ b.u", "column_sum(gain * W * post.u)"},
      {"post.u * W.T @ b.u", "W.T @ (b.u * b.u)"},
      {"W @ a.x - W @ a.z", "W @ (a.x - a.z)", "-W @ a.z + W @ a.x"},
      {"mean(W)", "sum(W) / size(W)", "sum(row_sum(W)) / size(W)"},
      {"norm(a.x)^2", "sum(a.x * a.x)", "cumsum(a.x^2)[6]"},
      {"clip(b.u, -0.5, 0.5)", "min(max(b.u, -0.5), 0.5)", "0.5 - relu(1 - relu(b.u + 0.5))"},
      {"t == a.onset", "step == 2 * index", "t - a.onset == 0", "a.onset - t == 0 s",
       "-t == -a.onset"},
      {"(t + a.onset) % 3 ms < 1 ms", "(step + 2 * index) % 3 < 1"},
      {"W @ (t >= a.onset + 1 ms)", "row_sum(W * (t >= pre.onset + 1 ms))",
       "W @ (step > 2 * index)"}};
  for (const char* connect : {R"("all")", R"({"in_degree": 3})"}) {
    for (const auto& group : groups) {
      const std::vector<double> expected = evaluate_on_projection(group.front(), connect);
      for (const std::string& spelling : group)
        EXPECT_THAT(evaluate_on_projection(spelling, connect),
                    Pointwise(DoubleNear(1e-12), expected))
            << spelling;
    }
  }
}

TEST(Spellings, AValuePerUnitInABracketedMatrixNeedsItsEnd) {
  EXPECT_THAT(get_error_message([] { evaluate_on_projection("(a.x * W) @ a.z", R"("all")"); }),
              HasSubstr("which end"));
}

TEST(Time, ComparesInWholeStepsForEachUnitInFloat32) {
  const Outcome outcome = simulate(model_of(R"json(
    "dt": "0.1 ms", "populations": {"p": {"size": 1000, "state": {"onset": "index * 10 ms", "hits": 0}}},
    "step": ["p.hits += (t == p.onset) + (t == p.onset + 0.3 ms)"],
    "protocol": [{"name": "run", "duration": "10 s"}], "record": {"hits": {"of": "p.hits", "at": "end"}})json"));
  EXPECT_THAT(outcome["hits"], Each(2));
}

CheckedModel make_driven_model(const std::string& method, const std::string& drive,
                               const std::string& dt) {
  return model_of(fmt::format(R"json(
    "dt": "{}", "data": {{"levels": [1, 2]}}, "populations": {{"p": {{"size": 1, "state": {{"v": 0}}}}}},
    "step": [{{"integrate": "{}", "do": ["p.v' = ({} - p.v) / 10 ms"]}}],
    "protocol": [{{"name": "run", "duration": "20 ms"}}], "record": {{"v": {{"of": "p.v", "at": "end"}}}})json",
                              dt, method, drive));
}

TEST(Time, Rk4IsOfFourthOrderWithATermThatReadsIt) {
  const double expected = (std::sin(2) - std::cos(2) + std::exp(-2)) / 2;
  for (const char* drive :
       {"sin(100 Hz * t)", "sin(t / 10 ms)", "sin(elapsed(run) % 20 ms / 10 ms)"}) {
    const auto measure_error = [&](const char* dt) {
      return std::abs(
          simulate(make_driven_model("rk4", drive, dt), {.precision = Precision::f64})["v"][0] -
          expected);
    };
    EXPECT_NEAR(std::log2(measure_error("0.2 ms") / measure_error("0.1 ms")), 4, 0.1) << drive;
  }
}

TEST(Time, ASwitchOrASubscriptHoldsForAWholeStep) {
  const double expected = 2 - std::exp(-1) - std::exp(-2);
  for (const char* method : {"rk4", "exact"}) {
    for (const char* drive : {"(t < 10 ms ? 1 : 2)", "levels[floor(t / 10 ms)]"})
      EXPECT_NEAR(simulate(make_driven_model(method, drive, "0.1 ms"),
                           {.precision = Precision::f64})["v"][0],
                  expected, 1e-9)
          << method << drive;
  }
  EXPECT_THAT(get_error_message([] { make_driven_model("exact", "sin(t / 10 ms)", "0.1 ms"); }),
              HasSubstr("changes with time"));
}

TEST(Exact, TakesATimeConstantFarBelowDt) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 1, "state": {"x": 1, "y": 0}}},
    "step": [{"integrate": "exact", "do": ["p.x' = -p.x / 1 ns", "p.y' = (p.x - p.y) / 10 ms"]}],
    "protocol": [{"name": "run", "steps": 10}], "record": {"y": {"of": "p.y", "at": "end"}})json"));
  EXPECT_NEAR(outcome["y"][0] / (1e-7 * std::exp(-1)), 1, 1e-5);
}

TEST(Until, LeavesNoProductStaleThatWasTakenAhead) {
  const CheckedModel model = model_of(R"json(
    "state": {"count": 0}, "populations": {"a": {"size": 128, "state": {"x": 0}}, "b": {"size": 128, "state": {"y": 0}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "1 / 128"}},
    "step": ["b.y += 0.0625 * (W @ a.x)", "count += 1"],
    "protocol": [{"name": "trial", "repeat": 4, "steps": 200, "until": "mean(b.y) > 0.99",
                  "before": ["a.x = trial + 1", "b.y = 0", "count = 0"]}],
    "record": {"count": {"of": "count", "at": "trial"}})json");
  const Outcome outcome = simulate(model);
  EXPECT_THAT(outcome.report.forecast.description.choices.at(0).reason, HasSubstr("steps ahead"));
  EXPECT_THAT(outcome["count"], ElementsAre(16, 8, 6, 4));
}

TEST(Delay, ThatReadsAChangingVariableIsRefused) {
  EXPECT_THAT(get_error_message([] {
                model_of(R"json(
    "populations": {"p": {"size": 1, "state": {"lag": "2 ms", "x": 0}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": 1, "delay": "min(pre.lag, 10 ms)"}},
    "step": ["p.lag = 5 ms", "p.x = W @ p.x"], "protocol": [{"name": "run", "steps": 9}])json");
              }),
              HasSubstr("p.lag changes during the run"));
}

}  // namespace
}  // namespace hebbly::testing
