#include "engine/network_fit/baselines.hpp"

#include <Eigen/Cholesky>

namespace hebbly::network_fit {
namespace {

constexpr i64 kMaxGramSize = 4096;
constexpr i64 kMaxRegressionValues = 1 << 26;
constexpr i64 kMaxAutoregressionSamples = 1 << 22;
constexpr i64 kMaxPenaltyWindows = 1024;

// A baseline needs every value of its context, so a missing one takes the last value before it.
Frames get_complete_contexts(const ScaledRecording& data, const std::vector<i64>& starts) {
  Frames contexts = data.get_contexts(starts);
  for (i64 column = 0; column < contexts.cols(); ++column) {
    for (i64 unit = 0; unit < contexts.rows(); ++unit) {
      if (std::isnan(contexts(unit, column)))
        contexts(unit, column) = column % data.context == 0 ? 0 : contexts(unit, column - 1);
    }
  }
  return contexts;
}

Frames get_last_frames(const ScaledRecording& data, const std::vector<i64>& starts) {
  return get_complete_contexts(data, starts)(
      Eigen::all, Eigen::seqN(data.context - 1, starts.size(), data.context));
}

// Ridge regression of each frame on the one before. With more units than frames it uses the dual
// form, whose Gram matrix is over frames.
class VectorAutoregression {
 public:
  explicit VectorAutoregression(const ScaledRecording& data) : horizon_(data.horizon) {
    const i64 unit_count = data.frames.rows();
    const i64 max_pairs =
        unit_count > kMaxGramSize ? kMaxGramSize : kMaxRegressionValues / unit_count;
    std::vector<i64> pairs = list_evenly(0, data.training_end - 1, max_pairs);
    std::erase_if(pairs, [&](i64 frame) {
      return !(data.frames.col(frame).array().abs() > 0).any() ||
             !(data.frames.col(frame + 1).array().abs() > 0).any();
    });
    const Frames before = zero_missing(data.frames(Eigen::all, pairs));
    for (i64& frame : pairs) ++frame;
    Frames after = zero_missing(data.frames(Eigen::all, pairs));
    pair_count_ = std::ssize(pairs);
    Frames transposed = before.transpose();
    if (unit_count > pair_count_) {
      gram_ = multiply(transposed, before);
      transition_ = multiply(transposed, after);
      readout_ = std::move(after);
      projection_ = std::move(transposed);
    } else {
      gram_ = multiply(before, transposed);
      readout_ = transition_ = multiply(after, transposed);
    }
  }

  // Maps frames to the space of the Gram matrix.
  [[nodiscard]] Frames project(const Frames& frames) const {
    return projection_ ? multiply(*projection_, frames) : frames;
  }

  // `penalty` is relative to the number of pairs of frames.
  [[nodiscard]] Frames forecast(Frames projected_frames, float penalty) const {
    Frames penalized = gram_;
    penalized.diagonal().array() += penalty * float(pair_count_);
    const Eigen::LLT<Frames> factorization(penalized);
    Frames coefficients(gram_.rows(), projected_frames.cols() * horizon_);
    for (i64 frame = 0; frame < horizon_; ++frame) {
      factorization.solveInPlace(projected_frames);
      coefficients(Eigen::all, Eigen::seqN(frame, projected_frames.cols(), horizon_)) =
          projected_frames;
      projected_frames = multiply(transition_, projected_frames);
    }
    return multiply(readout_, coefficients);
  }

 private:
  i64 horizon_, pair_count_;
  Frames gram_, transition_, readout_;
  std::optional<Frames> projection_;  // only in the dual form
};

Frames forecast_by_vector_autoregression(const ScaledRecording& data, const Frames& last_frames) {
  const VectorAutoregression regression(data);
  const std::vector<i64> starts =
      data.list_windows(data.training_end, data.validation_end,
                        std::clamp<i64>((1 << 19) / data.frames.rows(), 16, kMaxPenaltyWindows));
  const Frames validation_frames = regression.project(get_last_frames(data, starts));
  const Frames targets = data.get_targets(starts);
  double best_error = INFINITY;
  float best_penalty = 1;
  for (int exponent = -6; exponent <= 6; ++exponent) {
    const float penalty = std::pow(10.0F, 0.5F * float(exponent));
    const double error =
        score_forecasts("", regression.forecast(validation_frames, penalty), targets, data.horizon)
            .error;
    if (error < best_error) std::tie(best_error, best_penalty) = std::pair{error, penalty};
  }
  return regression.forecast(regression.project(last_frames), best_penalty);
}

// The least-squares coefficients from a unit's context to each frame of its horizon.
Frames fit_autoregression(const ScaledRecording& data) {
  const i64 context = data.context;
  const i64 max_windows = std::max<i64>(kMaxAutoregressionSamples / data.frames.rows(), 1);
  const std::vector<i64> starts = data.list_windows(0, data.training_end, max_windows);
  Frames coefficients(context, data.horizon);
  // For each frame of the horizon, the Gram matrix of the context and that frame.
  std::vector<Eigen::MatrixXd> grams(data.horizon, Eigen::MatrixXd::Zero(context + 1, context + 1));
  Frames samples(data.frames.rows(), context + 1);
  for (const i64 start : starts) {
    const Frames contexts = get_complete_contexts(data, {start});
    for (i64 frame = 0; frame < data.horizon; ++frame) {
      const auto target = data.frames.col(start + context + frame);
      samples << contexts, target;
      for (i64 unit = 0; unit < samples.rows(); ++unit) {
        if (std::isnan(target[unit])) samples.row(unit).setZero();
      }
      grams[frame] += samples.transpose().lazyProduct(samples).cast<double>();
    }
  }
  for (i64 frame = 0; frame < data.horizon; ++frame) {
    Frames gram = grams[frame].topLeftCorner(context, context).cast<float>();
    gram.diagonal().array() += 1e-6F * (gram.trace() + 1);  // for traces that are very smooth
    Frames solution = grams[frame].topRightCorner(context, 1).cast<float>();
    Eigen::LLT<Frames>(gram).solveInPlace(solution);
    coefficients.col(frame) = solution;
  }
  return coefficients;
}

Frames forecast_by_autoregression(const ScaledRecording& data, const std::vector<i64>& starts) {
  const Frames coefficients = fit_autoregression(data);
  Frames forecasts(data.frames.rows(), std::ssize(starts) * data.horizon);
  for (i64 window = 0; window < std::ssize(starts); ++window)
    forecasts.middleCols(window * data.horizon, data.horizon) =
        multiply(get_complete_contexts(data, {starts[window]}), coefficients);
  return forecasts;
}

}  // namespace

std::vector<NetworkReport::Score> score_baselines(const ScaledRecording& data,
                                                  const std::vector<i64>& starts) {
  const Frames targets = data.get_targets(starts);
  const Frames last_frames = get_last_frames(data, starts);
  const auto score = [&](const char* name, const Frames& forecasts) {
    return score_forecasts(name, forecasts, targets, data.horizon);
  };
  return {score("mean", Frames::Zero(targets.rows(), targets.cols())),
          score("last_frame",
                last_frames.replicate(data.horizon, 1).reshaped(targets.rows(), targets.cols())),
          score("var", forecast_by_vector_autoregression(data, last_frames)),
          score("ar", forecast_by_autoregression(data, starts))};
}

}  // namespace hebbly::network_fit
