// Gradients of random models over the whole language, against central finite differences.
#include "tests/support/harness.hpp"
#include "tests/support/random_model.hpp"

namespace hebbly::testing {
namespace {

constexpr std::array kModes{"reverse", "snapshots", "forward"};

TEST(RandomGradients, MatchFiniteDifferences) {
  constexpr double kShift = 1e-6;
  for (unsigned seed = 0; seed < random_model_count(24); ++seed) {
    const std::string mode = kModes.at(seed % kModes.size());
    const std::string text = random_gradient_model(seed, mode);
    SCOPED_TRACE(std::to_string(seed) + text);
    Sweep probes{"probe", {}};
    for (int probe = 0; probe < (mode == "forward" ? 4 : 12); ++probe)
      probes.values.push_back(std::to_string(probe));
    const Outcome outcome =
        simulate(model_of(text, {}, {probes, {"shift", {"-1e-6", "0", "1e-6"}}}),
                 {.seed = seed, .precision = Precision::f64});
    ASSERT_TRUE(outcome.report.ok()) << outcome.report.faults.front().message;
    const std::vector<double> losses = outcome["loss"];
    const std::vector<double> derivatives = outcome["derivative"];
    for (size_t probe = 0; probe < probes.values.size(); ++probe) {
      const double expected = (losses[3 * probe + 2] - losses[3 * probe]) / (2 * kShift);
      EXPECT_NEAR(derivatives[3 * probe + 1], expected, 1e-8 + 1e-6 * std::abs(expected))
          << "input " << probe;
    }
  }
}

class RandomGradientsOn : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(RandomGradientsOn);

TEST_P(RandomGradientsOn, AgreeWithTheReference) {
  if (GetParam().kind == Target::Kind::host && options.precision == Precision::f32)
    GTEST_SKIP() << "compiling takes long, and float64 is the stricter test";
  for (unsigned index = 0; index < random_model_count(options.gpu ? 1 : 2); ++index) {
    const unsigned seed = 1000 + 101 * index + unsigned(options.schedule);
    const std::string text = random_gradient_model(seed, kModes.at(seed % kModes.size()));
    SCOPED_TRACE(std::to_string(seed) + text);
    const CheckedModel model = model_of(text);
    const auto [error, record] = compare_with_reference(model, fit_schedule(model, options));
    EXPECT_LE(error, options.precision == Precision::f32 ? 1e-3 : 1e-10) << record;
  }
}

}  // namespace
}  // namespace hebbly::testing
