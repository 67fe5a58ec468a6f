// The pass that replaces the updates of a streamed matrix by appends to an UpdateLog, so that a GPU
// writes the matrix once in several steps.
#pragma once

#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// Fills Plan::update_logs and Product::flushed_logs. A log's tables are read implicitly by every
// operation on its matrix, so no operation may be reordered across matrix operations afterwards.
void add_update_logs(Plan& plan, const UpdateLogConfig& config);

}  // namespace hebbly
