// Beumer: eight ways to assign credit in a layered network, on Fashion-MNIST.
#include <fmt/format.h>

#include "engine/model/layered_templates.hpp"
#include "engine/model/read_model.hpp"
#include "engine/model/source.hpp"
#include "models/studies.hpp"

namespace hebbly {
namespace {

// Test errors of Meulemans et al. (2021, table 1).
const std::map<std::string, double> kPublishedErrors{{"backpropagation", 0.1060},
                                                     {"direct-feedback-alignment", 0.1138},
                                                     {"deep-feedback-control", 0.1144}};

struct Trained {
  Series error, alignment;
  double examples_a_second;
};

Trained train(Study& study, const std::string& algorithm) {
  const bool settles = algorithm == "predictive-coding" || algorithm == "prospective-configuration";
  const i64 epochs = study.is_quick() ? 5 : settles ? 10 : 25;
  const i64 rows = study.is_quick() ? 20'000 : 60'000;
  LayeredNetwork network{algorithm};
  if (study.is_quick()) network.layers = {784, 64, 64, 10};
  if (study.is_quick() && algorithm == "equilibrium-propagation") network.layers = {784, 128, 10};
  std::vector<Setting> settings{{"epochs", std::to_string(epochs)},
                                {"train_rows", std::to_string(rows)}};
  if (study.is_quick()) settings.insert(settings.end(), {{"batch", "32"}, {"test_rows", "2000"}});
  const Experiment run = study.run_model(
      algorithm, 4, read_model(parse_document(write_layered_model(network), algorithm), settings));
  return {run.at("test_error"), run.at("alignment"),
          double(epochs * rows * run.agents()) / run.seconds()};
}

}  // namespace

void credit_assignment(Study& study) {
  std::map<std::string, Trained> all;
  for (const std::string& name : credit_assignment_algorithms()) {
    const Trained& trained = all[name] = train(study, name);
    study.figure(name + ": test error", trained.error);
    study.figure(name + ": cosine of the first layer's update with its true gradient",
                 trained.alignment);
    study.figure(name + ": thousands of examples a second, over all agents",
                 {trained.examples_a_second / 1000});
    if (!study.is_quick() && kPublishedErrors.contains(name)) {
      study.claim_below(fmt::format("{}: its test error is within 0.01 of the published {}", name,
                                    kPublishedErrors.at(name)),
                        std::abs(trained.error - kPublishedErrors.at(name)), 0.01);
    } else if (name == "backpropagation") {
      study.claim_below(name + ": its test error is under 0.2", trained.error, 0.2);
    } else {
      study.claim_below(name + ": its test error is less than 0.04 above backpropagation's",
                        trained.error - all["backpropagation"].error, 0.04);
    }
  }
  for (const std::string name : {"feedback-alignment", "direct-feedback-alignment"})
    study.claim_above(name + ": random feedback comes to point down the gradient",
                      all[name].alignment);
  study.claim_above(
      "predictive-coding: with a weak output, its update's cosine with the gradient is over 0.9",
      all["predictive-coding"].alignment, 0.9);
  study.claim_below(
      "prospective-configuration: its update is further from the gradient than that",
      all["prospective-configuration"].alignment - all["predictive-coding"].alignment);
  study.caveat(
      "Prospective configuration has no lead with Adam and this much data: its test error, less "
      "that of the same network under predictive coding, which follows the gradient",
      all["prospective-configuration"].error - all["predictive-coding"].error);
}

}  // namespace hebbly
