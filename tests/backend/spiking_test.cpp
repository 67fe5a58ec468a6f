// Events, graphs and delays on every target, against the reference interpreter.
#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;

class Spiking : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(Spiking);

CheckedModel every_feature(const std::vector<Setting>& settings = {}) {
  return read_model(source_file("tests/models/spiking.json"), settings);
}

TEST_P(Spiking, EveryFeature) { expect_agreement(every_feature()); }

TEST_P(Spiking, EveryUnitMayFireOnEveryStep) { expect_agreement(every_feature({{"chance", "1"}})); }

TEST_P(Spiking, EveryFeatureOverManyBlocks) {
  if (options.gpu && options.schedule == Schedule::deferred)
    GTEST_SKIP() << "with no matrix, it is streaming";
  options.agents = 1;
  expect_agreement(every_feature({{"sources", "140"}, {"targets", "1030"}}));
}

// A block guesses where its targets begin in a row, and here it guesses far too early or late.
TEST_P(Spiking, LongRowsWithCrowdedTargets) {
  options.agents = 1;
  expect_agreement(model_of(R"json(
    "populations": {"a": {"size": 7, "state": {"spike": false}}, "b": {"size": 1100, "state": {"v": 0, "g": 0}}},
    "projections": {
      "W": {"from": "a", "to": "b", "weight": "normal()", "delay": "4 ms",
            "connect": {"probability": "(pre(index) % 2 ? post(index) < 400 : post(index) > 650) ? 0.9 : 0.05"}},
      "V": {"from": "a", "to": "b", "weight": "normal() * 10^(5 * pre(index) - 15)", "connect": {"out_degree": 300}}
    },
    "step": ["a.spike = bernoulli(0.4)", "b.v += W @ a.spike", "b.g = V @ a.spike / max_of(a.spike * 10^(5 * index - 15) + 1e-20)"],
    "protocol": [{"name": "run", "steps": 12}],
    "record": {"v": {"of": "b.v"}, "g": {"of": "b.g"}})json"));
}

TEST_P(Spiking, DenseProjectionsTakeDelaysAndEvents) {
  expect_agreement(model_of(R"json(
    "populations": {"a": {"size": 21, "state": {"spike": false, "x": 0}}, "b": {"size": 9, "state": {"spike": false, "y": 0}}},
    "projections": {
      "W": {"from": "a", "to": "b", "weight": "normal()", "delay": "3 ms"},
      "V": {"from": "a", "to": "b", "weight": "normal()", "delay": "randint(4) * dt"},
      "M": {"from": "b", "to": "b", "weight": "uniform()", "connect": {"all": true, "self": false}, "use": "stdp", "with": {"high": 1}},
      "S": {"from": "a", "to": "b", "weight": "normal()", "connect": {"probability": 0.4}}
    },
    "step": ["a.spike = bernoulli(0.2)", "b.spike = bernoulli(0.2)", "a.x = normal()",
             "b.y = tanh(W @ a.x + abs(W) @ a.spike / 9 + V @ a.x + M @ b.spike)", "b.y += S @ a.spike",
             "W += 0.01 * (post.y * pre.x - W)", "M"],
    "protocol": [{"name": "run", "steps": 50}],
    "record": {"y": {"of": "b.y"}, "W": {"of": "W", "at": "end"}, "V": {"of": "V", "at": "end"}, "M": {"of": "M", "every": "9 ms", "units": [2, 7]}})json"));
}

TEST_P(Spiking, ARerunHasTheSameBits) {
  const Outcome first = simulate(every_feature(), options);
  const Outcome second = simulate(every_feature(), options);
  EXPECT_EQ(first["v"], second["v"]);
  EXPECT_EQ(first["spikes/unit"], second["spikes/unit"]);
}

TEST(Spread, ALaunchTakesAsManyStepsAsTheShortestDelay) {
  const auto device = std::make_shared<HostDevice>();
  const CheckedModel model =
      read_model("brunel-stdp", {{"units", "1000"}, {"length", "15 ms"}, {"drive", "60 kHz"}});
  const Outcome outcome =
      simulate(model, {{.precision = Precision::f64, .schedule = Schedule::streaming},
                       {.gpu = device, .segment_seconds = 1e9}});
  EXPECT_LT(device->launches, 150 / 15 + 20);
  const Outcome on_cpu = simulate(model, {.precision = Precision::f64});
  EXPECT_GT(on_cpu["spread"][0], 0);
  EXPECT_NEAR(outcome["spread"][0] / on_cpu["spread"][0], 1, 1e-9);
}

TEST(Spread, GraphsWithShortDelaysShareTheirLaunches) {
  const auto device = std::make_shared<HostDevice>();
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 600, "state": {"spike": false, "v": 0}}, "b": {"size": 500, "state": {"spike": false, "v": 0}}},
    "projections": {
      "W": {"from": "a", "to": "b", "weight": "normal()", "delay": "max(uniform(0 ms, 3 ms), dt)", "connect": {"out_degree": 9}},
      "V": {"from": "b", "to": "a", "weight": "normal()", "delay": "dt", "connect": {"out_degree": 9}},
      "U": {"from": "b", "to": "b", "weight": -2, "delay": "2 ms", "connect": {"out_degree": 9}}
    },
    "step": ["a.spike = bernoulli(0.1)", "b.spike = bernoulli(0.1)", "a.v += V @ b.spike", "b.v += W @ a.spike + U @ b.spike"],
    "protocol": [{"name": "run", "steps": 30}],
    "record": {"a": {"of": "a.v", "at": "end"}, "b": {"of": "b.v", "at": "end"}})json");
  const RunSettings options{{.precision = Precision::f64, .schedule = Schedule::streaming},
                            {.gpu = device}};
  EXPECT_LE(compare_with_reference(model, options).error, 1e-11);
  EXPECT_LT(device->launches, 3 * 30 + 20);
}

TEST(EventDriven, TheForecastNamesAStatementThatVisitsEverySynapse) {
  const auto choice = [](const std::string& rule) {
    const CheckedModel model = model_of(R"json(
      "populations": {"p": {"size": 9, "state": {"spike": false, "x": 0}}},
      "projections": {"W": {"from": "p", "to": "p", "weight": 1, "connect": {"in_degree": 2}}},
      "protocol": [{"name": "run", "steps": 1}], "step": [")json" +
                                        rule + "\"]");
    return Runner(model, {{.device = DeviceKind::cpu}, {}}).forecast().description.choices.at(0);
  };
  for (const char* rule :
       {"W += pre.spike * post.x - post.spike * pre.x", "W = relu(W - pre(p.spike * p.x))",
        "W = 0.9 * W + post.spike", "p.x += abs(W) @ p.spike"}) {
    EXPECT_EQ(choice(rule).schedule, Schedule::event_driven) << rule;
  }
  EXPECT_THAT(choice("W += pre.spike + post.x").reason,
              HasSubstr("step[0] (\"W += pre.spike + post.x\") visits every synapse"));
}

}  // namespace
}  // namespace hebbly::testing
