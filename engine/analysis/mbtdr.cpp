#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <algorithm>

#include "engine/analysis/aligned.hpp"
#include "engine/analysis/matrix.hpp"
#include "hebbly/population.hpp"
#include "kernels/common/math.hpp"

namespace hebbly {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr int kMaxSweeps = 500;
constexpr double kSettledLikelihood = 1e-3;
constexpr double kMinNoise = 1e-12;

// All that the likelihood needs of one unit. x is a trial's covariates and y its activity.
struct UnitSums {
  MatrixXd xx, xy;
  VectorXd x;
  double y = 0, yy = 0, count = 0;
};

void add_sums(const DesignedTrials& data, std::vector<UnitSums>& all) {
  const i64 bins = data.activity.shape.at(1);
  const i64 width = data.covariates.shape.at(1);
  all.resize(data.activity.shape.at(2),
             {MatrixXd::Zero(width, width), MatrixXd::Zero(width, bins), VectorXd::Zero(width)});
#pragma omp parallel for
  for (i64 unit = 0; unit < std::ssize(all); ++unit) {
    const MatrixXd unit_activity =
        VectorXd(matrix_of(data.activity).col(unit)).reshaped(bins, Eigen::AutoSize).transpose();
    const Eigen::ArrayXd is_present =
        unit_activity.rowwise().sum().array().isFinite().cast<double>();
    const MatrixXd y = (is_present.replicate(1, bins) > 0).select(unit_activity, 0);
    const MatrixXd x = is_present.matrix().asDiagonal() * matrix_of(data.covariates);
    UnitSums& sums = all[unit];
    sums.xx += x.transpose() * x;
    sums.xy += x.transpose() * y;
    sums.x += x.colwise().sum();
    sums.y += y.sum();
    sums.yy += y.squaredNorm();
    sums.count += is_present.sum() * double(bins);
  }
}

// Expectation conditional maximisation, with the prior's scale expanded (Liu, Rubin and Wu 1998).
class Estimator {
 public:
  explicit Estimator(const std::vector<UnitSums>& sums)
      : sums_(&sums),
        courses_(0, sums.front().xy.cols()),
        baselines_(sums.size()),
        noises_(sums.size()) {
    for (size_t unit = 0; unit < sums.size(); ++unit)
      noises_[unit] = std::max(sums[unit].yy / sums[unit].count, kMinNoise);
    settle();
  }

  // The new time course starts as the largest one that is left unexplained.
  void add_component(i64 covariate) {
    MatrixXd left = MatrixXd::Zero(courses_.cols(), courses_.cols());
    double precision = 0;
    for (size_t unit = 0; unit < sums_->size(); ++unit) {
      const UnitSums& unit_sums = (*sums_)[unit];
      if (unit_sums.xx(covariate, covariate) == 0) continue;
      const VectorXd shared =
          unit_sums.xx.row(covariate)(owners_).transpose().cwiseProduct(weights_.col(i64(unit)));
      const VectorXd rest = (unit_sums.xy.row(covariate) - shared.transpose() * courses_).array() -
                            baselines_[unit] * unit_sums.x[covariate];
      left += rest * rest.transpose() / (unit_sums.xx(covariate, covariate) * noises_[unit]);
      precision += unit_sums.xx(covariate, covariate) / noises_[unit];
    }
    const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(left / std::max(precision, kMinNoise));
    owners_.push_back(covariate);
    courses_.conservativeResize(std::ssize(owners_), Eigen::NoChange);
    courses_.bottomRows(1) = solver.eigenvectors().rightCols(1).transpose() *
                             std::sqrt(std::max(solver.eigenvalues().maxCoeff(), 0.0));
    settle();
  }

  [[nodiscard]] i64 rank_of(i64 covariate) const { return std::ranges::count(owners_, covariate); }
  [[nodiscard]] i64 get_max_rank() const {
    return std::min<i64>(courses_.cols(), std::ssize(*sums_));
  }

  // A rotation of one covariate's courses changes nothing, so it does not count as parameters.
  [[nodiscard]] double aic() const {
    double parameters = 2 * double(sums_->size()) + double(courses_.size());
    for (const i64 owner : owners_) parameters -= double(rank_of(owner) - 1) / 2;
    return 2 * parameters - 2 * log_likelihood_;
  }

  [[nodiscard]] Mbtdr result() const {
    return {owners_,
            array_of(courses_, "component", "bin"),
            array_of(weights_, "component", "unit"),
            baselines_,
            noises_,
            log_likelihood_,
            aic()};
  }

 private:
  struct Expectations {
    MatrixXd normal, right, spread;
  };

  void settle() {
    weights_.resize(std::ssize(owners_), std::ssize(*sums_));
    for (int sweep = 1;; ++sweep) {
      const double before = sweep == 1 ? -HUGE_VAL : log_likelihood_;
      const Expectations expected = expect();
      if (sweep == kMaxSweeps || !(log_likelihood_ - before > kSettledLikelihood)) return;
      if (!owners_.empty()) maximise(expected);
    }
  }

  // Also takes each unit's baseline and noise to their best.
  Expectations expect() {
    const i64 rank = std::ssize(owners_);
    const MatrixXd overlaps = courses_ * courses_.transpose();
    const MatrixXd identity = MatrixXd::Identity(rank, rank);
    Expectations expected{0 * identity, 0 * courses_, 0 * identity};
    const Eigen::Map<const Eigen::ArrayX<i64>> owners(owners_.data(), rank);
    const VectorXd totals = courses_.rowwise().sum();
    // They keep their memory from one unit to the next.
    MatrixXd xx, xy, gram, covariance, moment;
    VectorXd x, with_ones, with_data, explained_ones, projection, mean;
    Eigen::LLT<MatrixXd> factor(rank);
    log_likelihood_ = 0;
    for (size_t unit = 0; unit < sums_->size(); ++unit) {
      const UnitSums& unit_sums = (*sums_)[unit];
      const double noise = noises_[unit];
      xx = unit_sums.xx(owners, owners);
      xy = unit_sums.xy(owners, Eigen::indexing::all);
      x = unit_sums.x(owners);
      gram = xx.cwiseProduct(overlaps);
      covariance = identity;
      factor.compute(identity + gram / noise);
      for (auto column : covariance.colwise()) factor.solveInPlace(column);
      with_ones = x.cwiseProduct(totals);
      with_data = xy.cwiseProduct(courses_).rowwise().sum();
      explained_ones = covariance.lazyProduct(with_ones) / noise;
      const double baseline = (unit_sums.y - explained_ones.dot(with_data)) /
                              (unit_sums.count - explained_ones.dot(with_ones));
      projection = with_data - baseline * with_ones;
      mean = covariance.lazyProduct(projection) / noise;
      moment = covariance + mean.lazyProduct(mean.transpose());
      const double squares =
          unit_sums.yy - 2 * baseline * unit_sums.y + unit_sums.count * baseline * baseline;
      log_likelihood_ -=
          (unit_sums.count * std::log(2 * kPi * noise) + (squares - projection.dot(mean)) / noise) /
              2 +
          factor.matrixLLT().diagonal().array().log().sum();
      weights_.col(i64(unit)) = mean;
      baselines_[unit] = baseline;
      noises_[unit] = std::max(
          (squares - 2 * projection.dot(mean) + gram.cwiseProduct(moment).sum()) / unit_sums.count,
          kMinNoise);
      expected.normal += xx.cwiseProduct(moment) / noises_[unit];
      for (i64 k = 0; k < rank; ++k)
        expected.right.row(k).array() +=
            mean[k] / noises_[unit] * (xy.row(k).array() - baseline * x[k]);
      expected.spread += moment / double(sums_->size());
    }
    return expected;
  }

  void maximise(const Expectations& expected) {
    MatrixXd spread = expected.spread;
    for (i64 a = 0; a < spread.rows(); ++a) {
      for (i64 b = 0; b < spread.cols(); ++b) spread(a, b) *= double(owners_[a] == owners_[b]);
    }
    courses_ = MatrixXd(spread.llt().matrixU()) * expected.normal.ldlt().solve(expected.right);
  }

  const std::vector<UnitSums>* sums_;
  Indices owners_;
  MatrixXd courses_, weights_;
  Series baselines_, noises_;
  double log_likelihood_ = 0;
};

// Bin, unit: in units of the noise, and 0 for the units that a trial lacks.
RowMatrix standardised(const Mbtdr& model, const RowMatrix& values, const RowMatrix& trial) {
  return trial.array().isFinite().select(
      values * vector_of(model.noises).cwiseSqrt().cwiseInverse().asDiagonal(), 0);
}

RowMatrix trial_of(const Array& activity, i64 trial) {
  return matrix_of(activity).middleRows(trial * activity.shape[1], activity.shape[1]);
}

}  // namespace

Array Mbtdr::predict(const Series& covariates) const {
  RowMatrix activity = vector_of(baselines).transpose().replicate(courses.shape.back(), 1);
  activity += matrix_of(courses).transpose() *
              VectorXd(vector_of(covariates)(owners)).asDiagonal() * matrix_of(weights);
  return array_of(activity, "bin", "unit");
}

Mbtdr fit_mbtdr(const DesignedTrials& data, const Indices& ranks) {
  std::vector<UnitSums> sums;
  add_sums(data, sums);
  Estimator estimator(sums);
  for (i64 rank = 0; rank < std::ranges::max(ranks); ++rank) {
    for (i64 covariate = 0; covariate < std::ssize(ranks); ++covariate) {
      if (rank < ranks[covariate]) estimator.add_component(covariate);
    }
  }
  return estimator.result();
}

Mbtdr search_mbtdr(i64 trials, const std::function<DesignedTrials(const Indices&)>& fetch) {
  std::vector<UnitSums> sums;
  for (const Indices& rows : batches_of(trials)) add_sums(fetch(rows), sums);
  for (Estimator best(sums);;) {
    std::vector<Estimator> larger(sums.at(0).x.size(), best);
#pragma omp parallel for schedule(dynamic)
    for (i64 covariate = 0; covariate < std::ssize(larger); ++covariate) {
      if (best.rank_of(covariate) < best.get_max_rank()) larger[covariate].add_component(covariate);
    }
    const Estimator& next = *std::ranges::min_element(larger, {}, &Estimator::aic);
    if (!(next.aic() < best.aic())) return best.result();
    best = next;
  }
}

Explained explained_variance(const Mbtdr& model, const DesignedTrials& data) {
  // Rows: the count, and then the sum and the sum of squares of the activity and of the residual.
  Eigen::ArrayXXd sums = Eigen::ArrayXXd::Zero(5, std::ssize(model.noises));
  for (i64 trial = 0; trial < data.activity.shape.at(0); ++trial) {
    const Eigen::ArrayXXd trial_activity = trial_of(data.activity, trial);
    const Eigen::ArrayXXd residual =
        trial_activity - matrix_of(model.predict(row_of(data.covariates, trial))).array();
    int row = 0;
    for (const Eigen::ArrayXXd& term :
         std::array<Eigen::ArrayXXd, 5>{trial_activity * 0 + 1, trial_activity,
                                        trial_activity.square(), residual, residual.square()})
      sums.row(row++) += trial_activity.isFinite().select(term, 0).colwise().sum();
  }
  const auto share = [](const Eigen::ArrayXXd& of) {
    return series_of(1 - (of.row(4) - of.row(3).square() / of.row(0)) /
                             (of.row(2) - of.row(1).square() / of.row(0)));
  };
  return {share(sums.rowwise().sum())[0], share(sums)};
}

Series decode_time(const Mbtdr& model, const DesignedTrials& data) {
  Series accuracy(data.activity.shape.at(0));
  for (i64 trial = 0; trial < data.activity.shape[0]; ++trial) {
    const RowMatrix trial_activity = trial_of(data.activity, trial);
    const RowMatrix expected = matrix_of(model.predict(row_of(data.covariates, trial)));
    accuracy[trial] =
        soft_accuracy(array_of(standardised(model, trial_activity, trial_activity), "bin", "unit"),
                      array_of(standardised(model, expected, trial_activity), "bin", "unit"));
  }
  return accuracy;
}

Indices decode_covariates(const Mbtdr& model, const Array& activity, const Array& candidates) {
  Indices likeliest(activity.shape.at(0));
  std::vector<double> min_misfits(likeliest.size(), HUGE_VAL);
  for (i64 candidate = 0; candidate < candidates.shape.at(0); ++candidate) {
    const RowMatrix expected = matrix_of(model.predict(row_of(candidates, candidate)));
#pragma omp parallel for
    for (i64 trial = 0; trial < activity.shape[0]; ++trial) {
      const RowMatrix trial_activity = trial_of(activity, trial);
      const double misfit =
          standardised(model, trial_activity - expected, trial_activity).squaredNorm();
      if (misfit < min_misfits[trial]) min_misfits[trial] = misfit, likeliest[trial] = candidate;
    }
  }
  return likeliest;
}

}  // namespace hebbly
