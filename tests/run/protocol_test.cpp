// Phases and records, against values worked out by hand.
#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;
using ::testing::UnorderedElementsAre;

TEST(Protocol, SetLastsForItsPhaseAndReachesDerivedParameters) {
  const Outcome outcome = simulate(model_of(R"json(
    "parameters": {"a": 1, "b": 2, "sum": "10 * a + b"},
    "protocol": [{"name": "swap", "set": {"a": "b", "b": "a"}, "phases": [
                   {"name": "inherits", "steps": 1}, {"name": "overrides", "steps": 1, "set": {"a": 5}}]},
                 {"name": "pins", "set": {"sum": 0}, "phases": [{"name": "pinned", "steps": 1, "set": {"a": 7}}]},
                 {"name": "later", "steps": 1}],
    "record": {"sum": {"of": "sum"}})json"));
  EXPECT_THAT(outcome["sum"], ElementsAre(21, 51, 0, 12));
  EXPECT_THAT(outcome["sum/time"], ElementsAre(0.001, 0.002, 0.003, 0.004));
  EXPECT_THAT(outcome["sum/swap"], ElementsAre(0, 0, -1, -1));
}

TEST(Protocol, AFrozenAgentIsUnrecordedAndStillRunsAfter) {
  const Outcome outcome = simulate(model_of(R"json(
    "state": {"n": 0}, "step": ["n += 1"],
    "protocol": [{"name": "trial", "steps": 3, "until": "n > agent", "after": ["n += 10"]}],
    "record": {"n": {"of": "n"}, "last": {"of": "n", "at": "trial"}})json"),
                                   {{.agents = 2}, {}});
  EXPECT_THAT(outcome["n"], ElementsAre(1, IsNan(), IsNan(), 1, 2, IsNan()));
  EXPECT_THAT(outcome["last"], ElementsAre(11, 12));
}

TEST(Protocol, ShufflesAndRandomDurationsComeFromTheSeed) {
  const CheckedModel model = model_of(R"json(
    "parameters": {"which": 0},
    "protocol": [{"name": "block", "repeat": 20, "shuffle": true, "phases": [
      {"name": "a", "steps": 1, "set": {"which": 1}}, {"name": "b", "steps": 1, "set": {"which": 2}},
      {"name": "gap", "duration": "uniform(1 ms, 9 ms)"}]}],
    "record": {"which": {"of": "which", "by": "block"}, "first": {"of": "elapsed(block) == 1 ms", "at": "a"}})json");
  const Outcome outcome = simulate(model, {.agents = 2});
  const Array which = outcome.result.read("which");
  for (i64 trial = 0; trial < 20; ++trial) {
    std::vector<double> cues;
    for (i64 bin = 0; bin < which.shape[2]; ++bin) {
      if (which.at({0, trial, bin}) > 0) cues.push_back(which.at({1, trial, bin}));
    }
    EXPECT_THAT(cues, UnorderedElementsAre(1, 2));
  }
  EXPECT_THAT(outcome["first"], ::testing::AllOf(::testing::Contains(0), ::testing::Contains(1)));
  EXPECT_NE(simulate(model, {.seed = 1})["first/time"], outcome["first/time"]);
}

TEST(Records, IntervalsRestartAndTrialsArePadded) {
  const Outcome outcome = simulate(model_of(R"json(
    "protocol": [{"name": "trial", "repeat": 2, "phases": [{"name": "wait", "steps": 1}, {"name": "show", "steps": "3 + 2 * trial"}]}],
    "record": {
      "binned": {"of": "step", "every": "2 ms", "mean": true, "during": "show", "by": "trial", "labels": {"ends": "step"}},
      "odd": {"of": "step", "every": "4 ms", "mean": true, "where": "step % 2 == 1"},
      "never": {"of": "step", "at": "end", "mean": true, "where": "0"},
      "none": {"of": "step", "every": "1 s"}})json"));
  EXPECT_THAT(outcome.result.read("binned").axes, ElementsAre("agent", "trial", "bin"));
  EXPECT_THAT(outcome["binned"], ElementsAre(1.5, IsNan(), 5.5, 7.5));
  EXPECT_THAT(outcome["binned/time"], ElementsAre(0.003, IsNan(), 0.007, 0.009));
  EXPECT_THAT(outcome["binned/ends"], ElementsAre(4, 10));
  EXPECT_THAT(outcome["binned/trial_repeat"], ElementsAre(0, 1));
  EXPECT_THAT(outcome["odd"], ElementsAre(2, 6));
  EXPECT_THAT(outcome["never"], ElementsAre(IsNan()));
  EXPECT_THAT(outcome.result.read("none").shape, ElementsAre(1, 0));
}

TEST(Records, LongAndManyTrialsSurviveBeingCutIntoSegmentsAndChunks) {
  const CheckedModel model = model_of(R"json(
    "populations": {"p": {"size": 50, "state": {"x": 0}}}, "step": ["p.x = step + index / 64 + agent"],
    "protocol": [{"name": "brief", "repeat": 700, "steps": 3}, {"name": "long", "repeat": 3, "steps": "2000 + 700 * long"}],
    "record": {"a": {"of": "p.x", "by": "brief", "labels": {"ends": "step"}}, "b": {"of": "p.x", "by": "long"}, "c": {"of": "p.x", "every": "3 ms"}})json");
  EXPECT_EQ(compare_with_reference(model, {.agents = 9}).error, 0);
  EXPECT_EQ(compare_with_reference(model, {.agents = 9, .memory_limit = 20000}).error, 0);
}

TEST(Sweeps, ListTheGridWithTheSameDrawsInEveryCondition) {
  const Outcome outcome = simulate(model_of(R"json(
    "parameters": {"a": 0, "b": "0 ms", "c": "a + b / 1 ms"}, "state": {"draw": "uniform()"},
    "protocol": [{"name": "run", "steps": 1}], "record": {"c": {"of": "c"}, "draw": {"of": "draw"}})json",
                                            {}, {{"a", {"10", "20"}}, {"b", {"1 ms", "2 ms"}}}),
                                   {{.agents = 2}, {}});
  EXPECT_THAT(outcome["c"], ElementsAre(11, 11, 12, 12, 21, 21, 22, 22));
  EXPECT_THAT(outcome["agents/number"], ElementsAre(0, 1, 0, 1, 0, 1, 0, 1));
  EXPECT_THAT(outcome["agents/a"], ElementsAre(10, 10, 10, 10, 20, 20, 20, 20));
  const auto draws = outcome["draw"];
  EXPECT_NE(draws[0], draws[1]);
  EXPECT_THAT((std::vector{draws[3], draws[5], draws[7]}), Each(draws[1]));
}

TEST(Sweeps, OfASizePlanAgainAndPadWithNaN) {
  const Outcome outcome = simulate(model_of(R"json(
    "parameters": {"n": 1, "k": 1}, "populations": {"p": {"size": "n", "state": {"x": "k * n + index"}}},
    "protocol": [{"name": "run", "steps": 1}], "record": {"x": {"of": "p.x"}})json",
                                            {}, {{"k", {"1", "10"}}, {"n", {"1", "2"}}}));
  EXPECT_THAT(outcome["x"], ElementsAre(1, IsNan(), 2, 3, 10, IsNan(), 20, 21));
}

TEST(Summary, GivesMeansAndStandardErrorsByRepeat) {
  const Outcome outcome = simulate(model_of(R"json(
    "protocol": [{"name": "day", "repeat": 2, "steps": 5}], "record": {"v": {"of": "agent + 10 * day", "at": "day"}})json"),
                                   {.agents = 3});
  const SummaryTable table = summarise(outcome.result).at(0);
  EXPECT_EQ(table.axis, "day");
  EXPECT_THAT(table.positions, ElementsAre(0, 1));
  EXPECT_DOUBLE_EQ(table.columns.at(0).estimates.at(1).mean, 11);
  EXPECT_DOUBLE_EQ(table.columns.at(0).estimates.at(1).standard_error, 1 / std::sqrt(3.0));
}

}  // namespace
}  // namespace hebbly::testing
