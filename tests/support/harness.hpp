// What most tests need: a scratch directory, a model from text, and a run on a chosen target.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "engine/model/read_model.hpp"
#include "engine/run/runner.hpp"
#include "hebbly/hebbly.hpp"

namespace hebbly::testing {

// A new, empty place for a file, in a directory that goes when the tests end.
std::filesystem::path scratch_file(const std::string& name);
std::filesystem::path write_file(const std::string& name, const std::string& content);
std::filesystem::path source_file(const std::string& path);

// `sections` is a model's text without the braces, "format" and, unless it has one, "dt" (1 ms).
std::filesystem::path write_model(const std::string& sections);
CheckedModel model_of(const std::string& sections, const std::vector<Setting>& settings = {},
                      const std::vector<Sweep>& sweeps = {});

struct Outcome {
  Report report;
  Result result;
  std::filesystem::path path;

  [[nodiscard]] std::vector<double> operator[](const std::string& name) const {
    return result.read(name).values;
  }
};

// As the public function, and verifies the plan after each pass.
Report run(const CheckedModel& model, RunSettings options);

// On the CPU, unless the options hold a GPU.
Outcome simulate(const CheckedModel& model, RunSettings options = {});
inline Outcome simulate(const CheckedModel& model, const RunOptions& options) {
  return simulate(model, RunSettings{options, {}});
}

// A batch or a large agent cannot be resident, and then takes the automatic schedule.
RunSettings fit_schedule(const CheckedModel& model, RunSettings options);

// How many damaged inputs a test tries: HEBBLY_FUZZ_RUNS, or 500.
i64 fuzz_runs();

// The message of the UserError that `code` throws.
std::string get_error_message(const std::function<void()>& code);

// The largest difference from the reference interpreter, relative to each record's largest value.
// It is infinite if they disagree on which values are missing, or on when samples are taken.
struct Disagreement {
  double error = 0;
  std::string record;
};
Disagreement compare_with_reference(const CheckedModel& model, const RunSettings& options);
inline Disagreement compare_with_reference(const CheckedModel& model, const RunOptions& options) {
  return compare_with_reference(model, RunSettings{options, {}});
}

struct Target {
  enum class Kind { cpu, host, gpu };
  Kind kind;
  Schedule schedule;
  Precision precision;
};

std::vector<Target> all_targets();
std::string name_of_target(const ::testing::TestParamInfo<Target>& info);

// For a fixture's SetUp. Without a GPU the test is skipped, or fails if HEBBLY_REQUIRE_GPU is 1.
void open_gpu_or_skip(std::shared_ptr<cuda::Device>& gpu);

// One test body for every device, schedule and precision. It skips the GPU if there is none.
class OnEveryTarget : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void expect_agreement(const CheckedModel& model) const;

  RunSettings options;
};

}  // namespace hebbly::testing

#define HEBBLY_ON_EVERY_TARGET(suite) \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::ValuesIn(all_targets()), name_of_target)
