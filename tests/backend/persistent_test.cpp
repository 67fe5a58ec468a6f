// The persistent kernels, and the jobs that build and traverse sparse projections.
#include <regex>

#include "engine/backend/cuda/compiler.hpp"
#include "engine/backend/cuda/launch_report.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

constexpr const char* kSpikingNetwork = R"json(
    "populations": {"a": {"size": 700, "state": {"spike": false, "v": 0}}, "b": {"size": 500, "state": {"spike": false, "v": 0}}},
    "projections": {
      "W": {"from": "a", "to": "b", "weight": "normal()", "delay": "max(uniform(0 ms, 3 ms), dt)", "connect": {"out_degree": 9}},
      "V": {"from": "b", "to": "a", "weight": "normal(1, 2)", "delay": "max(uniform(0 ms, 2 ms), dt)", "connect": {"out_degree": 8}}
    },
    "step": ["a.spike = bernoulli(0.1)", "b.spike = b.v > 1", "a.v += V @ b.spike", "b.v = 0.5 * b.v + W @ a.spike",
             "W += 0.01 * post.spike", {"repeat": 5, "until": "uniform() < 0.5", "do": ["a.v *= 0.9"]}],
    "protocol": [{"name": "run", "steps": 30}],
    "record": {"v": {"of": "a.v", "every": "10 ms"}, "mean": {"of": "mean(W)", "every": "10 ms"}})json";

struct GeneratedCode {
  explicit GeneratedCode(const CheckedModel& model, const ScheduleRequest& request = {})
      : compiled(compile_model(model, {cuda::Limits{}}, {.request = request})),
        program(compiled.plan, compiled.config, compiled.stages) {}

  CompiledPlan compiled;
  cuda::Program program;
};

TEST(Persistent, ResultsDoNotDependOnTheNumberOfPhysicalBlocks) {
  const CheckedModel model = model_of(kSpikingNetwork);
  std::vector<std::vector<double>> results;
  for (const i64 concurrent_blocks : {1, 4, 7}) {
    const auto device = std::make_shared<HostDevice>();
    device->concurrent_blocks = concurrent_blocks;
    const RunSettings options{{.agents = 2, .schedule = Schedule::streaming},
                              {.gpu = device, .segment_seconds = 1e9}};
    results.push_back(simulate(model, options)["v"]);
    EXPECT_LT(device->launches, 10);
    EXPECT_LE(compare_with_reference(model, options).error, 1e-4);
  }
  EXPECT_THAT(results, ::testing::Each(results[0]));
}

TEST(Persistent, TheHostDeviceCatchesAMissingBarrierBetweenBlocks) {
  const auto device = std::make_shared<HostDevice>();
  device->edit = [](std::string& source) {
    const size_t start = source.find(" persistent_table[]");
    const size_t length = source.find(" persistent_calls(") - start;
    source.replace(start, length,
                   std::regex_replace(source.substr(start, length), std::regex("true"), "false"));
  };
  EXPECT_GT(compare_with_reference(model_of(kSpikingNetwork),
                                   {{.schedule = Schedule::streaming}, {.gpu = device}})
                .error,
            1e-4);
}

TEST(Persistent, ADenseNetworkHasItsUnitsUpdatedByManyBlocks) {
  const CheckedModel model =
      read_model("lateral", {{"inputs", "9"}, {"units", "1030"}, {"length", "20"}});
  const RunSettings options{{.schedule = Schedule::deferred},
                            {.gpu = std::make_shared<HostDevice>()}};
  const Outcome on_gpu = simulate(model, options);
  EXPECT_THAT(on_gpu.report.forecast.description.source,
              ::testing::HasSubstr("Partitioned<Threads, 1030"));
  EXPECT_THAT(on_gpu["rates"],
              ::testing::Pointwise(::testing::DoubleNear(1e-4),
                                   simulate(model, {.precision = Precision::f64})["rates"]));
}

TEST(Persistent, LargeModelsTakeFewLaunchesPerStep) {
  const auto count_launches = [](const CheckedModel& model) {
    return cuda::count_launches_per_step(GeneratedCode(model).program);
  };
  for (const char* name : {"microcircuit", "vogels-2011", "feedforward", "reactivation"})
    EXPECT_LT(count_launches(read_model(name)), 0.1) << name;
  EXPECT_LT(count_launches(read_model("lateral", {{"inputs", "1024"}, {"units", "4096"}})), 0.1);
  EXPECT_LT(count_launches(read_model("lateral", {{"inputs", "300"}, {"units", "900"}})), 0.1);
  EXPECT_LE(count_launches(read_model("l5-conditioning")), 20);
  EXPECT_LE(count_launches(model_around_rule("backpropagation", 256, {}).get_checked()), 20);
}

TEST(Persistent, IsNotUsedUnderAWatchdogOrWithoutCooperativeLaunches) {
  const CheckedModel model = read_model("microcircuit");
  EXPECT_TRUE(compile_model(model, {cuda::Limits{}}).config.persistent);
  EXPECT_FALSE(compile_model(model, {cuda::Limits{.has_watchdog = true}}).config.persistent);
  EXPECT_FALSE(
      compile_model(model, {cuda::Limits{.has_cooperative_launch = false}}).config.persistent);
}

// The sizes are not multiples of a tile, and one product is deeper than a panel.
TEST(Persistent, SmallProductsAgreeWithCublas) {
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 70, "state": {"x": 0, "e": 0}}, "b": {"size": 131, "state": {"y": 0}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "normal() / 8"}},
    "step": ["a.x = normal()", "b.y = tanh(W @ a.x)", "a.e = a.x - W.T @ b.y", "W += 0.01 * batch_mean(post.y * pre.e)"],
    "protocol": [{"name": "run", "steps": 3, "batch": 67}], "record": {"W": {"of": "W", "at": "end"}})json");
  for (const bool prefers_blas : {false, true}) {
    const auto device = std::make_shared<HostDevice>();
    EXPECT_LE(
        compare_with_reference(model, {{.precision = Precision::f64},
                                       {.gpu = device, .request = {.prefers_blas = prefers_blas}}})
            .error,
        1e-11);
    EXPECT_EQ(device->products.empty(), !prefers_blas);
  }
}

// The matrices span several tiles, and the last chunk is incomplete.
TEST(Persistent, TheProductsOfAShortChunkAgreeWithCublas) {
  const CheckedModel model =
      read_model("lateral", {{"inputs", "70"}, {"units", "131"}, {"length", "21"}});
  for (const bool prefers_blas : {false, true}) {
    const auto device = std::make_shared<HostDevice>();
    const RunSettings options{
        {.precision = Precision::f64, .schedule = Schedule::deferred},
        {.gpu = device, .request = {.prefers_blas = prefers_blas, .chunk_steps = 8}}};
    EXPECT_LE(compare_with_reference(model, options).error, 1e-11);
    EXPECT_EQ(device->products.empty(), !prefers_blas);
  }
}

TEST(Persistent, ASmallNetworkWithBatchesHasOneBlockForEachAgent) {
  const CheckedModel model = read_model("l5-conditioning");
  const auto count_blocks = [](const CheckedModel& counted, const ScheduleRequest& request) {
    return GeneratedCode(counted, request)
        .program.staged.persistent_kernels.front()
        .blocks_per_agent;
  };
  EXPECT_EQ(count_blocks(model, {}), 1);
  EXPECT_GT(count_blocks(model, {.allows_serial_blocks = false}), 1);
  EXPECT_GT(count_blocks(model_around_rule("backpropagation", 256, {}).get_checked(), {}), 1);
}

TEST(Persistent, OnlyAKernelWithManyStagesHasThemCompiledSeparately) {
  const auto is_separate = [](const char* name, const ScheduleRequest& request) {
    return GeneratedCode(read_model(name), request)
        .program.source.contains(cuda::kSeparateCompilationMark);
  };
  EXPECT_TRUE(is_separate("l5-conditioning", {}));
  EXPECT_FALSE(is_separate("l5-conditioning", {.compiles_jointly = true}));
  for (const char* name : {"microcircuit", "vogels-2011", "reactivation", "lateral"})
    EXPECT_FALSE(is_separate(name, {})) << name;
}

// The initial values of V depend on those of U, and the matrices differ in size and padding.
TEST(Persistent, IndependentSweepsShareTheirCodeAndAgreeWithTheReference) {
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 70, "state": {"x": 0}}, "b": {"size": 66, "state": {"y": 0}}},
    "projections": {"S": {"from": "a", "to": "b", "weight": "normal()"}, "T": {"from": "b", "to": "a", "weight": "normal()"},
                    "U": {"from": "a", "to": "b", "weight": "normal()"}, "V": {"from": "a", "to": "b", "weight": "2 * U"},
                    "W": {"from": "a", "to": "b", "weight": "normal()"}},
    "step": ["a.x = normal() + T @ b.y / 100", "b.y = tanh(S @ a.x + V @ a.x - W @ a.x)"],
    "protocol": [{"name": "run", "steps": 2}], "record": {"y": {"of": "b.y"}})json");
  const RunSettings options{{.precision = Precision::f64, .schedule = Schedule::streaming},
                            {.gpu = std::make_shared<HostDevice>()}};
  EXPECT_LE(compare_with_reference(model, options).error, 1e-11);
  const std::string source = GeneratedCode(model, {Schedule::streaming}).program.source;
  // One function for S, T and W, one for U and V, and one for the step.
  EXPECT_EQ(std::ranges::distance(std::views::split(source, std::string_view("normal_at"))) - 1, 3);
}

TEST(Persistent, ProjectionsOfOneFormShareTheirCode) {
  const std::string source = GeneratedCode(read_model("microcircuit")).program.source;
  const std::regex traversal("each_(candidate|listed|from_sources)");
  EXPECT_LT(std::distance(std::sregex_iterator(source.begin(), source.end(), traversal), {}), 25);
}

TEST(Persistent, AScalarThatOnlyItsOwnStageReadsIsNotStored) {
  const auto generate_source = [](const std::string& scalar) {
    const CheckedModel model = model_of(R"json("parameters": {"rate": 2},
      "populations": {"a": {"size": 9, "state": {"x": 0}}}, "protocol": [{"name": "run", "steps": 3}],
      "step": ["a.x += sin()json" + scalar +
                                        ")\"]");
    return GeneratedCode(model, {Schedule::streaming}).program.source;
  };
  const auto is_stored = ::testing::ContainsRegex(R"(\) = temporary_v[0-9]+;)");
  EXPECT_THAT(generate_source("step"), ::testing::HasSubstr(" = double(op::sin("));
  EXPECT_THAT(generate_source("step"), ::testing::Not(is_stored));
  EXPECT_THAT(generate_source("rate"), is_stored);  // by the prologue
}

// Rows of every length up to a few warps, in random order and with repeated targets.
TEST(Persistent, BuildsTheSameGraphAsTheCpu) {
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 300, "state": {"x": 0}}, "b": {"size": 90, "state": {"y": 0}}},
    "projections": {"W": {"from": "a", "to": "b", "weight": "100 * pre(index) + post(index)", "connect": {"total": 9000, "multiple": true},
                          "delay": "uniform() < pre(index) / 300 ? 1 ms : 2 ms"},
                    "V": {"from": "b", "to": "a", "weight": "1000 * pre(index) + post(index)", "connect": {"out_degree": 131}}},
    "step": ["b.y = W @ a.x"], "protocol": [{"name": "run", "steps": 1}],
    "record": {"W": {"of": "W", "at": "end"}, "V": {"of": "V", "at": "end"}})json");
  const Outcome on_gpu =
      simulate(model, {{.schedule = Schedule::streaming}, {.gpu = std::make_shared<HostDevice>()}});
  const Outcome on_cpu = simulate(model);
  for (const char* name : {"W", "W/target", "V", "V/target"})
    EXPECT_EQ(on_gpu[name], on_cpu[name]) << name;
}

}  // namespace
}  // namespace hebbly::testing
