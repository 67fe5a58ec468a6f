#include <algorithm>

#include "engine/analysis/aligned.hpp"
#include "engine/analysis/matrix.hpp"
#include "hebbly/population.hpp"

namespace hebbly {

Indices where(const std::valarray<bool>& is_chosen) {
  Indices indices;
  for (size_t k = 0; k < is_chosen.size(); ++k) {
    if (is_chosen[k]) indices.push_back(i64(k));
  }
  return indices;
}

Array select_rows(const Array& array, const Indices& rows) {
  Array chosen{array.axes, array.shape, {}};
  chosen.shape.at(0) = std::ssize(rows);
  for (const i64 row : rows) {
    const Series values = row_of(array, row);
    chosen.values.insert(chosen.values.end(), std::begin(values), std::end(values));
  }
  return chosen;
}

Array select_units(const Array& array, const Indices& units) {
  Array chosen{array.axes, array.shape,
               array_of(matrix_of(array)(Eigen::indexing::all, units), "", "").values};
  chosen.shape.back() = std::ssize(units);
  return chosen;
}

Series unit_means(const Array& array) { return series_of(matrix_of(array).colwise().mean()); }

Array window_means(const Array& trials, i64 first, i64 end) {
  const i64 bins = trials.shape.at(1);
  if (first < 0 || end <= first || end > bins) throw std::out_of_range("the window has no bins");
  RowMatrix means(trials.shape[0], trials.shape.back());
  for (i64 trial = 0; trial < means.rows(); ++trial)
    means.row(trial) =
        matrix_of(trials).middleRows(trial * bins + first, end - first).colwise().mean();
  return array_of(means, "trial", "unit");
}

Array class_means(const Array& array, const Classes& classes) {
  Array means{array.axes, array.shape, {}};
  means.axes.at(0) = "class";
  means.shape.at(0) = std::ranges::max(classes) + 1;
  std::vector<Series> sums(means.shape[0], Series(array.values.size() / classes.size()));
  for (i64 row = 0; row < array.shape[0]; ++row) sums[classes.at(row)] += row_of(array, row);
  for (int class_index = 0; class_index < means.shape[0]; ++class_index) {
    sums[class_index] /= double(std::ranges::count(classes, class_index));
    means.values.insert(means.values.end(), std::begin(sums[class_index]),
                        std::end(sums[class_index]));
  }
  return means;
}

double soft_accuracy(const Array& trial, const Array& templates) {
  const RowMatrix fits = (2 * matrix_of(trial) * matrix_of(templates).transpose()).rowwise() -
                         matrix_of(templates).rowwise().squaredNorm().transpose();
  double near = 0;
  for (Eigen::Index bin = 0, best = 0; bin < fits.rows(); ++bin) {
    fits.row(bin).maxCoeff(&best);
    near += double(std::abs(best - bin) <= 1);
  }
  return near / double(fits.rows());
}

Series decode_time(const Array& trials, const Classes& classes) {
  return decode_time([&](const Indices& rows) { return select_rows(trials, rows); }, classes,
                     class_means(trials, classes));
}

Series decode_time(const std::function<Array(const Indices&)>& fetch, const Classes& classes,
                   const Array& means) {
  const i64 bins = means.shape.at(1);
  const auto of_class = [&](i64 trial) {
    return matrix_of(means).middleRows(classes[trial] * bins, bins);
  };
  Eigen::RowVectorXd noise = Eigen::RowVectorXd::Zero(means.shape.back());
  for (const Indices& rows : batches_of(std::ssize(classes))) {
    const Array trials = fetch(rows);
    for (i64 row = 0; row < std::ssize(rows) * bins; ++row)
      noise +=
          (matrix_of(trials).row(row) - of_class(rows[row / bins]).row(row % bins)).cwiseAbs2();
  }
  const Eigen::RowVectorXd weights = (noise.array() > 0).select(noise.array().rsqrt(), 0);

  Series accuracy(NAN, classes.size());
  for (const Indices& rows : batches_of(std::ssize(classes))) {
    const Array trials = fetch(rows);
#pragma omp parallel for
    for (i64 k = 0; k < std::ssize(rows); ++k) {
      const auto count = double(std::ranges::count(classes, classes[rows[k]]));
      const RowMatrix weighted_trial =
          matrix_of(trials).middleRows(k * bins, bins) * weights.asDiagonal();
      const RowMatrix others =
          (count * of_class(rows[k]) * weights.asDiagonal() - weighted_trial) / (count - 1);
      if (count > 1)
        accuracy[rows[k]] =
            soft_accuracy(array_of(weighted_trial, "bin", "unit"), array_of(others, "bin", "unit"));
    }
  }
  return accuracy;
}

std::vector<Indices> batches_of(i64 count) {
  constexpr i64 kBatches = 16;
  std::vector<Indices> batches(std::min(count, kBatches));
  for (i64 k = 0; k < count; ++k) batches[k * std::ssize(batches) / count].push_back(k);
  return batches;
}

}  // namespace hebbly
