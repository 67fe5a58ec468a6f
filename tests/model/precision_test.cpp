// Which variables a float32 run keeps in float64, and that it then matches closed forms.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<std::string> list_widened(const CheckedModel& model) {
  const Runner run(model, {{.device = DeviceKind::cpu}, {}});
  std::vector<std::string> names;
  for (const WidenedVariable& variable : run.forecast().description.widened)
    names.push_back(variable.name);
  return names;
}

CheckedModel make_unit_model(const std::string& state, const std::string& step, double step_count,
                             int size = 1) {
  return model_of(fmt::format(R"json(
    "dt": "0.1 ms", "populations": {{"p": {{"size": {}, "state": {{{}}}}}}}, "step": [{}],
    "protocol": [{{"name": "run", "steps": {}}}], "record": {{"x": {{"of": "sum(p.x)", "at": "end"}}}})json",
                              size, state, step, step_count));
}

TEST(Float32, ACopyOfAWidenedVariableIsWidened) {
  EXPECT_THAT(
      list_widened(make_unit_model(R"("x": 0, "copy": 0, "older": 0, "twice": 0)",
                                   R"("p.older = p.copy", "p.copy = p.x", "p.x += 1")", 2e7)),
      ElementsAre("p.copy", "p.older", "p.x"));
}

// The indices in an edge list's first columns must not count as its weights.
TEST(Float32, EachColumnOfAnEdgeListHasItsOwnMagnitude) {
  const auto list_widened_with = [](const std::string& weight) {
    return list_widened(model_of(fmt::format(
        R"json(
      "populations": {{"p": {{"size": 300, "state": {{"x": 1}}}}}},
      "projections": {{"W": {{"from": "p", "to": "p", "connect": "{}", "weight": "column(2)"}}}},
      "step": ["p.x = (W @ p.x * 1e15)^2"], "protocol": [{{"name": "run", "steps": 1}}])json",
        write_file("edges.csv", "0,299," + weight + "\n299,0," + weight + "\n").string())));
  };
  EXPECT_THAT(list_widened_with("1e-15"), IsEmpty());
  EXPECT_THAT(list_widened_with("300"), ::testing::Contains("p.x"));
}

TEST(Float32, SlowAndExtremeValuesMatchTheirClosedForms) {
  struct Case {
    const char *state, *step;
    double step_count, expected;
    int size = 1;
  };
  const double decayed = std::exp(-0.1);
  for (const auto& [state, step, step_count, expected, size] : std::vector<Case>{
           {R"("x": 0.5)", R"({"integrate": "exact", "do": ["p.x' = (1 - p.x) / 1 h"]})", 3.6e6,
            1 - 0.5 * decayed},
           {R"("x": 0.5)", R"({"integrate": "rk4", "do": ["p.x' = (1 - p.x) / 1 h"]})", 3.6e6,
            1 - 0.5 * decayed},
           {R"("x": 1)", R"j("p.x *= exp(-dt / 1000 s)")j", 1e6, decayed},
           {R"j("x": 1, "decay": "exp(-dt / 1000 s)")j", R"("p.x *= p.decay")", 1e6, decayed},
           {R"("x": 1, "slope": 0)", R"("p.slope = -p.x", "p.x += dt / 1000 s * p.slope")", 1e6,
            decayed},
           {R"("x": 0)", R"j("p.x += dt / 100 s * (1 - p.x)")j", 1e7, 1 - std::exp(-10)},
           {R"("x": 0)", R"("p.x += 1")", 2e7, 2e7},
           {R"("x": 0)", R"("p.x += 0.1", "p.x *= step > 0")", 3e6, 3e5},
           {R"("x": 0)", R"("p.x = (index * 7919) % 10")", 1, 45000, 10000},
           {R"("x": 0, "c": "0.3 nM")", R"j("p.x = p.c^4 / (p.c^4 + (0.4 nM)^4)")j", 1, 81.0 / 337},
           {R"("x": 0, "last": "0 s")", R"("p.x = (t - p.last) / dt", "p.last = t")", 3e7, 1}}) {
    EXPECT_NEAR(simulate(make_unit_model(state, step, step_count, size))["x"][0] / expected, 1,
                1e-5)
        << step;
  }
}

TEST(Float32, ASlowTimeConstantOfSomeUnitsCounts) {
  for (const char* tau :
       {"index == 1 ? 1 h : 10 ms", "10 ms + 1 h * index", "uniform(10 ms, 1 h)"}) {
    const CheckedModel model = make_unit_model(fmt::format(R"("x": 0.5, "tau": "{}")", tau),
                                               R"j("p.x += dt / p.tau * (1 - p.x)")j", 1000, 3);
    EXPECT_THAT(list_widened(model), ElementsAre("p.x")) << tau;
  }
}

class SlowWeights : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(SlowWeights);

// Each update is below half a unit in the last place of a float32.
TEST_P(SlowWeights, SmallUpdatesAddUp) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"a": {"size": 4, "state": {"x": 1}}, "b": {"size": 4, "state": {"y": 0}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": 1}},
    "step": ["b.y = W @ a.x", "W += 1e-8 * post.y * pre.x"], "protocol": [{"name": "run", "steps": 200}],
    "record": {"w": {"of": "mean(W)", "at": "end"}})json"),
                                   options);
  EXPECT_NEAR((outcome["w"][0] - 1) / std::expm1(200 * 4e-8), 1, 1e-3);
}

TEST(Float32, OnlyTheSlowVariableIsWidenedOverAllSweptAndSetValues) {
  const auto list_for = [](const std::string& setting, const std::vector<Sweep>& sweeps) {
    return list_widened(model_of(fmt::format(R"json(
      "parameters": {{"tau": "10 ms", "rate": "dt / tau"}},
      "populations": {{"p": {{"size": 2, "state": {{"fast": 0, "slow": 0}}}}}},
      "step": ["p.fast += 0.1 * (1 - p.fast)", "p.slow += rate * (p.fast - p.slow)"],
      "protocol": [{{"name": "first", "steps": 10}}, {{"name": "second", "repeat": 9, "steps": 1e5, "set": {{{}}}}}])json",
                                             setting),
                                 {}, sweeps));
  };
  EXPECT_THAT(list_for("", {}), IsEmpty());
  EXPECT_THAT(list_for("", {{"tau", {"10 ms", "100 s", "1 s"}}}), ElementsAre("p.slow"));
  EXPECT_THAT(list_for(R"("tau": "100 s")", {}), ElementsAre("p.slow"));
  EXPECT_THAT(list_for(R"("tau": "10 ms * 4^second")", {}), ElementsAre("p.slow"));
}

TEST(Float32, TheBenchmarksKeepIt) {
  for (const auto& [name, length] : {std::pair{"lateral", "1e7"},
                                     {"feedforward", "1e6"},
                                     {"cuba", "100 s"},
                                     {"brunel-stdp", "10 s"},
                                     {"microcircuit", "10 s"}}) {
    std::vector<Setting> settings{{"length", length}};
    if (name == std::string("microcircuit")) settings.push_back({"scale", "0.1"});
    EXPECT_THAT(list_widened(read_model(name, settings)), IsEmpty()) << name;
  }
  for (const char* name : {"pattern-separation", "replay-priors", "l5-conditioning"})
    EXPECT_THAT(list_widened(read_model(name)), IsEmpty()) << name;
}

}  // namespace
}  // namespace hebbly::testing
