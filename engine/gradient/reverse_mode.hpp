// Reverse mode: the phase's `after` begins with a sweep over its repeat from the end to the start.
#pragma once

#include "engine/gradient/region.hpp"

namespace hebbly::gradient {

// Takes snapshots if the request asks for them, or if the whole tape would be too large.
GradientReport add_reverse_mode(Region& region);

}  // namespace hebbly::gradient
