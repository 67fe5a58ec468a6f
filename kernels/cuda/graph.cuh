// A thread group's traversals over a graph. Each takes only the synapses whose targets lie in a
// span.
#pragma once

#include "kernels/common/graph.hpp"
#include "kernels/cuda/block.cuh"

namespace hebbly::cuda {

HEBBLY_INLINE void add_event(const EventList& list, u64 time, int unit) {
  u64* header = list.header(time);
  atomicMax(header, list.stamp(time));
  list.units(time)[atomicAdd(header, 1ULL) - list.stamp(time)] = unit;
}

// Sums in fixed point do not depend on the order of their terms. The scale is a power of two at
// which 2^`headroom` terms, each as large as the largest, still fit.
struct FixedPoint {
  double scale, unit;

  HEBBLY_INLINE FixedPoint(int headroom, double largest) {
    const i64 exponent = i64(to_bits(op::max(largest, 0x1p-900)) >> 52 & 0x7FF) - 1023;
    scale = from_bits(u64(1023 + 61 - headroom - exponent) << 52);
    unit = from_bits(u64(1023 - 61 + headroom + exponent) << 52) + largest * 0;
  }
  HEBBLY_INLINE void add(i64* sum, double term) const {
    atomicAdd(reinterpret_cast<u64*>(sum), u64(i64(op::floor(term * scale + 0.5))));
  }
};

// Magnitudes are in the order of their bits, with NaN on top.
template <class T>
HEBBLY_INLINE void raise_magnitude(i64* bits, T own) {
  own = across_lanes<Operator::max, 1, kWarp>(own);
  if (threadIdx.x % kWarp == 0 && own != 0) atomicMax(reinterpret_cast<u64*>(bits), to_bits(own));
}

// For block `block` of a sparse job that has `block_count`.
HEBBLY_INLINE ThreadRange get_job_threads(u32 block, u32 block_count) {
  return {block * kSweepThreads + threadIdx.x, block_count * kSweepThreads};
}

// A position at most 2 `slack` before the first whose target is not below `target`. Each read waits
// for the last, so it starts with the guess that targets are spread evenly.
HEBBLY_INLINE u32 just_before(const GraphView& graph, u32 first, u32 end, u32 target, u32 slack) {
  if (end - first <= 2 * slack) return first;
  const u32 guess = u32(u64(end - first - 2 * slack) * target / graph.wiring.targets) + first;
  const u32 low = graph.target_at(guess);
  const u32 high = graph.target_at(guess + 2 * slack);
  if (high < target) {
    first = guess + 2 * slack + 1;
  } else if (low < target) {
    return guess + 1;
  } else {
    end = guess;
  }
  HEBBLY_ROLLED
  while (end - first > 2 * slack) {
    const u32 middle = first + (end - first) / 2;
    if (graph.target_at(middle) < target) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

// The 2^`bits` threads that share a row. The width is no template parameter, so that projections
// with rows of different lengths can share their code.
struct LaneGroup {
  u32 bits;

  HEBBLY_INLINE u32 get_width() const { return 1U << bits; }
  HEBBLY_INLINE u32 get_lane(u32 thread) const { return thread & (get_width() - 1); }
  HEBBLY_INLINE u32 get_group(u32 thread) const { return thread >> bits; }
};
constexpr u32 kWarpBits = 5;

// Each lane reads kEach targets at once, since memory takes longer than any visit.
template <int kEach, class Visit>
HEBBLY_INLINE void each_in_row(LaneGroup lanes, const GraphView& graph, u32 row, Span span,
                               u32 thread, Visit visit) {
  const u32 width = lanes.get_width();
  const u32 reach = width * kEach;
  u32 first = graph.at(graph.row_offsets)[row];
  const u32 end = graph.at(graph.row_offsets)[row + 1];
  if (span.first > 0) first = just_before(graph, first, end, span.first, (3 * reach + 7) / 8);
  HEBBLY_ROLLED
  for (u32 position = first + lanes.get_lane(thread); position < end; position += reach) {
    u32 targets[kEach];
    HEBBLY_UNROLL
    for (int k = 0; k < kEach; ++k)
      targets[k] = position + k * width < end ? graph.target_at(position + k * width) : span.end;
    HEBBLY_UNROLL
    for (int k = 0; k < kEach; ++k) {
      if (targets[k] >= span.first && targets[k] < span.end)
        visit(graph.synapse(position + k * width, row, targets[k]));
    }
    if (targets[kEach - 1] >= span.end) break;
  }
}

// Each group of threads takes a row at a time.
template <int kEach, class Visit>
HEBBLY_INLINE void each_listed(LaneGroup lanes, ThreadRange threads, const GraphView& graph,
                               Span span, Visit visit) {
  if (span.first >= span.end) return;
  HEBBLY_ROLLED
  for (u32 row = lanes.get_group(threads.index); row < graph.row_count();
       row += lanes.get_group(threads.count))
    each_in_row<kEach>(lanes, graph, row, span, threads.index, visit);
}

// The groups divide the delays among them, and then the sources that fired so long ago. Each graph
// begins at another thread, so that a few spikes are sent through all of them at once.
template <int kEach, bool kDelayed, class Visit>
HEBBLY_INLINE void each_from_sources(LaneGroup lanes, ThreadRange threads, const GraphView& graph,
                                     Span span, const EventList& list, u64 clock, u32 first_thread,
                                     Visit visit) {
  const u32 group_count = lanes.get_group(threads.count);
  const u32 across = graph.delay_count < group_count ? graph.delay_count : group_count;
  const u32 down = group_count / across;
  const u32 group =
      (lanes.get_group(threads.index) + group_count - lanes.get_group(first_thread)) % group_count;
  if (span.first >= span.end || group >= across * down) return;
  HEBBLY_ROLLED
  for (u32 later = group % across; later < graph.delay_count; later += across) {
    const u64 delay_steps = kDelayed ? graph.min_delay_steps + later : 0;
    if (kDelayed && delay_steps > clock) break;
    const u32* sources = list.units(clock - delay_steps);
    HEBBLY_ROLLED
    for (u32 k = group / across, count = list.count(clock - delay_steps); k < count; k += down)
      each_in_row<kEach>(lanes, graph, sources[k] * graph.delay_count + later, span, threads.index,
                         visit);
  }
}

// Every warp finds the same targets that fired, and the whole thread group shares each one's
// synapses.
template <class T, class Visit>
HEBBLY_INLINE void each_to_targets(ThreadRange threads, const GraphView& graph, Span span,
                                   const T* fired, Visit visit) {
  HEBBLY_ROLLED
  for (u32 first = span.first; first < span.end; first += kWarp) {
    const u32 own = first + threadIdx.x % kWarp;
    for (u32 votes = __ballot_sync(~0U, own < span.end && fired[own] != 0); votes != 0;
         votes &= votes - 1) {
      const u32 target = first + __popc(~votes & (votes - 1));
      const u32 end = graph.at(graph.column_offsets)[target + 1];
      HEBBLY_ROLLED
      for (u32 entry = graph.at(graph.column_offsets)[target] + threads.index; entry < end;
           entry += threads.count)
        visit(graph.synapse(graph.at(graph.incoming)[entry], graph.at(graph.rows)[entry], target));
    }
  }
}

// A warp combines a source's synapses, always in the same order.
template <Operator kCombiner, class T, class ValueOf>
HEBBLY_INLINE void reduce_sources(ThreadRange threads, const GraphView& graph, T* totals,
                                  ValueOf value_of) {
  HEBBLY_ROLLED
  for (u32 source = threads.index / kWarp; source < graph.wiring.sources;
       source += threads.count / kWarp) {
    T total = neutral<T>(kCombiner);
    HEBBLY_ROLLED
    for (u32 row = source * graph.delay_count; row < (source + 1) * graph.delay_count; ++row) {
      each_in_row<1>({kWarpBits}, graph, row, {0, graph.wiring.targets}, threadIdx.x,
                     [&](const Synapse& synapse) {
                       total = Apply<kCombiner>::to(total, T(value_of(synapse)));
                     });
    }
    total = across_lanes<kCombiner, 1, kWarp>(total);
    if (threadIdx.x % kWarp == 0) totals[source] = total;
  }
}

// True in the one thread that finishes last of all an agent's blocks.
template <int kBlocks>
HEBBLY_INLINE bool is_last_to_finish(u32* finished) {
  __syncthreads();
  if (threadIdx.x != 0 || count_up(finished) != kBlocks - 1) return false;
  *finished = 0;
  return true;
}

}  // namespace hebbly::cuda
