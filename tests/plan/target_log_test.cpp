// Rules that wait in a target log must give the bits of rules that run at once.
#include "tests/support/harness.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// The rule reads a value of each end, a clock, a parameter that a phase sets, and another variable
// per synapse. Sources fire seldom, so rows fall many events behind.
CheckedModel make_logged_model(const std::string& rule, const std::string& extra_keys = "",
                               const std::vector<Setting>& settings = {}) {
  return model_of(R"json(
    "parameters": {"rate": 0.1, "chance": 0.2, "sources": 23, "targets": 70, "length": 150},
    "populations": {
      "a": {"size": "sources", "state": {"spike": false, "trace": 0}},
      "b": {"size": "targets", "state": {"spike": false, "v": 0, "gain": {"value": 1, "precision": "f64"}}}
    },
    "projections": {
      "W": {"from": "a", "to": "b", "weight": "uniform()", "state": {"e": "uniform()"},
            "connect": {"probability": 0.8})json" +
                      extra_keys + R"json(}
    },
    "step": [
      "a.spike = bernoulli(0.02)", "a.trace = 0.9 * a.trace + a.spike",
      "b.v = 0.5 * b.v + W @ a.spike", "b.spike = bernoulli(chance)", "b.gain = uniform()",
      "W -= pre.spike * 0.1 * W * post.gain", ")json" +
                      rule + R"json(",
      {"every": "97 ms", "do": ["W.e = 1 - W.e"]}
    ],
    "protocol": [{"name": "first", "steps": "length"}, {"name": "second", "steps": 45, "set": {"rate": 0.3}}],
    "record": {"v": {"of": "mean(b.v)"}, "W": {"of": "W", "at": "end"}})json",
                  settings);
}

constexpr const char* kLoggedRule =
    "W += post.spike * rate * (W.e - W) * pre.trace * post.gain * cos(step) / (1 + pre(index))";

std::string dump_cpu_plan(const CheckedModel& model, Schedule schedule) {
  return Runner(model, {{.device = DeviceKind::cpu, .schedule = schedule}, {}}).dump_plan("");
}

void expect_bits_of_eager_rules(const CheckedModel& model, Schedule schedule) {
  const Outcome eager = simulate(model, RunOptions{.agents = 2, .schedule = Schedule::streaming});
  const Outcome lazy = simulate(model, RunOptions{.agents = 2, .schedule = schedule});
  for (const std::string& name : eager.result.records()) {
    EXPECT_TRUE(::testing::Value(
        lazy[name], ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), eager[name])))
        << name;
  }
}

TEST(TargetLog, GivesTheBitsOfEagerRules) {
  for (const char* keys : {"", R"(, "delay": "3 ms")"}) {
    for (const char* chance : {"0.01", "0.2", "1"}) {
      const CheckedModel model = make_logged_model(kLoggedRule, keys, {{"chance", chance}});
      ASSERT_THAT(dump_cpu_plan(model, Schedule::deferred), HasSubstr("append_to_target_log"));
      expect_bits_of_eager_rules(model, Schedule::deferred);
      EXPECT_LE(compare_with_reference(model, RunOptions{.schedule = Schedule::deferred}).error,
                1e-5);
    }
  }
}

TEST(TargetLog, RandomModelsThatHaveOneAgreeWithTheReference) {
  unsigned logged_count = 0;
  for (unsigned seed = 1000; logged_count < random_model_count(15); ++seed) {
    ASSERT_LT(seed, 1050 + 50 * logged_count) << "the generator makes too few such models";
    const CheckedModel model = model_of(random_whole_model(seed));
    if (!dump_cpu_plan(model, Schedule::deferred).contains("append_to_target_log")) continue;
    ++logged_count;
    const auto [error, record] = compare_with_reference(
        model, {.agents = 2, .precision = Precision::f64, .schedule = Schedule::deferred});
    EXPECT_LE(error, 1e-11) << seed << ", " << record;
  }
}

TEST(TargetLog, TakesRowsOfSeveralPasses) {
  expect_bits_of_eager_rules(make_logged_model(kLoggedRule, "", {{"targets", "3000"}}),
                             Schedule::deferred);
}

TEST(TargetLog, LeavesOutRulesThatItCannotReplay) {
  for (const CheckedModel& model :
       {make_logged_model("W += post.spike * uniform()"),
        make_logged_model(kLoggedRule, R"json(, "delay": "uniform(1 ms, 4 ms)")json")})
    EXPECT_THAT(dump_cpu_plan(model, Schedule::deferred), Not(HasSubstr("target_log")));
  EXPECT_THAT(dump_cpu_plan(make_logged_model(kLoggedRule), Schedule::automatic),
              Not(HasSubstr("target_log")));
}

// Silent targets make the rule eager, and active ones then make it lazy again.
TEST(TargetLog, AdaptsWithoutChangingABit) {
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 1000, "state": {"spike": false, "trace": 0}}, "b": {"size": 1600, "state": {"spike": false}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": 1, "connect": {"probability": 0.95}}},
    "step": ["a.spike = bernoulli(0.002)", "a.trace = 0.99 * a.trace + a.spike",
             "b.spike = bernoulli(step % 200 < 100 ? 0.00005 : 0.02)",
             "W -= pre.spike * 0.1 * W", "W += post.spike * pre.trace * (2 - W)"],
    "protocol": [{"name": "run", "steps": 400}],
    "record": {"sums": {"of": "row_sum(W)", "every": "50 ms"}})json");
  ASSERT_THAT(dump_cpu_plan(model, Schedule::automatic), HasSubstr("append_to_target_log"));
  expect_bits_of_eager_rules(model, Schedule::automatic);
}

TEST(TargetLog, IsEmptiedBeforeTheStateIsSaved) {
  const CheckedModel model = make_logged_model(kLoggedRule);
  const Outcome whole = simulate(model, RunOptions{.schedule = Schedule::streaming});
  RunOptions first{.schedule = Schedule::deferred};
  RunOptions second = first;
  second.load_state = first.save_state = scratch_file("state.h5");
  first.until = "second";
  second.from = "second";
  simulate(model, first);
  const std::vector<double> expected = whole["W"];
  EXPECT_TRUE(::testing::Value(simulate(model, second)["W"],
                               ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), expected)));
}

}  // namespace
}  // namespace hebbly::testing
