// Each method of "integrate" against a closed form.
#include <fmt/format.h>
#include <rapidcheck.h>

#include <cmath>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;

// x and y start at 1, and the run takes 10 ms.
CheckedModel system_of(const std::string& method, const std::string& equations,
                       const std::string& dt = "1 ms", const std::string& more = "") {
  return model_of(fmt::format(R"json("dt": "{}", "parameters": {{"tau": "4 ms"}},
    "populations": {{"p": {{"size": 1, "state": {{"x": 1, "y": 1}}}}}},
    "step": [{{"integrate": "{}", {} "do": [{}]}}], "protocol": [{{"name": "run", "duration": "10 ms"}}],
    "record": {{"x": {{"of": "p.x", "at": "end"}}}})json",
                              dt, method, more, equations));
}

double final_x(const CheckedModel& model) {
  return simulate(model, {.precision = Precision::f64})["x"][0];
}

constexpr const char* kSpring = R"("p.x' = p.y / tau", "p.y' = -p.x / tau")";
constexpr const char* kLogistic = R"j("p.x' = p.x * (3 - p.x) / 30 ms")j";

TEST(Integrate, EachMethodHasItsOrder) {
  const double spring = std::cos(2.5) + std::sin(2.5);
  const double logistic = 3 / (1 + 2 * std::exp(-1));
  for (const auto& [method, equations, truth, order] : {std::tuple{"euler", kSpring, spring, 1},
                                                        {"exponential_euler", kSpring, spring, 1},
                                                        {"euler", kLogistic, logistic, 1},
                                                        {"rk4", kSpring, spring, 4},
                                                        {"rk4", kLogistic, logistic, 4}}) {
    const double coarse = final_x(system_of(method, equations, "0.1 ms")) - truth;
    const double fine = final_x(system_of(method, equations, "0.05 ms")) - truth;
    EXPECT_NEAR(std::log2(coarse / fine), order, 0.1) << method << ' ' << equations;
  }
}

TEST(Integrate, EquationsAdvanceTogether) {
  EXPECT_DOUBLE_EQ(
      final_x(system_of("euler", R"("p.y' = p.x / tau", "p.x' = -p.y / tau")", "10 ms")), -1.5);
}

TEST(Integrate, ExactIsExactAtAnyStep) {
  EXPECT_NEAR(final_x(system_of("exact", kSpring, "5 ms")), std::cos(2.5) + std::sin(2.5), 1e-13);
  EXPECT_NEAR(final_x(system_of("exact", R"j("p.x' = (p.y - p.x) / tau", "p.y' = -p.y / tau")j")),
              3.5 * std::exp(-2.5), 1e-13)
      << "equal time constants";
  EXPECT_NEAR(final_x(system_of("exact", R"("p.x' = p.y / tau", "p.y' = 1 / tau")")), 6.625, 1e-13)
      << "no inverse";
  EXPECT_NEAR(final_x(system_of("exact", R"("p.x' = -p.x / tau")", "1 ms", R"("dt": "dt / 2",)")),
              std::exp(-1.25), 1e-13);
}

TEST(Integrate, ExprelKeepsItsDigitsOnBothSidesOfItsSeries) {
  const CheckedModel model = model_of(R"json(
    "populations": {"p": {"size": 4001, "state": {"x": "3 * ((index - 2000) / 2000)^5", "y": 0}}},
    "step": ["p.y = exprel(p.x)"], "protocol": [{"name": "run", "steps": 1}],
    "record": {"x": {"of": "p.x"}, "y": {"of": "p.y"}})json");
  for (const auto& [precision, error] :
       {std::pair{Precision::f32, 6e-7}, {Precision::f64, 2e-15}}) {
    const Outcome outcome = simulate(model, {.precision = precision});
    const std::vector<double> x = outcome["x"];
    const std::vector<double> y = outcome["y"];
    for (size_t k = 0; k < x.size(); ++k)
      ASSERT_NEAR(y[k] / (x[k] == 0 ? 1 : std::expm1(x[k]) / x[k]), 1, error) << x[k];
  }
}

TEST(Integrate, ExactSolvesAnyChainOfTwoDecays) {
  EXPECT_TRUE(rc::check([] {
    const double a = std::pow(10, *rc::gen::resize(100, rc::gen::inRange(-40, 20)) / 10.0);
    const double b = a * 1.5 + 0.01;
    const double found = final_x(system_of(
        "exact",
        fmt::format(R"j("p.x' = (p.y + 2 - {} * p.x) / 1 ms", "p.y' = -{} * p.y / 1 ms")j", b, a)));
    const double truth = std::exp(-10 * b) - 2 / b * std::expm1(-10 * b) +
                         (std::exp(-10 * a) - std::exp(-10 * b)) / (b - a);
    RC_ASSERT(std::abs(found / truth - 1) < 1e-12);
  }));
}

TEST(Integrate, MistakesAreNamed) {
  for (const auto& [method, equations, problem] :
       {std::tuple{"exact", kLogistic, "not linear in the variables"},
        {"exponential_euler", kLogistic, "not linear in its own variable"},
        {"eulr", kSpring, "Did you mean \"euler\"?"},
        {"euler", R"("p.x' = p.y")", "the derivative of p.x must be in Hz"},
        {"euler", R"("p.x = 1")", "not an equation"},
        {"euler", R"("p.x' = 0", "p.x' = 0")", "already has an equation"}}) {
    EXPECT_THAT(get_error_message(
                    [&, method = method, equations = equations] { system_of(method, equations); }),
                HasSubstr(problem));
  }
}

TEST(Integrate, ASlopeThatIsASparseProductStartsFromZeroOnEachStep) {
  const Outcome outcome = simulate(model_of(R"json(
    "populations": {"p": {"size": 2, "state": {"v": 0, "x": 1}}},
    "projections": {"S": {"from": "p", "to": "p", "weight": "2 Hz", "connect": "one_to_one"}},
    "step": [{"integrate": "rk4", "do": ["p.v' = S @ p.x"]}],
    "protocol": [{"name": "run", "steps": 10}], "record": {"v": {"of": "p.v", "at": "end"}})json"));
  EXPECT_THAT(outcome["v"], ::testing::Each(::testing::DoubleNear(0.02, 1e-7)));
}

}  // namespace
}  // namespace hebbly::testing
