// A recording on a regular time grid, split in time and scaled by its training frames.
#pragma once

#include <Eigen/Core>

#include "hebbly/network_fit.hpp"

namespace hebbly::network_fit {

// A row for each unit and a column for each frame, with NaN for a missing value.
using Frames = Eigen::MatrixXf;

struct ScaledRecording {
  // Throws a UserError if `recording` is too small to split.
  ScaledRecording(const Recording& recording, const NetworkFitOptions& options,
                  std::vector<std::string>& warnings);

  [[nodiscard]] i64 get_window_length() const { return context + horizon; }
  // The first frames of up to `max_count` evenly spaced windows whose horizons lie from frame
  // `first` to frame `end` - 1.
  [[nodiscard]] std::vector<i64> list_windows(i64 first, i64 end, i64 max_count) const;
  [[nodiscard]] Frames get_contexts(const std::vector<i64>& starts) const;
  [[nodiscard]] Frames get_targets(const std::vector<i64>& starts) const;
  [[nodiscard]] Frames get_inputs(const std::vector<i64>& starts) const;

  i64 context, horizon;
  double rate;
  i64 training_end, validation_end;
  Frames frames;
  Frames inputs;  // a row for each class of trials and interval since a trial's start
  Eigen::VectorXf mean, stddev, minimum;  // of the training frames, in the recording's units
};

// Up to `max_count` evenly spaced indices from `first` to `end` - 1.
std::vector<i64> list_evenly(i64 first, i64 end, i64 max_count);

// The matrix product. Eigen's own is built for the oldest processors, and its threads spin while
// they wait, which is very slow on a machine with other load.
Frames multiply(const Frames& left, const Frames& right);

// `values` with 0 in place of NaN.
Frames zero_missing(const Eigen::Ref<const Frames>& values);

// Writes a table with a row for each frame, in which a missing value is kMissingValue.
void write_frames(const std::filesystem::path& path, const Eigen::Ref<const Frames>& frames);
constexpr float kMissingValue = 1e30F;

// The mean squared error over the values that `targets` has. Both hold consecutive windows of
// `horizon` frames.
NetworkReport::Score score_forecasts(const std::string& name, const Frames& forecasts,
                                     const Frames& targets, i64 horizon);

}  // namespace hebbly::network_fit
