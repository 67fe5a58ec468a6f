// Stores a matrix whose weights all decay alike as a scalar scale times the stored values. A decay
// then changes only the scale, which saves one multiply-add for each weight on each step.
#pragma once

#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// The matrices that steps change only by factored rules with a scalar decay and no clip. Those that
// always decay together are one group, and can share a scale.
std::vector<MatrixGroup> find_decay_groups(const Plan& plan);

// `groups` are some of those. Each parallel loop of the result has one element operation.
void scale_decays(Plan& plan, const std::vector<MatrixGroup>& groups);

}  // namespace hebbly
