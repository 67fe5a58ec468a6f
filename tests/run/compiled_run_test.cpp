// Repeated runs of one plan into memory, on the CPU and on the host's imitation of a GPU.
#include "engine/io/memory_writer.hpp"
#include "engine/run/job.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

// It has a shared graph, which only the first wave builds, and a slice of a table as its weights.
constexpr const char* kRepeatedModel = R"json(
  "parameters": {"gain": 1},
  "data": {"cube": [[[1, 2, 3], [4, 5, 6]], [[-1, 0, 1], [2, -2, 0.5]]]},
  "populations": {"a": {"size": 3, "state": {"x": 0}}, "b": {"size": 2, "state": {"y": 0}}},
  "projections": {
    "W": {"from": "a", "to": "b", "weight": "cube[agent % 2]"},
    "S": {"from": "a", "to": "b", "connect": {"in_degree": 2}, "weight": "uniform()", "shared": true}
  },
  "step": ["a.x = gain * normal() + cube[step % 2, 1]", "b.y = W @ a.x + S @ a.x"],
  "protocol": [{"name": "run", "steps": 4}],
  "record": {"y": {"of": "b.y"}})json";

void expect_repeated_runs_to_equal_separate_ones(const std::shared_ptr<cuda::Device>& gpu) {
  RunSettings options{{.agents = 2, .seed = 3, .device = gpu ? DeviceKind::cuda : DeviceKind::cpu},
                      {.gpu = gpu}};
  const auto load_conditions = [](const std::vector<double>& gains) {
    Sweep column{"gain", {}, true};
    for (const double gain : gains) column.values.push_back(std::to_string(gain));
    return model_of(kRepeatedModel, {}, {column});
  };
  EXPECT_LE(compare_with_reference(load_conditions({1}), options).error, 1e-5);
  Runner runner(load_conditions({0, 4}), options);
  for (const std::vector<double>& gains :
       {std::vector{1.0, 2.5, 4.0}, {0.5}, {3.0, 2.0, 1.0, 0.0}}) {
    Job& job = runner.acquire_job();
    job.replace_conditions({{"gain", gains}}, options.agents);
    const auto content = std::make_shared<MemoryResult>();
    MemoryWriter writer(*content);
    ASSERT_TRUE(execute_in_memory(job, writer, {}).ok());
    EXPECT_EQ(Result(content).read("y").values, simulate(load_conditions(gains), options)["y"]);
  }
}

TEST(CompiledRun, EqualsSeparateRunsOnTheCpu) {
  expect_repeated_runs_to_equal_separate_ones(nullptr);
}

TEST(CompiledRun, EqualsSeparateRunsOnTheHostDevice) {
  expect_repeated_runs_to_equal_separate_ones(std::make_shared<HostDevice>());
}

TEST(CompiledRun, ItsResultInMemoryReadsAsItsSavedFile) {
  CompiledRun compiled(open_model(write_model(kRepeatedModel)),
                       {.agents = 3, .device = DeviceKind::cpu});
  const auto content = compiled.run({.conditions = {{"gain", {1, 2}}}}).result;
  const std::filesystem::path path = scratch_file("saved.h5");
  content->save(path);
  const Result memory(content);
  const Result file(path);
  EXPECT_EQ(memory.list_members("y"), file.list_members("y"));
  EXPECT_EQ(memory.describe("y").axes, file.describe("y").axes);
  EXPECT_EQ(memory.text("status"), file.text("status"));
  EXPECT_EQ(memory.number("agents"), file.number("agents"));
  for (const std::vector<i64>& count : {std::vector<i64>{2, 3, 1}, {5, 1, 2}, {1, 3, 2}}) {
    const std::vector<i64> start{1, 1, 2 - count[2]};
    EXPECT_EQ(memory.read("y", start, count).values, file.read("y", start, count).values);
  }
  EXPECT_THROW(std::ignore = memory.read("y", {5, 0, 0}, {2, 1, 1}), std::out_of_range);
}

}  // namespace
}  // namespace hebbly::testing
