// The streaming schedule's passes over a matrix in device memory, 4 x 4 weights to a thread.
#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/tile.cuh"

namespace hebbly::cuda {

// A matrix's number of rows or columns. Only `count` % kQuad is part of the type, so matrices of
// different sizes can share a stage function.
template <int kRemainder>
struct Extent {
  int count;

  HEBBLY_INLINE int count_quads() const { return (count + kQuad - 1) / kQuad; }
  HEBBLY_INLINE i64 get_pitch() const { return i64(count_quads()) * kQuad; }
  // Whether element `k` of the quad that starts at `first`, which is in range, is in range too.
  // `k < count` lets the compiler drop the padding of a matrix that is narrower than a quad.
  HEBBLY_INLINE bool contains(int first, int k) const {
    return kRemainder == 0 || k < kRemainder || (k < count && first + k < count);
  }
};

template <class Targets, class Sources>
struct StreamedTile {
  static constexpr int kRows = kQuad;
  static constexpr int kColumns = kQuad;

  Targets targets;
  Sources sources;
  int first_row, first_column;

  HEBBLY_INLINE int row(int r) const { return first_row + r; }
  HEBBLY_INLINE int column(int c) const { return first_column + c; }
  HEBBLY_INLINE bool has_row(int r) const { return targets.contains(first_row, r); }
  HEBBLY_INLINE bool has_column(int c) const { return sources.contains(first_column, c); }

  template <bool kBySource, class T>
  HEBBLY_INLINE void load(T (&weights)[kRows][kColumns], const T* memory) const {
    HEBBLY_UNROLL
    for (int line = 0; line < kQuad; ++line) {
      T values[kQuad];
      load_pack<kQuad>(values, memory + start_of<kBySource>(line));
      HEBBLY_UNROLL
      for (int k = 0; k < kQuad; ++k) (kBySource ? weights[k][line] : weights[line][k]) = values[k];
    }
  }

  template <bool kBySource, class T>
  HEBBLY_INLINE void store(T* memory, const T (&weights)[kRows][kColumns]) const {
    HEBBLY_UNROLL
    for (int line = 0; line < kQuad; ++line) {
      T values[kQuad];
      HEBBLY_UNROLL
      for (int k = 0; k < kQuad; ++k) values[k] = kBySource ? weights[k][line] : weights[line][k];
      store_pack<kQuad>(memory + start_of<kBySource>(line), values);
    }
  }

  // This tile of the sum of posts[k] pres[k]'.
  template <i64 kPostPitch, i64 kPrePitch, class T>
  HEBBLY_INLINE void sum_outer(T (&sums)[kRows][kColumns], const T* posts, const T* pres,
                               int count) const {
    each_slot(*this, [&](int r, int c, int, int) { sums[r][c] = 0; });
    for (int k = 0; k < count; ++k) {
      T post[kQuad];
      T pre[kQuad];
      load_pack<kQuad>(post, posts + k * kPostPitch + first_row);
      load_pack<kQuad>(pre, pres + k * kPrePitch + first_column);
      each_slot(*this, [&](int r, int c, int, int) {
        sums[r][c] = op::multiply_add(post[r], pre[c], sums[r][c]);
      });
    }
  }

 private:
  template <bool kBySource>
  HEBBLY_INLINE i64 start_of(int line) const {
    return kBySource ? column(line) * targets.get_pitch() + first_row
                     : row(line) * sources.get_pitch() + first_column;
  }
};

// One row of a tile, of a matrix that is stored row by row. Its code is a quarter as long.
template <class Sources>
struct StreamedQuad {
  static constexpr int kRows = 1;
  static constexpr int kColumns = kQuad;

  Sources sources;
  int first_row, first_column;

  HEBBLY_INLINE int row(int /*r*/) const { return first_row; }
  HEBBLY_INLINE int column(int c) const { return first_column + c; }
  HEBBLY_INLINE bool has_row(int /*r*/) const { return true; }
  HEBBLY_INLINE bool has_column(int c) const { return sources.contains(first_column, c); }

  template <bool kBySource, class T>
  HEBBLY_INLINE void load(T (&weights)[kRows][kColumns], const T* memory) const {
    static_assert(!kBySource);
    load_pack<kQuad>(weights[0], memory + first_row * sources.get_pitch() + first_column);
  }

  template <bool kBySource, class T>
  HEBBLY_INLINE void store(T* memory, const T (&weights)[kRows][kColumns]) const {
    store_pack<kQuad>(memory + first_row * sources.get_pitch() + first_column, weights[0]);
  }
};

// For a loop with no reduction. A block takes consecutive quads, and `Index` can count them all.
template <class Index>
struct ElementSweep {
  Index target_count;

  template <class Sources, class Visit>
  HEBBLY_INLINE void each_tile(Sources sources, Visit visit) const {
    const Index quads_per_row = sources.count_quads();
    const Index quad_count = target_count * quads_per_row;
    const Index first =
        Index(get_agent_block(u32(divide_up(quad_count, kQuadsPerBlock)))) * kQuadsPerBlock;
    HEBBLY_ROLLED
    for (Index quad = first + threadIdx.x; quad < first + kQuadsPerBlock && quad < quad_count;
         quad += kSweepThreads)
      visit(StreamedQuad<Sources>{sources, int(quad / quads_per_row),
                                  int(quad % quads_per_row) * kQuad});
  }
};

using SweepThreads = ThreadGroup<1, kSweepThreads>;

// A block takes some rows from end to end.
template <class Targets, int kLanes>
struct RowSweep {
  static constexpr int kBlockRows = rows_per_block(kLanes);
  using Rows = ByRow<SweepThreads, kLanes, kBlockRows, false>;

  Targets targets;

  HEBBLY_INLINE int top() const {
    return int(get_agent_block(u32(divide_up(targets.count, kBlockRows)))) * kBlockRows;
  }

  template <class Sources, class Visit>
  HEBBLY_INLINE void each_tile(Sources sources, Visit visit) const {
    const int row = top() + Rows::row(0);
    if (row >= targets.count) return;
    HEBBLY_ROLLED
    for (int column = int(threadIdx.x % kLanes) * kQuad; column < sources.count;
         column += kLanes * kQuad) {
      visit(StreamedTile<Targets, Sources>{targets, sources, row, column});
    }
  }

  template <Operator kCombiner, class T>
  HEBBLY_INLINE void finish(T* memory, const T (&parts)[kQuad]) const {
    T totals[Rows::kSlots];
    Rows::template reduce<kCombiner>(totals, parts);
    Rows::each([&](int slot, int unit) {
      if (Rows::owns() && top() + unit < targets.count) memory[top() + unit] = totals[slot];
    });
  }
};

// A block takes some columns from top to bottom.
template <class Targets>
struct ColumnSweep {
  using Columns = ByColumn<SweepThreads, kColumnSweepLanes, kColumnsPerBlock>;

  Targets targets;
  int source_count;

  HEBBLY_INLINE int left() const {
    return int(get_agent_block(u32(divide_up(source_count, kColumnsPerBlock)))) * kColumnsPerBlock;
  }

  template <class Sources, class Visit>
  HEBBLY_INLINE void each_tile(Sources sources, Visit visit) const {
    const int column = left() + Columns::unit(0);
    if (column >= sources.count) return;
    HEBBLY_ROLLED
    for (int row = int(threadIdx.x / kColumnSweepLanes) * kQuad; row < targets.count;
         row += rows_per_block(kColumnSweepLanes)) {
      visit(StreamedTile<Targets, Sources>{targets, sources, row, column});
    }
  }

  template <Operator kCombiner, class T>
  HEBBLY_INLINE void finish(T* memory, const T (&parts)[kQuad]) const {
    T* buffer = in_shared<T>(0);
    publish_columns<kCombiner, Columns>(buffer, parts);
    __syncthreads();
    const int column = left() + int(threadIdx.x);
    if (threadIdx.x < kColumnsPerBlock && column < source_count) {
      memory[column] = combine_in_order<kCombiner, kSweepThreads / kWarp, kColumnsPerBlock>(
          buffer + threadIdx.x);
    }
    __syncthreads();
  }
};

}  // namespace hebbly::cuda
