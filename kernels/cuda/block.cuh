// What the threads of one agent's thread group do together.
#pragma once

#include "kernels/cuda/units.cuh"

namespace hebbly::cuda {

// Threads post values, meet at a barrier, fetch, and flip. With two buffers that one barrier is
// enough: nobody posts to a buffer again before all have passed the next barrier.
template <int kOffset, int kBytes>
struct Exchange {
  int side = 0;

  template <class T>
  HEBBLY_INLINE T* at(int offset) const {
    return in_shared<T>(kOffset + side * kBytes + offset);
  }
  HEBBLY_INLINE void flip() { side ^= 1; }
};

template <Operator kCombiner, int kCount, int kPitch = 1, class T>
HEBBLY_INLINE T combine_in_order(const T* values) {
  T total = values[0];
  HEBBLY_UNROLL
  for (int k = 1; k < kCount; ++k) total = Apply<kCombiner>::to(total, values[k * kPitch]);
  return total;
}

template <Operator kCombiner, class ThreadGroup, class T>
HEBBLY_INLINE void publish_total(T* buffer, T part) {
  part = across_lanes<kCombiner, 1, kWarp>(part);
  const int lane = int(threadIdx.x % kWarp);
  if (lane < ThreadGroup::kBlocks)
    ThreadGroup::in_block(buffer, lane)[ThreadGroup::thread() / kWarp] = part;
}

// Combines what each warp has posted, always in the same order.
template <Operator kCombiner, class ThreadGroup, class T>
HEBBLY_INLINE T fetch_total(const T* buffer) {
  constexpr int kWarps = ThreadGroup::kThreads / kWarp;
  if constexpr (kWarps < kWarp) {
    return combine_in_order<kCombiner, kWarps>(buffer);
  } else {
    return across_lanes<kCombiner, 1, kWarp>(
        combine_in_order<kCombiner, kWarps / kWarp, kWarp>(buffer + threadIdx.x % kWarp));
  }
}

// The buffer has a line for each of the block's warps. In a cluster, each block then combines its
// own, and posts that to further lines in all blocks.
template <Operator kCombiner, class Columns, class T>
HEBBLY_INLINE void publish_columns(T* buffer, const T (&parts)[Columns::kSlots]) {
  using ThreadGroup = Columns::ThreadGroup;
  constexpr int kWarps = ThreadGroup::kBlockThreads / kWarp;
  HEBBLY_UNROLL
  for (int slot = 0; slot < Columns::kSlots; ++slot) {
    const T total = across_lanes<kCombiner, Columns::kLanes, kWarp>(parts[slot]);
    if (threadIdx.x % kWarp < Columns::kLanes)
      buffer[threadIdx.x / kWarp * Columns::kPadded + Columns::unit(slot)] = total;
  }
  if constexpr (ThreadGroup::kBlocks > 1) {
    __syncthreads();
    HEBBLY_ROLLED
    for (int unit = int(threadIdx.x); unit < Columns::kPadded; unit += ThreadGroup::kBlockThreads) {
      const T total = combine_in_order<kCombiner, kWarps, Columns::kPadded>(buffer + unit);
      for (int block = 0; block < ThreadGroup::kBlocks; ++block)
        ThreadGroup::in_block(
            buffer, block)[(kWarps + ThreadGroup::rank()) * Columns::kPadded + unit] = total;
    }
  }
}

template <Operator kCombiner, class Columns, class Layout, class T>
HEBBLY_INLINE void fetch_columns(T* values, const T* buffer) {
  using ThreadGroup = Columns::ThreadGroup;
  constexpr int kWarps = ThreadGroup::kBlockThreads / kWarp;
  constexpr int kFirst = ThreadGroup::kBlocks > 1 ? kWarps : 0;
  constexpr int kLines = ThreadGroup::kBlocks > 1 ? ThreadGroup::kBlocks : kWarps;
  Layout::each([&](int slot, int unit) {
    values[slot] = combine_in_order<kCombiner, kLines, Columns::kPadded>(
        buffer + kFirst * Columns::kPadded + unit);
  });
}

// Draws for the next kSteps steps at once, which keeps every thread busy and the latency of
// Philox out of each step.
template <Distribution kDistribution, int kThreads, int kQuads, int kSteps, class T>
HEBBLY_INLINE void prefetch_draws(T* buffer, u64 key, u64 rng_site_id, u64 step) {
  HEBBLY_ROLLED
  for (int task = int(threadIdx.x); task < kQuads * kSteps; task += kThreads) {
    const int ahead = task / kQuads;
    const Quad<u32> bits = bits_of(stream_of(key, rng_site_id, step + ahead, 0), task % kQuads, 0);
    const Quad<T> quad =
        kDistribution == Distribution::normal ? normal_quad<T>(bits) : uniform_quad<T>(bits);
    const T values[kQuad] = {quad.a, quad.b, quad.c, quad.d};
    store_pack<kQuad>(buffer + task * kQuad, values);
  }
}

template <class T>
HEBBLY_INLINE T sum_to_own_lane(T value) {
  const int lane = int(threadIdx.x % kWarp);
  HEBBLY_UNROLL
  for (int back = 1; back < kWarp; back *= 2) {
    const T earlier = __shfl_sync(~0U, value, (lane + kWarp - back) % kWarp, kWarp);
    if (lane >= back) value += earlier;
  }
  return value;
}

// Cumulative sums down a table's columns: a thread for each, or a warp if they are few.
template <class ThreadGroup, i64 kRows, i64 kColumns, class T>
HEBBLY_INLINE void scan_rows(T* cells) {
  constexpr int kThreads = ThreadGroup::kThreads;
  if constexpr (kColumns >= kWarp) {
    for (i64 column = ThreadGroup::thread(); column < kColumns; column += kThreads) {
      T sum = 0;
      for (i64 row = 0; row < kRows; ++row)
        cells[row * kColumns + column] = sum += cells[row * kColumns + column];
    }
  } else {
    const int lane = int(threadIdx.x % kWarp);
    for (i64 column = ThreadGroup::thread() / kWarp; column < kColumns;
         column += kThreads / kWarp) {
      T above = 0;
      for (i64 row = lane; row - lane < kRows; row += kWarp) {
        const T sum = sum_to_own_lane(row < kRows ? cells[row * kColumns + column] : 0) + above;
        if (row < kRows) cells[row * kColumns + column] = sum;
        above = __shfl_sync(~0U, sum, kWarp - 1, kWarp);
      }
    }
  }
}

}  // namespace hebbly::cuda
