// NVRTC needs no driver, so these run wherever the toolkit is.
#include "engine/backend/cuda/compiler.hpp"
#include "engine/backend/cuda/program.hpp"
#include "engine/model/layered_templates.hpp"
#include "engine/model/source.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

bool has_datasets() {
  try {
    return !read_model("principal-components").inputs.empty();
  } catch (const UserError&) {
    return false;
  }
}

std::map<std::string, CheckedModel> read_built_in_models() {
  std::map<std::string, CheckedModel> models;
  for (const std::string& name : built_in_models()) {
    if (std::ranges::contains(layered_models(), name)) {
      models.emplace(name, model_around_rule(name, 256, {}).get_checked());
    } else if (!built_in_text(name, {}).contains(kDatasetMark) || has_datasets()) {
      models.emplace(name, read_model(name));
    }
  }
  return models;
}

class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      cuda::nvrtc();
    } catch (const std::runtime_error& error) {
      GTEST_SKIP() << "no NVRTC: " << error.what();
    }
  }

  static cuda::Binary compile(const CheckedModel& model, Precision precision, Schedule schedule,
                              const std::string& architecture) {
    const RunSettings options{{.precision = precision, .schedule = schedule},
                              {.gpu = cuda::open_compiler(architecture)}};
    cuda::Binary binary =
        cuda::compile_cached(Runner(model, options).forecast().description.source, architecture);
    EXPECT_THAT(binary.log, Not(HasSubstr("warning")));
    return binary;
  }

  static void expect_all_in_registers(const cuda::Binary& binary) {
    for (const auto& [kernel, usage] : binary.usage()) {
      EXPECT_GT(usage.registers, 0) << kernel;
      EXPECT_EQ(usage.local_bytes, 0) << kernel;
    }
  }
};

class EachArchitecture : public Nvrtc, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(For, EachArchitecture, ::testing::Values("sm_80", "sm_89", "sm_90"),
                         [](const auto& info) { return info.param; });

TEST_P(EachArchitecture, RateModelsCompileWithNoWarningSpillOrStackFrame) {
  for (const char* name : {"lateral", "feedforward", "pattern-separation"}) {
    SCOPED_TRACE(name);
    const CheckedModel model = read_model(name);
    const bool is_small = model.synapses < 500'000;
    const cuda::Binary chosen = compile(model, Precision::f32, Schedule::automatic, GetParam());
    EXPECT_TRUE(!is_small || chosen.usage().contains("resident"));
    expect_all_in_registers(chosen);
    for (const Schedule schedule : {Schedule::streaming, Schedule::deferred})
      expect_all_in_registers(compile(model, Precision::f32, schedule, GetParam()));
  }
}

TEST_P(EachArchitecture, BuiltInModelsCompileWithNoWarningAndNoSpillWhenResident) {
  const bool is_newest = std::string_view(GetParam()) == "sm_90";
  for (const auto& [name, model] : read_built_in_models()) {
    SCOPED_TRACE(name);

    const bool has_batches = std::ranges::any_of(model.phases, &Phase::batch);
    if (has_batches && !(is_newest && name == "backpropagation")) continue;  // see the next test
    const cuda::Binary chosen = compile(model, Precision::f32, Schedule::automatic, GetParam());
    const bool fits = is_newest && model.synapses < 500'000 && !has_batches;
    EXPECT_TRUE(!fits || chosen.usage().contains("resident"));
    if (chosen.usage().contains("resident")) expect_all_in_registers(chosen);
  }
}

// They are never resident, and take the longest to compile.
TEST_F(Nvrtc, BuiltInModelsWithBatchesCompileWithNoWarning) {
  for (const auto& [name, model] : read_built_in_models()) {
    SCOPED_TRACE(name);
    if (std::ranges::none_of(model.phases, &Phase::batch)) continue;
    EXPECT_FALSE(compile(model, Precision::f32, Schedule::automatic, "sm_90").image.empty());
  }
}

TEST_F(Nvrtc, TablesOfStagesThatExceedTheConstantMemoryAreInGlobalMemory) {
  std::string step = R"("a.x = 1")";
  for (int k = 0; k < 1400; ++k) step += R"(, "a.x = W @ a.x + )" + std::to_string(k) + '"';
  const CheckedModel model = model_of(R"json(
    "populations": {"a": {"size": 9, "state": {"x": 1}}}, "protocol": [{"name": "run", "steps": 2}],
    "projections": {"W": {"from": "a", "to": "a", "weight": 0.1}}, "step": [)json" +
                                      step + "]");
  EXPECT_FALSE(compile(model, Precision::f32, Schedule::streaming, "sm_90").image.empty());
}

TEST_F(Nvrtc, LargerAgentsStayOnTheChipInAClusterAndInSharedMemory) {
  for (const auto& [inputs, units] : {std::pair{"128", "512"}, {"175", "700"}}) {
    const CheckedModel model = read_model("lateral", {{"inputs", inputs}, {"units", units}});
    const cuda::Binary binary = compile(model, Precision::f32, Schedule::automatic, "sm_90");
    EXPECT_TRUE(binary.usage().contains("resident")) << units;
    expect_all_in_registers(binary);
    EXPECT_FALSE(
        compile(model, Precision::f32, Schedule::automatic, "sm_80").usage().contains("resident"));
  }
}

TEST_P(EachArchitecture, EveryFeatureCompilesWithNoWarning) {
  const auto [precision, schedule] = std::map<std::string, std::pair<Precision, Schedule>>{
      {"sm_80", {Precision::f32, Schedule::deferred}},
      {"sm_89", {Precision::f64, Schedule::streaming}},
      {"sm_90",
       {Precision::f32,
        Schedule::resident}}}.at(GetParam());
  for (const char* name : {"tests/models/expressions.json", "tests/models/protocol.json",
                           "tests/models/spiking.json"}) {
    const CheckedModel model = read_model(source_file(name));
    EXPECT_FALSE(compile(model, precision, schedule, GetParam()).image.empty());
  }
}

TEST_F(Nvrtc, TheReportShowsAStackFrame) {
  const auto usage = cuda::compile_cached(R"(extern "C" __global__ void indexed(float* out, int k) {
    float local[64]; for (int i = 0; i < 64; ++i) local[i] = out[i];
    for (int i = 0; i < k; ++i) local[int(out[i])] += 1;
    out[0] = local[k]; })",
                                          "sm_90")
                         .usage();
  EXPECT_EQ(usage.at("indexed").local_bytes, 256);
}

TEST_F(Nvrtc, TheReportIncludesTheStackFramesOfSeparatelyCompiledFunctions) {
  const std::string source = R"(__noinline__ float pick(float* out, int k) {
    float local[64]; for (int i = 0; i < 64; ++i) local[i] = out[i];
    for (int i = 0; i < k; ++i) local[int(out[i])] += 1;
    return local[k]; }
    extern "C" __global__ void caller(float* out, int k) { out[0] = pick(out, k); })";
  EXPECT_GE(cuda::compile_cached(source + std::string(cuda::kSeparateCompilationMark), "sm_90")
                .usage()
                .at("caller")
                .local_bytes,
            256);
}

TEST_F(Nvrtc, TheCacheOutlastsParameterChangesAndDamage) {
  const auto is_cached = [](const std::vector<Setting>& settings) {
    const CompiledPlan compiled =
        compile_model(read_model("lateral", settings), {cuda::Limits{48 << 10, 1}});
    return cuda::compile_cached(
               cuda::Program(compiled.plan, compiled.config, compiled.stages).source, "sm_90")
        .from_cache;
  };
  const auto cache = scratch_file("cache");
  EXPECT_FALSE(is_cached({{"units", "12"}}));
  EXPECT_TRUE(is_cached({{"units", "12"}, {"eta", "0"}, {"length", "9"}}));
  for (const auto& entry : std::filesystem::directory_iterator(cache))
    std::filesystem::resize_file(entry, 999);
  EXPECT_FALSE(is_cached({{"units", "12"}}));
  EXPECT_TRUE(is_cached({{"units", "12"}}));
}

}  // namespace
}  // namespace hebbly::testing
