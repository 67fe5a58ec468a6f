// Each compiler pass, on a plan that is small enough to read.
#include <fmt/format.h>

#include <regex>

#include "engine/model/algebra.hpp"
#include "engine/plan/prepare.hpp"
#include "engine/plan/print.hpp"
#include "engine/plan/verify.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

const TargetInfo kCpu{};
const TargetInfo kGpu{cuda::Limits{}};
constexpr const char* kHebbianStep = R"("b.y = W @ a.x", "W += rate * post.y * pre.x")";

CheckedModel make_model(const std::string& step) {
  return model_of(fmt::format(R"json(
    "parameters": {{"rate": 0.01, "units": 3}},
    "populations": {{"a": {{"size": 5, "state": {{"x": 1, "z": 1, "spike": false}}}},
                     "b": {{"size": "units", "state": {{"y": 0}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": 1}},
                     "S": {{"from": "a", "to": "b", "weight": 2, "connect": {{"probability": 0.5}}}}}},
    "step": [{}], "protocol": [{{"name": "run", "steps": 10}}])json",
                              step));
}

// The plan after the first run of `pass_name`.
Plan get_plan_after(std::string_view pass_name, const std::string& step,
                    const TargetInfo& target = kCpu, Schedule schedule = Schedule::streaming) {
  std::optional<Plan> captured;
  const auto capture = [&](std::string_view name, const Plan& plan) {
    verify_plan(plan);
    if (name == pass_name && !captured) captured = plan;
  };
  compile_model(make_model(step), target, {.request = {schedule}, .after_pass = capture});
  return captured.value();
}

const Routine& get_step(const Plan& plan) { return plan.routines[plan.phases[0].step]; }

// Without the ids at the ends of identifiers.
std::string print_without_ids(const Plan& plan, const Ops& ops) {
  return std::regex_replace(print_ops(plan, ops), std::regex(R"(_v\d+)"), "");
}

std::string print_step(const Plan& plan) { return print_without_ids(plan, get_step(plan).body); }

std::vector<std::string> list_passes(const TargetInfo& target, Schedule schedule) {
  std::vector<std::string> names;
  const auto append = [&](std::string_view name, const Plan& /*plan*/) {
    names.emplace_back(name);
  };
  compile_model(make_model(kHebbianStep), target, {.request = {schedule}, .after_pass = append});
  return names;
}

TEST(CompileModel, RunsOnlyThePassesThatTheScheduleNeeds) {
  EXPECT_THAT(
      list_passes(kCpu, Schedule::deferred),
      ElementsAre("lower_model", "sink_checks", "hoist_invariants", "fuse_loops", "defer_updates",
                  "hoist_invariants", "fuse_loops", "unroll_steps", "add_symmetry_flags"));
  EXPECT_THAT(list_passes(kGpu, Schedule::resident),
              ElementsAre("lower_model", "sink_checks", "hoist_invariants", "fuse_loops",
                          "materialize_tables", "fuse_loops", "split_into_kernels"));
}

TEST(AddAges, ReplacesSinceByACounterThatTheEventResets) {
  CheckedModel model = make_model(R"j("a.spike = a.x > 0", "a.z = since(a.spike) > 2 ms")j");
  add_ages(model);
  ASSERT_EQ(model.ages.size(), 1);
  ASSERT_EQ(model.steps[0].size(), 3);
  EXPECT_EQ(model.steps[0][1].target, model.ages[0]);
  EXPECT_FALSE(contains(model.steps[0][2].value, Node::Kind::since));
  EXPECT_TRUE(variables_in(model.steps[0][2].value).contains(model.ages[0]));
}

TEST(DecideStructuralBranches, FoldsOnlyAParameterThatFixesASize) {
  CheckedModel model = make_model(
      R"({"if": "units > 2", "do": ["a.x = 2"]}, {"if": "rate > 2", "do": ["a.x = 3"]})");
  decide_structural_branches(model);
  EXPECT_TRUE(is_constant(model.steps[0][0].value, 1));
  EXPECT_NE(model.steps[0][1].value->kind, Node::Kind::constant);
}

TEST(ShrinkEvenWeights, StoresAFixedUniformWeightAsAScalar) {
  for (const auto& [step, is_scalar] :
       {std::pair{R"("b.y = S @ a.x")", true}, {R"("S *= 0.5")", false}}) {
    CheckedModel model = make_model(step);
    shrink_even_weights(model);
    EXPECT_EQ(std::ranges::find(model.variables, "S", &Variable::name)->shape.is_scalar(),
              is_scalar);
  }
}

TEST(LowerModel, GivesEachStatementAndEachCheckALoopOfItsOwn) {
  EXPECT_EQ(
      print_step(get_plan_after("lower_model", R"j("a.x += exp(rate) * a.z", "b.y = W @ a.x")j")),
      R"(temporary = exp(rate)
parallel [5]:
  a_x = multiply_add(temporary, a_z, a_x)
temporary = W @ a_x
parallel [3]:
  b_y = temporary
parallel [5]:
  fault 4 if non_finite(a_x)
parallel [3]:
  fault 5 if non_finite(b_y)
step = add(step, 1)
)");
}

TEST(SinkChecks, MovesOnlyTheChecksOfVariablesThatOneBranchWrites) {
  const Plan plan = get_plan_after(
      "sink_checks", R"j({"if": "step > 3", "do": ["a.x += 1", "a.z += 1"]}, "a.z *= 2")j");
  const auto& branch = std::get<Branch>(*std::ranges::find_if(
      get_step(plan).body, [](const Op& op) { return std::holds_alternative<Branch>(op); }));
  EXPECT_THAT(print_without_ids(plan, branch.then), HasSubstr("non_finite(a_x)"));
  EXPECT_THAT(print_without_ids(plan, branch.then), Not(HasSubstr("non_finite(a_z)")));
  EXPECT_THAT(print_step(plan), Not(ContainsRegex("non_finite\\(a_x\\).*non_finite\\(a_x\\)")));
  EXPECT_THAT(print_step(plan), HasSubstr("non_finite(a_z)"));
}

TEST(SinkChecks, KeepsTheStepAndTheVariableOfAFault) {
  const Outcome outcome = simulate(make_model(R"j({"if": "step < 4", "do": ["a.z = 2"],
      "else": [{"if": "step % 3 == 0", "do": ["a.x = log(-a.z)"]}]}, "b.y = W @ a.x")j"));
  ASSERT_EQ(outcome.report.faults.size(), 1);
  EXPECT_THAT(outcome.report.faults[0].message, HasSubstr("a.x is not finite"));
  EXPECT_THAT(outcome.report.faults[0].message, HasSubstr("t = 0.006 s"));
}

TEST(HoistInvariants, MovesOnlyWhatNoStepChanges) {
  const Plan plan =
      get_plan_after("hoist_invariants", R"j("a.x += exp(rate)", "a.z += sin(step)")j");
  EXPECT_EQ(print_without_ids(plan, get_step(plan).prologue), "temporary = exp(rate)\n");
  EXPECT_THAT(print_step(plan), HasSubstr("temporary = sin(step)"));
}

TEST(HoistInvariants, ComputesEqualScalarsOnce) {
  const Plan plan = get_plan_after(
      "hoist_invariants",
      R"j({"if": "step < 3", "do": ["a.x += exp(rate)"], "else": ["b.y += exp(rate)"]})j");
  EXPECT_EQ(print_without_ids(plan, get_step(plan).prologue),
            "temporary = exp(rate)\ntemporary = temporary\n");
}

TEST(FuseLoops, JoinsLoopsUnlessAReductionLiesBetweenThem) {
  const auto count_unit_loops = [](const std::string& step) {
    return std::ranges::count_if(
        get_step(get_plan_after("fuse_loops", step)).body,
        [](const Op& op) { return std::get<ParallelLoop>(op).domain.is_units(); });
  };
  EXPECT_EQ(count_unit_loops(R"("a.x += 1", "a.z = a.x")"), 1);
  EXPECT_EQ(count_unit_loops(R"j("a.x += 1", "a.z = sum(a.x)")j"), 2);
}

TEST(DeferUpdates, LeavesTheMatrixToTheRoutineThatAppliesPendingUpdates) {
  const Plan plan = get_plan_after("defer_updates", kHebbianStep, kCpu, Schedule::deferred);
  EXPECT_THAT(print_step(plan), Not(ContainsRegex("W \\+?= ")));
  EXPECT_THAT(print_without_ids(plan, plan.routines[plan.apply_pending_updates].body),
              HasSubstr("W += outer(table, table)"));
}

TEST(UnrollSteps, RepeatsTheElementOperationsInOneLoop) {
  const Plan plan = get_plan_after("unroll_steps", R"("a.x += 1")");
  const auto count_element_ops = [](const Ops& ops) {
    int count = 0;
    for_each_element_op(ops, [&](const ParallelLoop& loop, const ElementOp& /*element_op*/) {
      count += int(loop.domain.is_units());
    });
    return count;
  };
  EXPECT_EQ(count_element_ops(get_step(plan).unrolled), 8 * count_element_ops(get_step(plan).body));
}

TEST(MaterializeTables, TurnsACumulativeSumIntoAScanOfATable) {
  EXPECT_THAT(
      print_step(get_plan_after("materialize_tables", R"j("a.z = cumsum(a.x)")j", kGpu)),
      HasSubstr("  table[0] = a_x\nscan_rows(table)\nparallel [5]:\n  a_z = table[i, 0]\n"));
}

TEST(AddUpdateLogs, LogsARuleOnlyIfItsOperandsDetermineIt) {
  const Plan logged = get_plan_after("add_update_logs", kHebbianStep, kGpu);
  EXPECT_THAT(print_step(logged), HasSubstr("W @ a_x  # flushes W"));
  EXPECT_THAT(print_step(logged), Not(HasSubstr("parallel [3 x 5]")));
  EXPECT_TRUE(get_plan_after("add_update_logs", R"j("b.y = W @ a.x", "W += normal()")j", kGpu)
                  .update_logs.empty());
}

TEST(SplitIntoKernels, GivesAProductALaunchOfItsOwn) {
  const CompiledPlan compiled =
      compile_model(make_model(R"("a.x += 1", "b.y = W @ a.x")"), kGpu,
                    {.request = {.schedule = Schedule::streaming, .allows_persistent = false}});
  using enum cuda::Stage::Kind;
  EXPECT_THAT(compiled.stages.routines[compiled.plan.phases[0].step].body |
                  std::views::transform(&cuda::Stage::kind) | std::ranges::to<std::vector>(),
              ElementsAre(agent, synapses, agent));
}

TEST(VerifyPlan, NamesTheViolatedInvariant) {
  const Plan valid = get_plan_after("lower_model", R"j("a.x += exp(rate)", "b.y = W @ a.x")j");
  const auto get_loop = [](Ops& body) -> ParallelLoop& { return std::get<ParallelLoop>(body[1]); };
  for (const auto& [damage, expected] :
       std::vector<std::pair<std::function<void(Ops&)>, std::string>>{
           {[](Ops& body) { body.erase(body.begin()); }, "read before it is assigned"},
           {[&](Ops& body) { get_loop(body).domain.rows = 4; }, "the shape of its loop"},
           {[&](Ops& body) { get_loop(body).element_ops.clear(); }, "is empty"},
           {[&](Ops& body) { get_loop(body).element_ops[0].target = VariableId(9999); },
            "out of range"},
           {[&](Ops& body) {
              get_loop(body).element_ops[0].value = reduce(Reduction::sum, {constant(1)}, {});
            },
            "not element-wise"},
           {[](Ops& body) { std::get<Product>(body[2]).transposed = true; },
            "do not match its matrix"},
           {[](Ops& body) { body.emplace_back(Loop{kStepVariable, {}, {}}); },
            "does not assign its condition"}}) {
    Plan plan = valid;
    damage(plan.routines[plan.phases[0].step].body);
    EXPECT_THAT([&] { verify_plan(plan); },
                ::testing::ThrowsMessage<std::logic_error>(HasSubstr(expected)));
  }
}

TEST(GetIdentifier, KeepsOnlyLettersAndDigitsOfAName) {
  Plan plan;
  for (const auto& [name, expected] : {std::pair{"cells.u", "cells_u_v0"},
                                       {"", "hidden_v1"},
                                       {"2 */ x\n#define __y", "x_define_y_v2"},
                                       {"µ", "hidden_v3"}})
    EXPECT_EQ(get_identifier(plan, plan.add_variable(name, Variable::Role::hidden)), expected);
}

TEST(StructuralEquality, ComparesEveryFieldAndNoAddress) {
  const auto make_sum = [](double value, i64 columns) {
    return reduce(Reduction::sum, {load(VariableId(4)) * constant(value)},
                  {Shape::Rank::synapses, 2, columns});
  };
  EXPECT_TRUE(is_structurally_equal(make_sum(NAN, 3), make_sum(NAN, 3)));
  EXPECT_FALSE(is_structurally_equal(make_sum(0.0, 3), make_sum(-0.0, 3)));
  EXPECT_FALSE(is_structurally_equal(make_sum(2, 3), make_sum(2, 4)));
}

}  // namespace
}  // namespace hebbly::testing
