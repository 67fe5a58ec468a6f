// Fits many linear classifiers to the same samples side by side, so that their products with the
// samples are matrix products.
#pragma once

#include "engine/backend/cpu/product.hpp"
#include "hebbly/population.hpp"

namespace hebbly {

struct Decoder::Features {
  Features(const Array& samples, Classifier kind);

  // All three matrices have a row per sample and a column per problem. `signs` is 1 or -1 by class,
  // and a sample that is held out has a cost of 0.
  [[nodiscard]] cpu::Matrix scores(const cpu::Matrix& signs, const cpu::Matrix& costs) const;

  Classifier classifier;
  // With more units than samples, a classifier is a sum of samples, and only their products count.
  bool is_dual;
  cpu::Matrix forward;   // from the coefficients to the scores
  cpu::Matrix backward;  // the transpose of `forward`, unless that is symmetric
};

}  // namespace hebbly
