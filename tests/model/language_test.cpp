// The meaning of what is written, against values worked out by hand. The reference interpreter
// starts from a checked Model, so it cannot see a fault in reading the text.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

// W is [[0, 1, 2], [10, 11, 12]], and M is 1 off its diagonal.
std::vector<double> value_of(const std::string& expression, const std::string& statements = "") {
  return simulate(model_of(fmt::format(R"json(
    "parameters": {{"k": 3, "tau": "20 ms"}},
    "data": {{"table": {{"rows": 2, "columns": 3, "value": "10 * row + index"}}}},
    "populations": {{"a": {{"size": 3, "state": {{"x": "index + 1"}}}}, "b": {{"size": 2, "state": {{"y": "2 - 3 * index"}}}}}},
    "projections": {{"W": {{"from": "a", "to": "b", "weight": "table"}},
                    "M": {{"from": "a", "to": "a", "weight": 1, "connect": {{"all": true, "self": false}}}}}},
    "step": [{}], "protocol": [{{"name": "run", "steps": 1}}],
    "record": {{"it": {{"of": "{}", "at": "end"}}}})json",
                                       statements, expression)),
                  {{.precision = Precision::f64}, {}})["it"];
}

struct Case {
  const char* expression;
  std::vector<double> expected;
  const char* statements = "";
};

void expect_all(const std::vector<Case>& cases) {
  for (const auto& [expression, expected, statements] : cases) {
    EXPECT_THAT(value_of(expression, statements), Pointwise(DoubleNear(1e-12), expected))
        << expression << statements;
  }
}

TEST(Language, OperatorsBindAsDocumented) {
  expect_all({{"-k^2", {-9}},
              {"2^k^2", {512}},
              {"2^-1", {0.5}},
              {"7 / 2", {3.5}},
              {"10 - k - 2", {5}},
              {"12 / k / 2", {2}},
              {"-7 % k", {2}},
              {"7 % -k", {-2}},
              {"1 + 2 * k < 8 && !0 || 0", {1}},
              {"0 ? 1 : k > 2 ? 2 : 3", {2}},
              {".5 + 1. + 1e1 + 2E-1", {11.7}},
              {"cos(pi)", {-1}}});
}

TEST(Language, UnitsBecomeSI) {
  expect_all({{"-60 mV", {-0.06}},
              {"2 min", {120}},
              {"200 pF / 10 nS / tau", {1}},
              {"5 Hz * tau", {0.1}},
              {"3ms", {0.003}},
              {"sqrt(4 ms^2) / 1 ms", {2}},
              {"max(tau, 0) + 0", {0.02}},
              {"1 Mohm * 2 nA / 1 µV", {2000}}});
}

TEST(Language, ProductsAndReductions) {
  expect_all({{"W @ a.x", {8, 68}},
              {"W.T @ b.y", {-10, -9, -8}},
              {"-2 * W @ a.x + 1", {-15, -135}},
              {"W @ 1", {3, 33}},
              {"(W > 1) @ a.x", {3, 6}},
              {"b.y * W @ (a.x > 2)", {4, -12}},
              {"row_sum(W)", {3, 33}},
              {"column_sum(W * post.y)", {-10, -9, -8}},
              {"cumsum(W)", {0, 1, 2, 10, 12, 14}},
              {"cumsum(a.x)", {1, 3, 6}},
              {"mean(a.x, a.x > 1)", {2.5}},
              {"norm(b.y)", {std::sqrt(5.0)}},
              {"argmax(a.x > 1)", {1}},
              {"argmax(W)", {5}},
              {"min_of(W, W > 1)", {2}},
              {"table[1]", {10, 11, 12}},
              {"a.x[k - 1]", {3}},
              {"size(a) + rows(table) * columns(table)", {9}}});
}

TEST(Language, AnAbsentSynapseStaysAbsentAndCountsNowhere) {
  expect_all({{"M", {0, 2, 2, 2, 0, 2, 2, 2, 0}, R"("M += 1")"},
              {"mean(M)", {1}},
              {"min_of(M)", {1}},
              {"sum(exp(0 * M))", {6}},
              {"M @ a.x", {5, 4, 3}}});
}

TEST(Language, AStatementReadsTheValuesFromBeforeIt) {
  expect_all({{"a.x", {5, 4, 3}, R"("a.x = M @ a.x")"},
              {"a.x", {2, 3, 1}, R"("a.x = a.x[(index + 1) % 3]")"},
              {"a.x", {-1, 0, 1}, R"j("a.x -= mean(a.x)")j"},
              {"a.x", {1, 8, 3}, R"("a.x[1] *= 4")"},
              {"row_sum(W)", {1, 1}, R"j("W /= row_sum(W)")j"},
              {"W", {1, 1, 1, 1, 1, 1}, R"j("W = sum(post.y)")j"}});
}

TEST(Language, LoopsTestAfterEachPass) {
  expect_all({{"b.y", {3, 0}, R"({"repeat": 9, "until": "1", "do": ["b.y += 1"]})"},
              {"b.y", {6, 3}, R"({"repeat": 9, "until": "b.y[1] >= k", "do": ["b.y += 1"]})"},
              {"b.y", {2, -1}, R"({"repeat": "k - 3", "do": ["b.y += 1"]})"}});
}

TEST(Language, MinMaxReluAndClipPassNaNOn) {
  for (const char* call : {"relu({})", "min({}, 1)", "min(1, {})", "max({}, 1)", "max(1, {})",
                           "clip({}, 0, 1)", "max_of({})", "min_of({})", "sign({})", "exp({})",
                           "tanh({})", "softplus({})", "sigmoid({})"}) {
    EXPECT_TRUE(std::isnan(value_of(fmt::format(fmt::runtime(call), "sqrt(1.5 - a.x)")).back()))
        << call;
  }
}

TEST(Language, TimesCompareInWholeSteps) {
  const Outcome outcome =
      simulate(model_of(R"json("dt": "0.1 ms", "protocol": [{"name": "run", "steps": 30000}],
    "record": {"on": {"of": "t % 0.3 ms < 0.1 ms", "at": "end", "mean": true}})json"));
  EXPECT_THAT(outcome["on"], ElementsAre(1.0 / 3));
}

TEST(Language, KeysMayComeInAnyOrderWithComments) {
  const Outcome outcome = simulate(model_of(R"json(
    "record": {"about": "text", "b": {"of": "b", "at": "end"}}, // a comment
    "protocol": [{"steps": 0, "name": "run", "about": "text"}],
    "state": {"b": "2 * z", "z": {"value": "p", "about": "text"}}, "parameters": {"p": "q + 1", "q": 1})json",
                                            {{"q", "4"}}));
  EXPECT_THAT(outcome["b"], ElementsAre(10));
}

TEST(Parts, InstancesHaveTheirOwnStateAndParameters) {
  write_file("counter.json",
             R"({"parameters": {"by": 1}, "state": {"n": 0}, "step": ["n += by", "total += by"]})");
  const CheckedModel model = model_of(R"json(
    "populations": {"p": {"size": 2, "state": {"total": 0}, "use": [
      {"part": "counter.json", "as": "slow"}, {"part": "counter.json", "as": "fast", "with": {"by": "10 * (index + 1)"}}]}},
    "step": ["slow", "fast"], "protocol": [{"name": "run", "steps": 3}],
    "record": {"slow": {"of": "slow.n", "at": "end"}, "total": {"of": "p.total", "at": "end"}})json",
                                      {{"slow.by", "2"}});
  const Outcome outcome = simulate(model);
  EXPECT_THAT(outcome["slow"], ElementsAre(6, 6));
  EXPECT_THAT(outcome["total"], ElementsAre(36, 66));

  std::filesystem::remove(scratch_file("counter.json"));
  EXPECT_EQ(simulate(read_model(write_file("again.json", outcome.result.text("model"))))["total"],
            outcome["total"]);
}

TEST(Parts, OjaFindsTheFirstPrincipalComponent) {
  const auto weights = simulate(model_of(R"json(
    "state": {"source": 0},
    "populations": {"a": {"size": 2, "state": {"x": 0}}, "b": {"size": 1, "state": {"y": 0}}},
    "projections": {"F": {"from": "a", "to": "b", "weight": 0.1, "use": "oja"}},
    "step": ["source = normal()", "a.x = source * (0.6 + 0.2 * index) + 0.2 * normal()", "b.y = F @ a.x", "F"],
    "protocol": [{"name": "run", "steps": 20000}], "record": {"F": {"of": "F", "at": "end"}})json"))
      ["F"];
  EXPECT_THAT(weights, Pointwise(DoubleNear(0.02), {0.6, 0.8}));
}

}  // namespace
}  // namespace hebbly::testing
