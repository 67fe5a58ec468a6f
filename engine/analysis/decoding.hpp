// Cross-validated linear classifiers.
#pragma once

#include <memory>

#include "engine/analysis/trials.hpp"

namespace hebbly {

// Both have an L2 penalty. The SVM's loss is the squared hinge. Of more than two classes, each is
// set against the rest.
enum class Classifier { logistic, svm };

// Each sample's fold. Every class is spread evenly over the folds, in a random order.
Classes stratified_folds(const Classes& classes, int folds, u64 seed);

class Decoder {
 public:
  // `samples` has the axes sample and unit. Each unit gets a mean of 0 and a variance of 1, for
  // which no label is looked at. `cost` weighs the loss against the penalty.
  explicit Decoder(const Array& samples, Classifier classifier = Classifier::logistic,
                   double cost = 1);

  // Each sample's class, as told by a classifier that was trained on the other folds.
  [[nodiscard]] Classes predict(const Classes& classes, const Classes& folds) const;
  // The same for each of several ways to fold them.
  [[nodiscard]] std::vector<Classes> predict(const Classes& classes,
                                             const std::vector<Classes>& foldings) const;

  struct Features;

 private:
  std::shared_ptr<const Features> features_;
  double cost_;
};

double accuracy(const Classes& predicted, const Classes& truth);
// The mean, over the classes that occur, of the share of each that is found.
double balanced_accuracy(const Classes& predicted, const Classes& truth);

}  // namespace hebbly
