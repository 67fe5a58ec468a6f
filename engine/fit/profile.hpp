// The summary of a population by which a model is compared with a recording and fitted to it.
#pragma once

#include "engine/analysis/aligned.hpp"
#include "hebbly/matching.hpp"

namespace hebbly {

// For each class and bin, statistics over units of the class's mean over trials.
struct Profile {
  Series means, spreads;
  Series errors;  // the root mean square of the units' standard errors
};
Profile profile_of(const Aligned& trials);

// The window, baseline and bin that apply to both the model and the data.
Alignment common_alignment(const Recording& data, double model_rate,
                           const AnalysisOptions& options);
}  // namespace hebbly
