// Forward mode: each active variable has one tangent for each scalar input, and no tape is needed.
#pragma once

#include "engine/gradient/region.hpp"

namespace hebbly::gradient {

GradientReport add_forward_mode(Region& region);

}  // namespace hebbly::gradient
