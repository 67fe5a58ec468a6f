#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <algorithm>
#include <complex>
#include <map>

#include "engine/analysis/matrix.hpp"
#include "hebbly/statistics.hpp"
#include "kernels/common/wiring.hpp"

namespace hebbly {
namespace {

constexpr int kResamples = 4000;

}  // namespace

double mean(const Series& values) {
  return values.size() == 0 ? NAN : values.sum() / double(values.size());
}

double variance(const Series& values) {
  const Series centred = values - mean(values);
  return values.size() < 2 ? NAN : (centred * centred).sum() / double(values.size() - 1);
}

Series row_of(const Array& array, i64 row) {
  const size_t length = array.values.size() / array.shape.at(0);
  return {&array.values.at(row * length), length};
}

double cosine_similarity(const Series& a, const Series& b) {
  return (a * b).sum() / std::sqrt((a * a).sum() * (b * b).sum());
}

double correlation(const Series& a, const Series& b) {
  return cosine_similarity(a - mean(a), b - mean(b));
}

double sparseness(const Series& rates) {
  return (1 - std::pow(mean(rates), 2) / mean(rates * rates)) / (1 - 1 / double(rates.size()));
}

double auroc(const Series& positives, const Series& negatives) {
  std::vector<double> sorted(std::begin(negatives), std::end(negatives));
  std::ranges::sort(sorted);
  double wins = 0;
  for (const double positive : positives) {
    const auto [tied, above] = std::equal_range(sorted.begin(), sorted.end(), positive);
    wins += double(tied - sorted.begin()) + double(above - tied) / 2;
  }
  return wins / double(positives.size() * negatives.size());
}

Interval bootstrap_interval(const Series& values) {
  if (!std::isfinite(mean(values))) return {NAN, NAN};
  std::vector<double> means(kResamples);
  u64 draws = 0;
  for (double& resampled : means) {
    for (size_t k = 0; k < values.size(); ++k)
      resampled += values[pick(0, ++draws, values.size(), true)] / double(values.size());
  }
  std::ranges::sort(means);
  return {means[kResamples / 40], means[kResamples - 1 - kResamples / 40]};
}

double entropy(const Series& values, double width) {
  std::map<double, double> shares;
  for (const double value : values) shares[std::floor(value / width)] += 1 / double(values.size());
  double bits = std::log2(width);
  for (const auto& [bin, share] : shares) bits -= share * std::log2(share);
  return bits;
}

// Power counts within the circle of frequencies that every orientation has, at twice its angle.
double orientation_selectivity(const Series& field) {
  const auto side = Eigen::Index(std::lround(std::sqrt(field.size())));
  const Eigen::VectorXd frequencies = Eigen::VectorXd::LinSpaced(2 * side + 1, -kPi, kPi);
  const Eigen::MatrixXcd waves =
      (std::complex(0.0, 1.0) * frequencies * Eigen::RowVectorXd::LinSpaced(side, 1, double(side)))
          .array()
          .exp();
  const Eigen::MatrixXcd pixels =
      (vector_of(field).array() - mean(field)).reshaped(side, side).cast<std::complex<double>>();
  const Eigen::MatrixXd power =
      waves.lazyProduct(pixels).eval().lazyProduct(waves.transpose()).cwiseAbs2();
  std::complex<double> resultant;
  double total = 0;
  for (Eigen::Index k = 0; k < power.size(); ++k) {
    const std::complex frequency(double(k % power.rows() - side),
                                 double(Eigen::Index(k / power.rows()) - side));
    if (frequency == 0.0 || std::abs(frequency) > double(side)) continue;
    resultant += std::polar(power(k), 2 * std::arg(frequency));
    total += power(k);
  }
  return std::abs(resultant) / total;
}

// The smaller of the two products of the samples with themselves has the same eigenvalues.
Components principal_components(const Array& samples, i64 count) {
  const RowMatrix centred = matrix_of(samples).rowwise() - matrix_of(samples).colwise().mean();
  const bool is_wide = centred.cols() > centred.rows();
  const Eigen::MatrixXd products =
      is_wide ? products_of_rows(centred) : products_of_rows(centred.transpose());
  const Series variances =
      series_of(eigenvalues_of(products).reverse().cwiseMax(0)) / double(centred.rows() - 1);
  RowMatrix directions(0, centred.cols());
  if (count > 0) {
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(products);
    directions = solver.eigenvectors().rightCols(count).rowwise().reverse().transpose();
    if (is_wide) directions = (directions * centred).eval().rowwise().normalized();
  }
  return {variances, Series(variances[std::slice(0, count, 1)]) / variances.sum(),
          array_of(centred * directions.transpose(), "sample", "component"),
          array_of(directions, "component", "unit")};
}

double probabilistic_pca_likelihood(const Array& samples, const Array& directions) {
  const RowMatrix centred = matrix_of(samples).rowwise() - matrix_of(samples).colwise().mean();
  const auto count = double(centred.rows());
  const i64 kept = directions.shape.at(0);
  const Eigen::MatrixXd basis =
      Eigen::HouseholderQR<Eigen::MatrixXd>(matrix_of(directions).transpose()).householderQ() *
      Eigen::MatrixXd::Identity(centred.cols(), kept);
  const Eigen::MatrixXd scores = centred * basis;
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> within(scores.transpose() * scores / count);
  const auto rest = double(centred.cols() - kept);
  const double noise = (centred.squaredNorm() - scores.squaredNorm()) / count / rest;
  return -(double(centred.cols()) * (1 + std::log(2 * kPi)) +
           within.eigenvalues().array().log().sum() + rest * std::log(noise)) /
         2;
}

}  // namespace hebbly
