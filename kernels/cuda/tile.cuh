// The weights that one thread has in registers. Slots past the matrix's edge hold 0.
#pragma once

#include "kernels/cuda/agent.cuh"

namespace hebbly::cuda {

// For products and factored updates, which leave a 0 as it is and so need not mind the edge.
template <class Tile, class Visit>
HEBBLY_INLINE void each_slot(const Tile& tile, Visit visit) {
  HEBBLY_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    HEBBLY_UNROLL
    for (int c = 0; c < Tile::kColumns; ++c) visit(r, c, tile.row(r), tile.column(c));
  }
}

template <class Tile, class Visit>
HEBBLY_INLINE void each_synapse(const Tile& tile, Visit visit) {
  each_slot(tile, [&](int r, int c, int target, int source) {
    if (tile.has_row(r) && tile.has_column(c)) visit(r, c, target, source);
  });
}

}  // namespace hebbly::cuda
