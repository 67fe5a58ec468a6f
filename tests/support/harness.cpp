#include "tests/support/harness.hpp"

#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "engine/machine.hpp"
#include "engine/plan/verify.hpp"
#include "tests/support/host_device.hpp"
#include "tests/support/reference.hpp"

namespace hebbly::testing {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxCachedReferences = 32;

struct Scratch : ScratchDirectory {
  Scratch() {
    setenv("HEBBLY_CACHE", (path / "cache").c_str(), 1);
    setenv("RC_PARAMS", "seed=1", 0);
  }
};

const Scratch kScratch;

double error_of(const Array& found, const Array& times,
                const std::vector<std::vector<Sample>>& agents, double dt) {
  const i64 bins = times.shape.back();
  const i64 per_agent = std::ssize(found.values) / std::ssize(agents);
  Values expected(found.values.size(), NAN);
  for (i64 agent = 0; agent < std::ssize(agents); ++agent) {
    for (const Sample& sample : agents[agent]) {
      const i64 position = sample.trial * bins + sample.bin;
      if (dt > 0 && !(std::abs(times.values.at(position) - double(sample.step) * dt) < 1e-9))
        return INFINITY;
      for (i64 k = 0; k < std::ssize(sample.values); ++k)
        expected.at(agent * per_agent + position * std::ssize(sample.values) + k) =
            sample.values[k];
    }
  }
  double error = 0;
  double scale = 1e-300;
  for (size_t k = 0; k < expected.size(); ++k) {
    // An infinite value would make the scale infinite, and so hide every error.
    if (std::isnan(expected[k]) != std::isnan(found.values[k]) || std::isinf(expected[k]))
      return INFINITY;
    error = std::fmax(error, std::abs(expected[k] - found.values[k]));
    scale = std::fmax(scale, std::abs(expected[k]));
  }
  return error / scale;
}

bool has_same_events(const Result& result, const Record& record,
                     const std::vector<std::vector<Sample>>& agents, const CheckedModel& model) {
  std::multiset<std::array<double, 4>> expected;
  for (size_t agent = 0; agent < agents.size(); ++agent) {
    for (const Sample& sample : agents[agent]) {
      for (size_t k = 0; k < sample.values.size(); ++k) {
        if (sample.values[k] == 1)
          expected.insert({double(agent), model.time_of(sample.step), double(record.first_unit + k),
                           double(sample.trial)});
      }
    }
  }
  std::array<Values, 4> columns;
  for (size_t k = 0; k < (record.by == kNoPhase ? 3 : 4); ++k)
    columns.at(k) =
        result.read(record.name + std::array{"/agent", "/time", "/unit", "/trial"}.at(k)).values;
  columns[3].resize(columns[0].size());
  std::multiset<std::array<double, 4>> found;
  for (size_t k = 0; k < columns[0].size(); ++k)
    found.insert({columns[0][k], columns[1][k], columns[2][k], columns[3][k]});
  return found == expected && !found.empty();
}

}  // namespace

fs::path scratch_file(const std::string& name) {
  fs::remove_all(kScratch.path / name);
  return kScratch.path / name;
}

fs::path write_file(const std::string& name, const std::string& content) {
  fs::path path = scratch_file(name);
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

fs::path source_file(const std::string& path) {
  const char* relocated = std::getenv("HEBBLY_SOURCE_DIR");
  return fs::path(relocated != nullptr ? relocated : HEBBLY_SOURCE_DIR) / path;
}

fs::path write_model(const std::string& sections) {
  const bool has_dt = sections.contains("\"dt\":");
  return write_file("model.json", fmt::format(R"({{"format": 1, {} {}}})",
                                              has_dt ? "" : R"("dt": "1 ms",)", sections));
}

CheckedModel model_of(const std::string& sections, const std::vector<Setting>& settings,
                      const std::vector<Sweep>& sweeps) {
  return read_model(write_model(sections), settings, sweeps);
}

Report run(const CheckedModel& model, RunSettings options) {
  options.after_pass = [](std::string_view /*pass_name*/, const Plan& plan) { verify_plan(plan); };
  check_output(model, options);
  return Runner(model, options).execute();
}

Outcome simulate(const CheckedModel& model, RunSettings options) {
  static int count = 0;
  options.out = scratch_file(fmt::format("result{}.h5", count++));
  if (options.gpus.empty()) options.device = options.gpu ? DeviceKind::cuda : DeviceKind::cpu;
  Report report = run(model, options);
  return {std::move(report), Result(options.out), options.out};
}

RunSettings fit_schedule(const CheckedModel& model, RunSettings options) {
  if (options.schedule == Schedule::resident && options.gpu &&
      get_error_message([&] { Runner(model, options); }).contains("does not fit"))
    options.schedule = Schedule::automatic;
  return options;
}

i64 fuzz_runs() {
  const char* runs = std::getenv("HEBBLY_FUZZ_RUNS");
  return runs != nullptr ? std::stoll(runs) : 500;
}

std::string get_error_message(const std::function<void()>& code) {
  try {
    code();
  } catch (const UserError& error) {
    return error.what();
  }
  return "(nothing was refused)";
}

Disagreement compare_with_reference(const CheckedModel& model, const RunSettings& options) {
  const auto [report, result, result_path] = simulate(model, options);
  if (!report.faults.empty()) return {INFINITY, report.faults[0].message};
  fs::remove(result_path);
  // Every target is compared with the same run of the reference.
  static std::map<std::string, std::vector<std::vector<Sample>>> references;
  if (references.size() > kMaxCachedReferences) references.clear();
  Disagreement worst;
  for (size_t number = 0; number < model.records.size(); ++number) {
    if (model.records[number].is_auxiliary) continue;
    std::vector<std::vector<Sample>> agents;
    for (i64 agent = 0; agent < options.agents; ++agent) {
      const std::string key = fmt::format("{} {} {}", options.seed, agent, model.resolved);
      if (!references.contains(key)) references[key] = run_reference(model, options.seed, agent);
      agents.push_back(references[key][number]);
    }
    const Record& record = model.records[number];
    const double error =
        record.lists_events ? (has_same_events(result, record, agents, model) ? 0 : INFINITY)
        : record.labels >= 0
            ? error_of(result.read(model.records[record.labels].name + "/" + record.name),
                       {{}, {1}, {}}, agents, 0)
            : error_of(result.read(record.name), result.read(record.name + "/time"), agents,
                       model.dt);
    if (error >= worst.error) worst = {error, record.name};
  }
  return worst;
}

std::vector<Target> all_targets() {
  std::vector<Target> targets;
  for (const auto kind : {Target::Kind::cpu, Target::Kind::host, Target::Kind::gpu}) {
    for (const Schedule schedule : {Schedule::streaming, Schedule::resident, Schedule::deferred}) {
      if (kind == Target::Kind::cpu && schedule == Schedule::resident) continue;
      for (const Precision precision : {Precision::f32, Precision::f64})
        targets.push_back({kind, schedule, precision});
    }
  }
  return targets;
}

std::string name_of_target(const ::testing::TestParamInfo<Target>& info) {
  const auto& [kind, schedule, precision] = info.param;
  return fmt::format("{}_{}_{}", std::array{"cpu", "host", "gpu"}.at(size_t(kind)),
                     name_of(schedule), name_of(precision));
}

void open_gpu_or_skip(std::shared_ptr<cuda::Device>& gpu) {
  try {
    gpu = cuda::open_gpu();
  } catch (const std::runtime_error& error) {
    const char* required = std::getenv("HEBBLY_REQUIRE_GPU");
    if (required != nullptr && std::string_view(required) == "1")
      FAIL() << "HEBBLY_REQUIRE_GPU=1, and there is no GPU: " << error.what();
    GTEST_SKIP() << "no GPU: " << error.what();
  }
}

void OnEveryTarget::SetUp() {
  options = {
      {.agents = 2, .seed = 7, .precision = GetParam().precision, .schedule = GetParam().schedule},
      {}};
  if (GetParam().kind == Target::Kind::host) options.gpu = std::make_shared<HostDevice>();
  // The two precisions divide the two ways of launching between them.
  options.request.allows_persistent = options.precision == Precision::f64;
  if (GetParam().kind == Target::Kind::gpu) open_gpu_or_skip(options.gpu);
}

void OnEveryTarget::expect_agreement(const CheckedModel& model) const {
  const auto [error, record] = compare_with_reference(model, options);
  EXPECT_LE(error, options.precision == Precision::f32 ? 1e-4 : 1e-11) << record;
}

}  // namespace hebbly::testing
