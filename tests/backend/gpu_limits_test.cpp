// GPUs unlike an H100, on the host Device, and the use of a real GPU from several threads.
#include <future>

#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

const cuda::Limits kDesktopGpu{.shared_bytes = 99 << 10,
                               .cluster_blocks = 1,
                               .multiprocessor_count = 1,
                               .float64_slowdown = 64,
                               .has_watchdog = true};

TEST(DesktopGpu, AgreesWithTheReferenceInShortLaunches) {
  const RunSettings options{{.agents = 5}, {.gpu = std::make_shared<HostDevice>(kDesktopGpu)}};
  for (const CheckedModel& model :
       {read_model("lateral", {{"inputs", "5"}, {"units", "9"}, {"length", "700"}}),
        read_model(source_file("tests/models/protocol.json"))}) {
    const auto [error, record] = compare_with_reference(model, options);
    EXPECT_LE(error, 1e-4) << record;
  }
}

TEST(DesktopGpu, AStepOfAFloat32ModelHasNoFloat64Arithmetic) {
  const auto device = std::make_shared<HostDevice>(kDesktopGpu);
  device->edit = [](std::string& source) { source.clear(); };
  const std::string source =
      Runner(read_model("lateral"), {{}, {.gpu = device}}).forecast().description.source;
  // From the top of the step loop to the branch that takes a sample on every 256th step.
  const size_t start = source.find("for (int turn");
  const size_t end = source.rfind("if (temporary", source.find("publish_total", start));
  const std::string step = source.substr(start, end - start);
  EXPECT_THAT(step, ::testing::HasSubstr("op::relu"));
  EXPECT_THAT(step, ::testing::Not(::testing::HasSubstr("double")));
}

// A plain float32 sum of these 100,000 terms is off by 1e-4.
TEST(DesktopGpu, ACompensatedMeanKeepsItsPrecision) {
  const CheckedModel model = model_of(R"json(
    "populations": {"p": {"size": 1, "state": {"x": 0.1}}},
    "step": ["p.x *= 1"], "protocol": [{"name": "run", "steps": 100000}],
    "record": {"x": {"of": "p.x", "at": "end", "mean": true}})json");
  const Outcome outcome = simulate(model, {{}, {.gpu = std::make_shared<HostDevice>(kDesktopGpu)}});
  EXPECT_NEAR(outcome["x"][0], 0.1F, 1e-9);
}

// The report is compared with the launches that 256 more steps add to a run.
TEST(LaunchReport, CountsWhatTheDeviceReceives) {
  for (const Schedule schedule : {Schedule::streaming, Schedule::deferred, Schedule::resident}) {
    std::vector<double> launch_counts;
    double reported = 0;
    for (const char* length : {"256", "512"}) {
      const auto device = std::make_shared<HostDevice>();
      const CheckedModel model =
          read_model("feedforward", {{"inputs", "9"}, {"units", "5"}, {"length", length}});
      reported = simulate(model, {{.schedule = schedule}, {.gpu = device, .segment_seconds = 1e9}})
                     .report.forecast.description.launches_per_step;
      launch_counts.push_back(double(device->launches + std::ssize(device->products)));
    }
    EXPECT_NEAR(reported, (launch_counts[1] - launch_counts[0]) / 256, 0.03) << name_of(schedule);
  }
}

class RealGpu : public ::testing::Test {
 protected:
  void SetUp() override { open_gpu_or_skip(gpu); }

  std::shared_ptr<cuda::Device> gpu;
};

TEST_F(RealGpu, RunsOnAnotherThreadThanTheOneThatOpenedIt) {
  const CheckedModel model = read_model("lateral", {{"length", "200"}});
  for (const Schedule schedule : {Schedule::streaming, Schedule::deferred, Schedule::resident}) {
    auto result = std::async(std::launch::async, [&] {
      return compare_with_reference(model, {{.schedule = schedule}, {.gpu = gpu}});
    });
    EXPECT_LE(result.get().error, 1e-4) << name_of(schedule);
  }
}

}  // namespace
}  // namespace hebbly::testing
