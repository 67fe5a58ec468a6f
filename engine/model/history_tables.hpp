// Rewrites delayed values as reads of tables that statements of the model maintain.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

// Applies to the histories of batches, and to those that a gradient passes through. Lowering
// maintains the others itself, as lists of events where it can.
void add_history_tables(CheckedModel& model);

}  // namespace hebbly
