// Orders a tile's calls so that simple operators stand together, and finds room for their values.
#pragma once

#include <functional>

#include "engine/backend/cpu/tiled_loop.hpp"

namespace hebbly::cpu {

using Run = std::vector<TileCall>;  // one call, or several that make one loop

// With `keeps_order`, the calls that do more than apply an operator do not parallel loop each
// other.
std::vector<Run> group_into_runs(const std::vector<TileCall>& calls, bool keeps_order);

// Gives an offset to each value that leaves its run. `tile_at` has that of a numbered tile.
void assign_scratch_tiles(std::vector<Run>& runs, const std::function<i64(size_t)>& tile_at);

}  // namespace hebbly::cpu
