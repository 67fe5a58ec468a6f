// Computes dF/F, and removes the units that cannot be analysed.
#pragma once

#include <cmath>

#include "hebbly/recording.hpp"

namespace hebbly {

// Removes, with a warning, the cells whose baseline is anywhere not positive.
void divide_by_baseline(Recording& recording, const ReadOptions& options);

// Leaves out the units that have no value, and warns of implausible dF/F.
void check_values(Recording& recording);

// The frames of a window, from the first to one past the last. Returns nothing unless the recording
// covers the window.
std::optional<std::pair<i64, i64>> frames_in(const Recording& recording, double start,
                                             const Window& window);
// Ignores NaN.
inline double mean_over(std::span<const float> trace, const std::pair<i64, i64>& frames) {
  double sum = 0;
  double present = 0;
  for (i64 frame = frames.first; frame < frames.second; ++frame) {
    sum += std::isnan(trace[frame]) ? 0 : trace[frame];
    present += std::isnan(trace[frame]) ? 0 : 1;
  }
  return sum / present;
}

}  // namespace hebbly
