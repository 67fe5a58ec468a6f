// Trains a network on windows of a recording, with early stopping on the validation frames.
#pragma once

#include "engine/network_fit/network_document.hpp"

namespace hebbly::network_fit {

struct TrainedVariable {
  std::string name;
  std::vector<i64> shape;  // the fits, and then no axis, the units, or the targets and sources
  std::vector<float> values;
};

struct TrainingResult {
  std::vector<TrainedVariable> variables;
  std::vector<i64> updates;  // of each fit, up to its lowest validation error
};

// `signs` constrain each source's weights, and may be empty. Applies to `network` those of
// `options.settings` that name its parameters.
TrainingResult train_network(NetworkDocument& network, const ScaledRecording& data,
                             const std::vector<float>& signs, const NetworkFitOptions& options);

}  // namespace hebbly::network_fit
