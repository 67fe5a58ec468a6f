// Gradients with closed forms, the fixed models on every target, and the errors.
#include <fmt/format.h>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::AllOf, ::testing::HasSubstr;

// `statements` make the step, and `phase_keys` each end in a comma.
CheckedModel make_gradient_model(const std::string& statements, const std::string& input,
                                 const std::string& mode = "reverse",
                                 const std::string& phase_keys = "") {
  return model_of(fmt::format(R"json(
    "parameters": {{"k": 0.5, "count": 2, "unused": 1}},
    "state": {{"loss": 0, "x": 0.25, "y": 0, "fired": false}},
    "populations": {{"p": {{"size": "count", "state": {{"v": "index"}}}}}},
    "step": [{0}],
    "protocol": [{{"name": "trial", "steps": 1, {3}
                  "gradient": {{"of": "loss", "wrt": ["{1}"], "mode": "{2}"}}}}],
    "record": {{"derivative": {{"of": "grad({1})", "at": "trial"}}}})json",
                              statements, input, mode, phase_keys));
}

TEST(Gradient, EachOperatorHasItsDerivative) {
  const double x = 0.25;
  const std::map<std::string, double> derivatives{
      {"log(x) + sqrt(x)", 1 / x + 1},
      {"x^x", std::pow(x, x) * (std::log(x) + 1)},
      {"3 % x + 5 * (x % 0.1)", -12 + 5},
      {"exprel(x) + exprel(x - 0.25)", (x * std::exp(x) - std::expm1(x)) / (x * x) + 0.5},
      {"exprel(x / 5)", (0.05 * std::exp(0.05) - std::expm1(0.05)) / 0.0025 / 5},
      {"clip(0, x, 1) + 2 * clip(1, 0, x) + 4 * min(x, 1) + 8 * max(x, 1)", 7},
      {"x * stop_gradient(x) + floor(x) + sign(x)", x},
      {"surrogate(x, 0.75)", 0.375},
      {"!surrogate(x, 0.75) + 2 * (surrogate(x, 0.75) && k) + 4 * (surrogate(x, 0.75) || k)",
       0.375},
      {"x > 1 ? sqrt(x - 0.25) / y : x", 1},
      {"norm(0 * x * p.v) + max_of(x * (1 + 0 * p.v)) + mean(x * p.v, index > 0)", 2},
      {"normal(x, 0) + uniform(x, x)", 2}};
  for (const auto& [loss, expected] : derivatives) {
    for (const char* mode : {"forward", "reverse"}) {
      const Outcome outcome =
          simulate(make_gradient_model(fmt::format(R"("loss = {}")", loss), "x", mode),
                   {.precision = Precision::f64});
      EXPECT_NEAR(outcome["derivative"].at(0), expected, 1e-12) << loss << ", " << mode;
    }
  }
}

TEST(Gradient, AnErrorNamesTheStatementThatCutsThePath) {
  const auto get_message = [](const std::string& statements, const std::string& input,
                              const std::string& mode = "reverse", const std::string& keys = "") {
    return get_error_message([&] { simulate(make_gradient_model(statements, input, mode, keys)); });
  };
  EXPECT_THAT(get_message(R"("y = 2 * x", "fired = y > 0", "loss += k * fired")", "x"),
              AllOf(HasSubstr("fired = y > 0"), HasSubstr("only through a comparison")));
  EXPECT_THAT(get_message(R"({"if": "x > 0", "do": ["loss = 1"]})", "x"),
              AllOf(HasSubstr("x > 0"), HasSubstr("only through a comparison")));
  EXPECT_THAT(get_message(R"("loss = x")", "x", "reverse", R"("before": ["x = k"],)"),
              AllOf(HasSubstr("x = k"), HasSubstr("overwrites x")));
  EXPECT_THAT(get_message(R"("loss = y", "x += 1")", "unused"),
              HasSubstr("does not depend on unused"));
  EXPECT_THAT(get_message(R"("loss = count")", "count"), HasSubstr("count sets a size"));
  EXPECT_THAT(get_message(R"("loss = fired")", "fired"), HasSubstr("is an event"));
  EXPECT_THAT(get_message(R"j("loss = x + grad(x)")j", "x"),
              HasSubstr("grad(x) has no value here"));
  EXPECT_THAT(get_message(R"j("loss = x + grad(y)")j", "x"),
              HasSubstr("no phase computes grad(y)"));
  EXPECT_THAT(get_message(R"j("loss = sum(p.v)")j", "p.v", "forward"), HasSubstr("only scalars"));
  EXPECT_THAT(get_message(R"("y += 1", {"repeat": "y", "do": ["x *= x"]}, "loss = x")", "x"),
              HasSubstr("has no known bound"));
}

TEST(Gradient, EverySpikingNeuronOfTheLibraryPassesOne) {
  const std::map<std::string, std::string> neurons{
      {"lif_delta", R"("drive": "k * 30 mV")"}, {"lif_current", R"("current": "k * 300 pA")"},
      {"adex", R"("current": "k * 1 nA")"},     {"lif_conductance", R"("current": "k * 300 pA")"},
      {"izhikevich", R"("input": "k * 10")"},   {"hodgkin_huxley", R"("current": "k * 1 nA")"}};
  for (const auto& [part, input] : neurons) {
    const Outcome outcome = simulate(model_of(fmt::format(R"json(
      "dt": "0.05 ms", "parameters": {{"k": 1}}, "state": {{"count": 0}},
      "populations": {{"p": {{"size": 1, "use": "{}", "with": {{{}}}}}}},
      "step": ["p", "count += sum(p.spike)"],
      "protocol": [{{"name": "run", "duration": "1 ms", "gradient": {{"of": "count", "wrt": ["k"]}}}}],
      "record": {{"derivative": {{"of": "grad(k)", "at": "run"}}}})json",
                                                          part, input)));
    EXPECT_GT(outcome["derivative"].at(0), 0) << part;
  }
}

// Duplicate rows of an edge list make a synapse's position differ from its row in the file.
TEST(Gradient, ThePlasticWeightsOfAnEdgeListReturnFromTheTapeInOrder) {
  write_file("gradient-edges.csv", "pre,post,weight\n1,0,0.1\n0,1,0.2\n1,1,0.3\n0,0,0.4\n");
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 2}},
    "projections": {"W": {"from": "p", "to": "p", "connect": "gradient-edges.csv", "weight": "column(2)"}},
    "step": ["W = W^2"],
    "protocol": [{"name": "run", "steps": 2, "gradient": {"of": "sum(W)", "wrt": ["W"]}}],
    "record": {"ratio": {"of": "grad(W) / column(2)^3 + 0 * W", "at": "run"}})json"));
  EXPECT_THAT(outcome["ratio"], ::testing::Each(::testing::DoubleNear(4, 1e-5)));
}

class FixedGradients : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(FixedGradients);

// tests/cli/test_gradients_jax.py compares the same models with JAX.
TEST_P(FixedGradients, AgreeWithTheReference) {
  if (options.precision == Precision::f32 && options.gpu) GTEST_SKIP() << "float64 is stricter";
  for (const char* name : {"rate", "spiking", "plastic", "batch", "phases"}) {
    const CheckedModel model =
        read_model(source_file(fmt::format("tests/models/gradients/{}.json", name)));
    const auto [error, record] = compare_with_reference(model, fit_schedule(model, options));
    EXPECT_LE(error, options.precision == Precision::f32 ? 1e-4 : 1e-11) << name << ", " << record;
  }
}

}  // namespace
}  // namespace hebbly::testing
