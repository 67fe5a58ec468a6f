// A parallel loop that is larger than a tile: the same calls, moved from tile to tile.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cpu/kernels.hpp"

namespace hebbly::cpu {

// Where a value is, and how that moves with the tile.
struct Slot {
  enum class MemorySpace { agent, shared, scratch };

  i64 offset = 0;
  bool scalar = true;
  bool is_f64 = true;
  i64 unit_stride = 0;
  i64 line_stride = 0;
  MemorySpace memory_space = MemorySpace::agent;
  int value = -1;  // its number, if it lasts only from one call to another
  // In a table: the offset of the scalar that has the row's index, and the distance between rows.
  i64 row_index_offset = 0, row_stride = 0;

  // An agent begins with its header, which is no operand.
  [[nodiscard]] bool exists() const { return memory_space != MemorySpace::agent || offset != 0; }
  [[nodiscard]] bool has_address() const { return value < 0 || offset >= 0; }
  bool operator==(const Slot&) const = default;
};

// From the agent to each home's start.
using Bases = std::array<i64, 3>;

struct TileCall {
  // How a call takes a tile of several lines.
  enum class Lines { one_by_one, together, as_one_row };

  Call call;
  Slot out;
  std::array<Slot, 3> in;
  Lines lines = Lines::one_by_one;
  // If all that the call does is to apply this. With no `out`, a result that is not 0 is a fault.
  std::optional<Operator> op{};

  [[nodiscard]] bool is_scalar() const { return (out.exists() ? out : in[0]).scalar; }
  [[nodiscard]] bool uses_f64() const {
    return (out.exists() && out.is_f64) || (in[0].is_f64 && (!in[0].scalar || is_scalar()));
  }

  // `top` is the tile's first line.
  [[nodiscard]] Call at(int first, int count, int top, int line, const Bases& bases = {}) const {
    const auto moved = [&](const Slot& slot) {
      if (slot.row_stride != 0)
        return slot.offset;  // the kernel that stores a row locates the tile
      return bases[size_t(slot.memory_space)] + slot.offset + first * slot.unit_stride +
             (slot.memory_space == Slot::MemorySpace::scratch ? line - top : line) *
                 slot.line_stride;
    };
    return {call.run,
            moved(out),
            {moved(in[0]), moved(in[1]), moved(in[2])},
            out.scalar && in[0].scalar ? 1 : count,
            first,
            line,
            call.number,
            call.detail};
  }
};

struct TiledLoop {
  int rows, lines, tile;
  i64 scratch, scratch_bytes = 0;
  int lines_in_tile = 1;
  i64 operations = 0;  // on each element
  // Whether threads may take different lines, or else different tiles.
  bool lines_are_apart = true;
  bool tiles_are_apart = true;
  std::vector<TileCall> each_line_before{}, each_tile{}, each_line_after{};
};

// Calls visit(call) for all that is to be done on these lines and rows.
template <class Visit>
void for_each_call(const TiledLoop& parallel_loop, const Bases& bases, std::pair<int, int> lines,
                   std::pair<int, int> rows, Visit visit) {
  using enum TileCall::Lines;
  for (int top = lines.first; top < lines.second; top += parallel_loop.lines_in_tile) {
    const int height = std::min(parallel_loop.lines_in_tile, lines.second - top);
    const auto each_of = [&](const std::vector<TileCall>& calls, int first) {
      const int count = std::min(parallel_loop.tile, parallel_loop.rows - first);
      for (const TileCall& each : calls) {
        for (int line = top; line < top + (each.lines == one_by_one ? height : 1); ++line) {
          Call relocated = each.at(first, count, top, line, bases);
          if (each.lines == together) relocated.lines = height;
          if (each.lines == as_one_row && height > 1) relocated.count = height * int(padded(count));
          visit(relocated);
        }
      }
    };
    each_of(parallel_loop.each_line_before, 0);
    for (int first = rows.first; first < rows.second; first += parallel_loop.tile)
      each_of(parallel_loop.each_tile, first);
    each_of(parallel_loop.each_line_after, 0);
  }
}

const Call* run_tiled(const Call* call, const Frame& frame);

}  // namespace hebbly::cpu
