#include "engine/analysis/factor_analysis.hpp"

#include <Eigen/Eigenvalues>
#include <numbers>

#include "engine/parallel.hpp"
#include "kernels/common/random.hpp"

namespace hebbly {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr int kMaxFactorIterations = 2000;
// Of the gain in log likelihood per unit and sample, in one iteration.
constexpr double kFitTolerance = 1e-9;
constexpr double kSelectionTolerance = 1e-6;
constexpr double kMinPrivateFraction = 1e-3;  // of a unit's variance, so that none collapses to 0
constexpr i64 kExtraDirections = 4;           // they speed up the subspace iteration

// A covariance as its samples, or as a matrix if that is smaller.
class Covariance {
 public:
  explicit Covariance(const RowMatrix& samples)
      : variances(samples.rowwise().squaredNorm() / double(samples.cols())),
        is_explicit_(samples.rows() < 2 * samples.cols()),
        matrix_(is_explicit_ ? MatrixXd(products_of_rows(samples) / double(samples.cols()))
                             : MatrixXd(samples / std::sqrt(double(samples.cols())))) {}

  [[nodiscard]] MatrixXd multiply(const MatrixXd& vectors) const {
    return is_explicit_ ? MatrixXd(matrix_ * vectors)
                        : matrix_ * MatrixXd(matrix_.transpose() * vectors);
  }

  VectorXd variances;

 private:
  bool is_explicit_;
  MatrixXd matrix_;
};

// Returns the eigenvalues and eigenvectors of a small symmetric matrix, the largest first.
std::pair<VectorXd, MatrixXd> decompose_symmetric(const MatrixXd& matrix) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(matrix);
  return {solver.eigenvalues().reverse(), solver.eigenvectors().rowwise().reverse()};
}

// By modified Gram-Schmidt. A column that depends on the earlier ones becomes 0.
void orthonormalize_columns(MatrixXd& columns) {
  for (i64 k = 0; k < columns.cols(); ++k) {
    const double length = columns.col(k).norm();
    for (i64 earlier = 0; earlier < k; ++earlier)
      columns.col(k) -= columns.col(earlier).dot(columns.col(k)) * columns.col(earlier);
    const double rest = columns.col(k).norm();
    columns.col(k) *= rest > 1e-9 * length ? 1 / rest : 0;
  }
}

// The mean log density of samples with the covariance `data`, by the Woodbury identity.
double compute_log_likelihood(const FactorModel& model, const Covariance& data) {
  const VectorXd precisions = model.private_variances.cwiseInverse();
  double sum = model.private_variances.array().log().sum() + data.variances.dot(precisions) +
               double(precisions.size()) * std::log(2 * std::numbers::pi);
  if (model.loadings.cols() == 0) return -sum / 2;
  const MatrixXd loadings = model.loadings;
  const MatrixXd weighted = precisions.asDiagonal() * loadings;
  const auto [values, vectors] = decompose_symmetric(loadings.transpose() * weighted);
  const MatrixXd rotated = weighted * vectors;
  const VectorXd projected = rotated.cwiseProduct(data.multiply(rotated)).colwise().sum();
  sum += (values.array().log1p() - projected.array() / (1 + values.array())).sum();
  return -sum / 2;
}

// Given the private variances P, the best loadings are the leading eigenvectors of P^-1/2 S P^-1/2,
// and P is then what they leave of each variance. Each iteration
// refines the eigenvectors by one step of subspace iteration.
FactorModel fit_covariance(const Covariance& data, const VectorXd& min_variances, i64 factor_count,
                           double tolerance) {
  const i64 unit_count = data.variances.size();
  FactorModel model{RowMatrix(unit_count, 0), data.variances.cwiseMax(min_variances), -HUGE_VAL};
  MatrixXd basis = MatrixXd::NullaryExpr(
      unit_count, std::min(factor_count + kExtraDirections, unit_count),
      [](i64 row, i64 column) { return uniform_at<double>({u64(row), u64(column)}, 0, 0) - 0.5; });
  // The first P is small, so that no factor starts with an eigenvalue below 1 and a loading of 0.
  if (factor_count > 0) model.private_variances /= 2;
  for (int iteration = 0; factor_count > 0 && iteration < kMaxFactorIterations; ++iteration) {
    const VectorXd deviations = model.private_variances.cwiseSqrt();
    const VectorXd scales = deviations.cwiseInverse();
    orthonormalize_columns(basis);
    const MatrixXd image = scales.asDiagonal() * data.multiply(scales.asDiagonal() * basis);
    const auto [values, vectors] = decompose_symmetric(basis.transpose() * image);
    const VectorXd excess = (values.head(factor_count).array() - 1).max(0);
    // The loadings come from the vectors' images, so that they never exceed a unit's variance.
    basis = image * vectors;
    const VectorXd lengths = excess.array().sqrt() / (excess.array() + 1);
    model.loadings = deviations.asDiagonal() * basis.leftCols(factor_count) * lengths.asDiagonal();
    // Up to a constant, this is the log likelihood of these loadings with the present P.
    const double log_likelihood =
        -(model.private_variances.array().log().sum() + data.variances.dot(scales.cwiseAbs2()) +
          (excess.array().log1p() - excess.array()).sum()) /
        2;
    if (std::abs(log_likelihood - std::exchange(model.log_likelihood, log_likelihood)) <
        tolerance * double(unit_count))
      break;
    model.private_variances =
        (data.variances - model.loadings.rowwise().squaredNorm()).cwiseMax(min_variances);
  }
  model.log_likelihood = compute_log_likelihood(model, data);
  return model;
}

}  // namespace

FactorModel fit_factors(const RowMatrix& samples, i64 factor_count) {
  const Covariance data(samples);
  FactorModel model =
      fit_covariance(data, kMinPrivateFraction * data.variances, factor_count, kFitTolerance);
  if (factor_count == 0) return model;
  MatrixXd loadings = model.loadings;
  loadings = loadings * decompose_symmetric(loadings.transpose() * loadings).second;
  for (auto column : loadings.colwise()) column *= column.sum() < 0 ? -1 : 1;
  model.loadings = loadings;
  return model;
}

i64 choose_factor_count(const RowMatrix& samples, i64 max_count) {
  std::vector<std::pair<Covariance, Covariance>> folds;  // training and held-out
  for (i64 fold = 0; fold < kFactorFolds; ++fold) {
    const i64 first = samples.cols() * fold / kFactorFolds;
    const i64 count = samples.cols() * (fold + 1) / kFactorFolds - first;
    RowMatrix training(samples.rows(), samples.cols() - count);
    training.leftCols(first) = samples.leftCols(first);
    training.rightCols(training.cols() - first) = samples.rightCols(training.cols() - first);
    const VectorXd means = training.rowwise().mean();
    folds.emplace_back(Covariance(training.colwise() - means),
                       Covariance(samples.middleCols(first, count).colwise() - means));
  }
  // A unit may be silent in a fold's training samples, so the floor comes from all samples.
  const VectorXd min_variances =
      kMinPrivateFraction * samples.rowwise().squaredNorm() / double(samples.cols());
  i64 best_count = 0;
  double best_likelihood = -HUGE_VAL;
  for (i64 count = 0; count <= std::min(max_count, best_count + 2); ++count) {
    Series likelihoods(kFactorFolds);
    in_parallel(kFactorFolds, true, [&](i64 fold) {
      const auto& [training, held_out] = folds[fold];
      likelihoods[fold] = compute_log_likelihood(
          fit_covariance(training, min_variances, count, kSelectionTolerance), held_out);
    });
    if (!(likelihoods.sum() > best_likelihood)) continue;
    best_likelihood = likelihoods.sum();
    best_count = count;
  }
  return best_count;
}

}  // namespace hebbly
