// Moves what no segment changes into the prologue, so that it is differentiated once per repeat and
// takes no space on the tape.
#pragma once

#include "engine/gradient/region.hpp"

namespace hebbly::gradient {

void hoist_invariants(Region& region);

}  // namespace hebbly::gradient
