// The credit-assignment models on a GPU against the CPU, whose updates the command's tests check.
#include "engine/model/layered_templates.hpp"
#include "engine/model/source.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

class Layered : public OnEveryTarget {};
HEBBLY_ON_EVERY_TARGET(Layered);

TEST_P(Layered, EveryAlgorithmLearnsAsOnTheCpu) {
  if (!options.gpu || options.schedule != Schedule::streaming ||
      options.precision != Precision::f64)
    GTEST_SKIP() << "a batch has one schedule";
  for (const std::string& name : layered_models()) {
    const std::string text =
        write_layered_model({.algorithm = name, .layers = {5, 7, 6, 3}, .draws_its_data = true});
    std::vector<Setting> settings{{"train_rows", "10"}, {"batch", "5"}, {"rate", "0.05"}};
    if (name == "equilibrium-propagation") settings.push_back({"free_steps", "3"});
    if (name.ends_with("coding")) settings.push_back({"relaxation_steps", "3"});
    const CheckedModel model = read_model(parse_document(text, name), settings);
    const Outcome expected = simulate(
        model, {.agents = options.agents, .seed = options.seed, .precision = Precision::f64});
    const Outcome found = simulate(model, options);
    for (const std::string& record : expected.result.records()) {
      EXPECT_THAT(found[record],
                  ::testing::Pointwise(::testing::DoubleNear(1e-8), expected[record]))
          << name << ' ' << record;
    }
  }
}

}  // namespace
}  // namespace hebbly::testing
