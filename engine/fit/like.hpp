// Gives a model the size, the frame rate and the trials of a recording.
#pragma once

#include "engine/analysis/aligned.hpp"
#include "engine/model/source.hpp"

namespace hebbly {

// Replaces whichever of these the model has: the parameters `units`, `frame_rate`, `frames` and
// `classes`, and the tables `trial_class` and `trial_frames`. A trial lasts until the next begins.
Source like(const Source& model, const Recording& recording, const std::string& label);

}  // namespace hebbly
