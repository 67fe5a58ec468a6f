#include "engine/recording/baseline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "engine/error.hpp"
#include "kernels/common/base.hpp"

namespace hebbly {
namespace {

constexpr double kSmoothingSeconds = 2;
constexpr double kMaxDff = 100;
constexpr i64 kMaxListed = 10;

// The least within `reach` frames of each, in three passes at any reach (van Herk 1992).
void apply_rolling_min(std::vector<float>& values, i64 reach, std::vector<float>& later) {
  const i64 count = std::ssize(values);
  reach = std::min(reach, count);
  const i64 width = 2 * reach + 1;
  values.insert(values.begin(), reach, HUGE_VALF);
  values.resize(round_up(count + 2 * reach, width), HUGE_VALF);
  later = values;
  for (i64 first = 0; first < std::ssize(values); first += width) {
    float rising = HUGE_VALF;
    float falling = HUGE_VALF;
    for (i64 k = first, back = first + width - 1; back >= first; ++k, --back) {
      values[k] = rising = std::min(rising, values[k]);
      later[back] = falling = std::min(falling, later[back]);
    }
  }
  for (i64 k = 0; k < count; ++k) values[k] = std::min(later[k], values[k + 2 * reach]);
  values.resize(count);
}

// The greatest of the least of the smoothed trace, as in Suite2p. Says whether it stays positive.
bool divide_by_running(std::span<float> trace, i64 smoothing, i64 reach) {
  thread_local std::vector<float> baseline;
  thread_local std::vector<float> spare;
  const i64 count = std::ssize(trace);
  baseline.resize(count);
  double sum = 0;
  double present = 0;
  const auto count_in = [&](i64 frame, double sign) {
    if (frame < 0 || frame >= count || std::isnan(trace[frame])) return;
    sum += sign * trace[frame];
    present += sign;
  };
  for (i64 frame = -smoothing; frame < count; ++frame) {
    count_in(frame + smoothing, 1);
    count_in(frame - smoothing - 1, -1);
    if (frame >= 0) baseline[frame] = present > 0 ? float(sum / present) : HUGE_VALF;
  }
  apply_rolling_min(baseline, reach, spare);
  for (float& value : baseline) value = std::isinf(value) ? value : -value;
  apply_rolling_min(baseline, reach, spare);
  bool is_positive = true;
  for (i64 frame = 0; frame < count; ++frame) {
    is_positive = is_positive && (baseline[frame] < 0 || std::isnan(trace[frame]));
    trace[frame] = -trace[frame] / baseline[frame] - 1;
  }
  return is_positive;
}

// Where the user says that recordings were joined, and wherever over a second of frames is missing.
std::vector<i64> segment_ends(const Recording& recording, std::vector<i64> ends) {
  for (const i64 frame : ends) {
    if (frame < 0 || frame > recording.frames())
      SourceLocation{recording.file, "--segments", ""}.fail(
          fmt::format("frame {} is out of range: there are only {} frames", frame,
                      recording.frames()),
          "List the first frame of each.");
  }
  for (i64 frame = 1; frame < recording.frames(); ++frame) {
    if (recording.times[frame] - recording.times[frame - 1] > 1 + 2 / recording.rate)
      ends.push_back(frame);
  }
  ends.insert(ends.end(), {0, recording.frames()});
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

std::string list_of(const Recording& recording, const std::vector<char>& is_listed) {
  std::vector<i64> rois;
  for (i64 unit = 0; unit < recording.units(); ++unit) {
    if (is_listed[unit] != 0) rois.push_back(recording.rois[unit]);
  }
  const i64 shown = std::min(std::ssize(rois) + 0LL, kMaxListed);
  return fmt::format("{} of {} units (ROI {}{})", rois.size(), recording.units(),
                     fmt::join(rois.begin(), rois.begin() + shown, ", "),
                     shown < std::ssize(rois) ? ", ..." : "");
}

void leave_out(Recording& recording, const std::vector<char>& is_bad, const std::string& reason,
               const std::string& hint) {
  const auto bad = std::ranges::count(is_bad, 1);
  if (bad == 0) return;
  if (bad == recording.units())
    SourceLocation{recording.file, recording.series, ""}.fail("every unit " + reason, hint);
  recording.warnings.push_back(
      fmt::format("{} are left out, since each {}", list_of(recording, is_bad), reason));
  i64 kept = 0;
  for (i64 unit = 0; unit < recording.units(); ++unit) {
    if (is_bad[unit] != 0) continue;
    if (kept < unit) std::ranges::copy(recording.trace(unit), recording.trace(kept).begin());
    recording.rois[kept++] = recording.rois[unit];
  }
  recording.rois.resize(kept);
  recording.values.resize(kept * recording.frames());
}

}  // namespace

std::optional<std::pair<i64, i64>> frames_in(const Recording& recording, double start,
                                             const Window& window) {
  const std::vector<double>& times = recording.times;
  const double period = 1 / recording.rate;
  // Times in float32 miss the frame that they mean by a little.
  const auto frame_at = [&](double time) {
    const double sought = start + time - period / 100;
    // Frames come evenly as a rule, which saves the search.
    const double guess = std::ceil((sought - times.front()) * recording.rate);
    if (guess >= 1 && guess < double(times.size()) && times[size_t(guess) - 1] < sought &&
        sought <= times[size_t(guess)])
      return i64(guess);
    return i64(std::ranges::lower_bound(times, sought) - times.begin());
  };
  const i64 first = frame_at(window.start);
  const i64 end = frame_at(window.end);
  const auto is_edge = [&](i64 frame) {
    return frame == 0 || frame == recording.frames() ||
           times[frame] - times[frame - 1] > 2.5 * period;
  };
  if (first >= end || (is_edge(first) && times[first] - (start + window.start) > 0.99 * period) ||
      (is_edge(end) && start + window.end - times[end - 1] > 1.01 * period)) {
    return std::nullopt;
  }
  return std::pair{first, end};
}

void divide_by_baseline(Recording& recording, const ReadOptions& options) {
  const SourceLocation origin{recording.file, "--dff", ""};
  if (recording.signal == Signal::dff || recording.signal == Signal::deconvolved)
    origin.fail(fmt::format("the traces are already {}", name_of(recording.signal)),
                "Leave the option out.");
  std::vector<char> is_bad(recording.units());
  if (options.dff == ReadOptions::Dff::running) {
    const std::vector<i64> ends = segment_ends(recording, options.segments);
    const auto reach = [&](double seconds) {
      return i64(std::min(seconds * recording.rate / 2, double(recording.frames())));
    };
#pragma omp parallel for schedule(dynamic)
    for (i64 unit = 0; unit < recording.units(); ++unit) {
      for (size_t k = 1; k < ends.size(); ++k) {
        const auto segment = recording.trace(unit).subspan(ends[k - 1], ends[k] - ends[k - 1]);
        if (!divide_by_running(segment, reach(kSmoothingSeconds), reach(options.dff_window)))
          is_bad[unit] = 1;
      }
    }
    recording.processing.push_back(
        fmt::format("dF/F by a running baseline over {:g} s, in {} segment{}", options.dff_window,
                    ends.size() - 1, ends.size() > 2 ? "s" : ""));
  } else {
    if (recording.trials.size() == 0)
      origin.fail("there are no trials", "Give --events, or use --dff running.");
    const Window window = *(recording.trial_baseline = options.dff_baseline);
    for (const double start : recording.trials.starts) {
      const auto frames = frames_in(recording, start, window);
      for (i64 unit = 0; frames && unit < recording.units(); ++unit)
        is_bad[unit] |= char(mean_over(recording.trace(unit), *frames) <= 0);
    }
    recording.processing.push_back(
        fmt::format("dF/F by each trial's mean from {:g} to {:g} s", window.start, window.end));
  }
  leave_out(recording, is_bad, "has a baseline that is not positive",
            "Use a smaller --neuropil, or leave out --dff if this is dF/F already.");
  recording.signal = Signal::dff;
}

void check_values(Recording& recording) {
  std::vector<char> is_empty(recording.units());
  std::vector<char> is_wild(recording.units());
  const bool has_range = recording.signal == Signal::dff && !recording.trial_baseline;
  i64 lacking = 0;
#pragma omp parallel for reduction(+ : lacking) if (recording.values.size() > 1 << 16)
  for (i64 unit = 0; unit < recording.units(); ++unit) {
    float* trace = recording.trace(unit).data();
    const auto values = Eigen::ArrayXf::Map(trace, recording.frames());
    if (!has_range && std::isfinite(values.sum())) continue;
    int present = 0;
    int wild = 0;
#pragma omp simd reduction(+ : present) reduction(| : wild)
    for (i64 frame = 0; frame < recording.frames(); ++frame) {
      const float value = trace[frame] =
          trace[frame] + 0 * trace[frame];  // infinity is missing too
      present += int(value - value == 0);   // NOLINT(misc-redundant-expression)
      wild |= int(value > float(kMaxDff)) | int(value < -5);
    }
    is_empty[unit] = char(present == 0);
    lacking += i64(present < recording.frames());
    is_wild[unit] = char(has_range && wild != 0);
  }
  recording.may_lack_values = lacking > 0;
  if (std::ranges::contains(is_wild, 1)) {
    recording.warnings.push_back(fmt::format(
        "{} have a dF/F below -5 or above {}, which suggests a faulty baseline, or percent",
        list_of(recording, is_wild), kMaxDff));
  }
  leave_out(recording, is_empty, "has no value", "Check what wrote the file.");
}

}  // namespace hebbly
