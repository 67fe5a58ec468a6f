// What large networks rely on: deferred updates, shared weights, many threads and tensor cores.
#include <fmt/format.h>

#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

double relative_difference(const std::vector<double>& a, const std::vector<double>& b) {
  double difference = 0;
  double scale = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    if (std::isnan(a[k]) != std::isnan(b.at(k))) return INFINITY;
    difference = std::fmax(difference, std::abs(a[k] - b[k]));
    scale = std::fmax(scale, std::abs(a[k]));
  }
  return difference / scale;
}

CheckedModel with_step(const std::string& step, const std::string& more = "",
                       const std::vector<Sweep>& sweeps = {}) {
  return model_of(fmt::format(R"json(
    "parameters": {{"gain": 1}},
    "populations": {{"a": {{"size": 600, "state": {{"x": 0, "z": 0}}}}, "b": {{"size": 1100, "state": {{"y": 0}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": "gain * normal() / 25" {}}}}},
    "step": [{}], "protocol": [{{"name": "run", "steps": 70}}],
    "record": {{"y": {{"of": "b.y", "at": "end"}}}})json",
                              more, step),
                  {}, sweeps);
}

TEST(Deferred, EqualsStreamingForRandomRulesThatFactor) {
  for (unsigned seed = 0; seed < random_model_count(100); ++seed) {
    SCOPED_TRACE(random_factoring_model(seed));
    const CheckedModel model = model_of(random_factoring_model(seed));
    RunSettings options{{.agents = 2, .precision = Precision::f64, .schedule = Schedule::streaming},
                        {}};
    const Outcome streamed = simulate(model, options);
    options.schedule = Schedule::deferred;
    const Outcome deferred = simulate(model, options);
    const ScheduleChoice& choice = deferred.report.forecast.description.choices.back();
    ASSERT_EQ(choice.schedule, Schedule::deferred) << choice.reason;
    for (const char* record : {"y", "W", "M"})
      EXPECT_LE(relative_difference(streamed[record], deferred[record]), 1e-9) << record;
  }
}

TEST(Deferred, TakesOnlyInputsThatNoProductFeedsAhead) {
  const auto reason = [](const std::string& input) {
    const CheckedModel model =
        with_step(input + R"(, "b.y = W @ a.x", "W += 1e-4 * post.y * pre.x")");
    return Runner(model, {{.device = DeviceKind::cpu}, {}})
        .forecast()
        .description.choices[0]
        .reason;
  };
  EXPECT_THAT(reason(R"j("a.z += normal() - a.z / 9", "a.x = a.z / norm(a.z)")j"),
              HasSubstr("steps ahead"));
  EXPECT_THAT(reason(R"j({"if": "b.y[0] > 0", "do": ["a.x = normal()"]})j"),
              Not(HasSubstr("steps ahead")));
}

TEST(Deferred, NeedsLittleMoreMemoryThanTheWeights) {
  for (const char* units : {"150", "700", "3000", "6878"}) {
    for (const auto& gpu : {std::shared_ptr<HostDevice>(), std::make_shared<HostDevice>()}) {
      if (gpu) gpu->edit = [](std::string& source) { source.clear(); };
      const Forecast forecast =
          Runner(
              read_model("lateral", {{"units", units}}),
              {{.device = gpu ? DeviceKind::cuda : DeviceKind::cpu, .schedule = Schedule::deferred},
               {.gpu = gpu}})
              .forecast();
      EXPECT_LE(forecast.memory_bytes, 1.3 * 4 * double(forecast.synapses) + (128 << 10)) << units;
    }
  }
}

TEST(OneLargeAgent, HasTheSameBitsOnAnyNumberOfThreads) {
  for (const char* rule : {"W += 1e-4 * post.y * (pre.x - post.y * W)",
                           "W = clip(W + 1e-3 * post.y * pre.x + 1e-3 * normal(), -0.05, 0.05)",
                           "W -= 1e-3 * (row_sum(W^2) * W - cumsum(post.y * W) / 99)"}) {
    const CheckedModel model = with_step(fmt::format(
        R"j("a.x = normal()", "b.y = tanh(W @ a.x + W @ a.z)", "a.z = relu(W.T @ b.y) / 9", "{}")j",
        rule));
    EXPECT_EQ(simulate(model, {.threads = 1})["y"], simulate(model, {.threads = 3})["y"]) << rule;
  }
}

TEST(OneLargeAgent, SumsBlocksOfColumnsAsTheReferenceDoes) {
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 1391, "state": {"x": 0, "z": 0}}, "b": {"size": 467, "state": {"y": 0}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "normal()"}},
    "step": ["a.x = normal() * (uniform() > step / 9)", "a.z = normal()", "b.y = W @ a.x - W @ a.z"],
    "protocol": [{"name": "run", "steps": 4}], "record": {"y": {"of": "b.y"}})json");
  EXPECT_LE(
      compare_with_reference(model, RunOptions{.precision = Precision::f64, .threads = 2}).error,
      1e-12);
  EXPECT_EQ(simulate(model, {.threads = 1})["y"], simulate(model, {.threads = 4})["y"]);
}

// From step `break_step` on, the updates are asymmetric.
std::string make_symmetric_sections(int break_step) {
  return fmt::format(R"json(
    "populations": {{"p": {{"size": 531, "state": {{"x": 0, "y": 0, "z": 0}}}}}},
    "projections": {{"W": {{"from": "p", "to": "p", "weight": "1 / (1 + pre(index) + post(index))"}}}},
    "step": ["p.x = normal() + tanh(p.y)", "p.y = p.y / 2 - W @ p.x + W.T @ p.x / 3",
             "p.z = step < {} ? p.x : p.y", "W -= post(p.x / 64) * pre(p.z / 64)"],
    "protocol": [{{"name": "run", "steps": 70}}], "record": {{"y": {{"of": "p.y", "at": "end"}}}})json",
                     break_step);
}

TEST(SymmetricWeights, AgreeWithStreamingBeforeAndAfterTheyLoseTheirSymmetry) {
  for (const int break_step : {9, 99}) {
    const CheckedModel model = model_of(make_symmetric_sections(break_step));
    RunOptions options{.precision = Precision::f64, .schedule = Schedule::streaming, .threads = 1};
    const std::vector<double> expected = simulate(model, options)["y"];
    options.schedule = Schedule::deferred;
    const std::vector<double> actual = simulate(model, options)["y"];
    EXPECT_LE(relative_difference(expected, actual), 1e-11);
    options.threads = 3;
    EXPECT_EQ(simulate(model, options)["y"], actual);
  }
}

TEST(SymmetricWeights, AreTestedAgainWhenASimulationWritesThem) {
  Simulation simulation(model_of(R"json(
    "populations": {"p": {"size": 512, "state": {"x": 1, "y": 0}}},
    "projections": {"W": {"from": "p", "to": "p", "weight": 1}},
    "step": ["p.x = 1 + step", "p.y = W @ p.x"], "protocol": [{"name": "run", "steps": 2}])json"),
                        {{.out = scratch_file("symmetric.h5"), .device = DeviceKind::cpu}, {}});
  simulation.advance(1);
  std::vector<double> weights = simulation.read("W").values;
  weights[size_t{500} * 512] = 11;
  simulation.write("W", weights);
  simulation.advance(1);
  EXPECT_EQ(simulation.read("p.y").values[0], 2 * 512);
  EXPECT_EQ(simulation.read("p.y").values[500], 2 * 522);
}

constexpr const char* kFixedStep = R"j("a.x = normal()", "b.y = W @ a.x")j";

TEST(SharedWeights, AreStoredOnceAndMultipliedForAllAgentsAtATime) {
  const auto device = std::make_shared<HostDevice>();
  const CheckedModel model = with_step(kFixedStep, R"(, "shared": true)");
  const Outcome on_gpu = simulate(model, {{.agents = 5}, {.gpu = device}});
  const Outcome on_cpu = simulate(model, {.agents = 5});
  for (const Outcome* outcome : {&on_gpu, &on_cpu})
    EXPECT_LT(outcome->report.forecast.memory_bytes, 1.2 * 4 * 600 * 1100);
  ASSERT_EQ(device->products.size(), 70);
  EXPECT_EQ(device->products[0].columns, 5);
  EXPECT_LE(relative_difference(on_gpu["y"], on_cpu["y"]), 1e-5);
}

TEST(SharedWeights, FollowASweptParameter) {
  const Outcome outcome =
      simulate(with_step(kFixedStep, R"(, "shared": true)", {{"gain", {"1", "2"}}}));
  EXPECT_EQ(2 * outcome["y"][0], outcome["y"][1100]);
}

TEST(Tf32, RoundsOnlyWhenAskedFor) {
  const CheckedModel model =
      read_model("feedforward", {{"inputs", "40"}, {"units", "50"}, {"length", "99"}});
  RunSettings options{{.schedule = Schedule::deferred}, {.gpu = std::make_shared<HostDevice>()}};
  EXPECT_LE(compare_with_reference(model, options).error, 1e-5);
  options.precision = Precision::tf32;
  EXPECT_THAT(compare_with_reference(model, options).error,
              ::testing::AllOf(::testing::Gt(1e-5), ::testing::Lt(1e-2)));
}

}  // namespace
}  // namespace hebbly::testing
