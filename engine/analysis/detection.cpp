#include "engine/analysis/detection.hpp"

#include <fmt/format.h>

#include "engine/analysis/matrix.hpp"
#include "engine/error.hpp"
#include "kernels/common/wiring.hpp"

namespace hebbly {
namespace {

constexpr size_t kMinRestingFrames = 10;

Indices resting_frames(const Aligned& trials, double margin) {
  const Recording& recording = *trials.recording;
  const double slack = 0.01 / recording.rate;
  Indices frames;
  auto next = recording.trials.starts.begin();
  for (i64 frame = 0; frame < recording.frames(); ++frame) {
    const double time = recording.times[frame] + slack;
    while (next != recording.trials.starts.end() && time >= *next + trials.window.end + margin)
      ++next;
    if (next == recording.trials.starts.end() || time < *next + trials.window.start)
      frames.push_back(frame);
  }
  return frames;
}

// The correlation of each frame with each template, gathered one unit after another.
class Matches {
 public:
  Matches(i64 frames, i64 classes)
      : products_(Eigen::MatrixXd::Zero(frames, classes)),
        sums_(Eigen::ArrayXd::Zero(frames)),
        squares_(sums_) {}

  // The templates have a mean of 0 and a length of 1 over the units.
  void add(const Eigen::ArrayXd& values, const Eigen::RowVectorXd& templates) {
    products_.noalias() += values.matrix() * templates;
    sums_ += values;
    squares_ += values.square();
    units_ += 1;
  }

  [[nodiscard]] Eigen::MatrixXd correlations() const {
    return (squares_ - sums_.square() / units_).max(1e-30).rsqrt().matrix().asDiagonal() *
           products_;
  }

 private:
  Eigen::MatrixXd products_;
  Eigen::ArrayXd sums_, squares_;
  double units_ = 0;
};

}  // namespace

Detection detect_reactivations(const Aligned& trials, double margin, u64 seed) {
  const Recording& recording = *trials.recording;
  const Indices frames = resting_frames(trials, margin);
  if (frames.size() < kMinRestingFrames || recording.units() < 3) {
    SourceLocation{recording.file, "--window", ""}.fail(
        fmt::format(
            "there are too few units, or frames between the trials: {} units and {} frames, "
            "where detection needs 3 and {}",
            recording.units(), frames.size(), kMinRestingFrames),
        "Give the window of the stimulus alone, or a shorter --margin.");
  }
  const auto count = std::ssize(frames);
  const auto trace_of = [&](i64 unit) {
    return Eigen::Map<const Eigen::ArrayXf>(recording.trace(unit).data(), recording.frames());
  };
  RowMatrix templates = matrix_of(class_means(trials.means(), trials.classes));
  Eigen::ArrayXd centres(recording.units());
  Eigen::ArrayXd gains(recording.units());
#pragma omp parallel for
  for (i64 unit = 0; unit < recording.units(); ++unit) {
    const Eigen::ArrayXd unit_values = trace_of(unit)(frames).cast<double>();
    const auto present = double(unit_values.isFinite().count());
    centres[unit] = unit_values.isFinite().select(unit_values, 0).sum() / std::max(present, 1.0);
    const double stddev = std::sqrt(
        unit_values.isFinite().select(unit_values - centres[unit], 0).square().sum() / present);
    gains[unit] = stddev > 0 ? 1 / stddev : 0;
    if (!trials.baseline) templates.col(unit).array() -= centres[unit];
    templates.col(unit) *= gains[unit];
  }
  templates.colwise() -= templates.rowwise().mean().eval();
  templates.rowwise().normalize();

  std::array<Eigen::MatrixXd, 2> correlations;
#pragma omp parallel for
  for (int is_shifted = 0; is_shifted < 2; ++is_shifted) {
    Matches matches(count, templates.rows());
    Eigen::ArrayXd values(count);
    for (i64 unit = 0; unit < recording.units(); ++unit) {
      const std::span<const float> trace = recording.trace(unit);
      i64 index = is_shifted * i64(pick(scramble(seed), unit, count, true));
      for (const i64 frame : frames) {
        values[index] = std::isnan(trace[frame]) ? 0 : (trace[frame] - centres[unit]) * gains[unit];
        if (++index == count) index = 0;
      }
      matches.add(values, templates.col(unit).transpose());
    }
    correlations.at(is_shifted) = matches.correlations();
  }

  Detection detection{{{{"event", "unit"}, {0, recording.units()}, {}}},
                      correlations[1].maxCoeff(),
                      double(count) / recording.rate};
  const Eigen::VectorXd best = correlations[0].rowwise().maxCoeff();
  for (i64 first = 0, end = 1; first < count; first = end++) {
    if (!(best[first] > detection.threshold)) continue;
    while (end < count && best[end] > detection.threshold && frames[end] == frames[end - 1] + 1)
      ++end;
    Eigen::Index peak = 0;
    best.segment(first, end - first).maxCoeff(&peak);
    correlations[0].row(first + peak).maxCoeff(&detection.events.kinds.emplace_back());
    detection.events.times.push_back(recording.times[frames[first + peak]]);
    ++detection.events.patterns.shape[0];
    for (i64 unit = 0; unit < recording.units(); ++unit) {
      const double value = recording.trace(unit)[frames[first + peak]];
      detection.events.patterns.values.push_back((std::isnan(value) ? centres[unit] : value) -
                                                 (trials.baseline ? centres[unit] : 0));
    }
  }
  return detection;
}

}  // namespace hebbly
