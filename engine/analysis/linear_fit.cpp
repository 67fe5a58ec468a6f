#include "engine/analysis/linear_fit.hpp"

#include <numeric>
#include <utility>

#include "engine/analysis/matrix.hpp"

namespace hebbly {
namespace {

using cpu::Matrix;
using Eigen::ArrayXf;

constexpr int kMaxNewtonSteps = 200;
constexpr int kMaxConjugateSteps = 100;
constexpr float kSettledScore = 1e-3F;
constexpr float kResidualLeft = 0.03F;  // of its square, by the conjugate gradients of one step
constexpr float kOvershoot = 0.5F;
constexpr float kLogisticBiasPenalty = 1e-3F;

auto column(Matrix& matrix, i64 k) {
  return Eigen::Map<ArrayXf, Eigen::Aligned64>(matrix.column(k), matrix.rows);
}

// Newton's method with conjugate gradients (Lin, Weng and Keerthi 2008). Each column is a problem,
// and those that are not yet settled come first.
class Newton {
 public:
  Newton(const Decoder::Features& features, Matrix signs, Matrix costs)
      : features_(features),
        live_(signs.columns),
        signs_(std::move(signs)),
        costs_(std::move(costs)),
        indices_(live_) {
    std::iota(indices_.begin(), indices_.end(), 0);
    if (features.classifier == Classifier::logistic) penalties_.tail(1) = kLogisticBiasPenalty;
  }

  Matrix run() {
    Matrix settled = by_sample();
    for (i64 k = 0; k < live_; ++k) differentiate(k, 0);
    for (int step = 1; live_ > 0; ++step) {
      features_.is_dual ? find_dual_steps() : find_primal_steps();
      for (i64 k = live_ - 1; k >= 0; --k) {
        if (take_step(k) && step < kMaxNewtonSteps) continue;
        column(settled, indices_[k]) = column(scores_, k);
        indices_[k] = indices_[--live_];
        for (Matrix* matrix : {&signs_, &costs_, &weights_, &scores_, &slopes_, &curvatures_})
          column(*matrix, k) = column(*matrix, live_);
      }
    }
    return settled;
  }

 private:
  [[nodiscard]] Matrix by_sample() const { return {features_.forward.rows, live_}; }
  [[nodiscard]] Matrix by_weight() const { return {features_.forward.columns, live_}; }
  void multiply(const Matrix& a, const Matrix& b, Matrix& out) const {
    cpu::multiply(a, b, out, 0, live_);
  }

  // The loss, by the scores, after a step of this length.
  void differentiate(i64 k, float length) {
    const auto signs = column(signs_, k);
    const auto margins = signs * (column(scores_, k) + length * column(changes_, k));
    auto slopes = column(slopes_, k);
    if (features_.classifier == Classifier::logistic) {
      slopes = (1 + margins.min(30).exp()).inverse();
      column(curvatures_, k) = column(costs_, k) * slopes * (1 - slopes);
    } else {
      slopes = 2 * (1 - margins).max(0);
      column(curvatures_, k) = column(costs_, k) * (1e30F * slopes).min(2);
    }
    slopes *= -column(costs_, k) * signs;
  }

  // Adds to the steps what takes the residuals to 0. `curve` takes the directions to `curved_`.
  template <class Curve>
  void solve(const Curve& curve) {
    std::vector<float> sizes(live_);
    std::vector<float> enough(live_);
    for (int done = 0; done < kMaxConjugateSteps; ++done) {
      bool is_solved = true;
      for (i64 k = 0; k < live_; ++k) {
        const float last = std::exchange(sizes[k], column(residuals_, k).square().sum());
        if (done == 0) enough[k] = std::max(kResidualLeft * sizes[k], 1e-25F);
        is_solved = is_solved && sizes[k] <= enough[k];
        column(directions_, k) =
            column(residuals_, k) + (last > 0 ? sizes[k] / last : 0) * column(directions_, k);
      }
      if (is_solved) return;
      curve();
      for (i64 k = 0; k < live_; ++k) {
        if (sizes[k] <= 1e-6F * enough[k]) continue;
        const float length = sizes[k] / (column(directions_, k) * column(curved_, k)).sum();
        column(steps_, k) += length * column(directions_, k);
        column(residuals_, k) -= length * column(curved_, k);
      }
    }
  }

  void find_primal_steps() {
    multiply(features_.backward, slopes_, residuals_);
    for (i64 k = 0; k < live_; ++k) {
      column(residuals_, k) = -column(residuals_, k) - penalties_ * column(weights_, k);
      column(steps_, k) = 0;
    }
    solve([&] {
      multiply(features_.forward, directions_, changes_);
      for (i64 k = 0; k < live_; ++k) column(changes_, k) *= column(curvatures_, k);
      multiply(features_.backward, changes_, curved_);
      for (i64 k = 0; k < live_; ++k) column(curved_, k) += penalties_ * column(directions_, k);
    });
    multiply(features_.forward, steps_, changes_);
  }

  // With products K and curvatures D, this solves (1 + D K) step = -(weights + slopes). Where D is
  // next to 0 that is the step itself. The rest is symmetric in step / root, for root^2 = D / (1 +
  // D K_ii).
  void find_dual_steps() {
    Matrix roots = by_sample();
    Matrix known = by_sample();
    Matrix scaled = by_sample();
    const ArrayXf diagonal = Eigen::Map<const ArrayXf, 0, Eigen::InnerStride<>>(
        features_.forward.values.data(), roots.rows,
        Eigen::InnerStride<>(cpu::padded(roots.rows) + 1));
    for (i64 k = 0; k < live_; ++k) {
      const auto strength = column(curvatures_, k) * diagonal;
      column(roots, k) =
          (strength > 1e-3F).select((column(curvatures_, k) / (1 + strength)).sqrt(), 0);
      column(known, k) =
          (column(roots, k) > 0).select(0, -column(weights_, k) - column(slopes_, k));
      column(steps_, k) = 0;
    }
    multiply(features_.forward, known, changes_);
    for (i64 k = 0; k < live_; ++k) {
      column(residuals_, k) = -column(roots, k) * ((column(weights_, k) + column(slopes_, k)) /
                                                       column(curvatures_, k).max(1e-20F) +
                                                   column(changes_, k));
    }
    solve([&] {
      for (i64 k = 0; k < live_; ++k) column(scaled, k) = column(roots, k) * column(directions_, k);
      multiply(features_.forward, scaled, curved_);
      for (i64 k = 0; k < live_; ++k)
        column(curved_, k) = column(roots, k) * column(curved_, k) +
                             column(directions_, k) / (1 + column(curvatures_, k) * diagonal);
    });
    for (i64 k = 0; k < live_; ++k)
      column(steps_, k) = column(known, k) + column(roots, k) * column(steps_, k);
    multiply(features_.forward, steps_, changes_);
  }

  // Along the step the loss is convex, so its slope says when the step has gone too far. Says
  // whether the scores are still moving.
  bool take_step(i64 k) {
    const auto step = column(steps_, k);
    const auto change = column(changes_, k);
    const ArrayXf pull = features_.is_dual ? ArrayXf(change) : penalties_ * step;
    const auto slope_at = [&](float length) {
      return ((column(weights_, k) + length * step) * pull).sum() +
             (column(slopes_, k) * change).sum();
    };
    const float first_slope = slope_at(0);
    float length = 2;
    do {
      differentiate(k, length /= 2);
    } while (first_slope < 0 && slope_at(length) > -kOvershoot * first_slope && length > 1e-4F);
    column(weights_, k) += length * step;
    column(scores_, k) += length * change;
    return change.abs().maxCoeff() > kSettledScore;
  }

  const Decoder::Features& features_;
  i64 live_;
  Matrix signs_, costs_;
  Indices indices_;
  ArrayXf penalties_ = ArrayXf::Ones(features_.forward.columns);
  Matrix scores_ = by_sample(), slopes_ = by_sample(), curvatures_ = by_sample(),
         changes_ = by_sample();
  Matrix weights_ = by_weight(), steps_ = by_weight(), residuals_ = by_weight(),
         directions_ = by_weight(), curved_ = by_weight();
};

}  // namespace

Decoder::Features::Features(const Array& samples, Classifier kind)
    : classifier(kind),
      is_dual(samples.shape.at(1) >= samples.shape[0]),
      forward(samples.shape[0], samples.shape[1] + 1),
      backward(forward.columns, forward.rows) {
  const auto values = matrix_of(samples).array();
  const i64 units = values.cols();
  Eigen::ArrayXd means = Eigen::ArrayXd::Zero(units);
  Eigen::ArrayXd squares = means;
  for (const auto& sample : values.rowwise()) {
    means += (sample - values.row(0)).transpose() / double(values.rows());
    squares += (sample - values.row(0)).square().transpose() / double(values.rows());
  }
  const Eigen::ArrayXd gains = (squares > 0).select((squares - means.square()).rsqrt(), 0);
  means += values.row(0).transpose();
  const float constant =
      is_dual && kind == Classifier::logistic ? 1 / std::sqrt(kLogisticBiasPenalty) : 1;
#pragma omp parallel for
  for (i64 first = 0; first < values.rows(); first += cpu::kGroup) {
    const i64 end = std::min<i64>(first + cpu::kGroup, values.rows());
    for (i64 sample = first; sample < end; ++sample)
      column(backward, sample) << ((values.row(sample).transpose() - means) * gains).cast<float>(),
          constant;
    for (i64 unit = 0; unit <= units; ++unit) {
      for (i64 sample = first; sample < end; ++sample)
        forward.column(unit)[sample] = backward.column(sample)[unit];
    }
  }
  if (!is_dual) return;
  forward = cpu::symmetric_product(forward, backward);
  backward = {0, 0};
}

Matrix Decoder::Features::scores(const Matrix& signs, const Matrix& costs) const {
  return Newton(*this, signs, costs).run();
}

}  // namespace hebbly
