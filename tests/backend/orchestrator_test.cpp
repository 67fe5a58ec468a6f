// What the orchestrator launches, and that the host Device would notice if the kernels were wrong.
#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Orchestrator : public ::testing::Test {
 protected:
  std::shared_ptr<HostDevice> device = std::make_shared<HostDevice>();
  RunSettings options{
      {}, {.gpu = device, .segment_seconds = 1e9}};  // or a slow machine would launch more
  CheckedModel lateral = read_model("lateral", {{"length", "40"}});

  // Plants a bug in the resident kernel's step.
  bool is_caught(const std::string& right, const std::string& wrong) {
    device->edit = [&](std::string& source) {
      source.replace(source.find(right, source.find("for (int turn")), right.size(), wrong);
    };
    try {
      return compare_with_reference(lateral, options).error > 1e-4;
    } catch (const std::logic_error& error) {
      return std::string(error.what()).starts_with("threads diverge");
    }
  }
};

size_t count_of(std::string_view text, std::string_view word) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1))
    ++count;
  return count;
}

TEST_F(Orchestrator, LateralIsResidentWithOneBarrierAndOneReductionAStep) {
  const std::string source = Runner(lateral, options).forecast().description.source;
  EXPECT_THAT(source,
              HasSubstr("ResidentTile<ByRow<Threads, 16, 128>, ByColumn<Threads, 16, 128>"));
  // From after the draws made ahead, up to the record's branch that every 256th step takes.
  const size_t first = source.find("int site", source.find("for (int turn"));
  const std::string step = source.substr(
      first, source.rfind("if (temporary", source.find("publish_total", first)) - first);
  EXPECT_EQ(count_of(step, "__syncthreads"), 1);
  EXPECT_EQ(count_of(step, "::reduce<"), 1);
  EXPECT_EQ(count_of(step, "agent."), 0) << "device memory is touched";
}

TEST_F(Orchestrator, StreamingReadsEachWeightOnceAStepAndReplaysAGraph) {
  options.schedule = Schedule::streaming;
  options.request.allows_persistent = false;
  const std::string source = simulate(lateral, options).report.forecast.description.source;
  EXPECT_EQ(count_of(source, "tile.template load<"), 2 + 2 + 1)
      << "the product, the weight check, and W's initial values";
  EXPECT_EQ(count_of(source, ">= 8) tile.template store<"), 2);
  EXPECT_GT(device->replays, 0);
  EXPECT_LT(device->launches, 4 * 40);
}

TEST_F(Orchestrator, AutoPlansAgainAndSaysSoIfTheResidentKernelSpills) {
  device->usage = {255, 16};
  const Description description = simulate(lateral, options).report.forecast.description;
  EXPECT_NE(description.schedule, Schedule::resident);
  EXPECT_THAT(description.notes, ElementsAre(HasSubstr("so it is not used")));
}

TEST_F(Orchestrator, AnAgentThatDoesNotFitIsDeferredUnlessResidentIsForced) {
  const CheckedModel large = read_model("lateral", {{"units", "3000"}});
  EXPECT_EQ(Runner(large, options).forecast().description.schedule, Schedule::deferred);
  options.schedule = Schedule::resident;
  EXPECT_THAT(get_error_message([&] { simulate(large, options); }), HasSubstr("does not fit"));
}

TEST_F(Orchestrator, ALargerAgentTakesAClusterAndThenItsSharedMemory) {
  for (const auto& [inputs, units, location] :
       {std::tuple{"70", "330", "the registers of a cluster"},
        {"175", "700", "the registers and shared memory of a cluster of 8"}}) {
    const CheckedModel model =
        read_model("lateral", {{"inputs", inputs}, {"units", units}, {"length", "40"}});
    EXPECT_THAT(Runner(model, options).forecast().description.choices.at(0).reason,
                HasSubstr(location));
    EXPECT_LE(compare_with_reference(model, options).error, 1e-4);
  }
}

TEST_F(Orchestrator, AGpuWithoutClustersTakesTheNextBestSchedule) {
  options.gpu = std::make_shared<HostDevice>(cuda::Limits{99 << 10, 1});
  const CheckedModel model =
      read_model("lateral", {{"inputs", "128"}, {"units", "512"}, {"length", "40"}});
  EXPECT_EQ(Runner(model, options).forecast().description.schedule, Schedule::deferred);
  EXPECT_LE(compare_with_reference(model, options).error, 1e-4);
}

TEST_F(Orchestrator, TheHostDeviceCatchesPlantedBugs) {
  EXPECT_FALSE(is_caught("exchange.flip();", "exchange.flip();"));
  EXPECT_TRUE(is_caught("exchange.flip();", "")) << "one buffer in place of two";
  EXPECT_TRUE(is_caught("__syncthreads();\n        ByColumn", "ByColumn"))
      << "no barrier before the fetch";
  EXPECT_TRUE(is_caught("ByRow<Threads, 16, 128>::publish(",
                        "if (turn > 0) ByRow<Threads, 16, 128>::publish("))
      << "unwritten shared memory";
  EXPECT_TRUE(is_caught("__syncthreads();", "if (threadIdx.x < 64) __syncthreads();"))
      << "a divergent barrier";
  EXPECT_TRUE(is_caught("ByRow<Threads, 16, 128>::broadcast(",
                        "if (threadIdx.x % 2) ByRow<Threads, 16, 128>::broadcast("))
      << "a partial shuffle";
}

TEST_F(Orchestrator, TheHostDeviceCatchesPlantedBugsInACluster) {
  lateral = read_model("lateral", {{"inputs", "70"}, {"units", "330"}, {"length", "40"}});
  const std::string barrier = "__cluster_barrier_arrive(); __cluster_barrier_wait();";
  EXPECT_FALSE(is_caught(barrier, barrier));
  EXPECT_TRUE(is_caught(barrier, "__syncthreads();")) << "only the block waits";
  EXPECT_TRUE(is_caught("exchange.flip();", "")) << "one buffer in place of two";
}

TEST_F(Orchestrator, TheHostDeviceEnforcesLaunchLimits) {
  EXPECT_THROW(device->launch({nullptr, 1, 1056, 0, {}}), std::logic_error);
  EXPECT_THROW(device->launch({nullptr, 1U << 31, 32, 0, {}}), std::logic_error);
  EXPECT_THROW(device->launch({nullptr, 1, 32, 228 * 1024, {}}), std::logic_error);
  EXPECT_THROW(device->launch({nullptr, 16, 32, 0, {}, 16}), std::logic_error);
}

}  // namespace
}  // namespace hebbly::testing
