#include <omp.h>

#include <algorithm>
#include <numeric>

#include "engine/analysis/linear_fit.hpp"
#include "hebbly/population.hpp"
#include "kernels/common/wiring.hpp"

namespace hebbly {
namespace {

constexpr i64 kProblemsAtOnce = 36;

}  // namespace

Classes stratified_folds(const Classes& classes, int folds, u64 seed) {
  Indices order(classes.size());
  for (size_t k = 0; k < order.size(); ++k)
    order[k] = i64(pick(scramble(seed), k, order.size(), false));
  std::ranges::stable_sort(order, {}, [&](i64 sample) { return classes[sample]; });
  Classes result(classes.size());
  for (size_t k = 0; k < order.size(); ++k) result[order[k]] = int(k % folds);
  return result;
}

Decoder::Decoder(const Array& samples, Classifier classifier, double cost)
    : features_(std::make_shared<const Features>(samples, classifier)), cost_(cost) {}

Classes Decoder::predict(const Classes& classes, const Classes& folds) const {
  return predict(classes, std::vector<Classes>{folds}).front();
}

std::vector<Classes> Decoder::predict(const Classes& classes,
                                      const std::vector<Classes>& foldings) const {
  const auto samples = std::ssize(classes);
  const int class_count = std::max(std::ranges::max(classes) + 1, 2);
  const int problems_per_fold = class_count == 2 ? 1 : class_count;  // problems in a fold
  const int folds = std::ranges::max(foldings.at(0)) + 1;
  const i64 all = folds * std::ssize(foldings);
  const i64 jobs = std::min(all, round_up(divide_up(all * problems_per_fold, kProblemsAtOnce),
                                          omp_in_parallel() != 0 ? 1 : omp_get_max_threads()));
  std::vector<Classes> predicted(foldings.size(), Classes(samples));
#pragma omp parallel for schedule(dynamic)
  for (i64 job = 0; job < jobs; ++job) {
    const i64 first = all * job / jobs;
    const i64 count = all * (job + 1) / jobs - first;
    const auto is_held_out = [&](i64 k, i64 sample) {
      return foldings[(first + k) / folds][sample] == (first + k) % folds;
    };
    cpu::Matrix signs(samples, count * problems_per_fold);
    cpu::Matrix costs = signs;
    for (i64 problem = 0; problem < signs.columns; ++problem) {
      const Classes& folding = foldings[(first + problem / problems_per_fold) / folds];
      const auto fold = int((first + problem / problems_per_fold) % folds);
      const auto positive = int(problem % problems_per_fold);
      for (i64 sample = 0; sample < samples; ++sample) {
        signs.column(problem)[sample] = classes[sample] == positive ? 1 : -1;
        costs.column(problem)[sample] = folding[sample] == fold ? 0 : float(cost_);
      }
    }
    const cpu::Matrix scores = features_->scores(signs, costs);
    for (i64 k = 0; k < count; ++k) {
      for (i64 sample = 0; sample < samples; ++sample) {
        if (!is_held_out(k, sample)) continue;
        const auto score = [&](int class_index) {
          return class_index < problems_per_fold
                     ? scores.column(k * problems_per_fold + class_index)[sample]
                     : 0;
        };
        int best = 0;
        for (int other = 1; other < class_count; ++other)
          best = score(other) > score(best) ? other : best;
        predicted[(first + k) / folds][sample] = best;
      }
    }
  }
  return predicted;
}

double accuracy(const Classes& predicted, const Classes& truth) {
  return std::transform_reduce(truth.begin(), truth.end(), predicted.begin(), 0.0, std::plus{},
                               std::equal_to{}) /
         double(truth.size());
}

double balanced_accuracy(const Classes& predicted, const Classes& truth) {
  Series correct_counts(std::ranges::max(truth) + 1);
  Series counts(correct_counts.size());
  for (size_t k = 0; k < truth.size(); ++k) {
    correct_counts[truth[k]] += double(predicted[k] == truth[k]);
    counts[truth[k]] += 1;
  }
  return mean(Series(Series(correct_counts / counts)[counts > 0.0]));
}

}  // namespace hebbly
