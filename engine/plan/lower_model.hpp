// The pass that turns a model's statements, protocol and records into the routines of a plan.
#pragma once

#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// Replaces `plan`. Each of its parallel loops has one element operation. The passes of
// prepare.hpp must have run on `model`.
void lower_model(Plan& plan, const CheckedModel& model, Precision precision,
                 const SamplingConfig& sampling);

}  // namespace hebbly
