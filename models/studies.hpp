// The entry point of each built-in study.
#pragma once

#include "engine/study/experiment.hpp"

namespace hebbly {

void pattern_separation(Study& study);
void replay_priors(Study& study);
void l5_conditioning(Study& study);
void credit_assignment(Study& study);
void reactivation(Study& study);
void unsupervised(Study& study);
void sequence_learning(Study& study);

}  // namespace hebbly
