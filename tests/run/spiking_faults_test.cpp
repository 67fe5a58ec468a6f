// The faults that other spiking simulators have had, each with the right value.
#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SpikingFaults : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(SpikingFaults);

TEST_P(SpikingFaults, ARefractoryPeriodIsAlwaysTheSameWholeSteps) {
  const Outcome outcome = simulate(model_of(R"json("dt": "0.1 ms",
    "populations": {"p": {"size": 2, "state": {"spike": false, "rest": "(index ? 1.3 ms : 0.7 ms)"}},
                    "q": {"size": 1, "use": "lif_delta", "with": {"drive": "100 V", "refractory": "1 ms"}}},
    "step": ["q", "p.spike = since(p.spike) > p.rest"], "protocol": [{"name": "run", "steps": 1232}],
    "record": {"q": {"of": "q.spike", "every": "1.1 ms", "mean": true}, "p": {"of": "p.spike", "at": "end", "mean": true}})json"),
                                   options);
  EXPECT_THAT(outcome["q"], Each(1.0 / 11));
  EXPECT_THAT(outcome["p"], ElementsAre(1.0 / 8, 1.0 / 14, 1.0 / 8, 1.0 / 14));
}

TEST(SpikingFault, TimeGoesOnPastTheStepsThatFloat32CanCount) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 2, "state": {"spike": false}}},
    "step": ["p.spike = since(p.spike) > (2^24 + 2) * dt"], "protocol": [{"name": "run", "steps": "2^24 + 9"}],
    "record": {"since": {"of": "since(p.spike) / dt", "at": "end"}})json"));
  EXPECT_THAT(outcome["since"], ElementsAre(6, 6));
}

TEST(SpikingFault, WrongUnitsAndBrokenStepsAreRefused) {
  EXPECT_THAT(get_error_message([] { read_model("cuba", {{"net.current", "0.2"}}); }),
              HasSubstr("must be in A"));
  EXPECT_THAT(get_error_message([] { simulate(read_model("cuba", {{"length", "0.11 ms"}})); }),
              HasSubstr("1.1 steps"));
}

TEST(SpikingFault, FastInputLosesNoSpike) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 1000, "use": "poisson", "with": {"rate": "index % 2 ? 700 Hz : 30 kHz"}},
                    "q": {"size": 1000, "use": "poisson", "with": {"rate": "3 kHz"}}},
    "step": ["p", "q"], "protocol": [{"name": "run", "steps": 1000}],
    "record": {"events": {"of": "mean(p.spike, index % 2)", "at": "end", "mean": true},
               "counts": {"of": "mean(p.count, index % 2 == 0)", "at": "end", "mean": true},
               "variance": {"of": "mean((q.count - 3)^2)", "at": "end", "mean": true}})json"));
  EXPECT_NEAR(outcome["events"][0], 0.7, 0.005);
  EXPECT_NEAR(outcome["counts"][0], 30, 0.03);
  EXPECT_NEAR(outcome["variance"][0], 3, 0.02);
}

TEST(SpikingFault, APoissonSourceHasNoBacklogAndWarnsOfLostSpikes) {
  const auto simulate_with = [](const std::string& rate, const std::string& output) {
    return simulate(model_of(R"json(
      "parameters": {"rate": "0 Hz"}, "populations": {"p": {"size": 100, "use": "poisson", "with": {"rate": "rate"}}},
      "step": ["p"], "protocol": [{"name": "on", "steps": 100, "set": {"rate": ")json" +
                             rate + R"json("}}, {"name": "off", "steps": 100}],
      "record": {"off": {"during": "off", "at": "off", "mean": true, "of": ")json" +
                             output + "\"}}"));
  };
  const Outcome saturated = simulate_with("2 kHz", "mean(p.spike)");
  EXPECT_EQ(saturated["off"][0], 0);
  EXPECT_THAT(saturated.report.forecast.description.warnings,
              ::testing::ElementsAre(HasSubstr("spikes are lost")));
  EXPECT_TRUE(simulate_with("2 kHz", "mean(p.count)").report.forecast.description.warnings.empty());
  EXPECT_TRUE(simulate_with("1 kHz", "mean(p.spike)").report.forecast.description.warnings.empty());
}

TEST(SpikingFault, AdexWithNoSlopeHasAHardThreshold) {
  double v = -70.6;
  double w = 0;
  size_t expected_count = 0;
  for (int step = 0; step < 1000; ++step) {
    std::tie(v, w) = std::pair(v + 0.1 * (30 * (-70.6 - v) - w + 1000) / 281,
                               w + 0.1 * (4 * (v + 70.6) - w) / 144);
    if (v <= -50.4) continue;
    v = -70.6;
    w += 80.5;
    ++expected_count;
  }
  const Outcome outcome = simulate(model_of(R"json(
    "dt": "0.1 ms", "populations": {"p": {"size": 1, "use": "adex", "with": {"slope": "0 mV", "current": "1 nA"}}},
    "step": ["p"], "protocol": [{"name": "run", "steps": 1000}], "record": {"spikes": {"of": "p.spike"}})json"));
  EXPECT_EQ(outcome["spikes/time"].size(), expected_count);
}

TEST_P(SpikingFaults, NoSpikeIsDroppedWhenAllUnitsFireOnEveryStep) {
  options.agents = 1;
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 1100, "state": {"spike": false, "got": 0}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": 1, "connect": {"in_degree": 7}, "delay": "3 ms"}},
    "step": ["p.spike = true", "p.got += W @ p.spike"], "protocol": [{"name": "run", "steps": 20}],
    "record": {"got": {"of": "p.got", "at": "end"}, "spikes": {"of": "p.spike"}})json"),
                                   options);
  EXPECT_THAT(outcome["got"], Each(7 * 17));
  EXPECT_EQ(outcome["spikes/unit"].size(), 20 * 1100);
}

// The file has more than 2^31 places, of which the run's first steps fill a few in the last agent.
TEST(SpikingFault, ARecordReachesPastTwoBillionValues) {
  RunSettings options{{.agents = 3, .progress = [](double /*done*/) { return false; }}, {}};
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 5000, "state": {"x": "agent + index"}}},
    "protocol": [{"name": "run", "steps": 500000}], "record": {"x": {"of": "p.x"}})json"),
                                   options);
  EXPECT_THAT(outcome.result.describe("x").shape, ElementsAre(3, 500000, 5000));
  EXPECT_THAT(outcome.result.read("x", {2, 0, 4999}, {1, 1, 1}).values, ElementsAre(5001));
}

TEST_P(SpikingFaults, ALazyTraceReadsAsCurrentBetweenSpikes) {
  options.agents = 1;
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 1, "state": {"spike": false}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": 0, "connect": "one_to_one"}},
    "step": ["p.spike = step == 0", "W = 0.5 * W + pre.spike"], "protocol": [{"name": "run", "steps": 60}],
    "record": {"W": {"of": "W * 2^step"}})json"),
                                   options);
  EXPECT_THAT(outcome["W"], Each(DoubleNear(1, 1e-6)));
}

TEST_P(SpikingFaults, TheOrderOfStatementsDecidesCoincidentSpikes) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 1, "state": {"spike": false}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": 1, "use": "stdp", "with": {"high": 4, "potentiation": 0.25}},
                    "V": {"from": "p", "to": "p", "weight": 1}},
    "step": ["p.spike = true", "W", "V += post.spike", "V *= 1 + pre.spike"], "protocol": [{"name": "run", "steps": 1}],
    "record": {"W": {"of": "W"}, "V": {"of": "V"}})json"),
                                   options);
  EXPECT_THAT(outcome["W"], Each(1.25));
  EXPECT_THAT(outcome["V"], Each(4));
}

TEST_P(SpikingFaults, ASeedGivesTheSameGraphsAndSpikesOnEveryDevice) {
  const CheckedModel model = read_model(source_file("tests/models/spiking.json"));
  const Outcome here = simulate(model, options);
  const Outcome plain = simulate(model, {{.agents = options.agents, .seed = options.seed},
                                         {.instruction_set = cpu::instruction_sets().back()}});
  for (const char* column :
       {"spikes/unit", "spikes/time", "near/source", "near/target", "late/target"})
    EXPECT_EQ(here[column], plain[column]) << column;
}

TEST(SpikingFault, MemoryStaysFlatOverRepeatedRuns) {
  const auto pages_after = [](int runs) {
    while (runs-- > 0) simulate(read_model("cuba", {{"length", "1 ms"}, {"units", "1000"}}));
    i64 size = 0;
    i64 resident = 0;
    std::ifstream("/proc/self/statm") >> size >> resident;
    return resident;
  };
  const i64 before = pages_after(10);
  EXPECT_LT(pages_after(60) - before, 256);
}

}  // namespace
}  // namespace hebbly::testing
