// The promises of docs/reproducibility.md, on every target.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

class Promises : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(Promises);

CheckedModel network(const std::string& more_records = "",
                     const std::string& more_statements = "") {
  return model_of(fmt::format(R"json(
    "populations": {{"a": {{"size": 9, "state": {{"x": 0}}}}, "b": {{"size": 35, "state": {{"y": 0, "other": 0}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": "normal()"}}}},
    "step": [{} "a.x = normal()", "b.y = tanh(W @ a.x - mean(b.y))", "W += 0.01 * (post.y * pre.x - W)"],
    "protocol": [{{"name": "run", "steps": 75}}],
    "record": {{{} "y": {{"of": "b.y", "every": "25 ms"}}, "x": {{"of": "a.x", "at": "end"}}}})json",
                              more_statements, more_records));
}

TEST_P(Promises, AnAgentHasTheSameBitsInAnyBatchWaveOrThread) {
  options.agents = 5;
  const Outcome all = simulate(network(), options);
  options.threads = 1;
  options.memory_limit = 5 * all.report.forecast.agent_bytes / 2 + 1500;
  const Outcome in_waves = simulate(network(), options);
  EXPECT_GT(in_waves.report.forecast.waves, 1);
  EXPECT_EQ(in_waves["y"], all["y"]);
  options.agents = 2;
  EXPECT_EQ(simulate(network(), options)["y"], all.result.read("y", {0, 0, 0}, {2, 3, 35}).values);
}

TEST_P(Promises, OtherRecordsChangeNoBit) {
  EXPECT_EQ(
      simulate(
          network(
              R"j("W": {"of": "W", "every": "3 ms"}, "more": {"of": "norm(W @ a.x) + mean(b.y)"},)j"),
          options)["y"],
      simulate(network(), options)["y"]);
}

// Such records join the rule's own pass, on a matrix that is large enough for either kind of loop.
TEST(Records, OfWeightsAtEveryStepChangeNoBit) {
  for (const std::string rule : {R"j("W += 0.01 * (post.y * pre.x - W)")j",
                                 R"j("W.e += 0.1 * (post.y * pre.x - W.e)", "W += 0.01 * W.e")j"}) {
    const auto rates = [&](const std::string& more) {
      // NOLINTBEGIN(performance-inefficient-string-concatenation)
      return simulate(model_of(R"json(
        "populations": {"a": {"size": 90, "state": {"x": 0}}, "b": {"size": 70, "state": {"y": 0}}},
        "projections": {"W": {"from": "a", "to": "b", "weight": "normal() / 9", "state": {"e": 0}}},
        "protocol": [{"name": "run", "steps": 40}],
        "step": ["a.x = normal()", "b.y = tanh(W @ a.x)", )json" +
                               rule + R"(], "record": {)" + more + R"("y": {"of": "b.y"}})"),
                      {{.schedule = Schedule::streaming}, {}})["y"];
      // NOLINTEND(performance-inefficient-string-concatenation)
    };
    for (const char* more : {R"j("W": {"of": "W"},)j", R"j("size": {"of": "mean(W^2)"},)j",
                             R"j("W": {"of": "W", "at": "end", "mean": true},)j"})
      EXPECT_EQ(rates(more), rates("")) << rule << more;
  }
}

TEST(Draws, StayWhereTheyAreAfterAnUnrelatedEdit) {
  EXPECT_EQ(simulate(network("", R"j("b.other = normal() + uniform()",)j"))["x"],
            simulate(network())["x"]);
}

TEST(Draws, AreFreshOnEveryExecutionUnlessShared) {
  const auto values = simulate(model_of(R"json(
    "state": {"n": 0}, "data": {"kept": {"rows": 12, "columns": 1, "value": 0}},
    "populations": {"p": {"size": 12, "state": {"x": "shared(uniform())"}}},
    "blocks": {"keep": ["kept[n] = uniform()", "n += 1"]},
    "step": ["keep", "keep", {"repeat": 2, "do": [{"repeat": 2, "do": ["keep"]}]}],
    "protocol": [{"name": "run", "steps": 1}, {"name": "instant", "steps": 0, "repeat": 6, "before": ["keep"]}],
    "record": {"all": {"of": "index < 6 ? p.x : 0", "at": "end"}, "own": {"of": "kept", "at": "end"}})json"),
                               {{.agents = 2}, {}});
  const auto own = values["own"];
  EXPECT_EQ(std::set(own.begin(), own.end()).size(), 24);
  EXPECT_EQ(values.result.read("all", {0, 0, 0}, {1, 1, 12}).values,
            values.result.read("all", {1, 0, 0}, {1, 1, 12}).values);
}

TEST_P(Promises, ADivergingAgentIsNamedAndTheOthersFinish) {
  options.agents = 3;
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 40, "state": {"u": 0, "y": 0}}},
    "step": ["p.u = step == 2 && agent == 1 && index == 39 ? sqrt(-1 - p.u) : step", "p.y = clip(relu(p.u), 0, 9)"],
    "protocol": [{"name": "run", "steps": 4}], "record": {"y": {"of": "p.y[0]"}})json"),
                                   options);
  ASSERT_EQ(outcome.report.faults.size(), 1);
  EXPECT_THAT(outcome.report.faults[0].message,
              HasSubstr("p.u is not finite in agent 1, at t = 0.002 s"));
  EXPECT_THAT(outcome["y"], ElementsAre(0, 1, 2, 3, 0, 1, IsNan(), IsNan(), 0, 1, 2, 3));
  EXPECT_THAT(outcome["agents/fault_time"], ElementsAre(IsNan(), 0.002, IsNan()));
  EXPECT_THAT(outcome["agents/steps_done"], ElementsAre(4, 2, 4));
  EXPECT_FALSE(outcome.report.ok());
}

TEST_P(Promises, AWeightThatNothingReadsIsCheckedToo) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 5, "state": {"x": 1e30}}}, "projections": {"W": {"from": "p", "to": "p", "weight": 1}},
    "step": ["W += agent * post.x * W"], "protocol": [{"name": "run", "steps": 12}])json"),
                                   options);
  ASSERT_EQ(outcome.report.faults.size(), 1);
  EXPECT_THAT(outcome.report.faults[0].message, HasSubstr("W is not finite in agent 1"));
}

TEST_P(Promises, ABadSubscriptIsAFaultOnlyInTheBranchChosen) {
  const Outcome outcome = simulate(model_of(R"json(
    "state": {"s": 0}, "data": {"table": {"rows": 3, "columns": 1, "value": 1}},
    "populations": {"p": {"size": 5, "state": {"x": 0}}},
    "step": ["s = step < 3 && table[step] > 0", "p.x = index < 3 ? table[index] : 0", "s = sum(p.x * table[index], index < 3)", "table[agent * step * 1e9] = 2"],
    "protocol": [{"name": "run", "steps": 6}])json"),
                                   options);
  ASSERT_EQ(outcome.report.faults.size(), 1);
  EXPECT_THAT(outcome.report.faults[0].message,
              AllOf(HasSubstr("step[3]: a subscript is out of range in agent 1, at t = 0.001 s"),
                    HasSubstr("from 0 to 2")));
}

TEST_P(Promises, LoopsThatReachTheirCapAreCounted) {
  const Outcome outcome = simulate(model_of(R"json(
    "state": {"n": 0}, "step": ["n = 0", {"repeat": 3, "until": "n > step", "do": ["n += 1"]}],
    "protocol": [{"name": "run", "steps": 10}])json"),
                                   options);
  EXPECT_EQ(outcome.report.capped_loops.at(0).times, 2 * 7);
}

// 1 - 1e-7 is 19% off in float32. Rounding each step still scatters single weights.
TEST_P(Promises, ATinyDecayIsKept) {
  const Outcome outcome = simulate(model_of(R"json(
    "parameters": {"eta": 1e-7}, "state": {"before": "sum(W)", "units": "sum(p.x)"},
    "populations": {"p": {"size": 64, "state": {"x": "2^uniform(0, 4)"}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": "2^uniform(0, 4)"}},
    "step": ["W *= 1 - eta", "p.x *= 1 - eta"], "protocol": [{"name": "run", "steps": 200}],
    "record": {"W": {"of": "(1 - sum(W) / before) / (200 * eta)", "at": "end"}, "x": {"of": "(1 - sum(p.x) / units) / (200 * eta)", "at": "end"}})json"),
                                   options);
  EXPECT_NEAR(outcome["W"][0], 1, 0.08);
  EXPECT_NEAR(outcome["x"][0], 1, 0.08);
}

TEST_P(Promises, ArithmeticOnTheStepIsExactPastFloat32) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 3, "state": {"x": 0}}}, "step": ["p.x = (index + step * 100000001) % 10"],
    "protocol": [{"name": "run", "steps": 2}], "record": {"x": {"of": "p.x", "at": "end"}})json"),
                                   options);
  EXPECT_THAT(outcome["x"], ElementsAre(1, 2, 3, 1, 2, 3));
}

}  // namespace
}  // namespace hebbly::testing
