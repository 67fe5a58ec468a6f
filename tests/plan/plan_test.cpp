#include <fmt/format.h>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;

CheckedModel with_rule(const std::string& rule) {
  return model_of(fmt::format(R"json(
    "parameters": {{"eta": 0.01}}, "state": {{"s": 0}},
    "populations": {{"a": {{"size": 200, "state": {{"x": 1, "z": 1}}}}, "b": {{"size": 200, "state": {{"y": 1}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": 1}}}},
    "step": ["{}"], "protocol": [{{"name": "run", "steps": 1}}])json",
                              rule));
}

// The number of outer products, or -1.
int terms_of(const std::string& rule) {
  int terms = -1;
  for (const Routine& routine :
       compile_model(with_rule(rule), {}, {.request = {Schedule::streaming}}).plan.routines) {
    for_each_element_op(routine.body,
                        [&](const ParallelLoop& /*parallel_loop*/, const ElementOp& element_op) {
                          if (element_op.factors && !element_op.factors->low)
                            terms = int(element_op.factors->terms.size());
                        });
  }
  return terms;
}

TEST(Factoring, FindsTheRulesThatFactor) {
  for (const auto& [rule, terms] : std::vector<std::pair<std::string, int>>{
           {"W += eta * post.y * pre.x", 1},
           {"W += eta * post.y * (pre.x - post.y * W)", 1},
           {"W = W - eta * (W - pre.x / post.y)", 1},
           {"W *= 1 - eta", 0},
           {"W += post.y * pre.x - s * pre.x", 1},
           {"W += post.y * (post.y - 1) * tanh(pre.x + pre.z)", 1},
           {"W += post.y * pre.x - post.y^2 * pre.z + s", 3},
           {"W += s > 0 ? post.y * pre.x : 0", 1},
           {"W += post.y > 0 ? pre.x - W : 0", 1},
           {"W = clip(W + post.y * pre.x, 0, 1)", -1},
           {"W += W * W", -1},
           {"W -= pre.x * W", -1},
           {"W += normal()", -1},
           {"W += (post.y - pre.x)^2", -1},
           {"W += post.y > 2 ? log(pre.x - 1) : 0", -1}}) {
    EXPECT_EQ(terms_of(rule), terms) << rule;
  }
}

TEST(Fusion, AStepOfLateralHasOnePassForEachPopulationAndOneProduct) {
  const Plan plan =
      compile_model(read_model("lateral"), {}, {.request = {Schedule::streaming}}).plan;
  std::map<i64, int> parallel_loops;
  int products = 0;
  for (const Op& op : plan.routines[plan.phases[0].step].body) {
    if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
        parallel_loop != nullptr && parallel_loop->domain.is_units())
      ++parallel_loops[parallel_loop->domain.rows];
    products += int(std::holds_alternative<Product>(op));
  }
  EXPECT_EQ(parallel_loops, (std::map<i64, int>{{64, 1}, {128, 1}}));
  EXPECT_EQ(products, 1);
}

TEST(Forecast, NamesTheStatementThatForcedASlowerSchedule) {
  const auto choice = [](const std::string& rule) {
    return Runner(with_rule(rule), {{.device = DeviceKind::cpu}, {}})
        .forecast()
        .description.choices.at(0);
  };
  EXPECT_EQ(choice("W += eta * post.y * pre.x").schedule, Schedule::deferred);
  EXPECT_EQ(choice("W = relu(W - eta)").schedule, Schedule::streaming);
  EXPECT_THAT(choice("W = relu(W - eta)").reason,
              HasSubstr("step[0] (\"W = relu(W - eta)\") does not factor"));
}

TEST(Forecast, CountsMemoryAndOutput) {
  const Forecast forecast = Runner(read_model("lateral", {{"units", "4000"}}),
                                   {{.agents = 3, .device = DeviceKind::cpu}, {}})
                                .forecast();
  const double weights = 3 * 4000.0 * 4064 * 4;
  EXPECT_GE(forecast.memory_bytes, weights);
  EXPECT_LE(forecast.memory_bytes, 1.1 * weights);
  EXPECT_EQ(forecast.output_bytes, 3 * (16 * 8 + 4000 * 4));
}

}  // namespace
}  // namespace hebbly::testing
