// Random models over the whole language: against the reference interpreter, and split by a state.
#include "tests/backend/split_run.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

TEST(WholeLanguage, RandomModelsAgreeOnEveryCpuSchedule) {
  for (unsigned seed = 0; seed < random_model_count(100); ++seed) {
    SCOPED_TRACE(std::to_string(seed) + random_whole_model(seed));
    const CheckedModel model = model_of(random_whole_model(seed));
    for (const Schedule schedule : {Schedule::automatic, Schedule::streaming, Schedule::deferred}) {
      for (const Precision precision : {Precision::f32, Precision::f64}) {
        const auto [error, record] = compare_with_reference(
            model, {.agents = 2, .seed = seed, .precision = precision, .schedule = schedule});
        EXPECT_LE(error, precision == Precision::f32 ? 1e-4 : 1e-11)
            << record << ", " << name_of(schedule) << ", " << name_of(precision);
      }
    }
  }
}

class WholeLanguageOn : public OnEveryTarget {
 protected:
  // Compiling takes most of the time, so each schedule and precision has models of its own.
  [[nodiscard]] unsigned get_seed(unsigned index) const {
    return 100'000 * (3 * unsigned(options.schedule) + unsigned(options.precision)) + index;
  }
};
HEBBLY_ON_EVERY_TARGET(WholeLanguageOn);

TEST_P(WholeLanguageOn, RandomModelsAgree) {
  const unsigned count = random_model_count(GetParam().kind == Target::Kind::host ? 2 : 6);
  for (unsigned index = 0; index < count; ++index) {
    SCOPED_TRACE(std::to_string(get_seed(index)) + random_whole_model(get_seed(index)));
    const CheckedModel model = model_of(random_whole_model(get_seed(index)));
    const auto [error, record] = compare_with_reference(model, fit_schedule(model, options));
    EXPECT_LE(error, options.precision == Precision::f32 ? 1e-4 : 1e-11) << record;
  }
}

// The first part runs on the CPU's streaming schedule, so the state also changes its storage.
TEST_P(WholeLanguageOn, RandomModelsSplitByAStateGiveTheUnbrokenRun) {
  if (options.precision == Precision::f32) GTEST_SKIP() << "float64 does the same";
  for (unsigned index = 0; index < random_model_count(options.gpu ? 1 : 40); ++index) {
    SCOPED_TRACE(std::to_string(get_seed(index)) + random_whole_model(get_seed(index)));
    const CheckedModel model = model_of(random_whole_model(get_seed(index)));
    expect_split_run_to_equal_unbroken(model, Schedule::streaming, options, {"end", "S", "D"});
  }
}

}  // namespace
}  // namespace hebbly::testing
