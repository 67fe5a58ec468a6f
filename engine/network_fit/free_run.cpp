#include "engine/network_fit/free_run.hpp"

#include <numbers>

#include "hebbly/statistics.hpp"

namespace hebbly::network_fit {
namespace {

constexpr i64 kMaxNoiseFrames = 1024;
constexpr i64 kTransientFrames = 100;
constexpr i64 kMaxSegmentFrames = 64;

// Welch's estimate with a Hann window, averaged over units, at 1 to `length` / 2 cycles in a
// segment. It is the one-sided density per cycle per frame. A segment with a missing value is left
// out.
Eigen::ArrayXf estimate_spectrum(const Frames& frames, i64 length) {
  const i64 frequency_count = length / 2;
  Frames basis(length, 2 * frequency_count);
  const Eigen::ArrayXf angles = Eigen::ArrayXf::LinSpaced(length, 0, float(length - 1)) *
                                (2 * std::numbers::pi_v<float> / float(length));
  const Eigen::ArrayXf window = 1 - angles.cos();
  for (i64 k = 0; k < frequency_count; ++k) {
    basis.col(k) = window * (angles * float(k + 1)).cos();
    basis.col(frequency_count + k) = window * (angles * float(k + 1)).sin();
  }
  Eigen::ArrayXf power = Eigen::ArrayXf::Zero(frequency_count);
  i64 segment_count = 0;
  for (i64 first = 0; first + length <= frames.cols(); first += length / 2) {
    Frames segment = frames.middleCols(first, length);
    const Eigen::VectorXf means = segment.rowwise().mean();
    segment_count += (!means.array().isNaN()).count();
    segment = zero_missing(segment.colwise() - means);
    const Eigen::ArrayXf squares = multiply(segment, basis).colwise().squaredNorm();
    power += squares.head(frequency_count) + squares.tail(frequency_count);
  }
  return 2 * power / (float(segment_count) * window.square().sum());
}

// Each pair's covariance is over the frames that both units have.
Frames estimate_covariance(const Frames& frames) {
  const Frames presence = (!frames.array().isNaN()).cast<float>();
  const Eigen::VectorXf means =
      zero_missing(frames).rowwise().sum().cwiseQuotient(presence.rowwise().sum());
  const Frames centered = zero_missing(frames.colwise() - means);
  return multiply(centered, centered.transpose())
      .cwiseQuotient(multiply(presence, presence.transpose()).cwiseMax(1));
}

struct Statistics {
  Statistics(const Frames& frames, i64 segment_length)
      : spectrum(estimate_spectrum(frames, segment_length)) {
    const Frames covariance = estimate_covariance(frames);
    dimensionality = std::pow(covariance.trace(), 2) / covariance.squaredNorm();
    correlations.resize(covariance.rows() * (covariance.rows() - 1) / 2);
    for (i64 column = 0, pair = 0; column < covariance.cols(); ++column) {
      for (i64 row = 0; row < column; ++row)
        correlations[pair++] = covariance(row, column) /
                               std::sqrt(covariance(row, row) * covariance(column, column) + 1e-20);
    }
    correlation = std::sqrt(mean(correlations * correlations));
  }

  Eigen::ArrayXf spectrum;
  double dimensionality, correlation;
  Series correlations;
};

}  // namespace

Frames estimate_noise(const FittedNetwork::State& network, const ScaledRecording& data,
                      const RunOptions& options) {
  const i64 count = std::min(data.training_end, kMaxNoiseFrames);
  const i64 first = data.training_end - count;
  Eigen::ArrayXXf squares = Eigen::ArrayXXf::Zero(network.unit_count, network.fit_count);
  network.follow_frames(data.frames.middleCols(first, count), data.inputs.middleCols(first, count),
                        options, [&](i64 frame, const auto& read) {
                          if (frame >= data.context) squares += read("error").array().square();
                        });
  const Eigen::ArrayXf present_counts =
      (!data.frames.middleCols(first + data.context, count - data.context).array().isNaN())
          .cast<float>()
          .rowwise()
          .sum();
  return (squares.colwise() / present_counts.max(1)).sqrt();
}

std::vector<Frames> record_free_runs(const FittedNetwork::State& network,
                                     const std::vector<i64>& units, i64 frame_count,
                                     const RunOptions& options) {
  std::vector<Frames> free_runs(network.fit_count, Frames(std::ssize(units), frame_count));
  network.run_freely(kTransientFrames + frame_count, options, [&](i64 frame, const auto& read) {
    if (frame < kTransientFrames) return;
    const Frames activity = read("prediction") + read("error");
    for (i64 fit = 0; fit < network.fit_count; ++fit)
      free_runs[fit].col(frame - kTransientFrames) = activity(units, fit);
  });
  return free_runs;
}

NetworkReport::FreeRun compare_free_runs(const std::vector<Frames>& free_runs,
                                         const Frames& recorded, double rate) {
  const i64 length = std::min<i64>(kMaxSegmentFrames, recorded.cols() / 4 * 2);
  const Statistics data(recorded, length);
  NetworkReport::FreeRun comparison{.correlation = {data.correlation, 0},
                                    .dimensionality = {data.dimensionality, 0}};
  for (i64 k = 0; k < data.spectrum.size(); ++k) {
    comparison.frequencies.push_back(double(k + 1) * rate / double(length));
    comparison.spectrum.push_back({data.spectrum[k] / rate, 0});
  }
  const auto run_count = double(free_runs.size());
  Series correlations(data.correlations.size());
  for (const Frames& free_run : free_runs) {
    const Statistics model(free_run, length);
    comparison.correlation.model += model.correlation / run_count;
    comparison.dimensionality.model += model.dimensionality / run_count;
    for (i64 k = 0; k < model.spectrum.size(); ++k)
      comparison.spectrum[k].model += model.spectrum[k] / (rate * run_count);
    correlations += model.correlations;
  }
  comparison.correlation_match = correlation(correlations, data.correlations);
  return comparison;
}

}  // namespace hebbly::network_fit
