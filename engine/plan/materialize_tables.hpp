// No thread of a GPU sees a whole column, so each cumsum, and each reduction over a graph, goes
// through a table of its own.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

// Each parallel loop of the result has one element operation.
void materialize_tables(Plan& plan);

}  // namespace hebbly
