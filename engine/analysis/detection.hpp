// Detects reactivations: frames between trials whose activity resembles a trial's response.
#pragma once

#include "engine/analysis/aligned.hpp"
#include "hebbly/population.hpp"

namespace hebbly {

struct Detection {
  Events events;  // each is the best frame of a run of matching ones
  double threshold;
  double resting_seconds;
};

// A frame matches if its correlation with a class's mean response, over z-scored units, exceeds the
// maximum found in a control that shifts each unit's frames by a different offset. The frames
// searched are those outside the trials' windows, each of which is lengthened by `margin` seconds.
Detection detect_reactivations(const Aligned& trials, double margin, u64 seed);

}  // namespace hebbly
