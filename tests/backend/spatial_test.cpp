// Random models with space, kernels and rewiring: against the reference interpreter, split by a
// state, and against finite differences.
#include "tests/backend/split_run.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

class SpatialModels : public OnEveryTarget {
 protected:
  // The host Device takes long to compile, so by default it has one model on one target.
  [[nodiscard]] unsigned count_models(unsigned usual) const {
    const bool is_main_target =
        options.precision == Precision::f64 && options.schedule == Schedule::streaming;
    if (GetParam().kind == Target::Kind::cpu) return random_model_count(usual);
    return random_model_count(GetParam().kind == Target::Kind::gpu || is_main_target ? 1 : 0);
  }
  [[nodiscard]] unsigned get_seed(unsigned index) const {
    return 1000 * (3 * unsigned(options.schedule) + unsigned(options.precision)) + index;
  }
};
HEBBLY_ON_EVERY_TARGET(SpatialModels);

TEST_P(SpatialModels, AgreeWithTheReference) {
  if (count_models(12) == 0) GTEST_SKIP() << "HEBBLY_RANDOM_MODELS runs this target too";
  for (unsigned index = 0; index < count_models(12); ++index) {
    const std::string text = random_spatial_model(get_seed(index));
    SCOPED_TRACE(std::to_string(get_seed(index)) + text);
    const CheckedModel model = model_of(text);
    const auto [error, record] = compare_with_reference(model, fit_schedule(model, options));
    EXPECT_LE(error, options.precision == Precision::f32 ? 1e-4 : 1e-11) << record;
  }
}

TEST_P(SpatialModels, SplitByAStateGiveTheUnbrokenRun) {
  if (options.precision == Precision::f32 ||
      (GetParam().kind == Target::Kind::host && random_model_count(0) == 0))
    GTEST_SKIP() << "other targets do the same";
  for (unsigned index = 0; index < count_models(6); ++index) {
    const std::string text = random_spatial_model(get_seed(index));
    SCOPED_TRACE(std::to_string(get_seed(index)) + text);
    const CheckedModel model = model_of(text);
    expect_split_run_to_equal_unbroken(model, Schedule::automatic, options,
                                       {"end", "K", "weights", "weights/source", "weights/target"});
  }
}

TEST(SpatialDerivatives, MatchFiniteDifferences) {
  constexpr std::array kGradientModes{"reverse", "snapshots", "forward"};
  for (unsigned seed = 0; seed < random_model_count(9); ++seed) {
    const std::string text = random_spatial_model(seed, kGradientModes.at(seed % 3));
    SCOPED_TRACE(std::to_string(seed) + text);
    const Outcome outcome = simulate(model_of(text, {}, {{"shift", {"-1e-6", "0", "1e-6"}}}),
                                     {.seed = seed, .precision = Precision::f64});
    ASSERT_TRUE(outcome.report.ok()) << outcome.report.faults.front().message;
    const double expected = (outcome["loss"][2] - outcome["loss"][0]) / 2e-6;
    EXPECT_NEAR(outcome["derivative"][1], expected, 1e-8 + 1e-6 * std::abs(expected));
  }
}

}  // namespace
}  // namespace hebbly::testing
