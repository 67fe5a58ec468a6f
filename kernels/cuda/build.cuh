// The jobs that build a graph on the whole GPU, by the steps in kernels/common/graph.hpp. They do
// not use CUB, whose headers NVRTC would need on the user's machine.
#pragma once

#include "kernels/cuda/graph.cuh"

namespace hebbly::cuda {

// The rules that read other graphs are left out unless `kReadsGraphs`, since they take long to
// compile even where they are dead code.
template <bool kReadsGraphs, class Visit>
HEBBLY_INLINE void each_candidate(ThreadRange threads, const GraphView& graph, Visit visit) {
  const PickInTurn pick_one{graph.wiring.multiple};
  const auto offer = [&](u32 number, u32 target, u32 source) {
    visit(Synapse{0, number, target, source, 0});
  };
  HEBBLY_ROLLED
  for (u64 task = threads.index; task < graph.wiring.tasks(); task += threads.count) {
    if constexpr (kReadsGraphs) {
      graph.for_each_candidate(task, visit, pick_one);
    } else {
      for_each_candidate(graph.wiring, graph.key,
                         reinterpret_cast<const double*>(graph.tables + graph.table), task, offer,
                         pick_one);
    }
  }
}

// One block replaces `count` counts by their exclusive prefix sums, and stores the total after
// them. A total above `capacity` leaves all rows empty.
HEBBLY_INLINE void scan_counts(u32* counts, u32 count, u32 capacity) {
  constexpr u32 kWarps = kSweepThreads / kWarp;
  u32* const warp_totals = in_shared<u32>(0);
  u32 total = 0;
  HEBBLY_ROLLED
  for (u32 entry = threadIdx.x; entry - threadIdx.x < count; entry += kSweepThreads) {
    const u32 value = entry < count ? counts[entry] : 0;
    u32 sum = sum_to_own_lane(value);
    if (threadIdx.x % kWarp == kWarp - 1) warp_totals[threadIdx.x / kWarp] = sum;
    __syncthreads();
    sum += total;
    HEBBLY_UNROLL
    for (u32 warp = 0; warp < kWarps; ++warp) {
      if (warp < threadIdx.x / kWarp) sum += warp_totals[warp];
      total += warp_totals[warp];
    }
    if (entry < count) counts[entry] = sum - value;
    __syncthreads();
  }
  if (threadIdx.x == 0) counts[count] = total;
  for (u32 entry = threadIdx.x; entry < count && total > capacity; entry += kSweepThreads)
    counts[entry] = 0;
}

// A warp's bitonic sort. Every comparison puts the smaller value first, so the positions past
// `count` can be left out as if they held infinity.
template <class T>
HEBBLY_INLINE void sort_in_warp(T* values, u32 count) {
  if (count < 2) return;
  const u32 lane = threadIdx.x % kWarp;
  bool is_unsorted = false;
  HEBBLY_ROLLED
  for (u32 index = lane + 1; index < count; index += kWarp)
    is_unsorted |= values[index - 1] > values[index];
  if (__ballot_sync(~0U, is_unsorted) == 0) return;
  HEBBLY_ROLLED
  for (u64 width = 2; width / 2 < count; width *= 2) {
    HEBBLY_ROLLED
    for (u32 distance = u32(width / 2); distance > 0; distance /= 2) {
      __syncwarp();
      HEBBLY_ROLLED
      for (u32 low = lane; low < count; low += kWarp) {
        const u32 high = low ^ (distance == width / 2 ? u32(width - 1) : distance);
        if (high < low || high >= count || values[low] <= values[high]) continue;
        const T smaller_value = values[high];
        values[high] = values[low];
        values[low] = smaller_value;
      }
    }
  }
}

// A graph that is built again counts from zero.
HEBBLY_INLINE void clear_offsets(ThreadRange threads, const GraphView& graph) {
  HEBBLY_ROLLED
  for (u64 row = threads.index; row < u64{graph.row_count()} + 2; row += threads.count)
    graph.at(graph.row_offsets)[row] = 0;
  if (graph.column_offsets < 0) return;
  HEBBLY_ROLLED
  for (u32 target = threads.index; target < graph.wiring.targets + 2; target += threads.count)
    graph.at(graph.column_offsets)[target] = 0;
}

HEBBLY_INLINE void scan_row_counts(ThreadRange /*threads*/, const GraphView& graph) {
  scan_counts(graph.at(graph.row_offsets) + 1, graph.row_count(), graph.capacity);
}

HEBBLY_INLINE void sort_rows(ThreadRange threads, const GraphView& graph) {
  HEBBLY_ROLLED
  for (u32 row = threads.index / kWarp; row < graph.row_count(); row += threads.count / kWarp)
    graph.sort_row(row, [](auto* values, u32 count) { sort_in_warp(values, count); });
}

HEBBLY_INLINE void count_incoming(ThreadRange threads, const GraphView& graph) {
  each_listed<1>({kWarpBits}, threads, graph, {0, graph.wiring.targets},
                 [&](const Synapse& synapse) {
                   count_up(graph.at(graph.column_offsets) + synapse.target + 1);
                 });
}

HEBBLY_INLINE void scan_incoming_counts(ThreadRange /*threads*/, const GraphView& graph) {
  scan_counts(graph.at(graph.column_offsets) + 1, graph.wiring.targets, graph.capacity);
}

// A target's synapses may come in any order, since a rule changes each independently.
HEBBLY_INLINE void insert_incoming(ThreadRange threads, const GraphView& graph) {
  each_listed<1>({kWarpBits}, threads, graph, {0, graph.wiring.targets},
                 [&](const Synapse& synapse) { graph.insert_incoming_edge(synapse); });
}

}  // namespace hebbly::cuda
