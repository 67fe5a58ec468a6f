// Loops of machine code, against the compiled operators and the reference interpreter.
#include <fmt/format.h>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

using ::testing::HasSubstr;

void for_each_set(const std::function<void(const RunSettings&)>& test) {
  for (const std::string& set : cpu::instruction_sets()) {
    for (const Precision precision : {Precision::f32, Precision::f64}) {
      SCOPED_TRACE(set + name_of(precision));
      test({{.precision = precision}, {.instruction_set = set}});
    }
  }
}

// The sign of a zero counts. All NaNs are alike, since no operator can tell them apart.
std::vector<u64> list_bits(const std::vector<double>& values) {
  std::vector<u64> bits;
  bits.reserve(values.size());
  for (const double value : values) bits.push_back(std::isnan(value) ? ~0ULL : to_bits(value));
  return bits;
}

// a, b and c go through every mix of both zeros, both infinities, NaN and four plain numbers.
TEST(AssembledLoops, TreatEverySpecialValueAsTheCompiledOperatorsDo) {
  const std::vector<std::string> forms{"-{0}",
                                       "abs({0})",
                                       "sqrt({0})",
                                       "floor({0})",
                                       "relu({0})",
                                       "sign({0})",
                                       "{0}^2",
                                       "{0}^3",
                                       "!{0}",
                                       "{0} + {1}",
                                       "{0} - {1}",
                                       "{0} * {1}",
                                       "{0} / {1}",
                                       "min({0}, {1})",
                                       "max({0}, {1})",
                                       "{0} < {1}",
                                       "{0} <= {1}",
                                       "{0} > {1}",
                                       "{0} >= {1}",
                                       "{0} == {1}",
                                       "{0} != {1}",
                                       "{0} && {1}",
                                       "{0} || {1}",
                                       "{0} ? {1} : {2}",
                                       "clip({0}, {1}, {2})",
                                       "{0} % {1}",
                                       "{0} * {1} + {2}",
                                       "{0} * {1} - {2}",
                                       "{2} - {0} * {1}"};
  for (const std::string counter : {"p.number", "step"}) {
    const auto operand = [&](int stride) {
      return fmt::format("(tops[floor({0} / {1}) % 9] / bottoms[floor({0} / {1}) % 9])", counter,
                         stride);
    };
    std::string records;
    for (size_t k = 0; k < forms.size(); ++k) {
      records +=
          fmt::format(R"({}"r{}": {{"of": "{}"}})", k > 0 ? "," : "", k,
                      fmt::format(fmt::runtime(forms[k]), operand(1), operand(9), operand(81)));
    }
    const CheckedModel model = model_of(fmt::format(R"json(
      "data": {{"tops": [0, 0, 1, -1, 0, 1, -1, 2.5, -7.25], "bottoms": [1, -1, 0, 0, 0, 1, 1, 1, 1]}},
      "populations": {{"p": {{"size": 729, "state": {{"number": "index"}}}}}},
      "protocol": [{{"name": "run", "steps": {}}}], "record": {{{}}})json",
                                                    counter == "step" ? 729 : 1, records));
    for_each_set([&](const RunSettings& options) {
      const Outcome compiled =
          simulate(model, {{.precision = options.precision}, {.instruction_set = "baseline"}});
      const Outcome actual = simulate(model, options);
      for (size_t k = 0; k < forms.size(); ++k) {
        const std::string name = fmt::format("r{}", k);
        EXPECT_EQ(list_bits(actual[name]), list_bits(compiled[name])) << counter << ' ' << forms[k];
      }
    });
  }
}

TEST(AssembledLoops, TakeMoreValuesScalarsAndCallsThanThereAreRegisters) {
  constexpr int kCount = 70;
  std::string state;
  std::string step;
  std::string nested = "1";
  for (int k = 0; k < kCount; ++k) {
    state += fmt::format(R"json("x{}": {{"value": "uniform()"{}}},)json", k,
                         k % 29 == 28 ? R"(, "precision": "f64")" : "");
    step += fmt::format(R"json("p.x{} = p.x{} * {} - abs(p.x{}) / {}",)json", k, (k + 1) % kCount,
                        1 - k * 1e-3, k * 37 % kCount, 9 + k);
    if (k < 50) nested = fmt::format("p.x{} / 2 / (2 + {})", k, nested);
  }
  const CheckedModel model = model_of(fmt::format(R"json(
    "populations": {{"p": {{"size": 37, "state": {{{} "y": 0}}}}}}, "step": [{} "p.y = {}"],
    "protocol": [{{"name": "run", "steps": 5}}], "record": {{"y": {{"of": "p.y"}}, "x": {{"of": "p.x69"}}}})json",
                                                  state, step, nested));
  for_each_set([&](const RunSettings& options) {
    EXPECT_LE(compare_with_reference(model, options).error, 1e-5);
  });
}

TEST(AssembledLoops, NameTheFirstFaultAndTakeNoneFromPadding) {
  const CheckedModel model = model_of(R"json(
    "populations": {"p": {"size": 19, "state": {"one": 1, "a": 0, "b": 0, "c": 0, "last": "index == 18"}}},
    "state": {"s": 0},
    "step": ["p.a = p.one / (index < 19)", "s = step - 3", "p.b = 1 / (s + !p.last * 0.5)", "p.c = 1 / s + p.b"],
    "protocol": [{"name": "run", "steps": 9}])json");
  for_each_set([&](const RunSettings& options) {
    const Report report = simulate(model, options).report;
    ASSERT_EQ(report.faults.size(), 1);
    EXPECT_THAT(report.faults[0].message,
                HasSubstr("p.b is not finite in agent 0, at t = 0.003 s"));
  });
}

TEST(AssembledLoops, TakeNoFaultFromFiniteValuesWhoseSumIsNot) {
  const CheckedModel model = model_of(R"json(
    "populations": {"p": {"size": 40, "state": {"a": 3e38, "b": 3e38}}},
    "step": ["p.a = p.a - 1", "p.b = p.b - 1"], "protocol": [{"name": "run", "steps": 30}])json");
  for_each_set(
      [&](const RunSettings& options) { EXPECT_TRUE(simulate(model, options).report.ok()); });
}

// Only a whole number of groups is stored by the loop itself. 2064 units take several tiles.
TEST(AssembledLoops, StoreRowsOfHistoriesAndRecords) {
  for (const int unit_count : {48, 50, 2064}) {
    const CheckedModel model = model_of(fmt::format(R"json(
      "populations": {{"p": {{"size": {}, "state": {{"x": "index / 7", "y": 0, "z": 1}}}}}},
      "projections": {{"S": {{"from": "p", "to": "p", "weight": 0.1, "delay": "3 ms", "connect": {{"in_degree": 3}}}}}},
      "step": ["p.x = 0.9 * p.x + 0.1 * p.z", "p.y += S @ p.x", "p.z = 0.01 * p.y - p.x"],
      "protocol": [{{"name": "run", "steps": 20}}],
      "record": {{"x": {{"of": "p.x"}}, "y": {{"of": "2 * p.y", "every": "3 ms"}}}})json",
                                                    unit_count));
    for_each_set([&](const RunSettings& options) {
      EXPECT_LE(compare_with_reference(model, options).error,
                options.precision == Precision::f32 ? 1e-4 : 1e-11)
          << unit_count;
    });
  }
}

TEST(AssembledLoops, ABernoulliDrawWithOneProbabilityIsAComparisonWithUniformDraws) {
  for_each_set([&](const RunSettings& options) {
    const auto record_values = [&](const std::string& value) {
      return simulate(
          model_of(fmt::format(R"json("populations": {{"p": {{"size": 1100, "state": {{"x": 0}}}}}},
        "step": ["p.x = {}"], "protocol": [{{"name": "run", "steps": 4}}], "record": {{"x": {{"of": "p.x"}}}})json",
                               value)),
          options)["x"];
    };
    const std::vector<double> draws = record_values("uniform()");
    const double minimum = std::ranges::min(draws);
    for (const double probability :
         {-1.0, 0.0, minimum, minimum * (1 + 1e-6), 0.0078125, 1.0, 2.0}) {
      const auto expected =
          draws |
          std::views::transform([&](double draw) { return draw < probability ? 1.0 : 0.0; }) |
          std::ranges::to<std::vector>();
      EXPECT_EQ(record_values(fmt::format("uniform() < {}", probability)), expected) << probability;
    }
  });
}

TEST(AssembledLoops, AgreeWithTheReferenceOnRandomModels) {
  for (unsigned seed = 0; seed < random_model_count(10); ++seed) {
    const CheckedModel model = model_of(random_model(seed, 50));
    for_each_set([&](const RunSettings& options) {
      EXPECT_LE(compare_with_reference(model, options).error,
                options.precision == Precision::f32 ? 1e-4 : 1e-11)
          << seed;
    });
  }
}

}  // namespace
}  // namespace hebbly::testing
