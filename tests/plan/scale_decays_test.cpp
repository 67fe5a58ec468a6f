// The pass that moves a uniform decay of resident weights into a scale.
#include "engine/plan/scale_decays.hpp"

#include <fmt/format.h>

#include "engine/plan/print.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/host_device.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

using NameGroups = std::vector<std::vector<std::string>>;

// `step` follows the assignments of x and y.
CheckedModel make_decaying_model(const std::string& step, const std::string& records = "") {
  return model_of(fmt::format(R"json(
    "parameters": {{"eta": 0.1}}, "state": {{"gain": 0.5}},
    "populations": {{"a": {{"size": 19, "state": {{"x": 0, "y": 0}}}}}},
    "projections": {{
      "U": {{"from": "a", "to": "a", "weight": "normal()"}},
      "V": {{"from": "a", "to": "a", "weight": "normal()"}},
      "W": {{"from": "a", "to": "a", "weight": "normal()", "connect": {{"all": true, "self": false}}}}}},
    "step": ["a.x = normal()", "a.y = tanh(0.1 * (U @ a.x - V @ a.y + W @ a.x + W.T @ a.x))", {}],
    "protocol": [{{"name": "first", "steps": 130}}, {{"name": "second", "steps": 20, "before": ["V = V + U"]}}],
    "record": {{"y": {{"of": "a.y"}}{}}})json",
                              step, records));
}

NameGroups list_scaled_matrices(const CheckedModel& model,
                                const ScheduleRequest& request = {.min_scaled_weights = 0},
                                const cuda::Limits& limits = {}) {
  const CompiledPlan compiled = compile_model(model, {limits}, {.request = request});
  NameGroups groups;
  for (const MatrixGroup& group : compiled.config.decay_groups) {
    groups.emplace_back();
    for (const VariableId matrix : group)
      groups.back().push_back(compiled.plan.variables[matrix].name);
  }
  return groups;
}

RunSettings make_scaling_settings(Precision precision) {
  return {{.precision = precision, .schedule = Schedule::resident},
          {.gpu = std::make_shared<HostDevice>(), .request = {.min_scaled_weights = 0}}};
}

// U and W share a scale, which leaves its range once. V's decay passes through 0 and below.
constexpr const char* kDecayingStep = R"j(
    "U += eta * (post.y * pre.x - U)", "W += eta * (post.x * pre.y - W)", "W += 0.01 * post.y * pre.y",
    "V = (step % 23 - 11) / 11 * V + post.y * pre.x")j";
constexpr const char* kWeightRecords =
    R"(, "U": {"of": "U"}, "V": {"of": "V"}, "W": {"of": "W", "mean": true, "every": "10 ms"})";

TEST(ScaleDecays, GroupsTheMatricesThatDecayTogether) {
  const auto list_groups = [](const char* step) {
    return list_scaled_matrices(make_decaying_model(step));
  };
  EXPECT_EQ(list_groups(kDecayingStep), (NameGroups{{"U", "W"}, {"V"}}));
  // V is read, or the decay changes, between the two updates.
  EXPECT_EQ(list_groups(R"("U *= 1 - eta", "a.x = V @ a.y", "V *= 1 - eta")"),
            (NameGroups{{"U"}, {"V"}}));
  EXPECT_EQ(list_groups(R"("U += gain * U", "gain = -gain", "V += gain * V")"),
            (NameGroups{{"U"}, {"V"}}));
  // A decay per target, a clip, and a rule that does not factor.
  EXPECT_EQ(
      list_groups(
          R"j("U *= post.y", "V = clip(0.9 * V + post.y * pre.x, 0, 1)", "W *= 0.9", "W = tanh(W)")j"),
      NameGroups{});
}

TEST(ScaleDecays, IsChosenOnlyWhereItSavesWork) {
  const CheckedModel model = read_model("lateral");
  EXPECT_EQ(list_scaled_matrices(model, {}), (NameGroups{{"M", "W"}}));
  EXPECT_EQ(list_scaled_matrices(model, {Schedule::immediate}), NameGroups{});
  EXPECT_EQ(list_scaled_matrices(model, {}, {.float64_slowdown = 64}), NameGroups{});
  EXPECT_EQ(list_scaled_matrices(read_model("lateral", {{"inputs", "4"}, {"units", "8"}}), {}),
            NameGroups{});
}

TEST(ScaleDecays, LeavesOneMultiplyAddInAnUpdate) {
  const Plan plan = compile_model(read_model("lateral"), {cuda::Limits{}}).plan;
  const std::string step = print_ops(plan, plan.routines[plan.phases[0].step].body);
  for (const char* matrix : {"W", "M"}) {
    EXPECT_THAT(step,
                ::testing::ContainsRegex(fmt::format(
                    R"({0}_v\w+ = multiply_add\(post\(\w+\), pre\(\w+\), {0}_v\w+\))", matrix)));
  }
}

TEST(ScaledKernel, AgreesWithTheReference) {
  EXPECT_LE(compare_with_reference(make_decaying_model(kDecayingStep, kWeightRecords),
                                   make_scaling_settings(Precision::f64))
                .error,
            1e-11);
  for (unsigned seed = 0; seed < random_model_count(1); ++seed) {
    SCOPED_TRACE(random_factoring_model(seed));
    EXPECT_LE(compare_with_reference(model_of(random_factoring_model(seed)),
                                     make_scaling_settings(Precision::f64))
                  .error,
              1e-11);
  }
}

TEST(ScaledKernel, Float32ResultsDoNotDependOnRecordsOrResuming) {
  const CheckedModel recorded = make_decaying_model(kDecayingStep, kWeightRecords);
  RunSettings settings = make_scaling_settings(Precision::f32);
  EXPECT_LE(compare_with_reference(recorded, settings).error, 1e-4);
  const Outcome plain = simulate(make_decaying_model(kDecayingStep), settings);
  settings.segment_seconds = 0;
  settings.out = scratch_file("resumed.h5");
  settings.resume = true;
  settings.progress = [](double fraction) { return fraction < 0.3; };
  EXPECT_FALSE(run(recorded, settings).ok());
  settings.progress = {};
  EXPECT_TRUE(run(recorded, settings).ok());
  EXPECT_EQ(Result(settings.out).read("y").values, plain["y"]);
}

}  // namespace
}  // namespace hebbly::testing
