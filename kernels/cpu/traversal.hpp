// Going through a graph's rows, and finding the few values of an array that are not 0.
#pragma once

#include <bit>
#include <cstring>

#include "kernels/cpu/packets.hpp"

namespace hebbly::cpu {

inline GraphView view_of(const TraversalArguments& arguments, const Frame& frame) {
  const AgentHeader& header = *frame.at<AgentHeader>(0);
  return {arguments.graph, reinterpret_cast<char*>(arguments.shared ? frame.shared : frame.agent),
          reinterpret_cast<const char*>(frame.shared),
          arguments.shared ? header.shared_key : header.key};
}

inline EventList list_of(const TraversalArguments& arguments, const Frame& frame) {
  return {frame.at<u32>(arguments.events), arguments.slots, arguments.pitch};
}

template <int kCount, class T>
HEBBLY_INLINE bool are_all_bits_zero(const T* values) {
  using Vector = i64 __attribute__((vector_size(sizeof(Packet<float>) > 16 ? 32 : 16)));
  Vector any{};
  unrolled<kCount * sizeof(T) / sizeof(Vector)>([&](int k) {
    Vector bits;
    std::memcpy(&bits, values + k * (sizeof(Vector) / sizeof(T)), sizeof bits);
    any |= bits;
  });
#ifdef __AVX2__
  return _mm256_testz_si256(any, any) != 0;
#else
  return (any[0] | any[1]) == 0;
#endif
}

template <class T, class Visit>
HEBBLY_INLINE void for_each_nonzero(const T* values, int count, Visit visit) {
  constexpr int kStretch = 4 * kGroup;
  for (int first = 0; first < count; first += kStretch) {
    u64 found = 0;
    if (first + kStretch <= count && are_all_bits_zero<kStretch>(values + first)) continue;
    unrolled<4>([&](int part) {
      const int group = first + part * kGroup;
      if (group < count) found |= u64{nonzero_bits(values + group, count - group)} << part * kGroup;
    });
    for (; found != 0; found &= found - 1) visit(first + std::countr_zero(found));
  }
}

// Calls visit(row) for the rows that a traversal over all, or from sources, takes.
template <class Visit>
HEBBLY_INLINE void for_each_row(const TraversalArguments& arguments, const Frame& frame,
                                Visit visit) {
  const GraphLayout& graph = arguments.graph;
  if (arguments.kind == TraversalArguments::Kind::all) {
    for (u32 row = 0; row < graph.wiring.sources * graph.delay_count; ++row) visit(row);
    return;
  }
  const EventList list = list_of(arguments, frame);
  const auto now = u64(*frame.at<double>(arguments.clock));
  for (u32 later = 0; later < graph.delay_count; ++later) {
    const u64 delay_steps = arguments.is_delayed ? graph.min_delay_steps + later : 0;
    if (delay_steps > now) break;
    const u32* sources = list.units(now - delay_steps);
    for (u32 k = 0, count = list.count(now - delay_steps); k < count; ++k)
      visit(sources[k] * graph.delay_count + later);
  }
}

}  // namespace hebbly::cpu
