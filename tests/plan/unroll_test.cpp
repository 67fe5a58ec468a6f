
#include <fmt/format.h>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

CheckedModel with_step(const std::string& step, const std::string& more_records = "") {
  return model_of(fmt::format(R"json(
    "state": {{"s": 0.5}},
    "populations": {{"p": {{"size": 1100, "state": {{"x": "index / 1100", "y": 0}}}}}},
    "step": [{}], "protocol": [{{"name": "run", "steps": 403}}],
    "record": {{"x": {{"of": "p.x", "at": "end"}}, "y": {{"of": "p.y", "at": "end"}} {}}})json",
                              step, more_records));
}

bool is_unrolled(const CheckedModel& model) {
  const Plan plan = compile_model(model, {}).plan;
  return !plan.routines[plan.phases[0].step].unrolled.empty();
}

TEST(UnrolledSteps, GiveTheBitsOfSingleSteps) {
  for (const char* step :
       {R"j("s = 3.7 * s * (1 - s)", "p.x += s - p.x / 3", "p.y += p.x * (step % 5)")j",
        R"j("p.y = p.y / 2 + s * p.x", "s += 1 / (step + 1)", "p.x = tanh(p.y - 1)")j"}) {
    const CheckedModel several = with_step(step);
    const CheckedModel single = with_step(step, R"(, "s": {"of": "s"})");
    ASSERT_TRUE(is_unrolled(several)) << step;
    ASSERT_FALSE(is_unrolled(single));
    for (const std::string& set : cpu::instruction_sets()) {
      for (const char* record : {"x", "y"}) {
        EXPECT_EQ(simulate(several, {{}, {.instruction_set = set}})[record],
                  simulate(single, {{}, {.instruction_set = set}})[record])
            << step << set;
      }
    }
    EXPECT_LE(compare_with_reference(several, {.precision = Precision::f64}).error, 1e-12);
  }
}

TEST(UnrolledSteps, LeaveOutUnitsThatInteractOrDraw) {
  for (const char* step : {R"j("p.x += s", "s = mean(p.x)")j", R"j("p.x = p.x[3] + 1")j",
                           R"j("p.x += uniform()")j", R"j("s = normal()", "p.x += s")j"})
    EXPECT_FALSE(is_unrolled(with_step(step))) << step;
}

TEST(UnrolledSteps, NameTheStepAndTheVariableOfAFault) {
  for (int fault = 300; fault < 300 + 8; ++fault) {
    for (const auto& [name, step] :
         {std::pair{"s", R"j("s = 1 / (step - {})", "p.x = s")j"},
          {"p.y", R"j("p.y = 1 / (step - {0} + p.x)", "s = 1 / (step - {0} - 1)")j"}}) {
      const CheckedModel model = with_step(fmt::format(fmt::runtime(step), fault));
      ASSERT_TRUE(is_unrolled(model));
      for (const std::string& set : cpu::instruction_sets()) {
        const Report report = simulate(model, {{}, {.instruction_set = set}}).report;
        ASSERT_EQ(report.faults.size(), 1);
        EXPECT_THAT(report.faults[0].message,
                    ::testing::ContainsRegex(
                        fmt::format(R"(: {} is not finite.*\(step {}\))", name, fault)));
      }
    }
  }
}

}  // namespace
}  // namespace hebbly::testing
