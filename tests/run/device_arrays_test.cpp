// Tables and records of a compiled model that stay in device memory.
#include <cmath>
#include <cstring>
#include <random>

#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"

namespace hebbly::testing {
namespace {

constexpr i64 kSignalRows = 1500;

// Trials differ in length, agent 1 fails midway, and a shared projection reads a table.
constexpr const char* kDeviceArrayModel = R"json(
  "data": {
    "signal": {"unit": "mV"},
    "cube": [[[1, 2, 3], [4, 5, 6]], [[-1, 0, 1], [2, -2, 0.5]]],
    "common": [[1, 2, 3], [4, 5, 6]]
  },
  "populations": {"a": {"size": 3, "state": {"x": 0, "spike": false}}, "b": {"size": 2, "state": {"y": 0}}},
  "projections": {
    "W": {"from": "a", "to": "b", "weight": "cube[agent % 2]"},
    "S": {"from": "a", "to": "b", "weight": "common", "shared": true}
  },
  "step": ["a.x = signal[step] / 1 mV + cube[step % 2, 1] + log(agent != 1 or step < 9)",
           "b.y = W @ a.x + S @ a.x"],
  "protocol": [{"name": "trial", "repeat": 3, "steps": "4 + trial"}, {"name": "rest", "steps": 1100}],
  "record": {
    "y": {"of": "b.y"},
    "by_trial": {"of": "a.x", "during": "trial", "by": "trial"},
    "total": {"of": "sum(b.y)", "at": "end"},
    "weights": {"of": "W", "at": "end"},
    "crossings": {"of": "a.spike"}
  })json";

class DeviceArraysFixture : public ::testing::Test {
 protected:
  static Array make_random_array(const std::vector<i64>& shape, u64 seed, double scale = 1) {
    Array array{.shape = shape};
    std::mt19937_64 random(seed);
    array.values.resize(std::ranges::fold_left(shape, 1LL, std::multiplies()));
    for (double& value : array.values)
      value = float(scale * std::uniform_real_distribution(-1.0, 1.0)(random));
    return array;
  }

  [[nodiscard]] DeviceArray upload(const Array& array, bool is_f64) const {
    const std::vector<float> narrow(array.values.begin(), array.values.end());
    const auto bytes =
        is_f64 ? std::as_bytes(std::span(array.values)) : std::as_bytes(std::span(narrow));
    const std::shared_ptr<char> memory = gpu->allocate(std::ssize(bytes));
    gpu->upload({memory.get(), std::ssize(bytes)}, bytes.data());
    return {memory, array.shape, is_f64};
  }

  [[nodiscard]] std::vector<double> download(const DeviceArray& array) const {
    const auto read = [&]<class Value>(std::vector<Value> values) {
      values.resize(std::ranges::fold_left(array.shape, 1LL, std::multiplies()));
      gpu->download(values.data(),
                    {static_cast<char*>(array.values.get()), i64(std::span(values).size_bytes())});
      return std::vector<double>(values.begin(), values.end());
    };
    return array.is_f64 ? read(std::vector<double>()) : read(std::vector<float>());
  }

  [[nodiscard]] CompiledRun compile(i64 memory_limit = 0) const {
    const Source source = open_model(write_model(kDeviceArrayModel))
                              .with_array("signal", make_random_array({kSignalRows, 3}, 0));
    RunOptions options{.agents = 3, .device = DeviceKind::cuda};
    options.memory_limit = memory_limit;
    return {RunInternals{.gpu = gpu}, source, options};
  }

  // Both arrays of each pair must give the same records, through `run` and `run_on_device`.
  void expect_equal_runs(CompiledRun& on_host, CompiledRun& on_device,
                         const std::map<std::string, Array>& data, bool is_f64) const {
    RunInputs inputs;
    for (const auto& [name, array] : data) inputs.device_data[name] = upload(array, is_f64);
    const Result expected(on_host.run({.data = data}).result);
    const DeviceOutput output =
        on_device.run_on_device({"y", "by_trial", "total", "weights"}, inputs);
    ASSERT_EQ(output.records.size(), 4);
    EXPECT_EQ(output.report.faults.size(), 1);
    const Result downloaded(on_device.run(inputs).result);
    for (const auto& [name, array] : output.records) {
      const auto equals_expected =
          ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), expected.read(name).values);
      EXPECT_EQ(array.shape, expected.read(name).shape) << name;
      EXPECT_TRUE(::testing::Value(download(array), equals_expected)) << name;
      EXPECT_TRUE(::testing::Value(downloaded.read(name).values, equals_expected)) << name;
    }
    EXPECT_EQ(on_device.get_plan_count(), on_host.get_plan_count());
  }

  void expect_device_arrays_to_equal_host_arrays() const {
    CompiledRun on_host = compile();
    CompiledRun on_device = compile();
    const auto expect_equal = [&](const std::map<std::string, Array>& data, bool is_f64) {
      expect_equal_runs(on_host, on_device, data, is_f64);
    };
    expect_equal({{"signal", make_random_array({kSignalRows, 3}, 1)}}, false);
    expect_equal({{"cube", make_random_array({2, 2, 3}, 2)}}, true);
    expect_equal({{"common", {.shape = {2, 3}, .values = {6, 5, 4, 3, 2, 1}}},
                  {"signal", make_random_array({kSignalRows, 3}, 3)}},
                 true);
    expect_equal({}, false);
    EXPECT_EQ(on_device.get_plan_count(), 1);
    expect_equal({{"signal", make_random_array({kSignalRows, 3}, 4, 10)}}, false);
    expect_equal({{"signal", make_random_array({kSignalRows + 1, 3}, 5)}}, false);
    EXPECT_EQ(on_device.get_plan_count(), 3);
    expect_equal({}, false);
  }

  std::shared_ptr<cuda::Device> gpu = std::make_shared<HostDevice>();
};

TEST_F(DeviceArraysFixture, GiveTheRecordsOfHostArrays) {
  expect_device_arrays_to_equal_host_arrays();
}

TEST_F(DeviceArraysFixture, FillTheRowsOfEachWave) {
  CompiledRun on_host = compile();
  CompiledRun in_waves = compile(21000);
  ASSERT_GT(in_waves.run().report.forecast.waves, 1);
  expect_equal_runs(on_host, in_waves, {{"signal", make_random_array({kSignalRows, 3}, 1)}}, false);
}

TEST_F(DeviceArraysFixture, RefuseInvalidInputs) {
  using ::testing::HasSubstr;
  CompiledRun compiled = compile();
  const auto get_error = [&](const std::string& record, const RunInputs& inputs) {
    return get_error_message([&] { std::ignore = compiled.run_on_device({record}, inputs); });
  };
  Array signal = make_random_array({kSignalRows, 3}, 1);
  DeviceArray array = upload(signal, false);
  EXPECT_THAT(get_error("crossings", {}), HasSubstr("a list of events"));
  EXPECT_THAT(get_error("totl", {}), HasSubstr("total"));
  EXPECT_THAT(get_error("y", {.device_data = {{"signl", array}}}), HasSubstr("no given table"));
  EXPECT_THAT(get_error("y", {.data = {{"signal", signal}}, .device_data = {{"signal", array}}}),
              HasSubstr("both on the host and on the GPU"));
  array.gpu_index = 1;
  EXPECT_THAT(get_error("y", {.device_data = {{"signal", array}}}), HasSubstr("is on GPU 1"));
  for (const double invalid : {double(NAN), HUGE_VAL, -HUGE_VAL}) {
    signal.values.back() = invalid;
    EXPECT_THAT(get_error("y", {.device_data = {{"signal", upload(signal, true)}}}),
                HasSubstr("row 1499"));
  }
  EXPECT_EQ(compiled.get_plan_count(), 1);
}

class RealGpuDeviceArrays : public DeviceArraysFixture {
  void SetUp() override { open_gpu_or_skip(gpu); }
};

TEST_F(RealGpuDeviceArrays, GiveTheRecordsOfHostArrays) {
  expect_device_arrays_to_equal_host_arrays();
}

}  // namespace
}  // namespace hebbly::testing
