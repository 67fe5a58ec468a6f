#include "engine/network_fit/frames.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "engine/backend/cpu/product.hpp"
#include "engine/io/npy_writer.hpp"
#include "engine/machine.hpp"
#include "engine/parallel.hpp"
#include "hebbly/analysis.hpp"

namespace hebbly::network_fit {
namespace {

constexpr i64 kMaxWindowPart = 256;  // frames in a context, or in a horizon
constexpr i64 kMaxInputClasses = 100;
// The intervals after a trial's start begin at frames 0, 1, 2, 4, 8 and 16, and end at frame 32.
constexpr int kInputIntervals = 6;
// Of one value, in the scaled copy, the training table's file, and its host and device copies.
constexpr double kBytesPerValue = 20;

// The index of each frame on the grid. A gap in the timestamps is cut to `max_gap` frames.
std::vector<i64> get_grid_indices(const Recording& recording, i64 max_gap) {
  std::vector<i64> indices(recording.frames());
  for (size_t frame = 1; frame < indices.size(); ++frame) {
    const double periods = (recording.times[frame] - recording.times[frame - 1]) * recording.rate;
    indices[frame] = indices[frame - 1] + std::llround(std::clamp<double>(periods, 1, max_gap + 1));
  }
  return indices;
}

Frames make_inputs(const Recording& recording, const std::string& label,
                   const std::vector<i64>& grid_indices) {
  const i64 frame_count = grid_indices.back() + 1;
  if (label.empty()) return {0, frame_count};
  const Levels classes = levels_of(recording.label(label, "--label").values);
  if (std::ssize(classes.names) > kMaxInputClasses)
    SourceLocation{recording.file, "--label", label}.fail(
        fmt::format("the column has {} classes, and the limit is {}", classes.names.size(),
                    kMaxInputClasses),
        "Choose a column of categories.");
  Frames inputs = Frames::Zero(std::ssize(classes.names) * kInputIntervals, frame_count);
  for (i64 trial = 0; trial < recording.trials.size(); ++trial) {
    const double start = recording.trials.starts[trial];
    const auto first = std::ranges::lower_bound(recording.times, start - 1e-6 / recording.rate);
    for (i64 frame = first - recording.times.begin(); frame < recording.frames(); ++frame) {
      const double lag = std::floor((recording.times[frame] - start) * recording.rate + 1e-6);
      if (lag >= 1 << (kInputIntervals - 1)) break;
      const int interval = std::bit_width(unsigned(std::max(lag, 0.0)));
      inputs(classes.of_trial[trial] * kInputIntervals + interval, grid_indices[frame]) += 1;
    }
  }
  return inputs;
}

Frames gather_windows(const Frames& frames, const std::vector<i64>& starts, i64 offset,
                      i64 length) {
  Frames windows(frames.rows(), std::ssize(starts) * length);
  for (i64 window = 0; window < std::ssize(starts); ++window)
    windows.middleCols(window * length, length) =
        frames.middleCols(starts[window] + offset, length);
  return windows;
}

void check_size(const Recording& recording, i64 context, i64 horizon) {
  for (const auto& [option, length] : {std::pair{"--context", context}, {"--horizon", horizon}}) {
    if (length < 1 || length > kMaxWindowPart)
      SourceLocation{recording.file, option, ""}.fail(
          fmt::format("{} frames are out of range", length),
          fmt::format("Give from 1 to {}.", kMaxWindowPart));
  }
  const SourceLocation origin{recording.file, "", ""};
  if (recording.trial_baseline)
    origin.fail("dF/F by trial has no whole traces", "Use --dff running.");
  if (recording.units() < 2)
    origin.fail(fmt::format("the recording has {} unit", recording.units()),
                "A network needs at least 2.");
  // The validation frames, which are a tenth of all, must hold one window.
  if (const i64 min_frames = 10 * (context + horizon); recording.frames() < min_frames) {
    origin.fail(
        fmt::format("{} frames are too few to split into training, validation and test frames",
                    recording.frames()),
        fmt::format("Give at least {} frames{}.", min_frames,
                    recording.frames() < 20
                        ? ""
                        : fmt::format(", or a --context and a --horizon that add up to at most {}",
                                      recording.frames() / 10)));
  }
}

}  // namespace

ScaledRecording::ScaledRecording(const Recording& recording, const NetworkFitOptions& options,
                                 std::vector<std::string>& warnings)
    : context(options.context), horizon(options.horizon), rate(recording.rate) {
  check_size(recording, context, horizon);
  const SourceLocation origin{recording.file, "", ""};
  const std::vector<i64> grid_indices = get_grid_indices(recording, get_window_length());
  const i64 frame_count = grid_indices.back() + 1;
  const i64 unit_count = recording.units();
  require_memory(kBytesPerValue * double(unit_count) * double(frame_count), origin);
  training_end = frame_count * 7 / 10;
  validation_end = frame_count * 8 / 10;
  inputs = make_inputs(recording, options.label, grid_indices);
  frames.setConstant(unit_count, frame_count, NAN);
  for (Eigen::VectorXf* statistic : {&mean, &stddev, &minimum}) statistic->resize(unit_count);

  i64 constant_count = 0;
  for (i64 unit = 0; unit < unit_count; ++unit) {
    const std::span<const float> trace = recording.trace(unit);
    std::vector<double> training;
    for (size_t frame = 0; grid_indices[frame] < training_end; ++frame) {
      if (!std::isnan(trace[frame])) training.push_back(trace[frame]);
    }
    if (training.empty()) training.push_back(0);
    const auto values = Eigen::ArrayXd::Map(training.data(), std::ssize(training));
    const bool is_constant = values.minCoeff() == values.maxCoeff();
    constant_count += i64(is_constant);
    minimum[unit] = float(values.minCoeff());
    mean[unit] = float(values.mean());
    stddev[unit] = is_constant ? 0 : float(std::sqrt((values - mean[unit]).square().mean()));
    for (size_t frame = 0; frame < trace.size(); ++frame)
      frames(unit, grid_indices[frame]) =
          is_constant ? 0 : (trace[frame] - mean[unit]) / stddev[unit];
  }
  if (constant_count == unit_count)
    origin.fail("no unit varies over the training frames", "Give a recording of activity.");
  if (constant_count > 0)
    warnings.push_back(fmt::format(
        "{} of the {} units are constant or missing over the training frames. They stay constant "
        "in the network, and count as having no error",
        constant_count, unit_count));
  for (const auto& [name, first, end] : {std::tuple{"validation", training_end, validation_end},
                                         {"test", validation_end, frame_count}}) {
    const auto values = frames.middleCols(first, end - first).array();
    if (!(values.abs() > 0).any())
      origin.fail(fmt::format("the {} frames, {} to {}, are all missing", name, first, end - 1),
                  "Cut the dropped frames from the recording.");
  }
}

std::vector<i64> ScaledRecording::list_windows(i64 first, i64 end, i64 max_count) const {
  return list_evenly(std::max<i64>(first - context, 0), end - get_window_length() + 1, max_count);
}

Frames ScaledRecording::get_contexts(const std::vector<i64>& starts) const {
  return gather_windows(frames, starts, 0, context);
}

Frames ScaledRecording::get_targets(const std::vector<i64>& starts) const {
  return gather_windows(frames, starts, context, horizon);
}

Frames ScaledRecording::get_inputs(const std::vector<i64>& starts) const {
  return gather_windows(inputs, starts, 0, get_window_length());
}

std::vector<i64> list_evenly(i64 first, i64 end, i64 max_count) {
  std::vector<i64> indices(std::min(end - first, max_count));
  for (i64 k = 0; k < std::ssize(indices); ++k)
    indices[k] = first + k * (end - first) / std::ssize(indices);
  return indices;
}

Frames multiply(const Frames& left, const Frames& right) {
  const auto view = [](cpu::Matrix& matrix) {
    return Frames::Map(matrix.values.data(), matrix.rows, matrix.columns,
                       Eigen::OuterStride<>(cpu::padded(matrix.rows)));
  };
  if (left.size() == 0 || right.size() == 0) return Frames::Zero(left.rows(), right.cols());
  cpu::Matrix padded_left(left.rows(), left.cols());
  cpu::Matrix padded_right(right.rows(), right.cols());
  cpu::Matrix product(left.rows(), right.cols());
  view(padded_left) = left;
  view(padded_right) = right;
  constexpr i64 kColumnsAtOnce = 96;
  in_parallel(divide_up(right.cols(), kColumnsAtOnce), left.size() > 1 << 16, [&](i64 part) {
    cpu::multiply(padded_left, padded_right, product, part * kColumnsAtOnce,
                  std::min((part + 1) * kColumnsAtOnce, product.columns));
  });
  return view(product);
}

Frames zero_missing(const Eigen::Ref<const Frames>& values) {
  return values.array().isNaN().select(0, values);
}

void write_frames(const std::filesystem::path& path, const Eigen::Ref<const Frames>& frames) {
  const Frames table = frames.array().isNaN().select(kMissingValue, frames);
  write_npy(path, {table.cols(), table.rows()}, {table.data(), size_t(table.size())});
}

NetworkReport::Score score_forecasts(const std::string& name, const Frames& forecasts,
                                     const Frames& targets, i64 horizon) {
  Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(horizon);
  Eigen::ArrayXd counts = sums;
  for (i64 column = 0; column < targets.cols(); ++column) {
    const auto is_present = !targets.col(column).array().isNaN();
    sums[column % horizon] +=
        is_present.select((forecasts.col(column) - targets.col(column)).array().square(), 0).sum();
    counts[column % horizon] += double(is_present.count());
  }
  const Eigen::ArrayXd errors = sums / counts;
  return {name, sums.sum() / counts.sum(), {errors.begin(), errors.end()}};
}

}  // namespace hebbly::network_fit
