// The connectivity rules that read other graphs: a distance rule reads spatial indices, and a merge
// reads the synapses that a rewiring keeps and those that it grows.
#pragma once

#include "kernels/common/wiring.hpp"

namespace hebbly {

constexpr bool has_16_bit_indices(i64 units) { return units <= 1 << 16; }

// A read-only view of a graph's CSR arrays. `row_offsets` is null if there is no such graph.
struct CsrView {
  const u32* row_offsets;
  const void* targets;
  const u32* numbers;  // null if a synapse's number is its position
  bool has_16_bit_targets;

  [[nodiscard]] HEBBLY_INLINE u32 get_offset(u32 row) const {
    return row_offsets == nullptr ? 0 : row_offsets[row];
  }
  [[nodiscard]] HEBBLY_INLINE u32 get_target(u32 position) const {
    return has_16_bit_targets ? static_cast<const unsigned short*>(targets)[position]
                              : static_cast<const u32*>(targets)[position];
  }
  [[nodiscard]] HEBBLY_INLINE u32 get_number(u32 position) const {
    return numbers == nullptr ? position : numbers[position];
  }
  [[nodiscard]] HEBBLY_INLINE bool has_target(u32 row, u32 target) const;
};

// The first index from `first` to `end` for which `is_before` is false.
template <class Predicate>
HEBBLY_INLINE u32 find_partition_point(u32 first, u32 end, Predicate is_before) {
  HEBBLY_ROLLED
  while (first < end) {
    const u32 middle = first + (end - first) / 2;
    if (is_before(middle)) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

HEBBLY_INLINE bool CsrView::has_target(u32 row, u32 target) const {
  const u32 end = get_offset(row + 1);
  const u32 position = find_partition_point(get_offset(row), end,
                                            [&](u32 other) { return get_target(other) < target; });
  return position < end && get_target(position) == target;
}

// The cell at `offset` in the window of `cell`. Past an edge, it is not below the cell count.
HEBBLY_INLINE u32 shift_cell(GridAxis axis, bool is_periodic, u32 cell, u32 offset) {
  const u32 shifted = cell + offset - axis.width / 2;
  if (!is_periodic || shifted < axis.cell_count) return shifted;
  return offset < axis.width / 2 ? shifted + axis.cell_count : shifted - axis.cell_count;
}

// Calls visit(index in the window, cell) for each cell in the window of `center`.
template <class Visit>
HEBBLY_INLINE void for_each_nearby_cell(const CellGrid& grid, u32 center, Visit visit) {
  const u32 center_x = center / grid.z.cell_count / grid.y.cell_count;
  const u32 center_y = center / grid.z.cell_count % grid.y.cell_count;
  const u32 center_z = center % grid.z.cell_count;
  HEBBLY_ROLLED
  for (u32 line = 0; line < grid.x.width * grid.y.width; ++line) {
    const u32 x = shift_cell(grid.x, grid.is_periodic, center_x, line / grid.y.width);
    const u32 y = shift_cell(grid.y, grid.is_periodic, center_y, line % grid.y.width);
    if (x >= grid.x.cell_count || y >= grid.y.cell_count) continue;
    HEBBLY_ROLLED
    for (u32 offset = 0; offset < grid.z.width; ++offset) {
      const u32 z = shift_cell(grid.z, grid.is_periodic, center_z, offset);
      if (z < grid.z.cell_count)
        visit(line * grid.z.width + offset, (x * grid.y.cell_count + y) * grid.z.cell_count + z);
    }
  }
}

// A spatial index is a graph with a row for each cell, whose targets are the cell's units. A task
// is a position in `sources`. Calls visit(index in the window, target, source) for candidates that
// are drawn with the probabilities in `table`.
template <class Visit>
HEBBLY_INLINE void for_each_nearby_pair(const Wiring& wiring, u64 agent_key, const double* table,
                                        CsrView sources, CsrView targets, u32 task, Visit visit) {
  const CellGrid& grid = wiring.grid;
  const u32 cell_count = grid.x.cell_count * grid.y.cell_count * grid.z.cell_count;
  const u32 center = find_partition_point(
      0, cell_count, [&](u32 cell) { return sources.row_offsets[cell + 1] <= task; });
  if (center == cell_count) return;  // a position is not finite, which is a fault
  const u32 source = sources.get_target(task);
  const u64 key = combine(combine(agent_key, wiring.rng_site_id), source);
  u64 draws = 0;
  for_each_nearby_cell(grid, center, [&](u32 index, u32 cell) {
    const double chance = table[index];
    u32 next = targets.row_offsets[cell];
    const u32 end = targets.row_offsets[cell + 1];
    if (next == end || chance <= 0) return;
    // Most distant cells have no candidate, since (1 - chance)^n is at least 1 - n * chance.
    if (double(i64(~split_mix(key, draws) >> 11)) * 0x1p-53 > 1.01 * chance * (end - next) + 1e-9)
      return void(++draws);
    const Gaps gaps(chance);
    for (; (next += chance >= 1 ? 0 : gaps.draw(split_mix(key, draws++))) < end; ++next) {
      const u32 target = targets.get_target(next);
      if (!wiring.excludes_diagonal || target != source) visit(index, target, source);
    }
  });
}

// Calls visit(number, target) for the synapses of one row of `kept` and `grown`, in the order of
// their targets. A grown synapse has the number `capacity`. If not all of those fit, a uniformly
// random subset fills the capacity.
template <class Visit>
HEBBLY_INLINE void merge_rows(const Wiring& wiring, u64 agent_key, CsrView kept, CsrView grown,
                              u32 capacity, u32 row, Visit visit) {
  const u32 grown_count = grown.get_offset(wiring.count);
  const u32 free_count = capacity - kept.get_offset(wiring.count);
  const u32 kept_end = kept.get_offset(row + 1);
  const u32 grown_end = grown.get_offset(row + 1);
  u32 next_kept = kept.get_offset(row);
  u32 next_grown = grown.get_offset(row);
  HEBBLY_ROLLED
  while (next_kept < kept_end || next_grown < grown_end) {
    const bool is_kept =
        next_grown == grown_end ||
        (next_kept < kept_end && kept.get_target(next_kept) < grown.get_target(next_grown));
    const u32 position = is_kept ? next_kept++ : next_grown++;
    if (is_kept || grown_count <= free_count ||
        pick(combine(agent_key, wiring.rng_site_id), position, grown_count, false) < free_count) {
      visit(is_kept ? kept.get_number(position) : capacity,
            is_kept ? kept.get_target(position) : grown.get_target(position));
    }
  }
}

// Each rewiring of a projection draws with a key of its own.
HEBBLY_INLINE u64 get_rewiring_key(u64 agent_key, double rewiring_count) {
  return combine(agent_key, u64(rewiring_count));
}

}  // namespace hebbly
