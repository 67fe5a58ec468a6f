// Whole models against published figures.
#include <fmt/format.h>

#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

// The figures are means of 20 agents of an independent float64 implementation. Each bound is three
// standard errors of the difference.
TEST(PatternSeparation, SeparatesTheChambersAndValuesThem) {
  const Outcome outcome = simulate(read_model("pattern-separation"), {.agents = 40});
  const auto on_day = [table = summarise(outcome.result).at(0)](const std::string& record,
                                                                size_t day) {
    return std::ranges::find(table.columns, record, &SummaryTable::Column::record)
        ->estimates.at(day)
        .mean;
  };
  EXPECT_NEAR(on_day("similarity", 0), 0.360, 0.055);
  EXPECT_NEAR(on_day("similarity", 14), 0.267, 0.03);
  EXPECT_NEAR(on_day("active", 14), 0.478, 0.025);
  EXPECT_NEAR(on_day("value_gap", 1), -0.73, 0.16);
  EXPECT_NEAR(on_day("value_gap", 2), 1.53, 0.16);
  EXPECT_NEAR(on_day("value_gap", 14), 2.12, 0.16);
  EXPECT_EQ(outcome.report.forecast.steps, 15 * 3600 + 14 * 20);
}

class SharedModels : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(SharedModels);

TEST_P(SharedModels, RunUnchanged) {
  for (const char* name : {"lateral", "feedforward"}) {
    const auto path = source_file(fmt::format("../shared/models/{}.json", name));
    if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is not here";
    expect_agreement(read_model(path, {{"inputs", "37"}, {"units", "101"}, {"length", "300"}}));
  }
}

}  // namespace
}  // namespace hebbly::testing
