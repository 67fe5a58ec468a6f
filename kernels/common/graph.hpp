// A sparse projection in memory. A row holds the synapses of one source and one delay, sorted by
// target. An event list holds the units that fired on each of the last few steps.
#pragma once

#include "kernels/common/derived_wiring.hpp"

namespace hebbly {

#ifdef __CUDACC_RTC__
HEBBLY_INLINE u32 count_up(u32* counter) { return atomicAdd(counter, 1U); }
#else
HEBBLY_INLINE u32 count_up(u32* counter) { return (*counter)++; }
#endif

// The arrays of another graph that a rule reads, as offsets in bytes, or -1.
struct CsrLayout {
  i64 row_offsets = -1, targets = -1, numbers = -1;
};

// Offsets in bytes, or -1 for an array that is not needed.
struct GraphLayout {
  Wiring wiring;
  u32 delay_count, min_delay_steps, capacity;
  i64 table;
  i64 row_offsets;  // of each row and of the end, and then the number of synapses that were drawn
  i64 targets;
  i64 numbers;  // each synapse's row in its file
  i64 column_offsets, incoming,
      rows;  // by target: where its entries start; their positions; their rows
  CsrLayout source_index{}, target_index{};  // of a distance rule
  CsrLayout kept{}, grown{};  // what a merge joins. Any other rule skips the pairs in `kept`
  i64 rewiring_count = -1;    // a float64
};

struct Synapse {
  u32 position, number, target, source, delay_steps;
};

struct GraphView : GraphLayout {
  char* memory;
  const char* tables;
  u64 key;

  template <class T = u32>
  [[nodiscard]] HEBBLY_INLINE T* at(i64 offset) const {
    return reinterpret_cast<T*>(memory + offset);
  }
  [[nodiscard]] HEBBLY_INLINE u32 row_count() const { return wiring.sources * delay_count; }
  [[nodiscard]] HEBBLY_INLINE u32 row_of(u32 source, u32 delay_steps) const {
    return source * delay_count + delay_steps - min_delay_steps;
  }
  [[nodiscard]] HEBBLY_INLINE u32 target_at(u32 position) const {
    return has_16_bit_indices(wiring.targets) ? at<unsigned short>(targets)[position]
                                              : at(targets)[position];
  }
  [[nodiscard]] HEBBLY_INLINE Synapse synapse(u32 position, u32 row, u32 target) const {
    return {position, numbers < 0 ? position : at(numbers)[position], target, row / delay_count,
            row % delay_count + min_delay_steps};
  }

  [[nodiscard]] HEBBLY_INLINE CsrView view_csr(const CsrLayout& layout, u32 unit_count) const {
    if (layout.row_offsets < 0) return {};
    return {at(layout.row_offsets), at<char>(layout.targets),
            layout.numbers < 0 ? nullptr : at(layout.numbers), has_16_bit_indices(unit_count)};
  }

  [[nodiscard]] HEBBLY_INLINE bool is_pair_kept(u32 target, u32 source) const {
    bool is_kept = false;
    HEBBLY_ROLLED
    for (u32 row = source * delay_count; row < (source + 1) * delay_count && !is_kept; ++row)
      is_kept = view_csr(kept, wiring.targets).has_target(row, target);
    return is_kept;
  }

  template <class Visit, class Pick>
  HEBBLY_INLINE void for_each_candidate(u64 task, Visit visit, Pick pick_one) const {
    const u64 rule_key =
        rewiring_count < 0 ? key : get_rewiring_key(key, *at<double>(rewiring_count));
    const auto* const values = reinterpret_cast<const double*>(tables + table);
    const auto offer = [&](u32 number, u32 target, u32 source) {
      if (kept.row_offsets < 0 || !is_pair_kept(target, source))
        visit(Synapse{0, number, target, source, 0});
    };
    if (wiring.rule == Wiring::Rule::merge) {
      const u32 row = u32(task);
      merge_rows(wiring, rule_key, view_csr(kept, wiring.targets), view_csr(grown, wiring.targets),
                 capacity, row, [&](u32 number, u32 target) {
                   visit(Synapse{0, number, target, row / delay_count,
                                 row % delay_count + min_delay_steps});
                 });
    } else if (wiring.rule == Wiring::Rule::distance) {
      for_each_nearby_pair(wiring, rule_key, values, view_csr(source_index, wiring.sources),
                           view_csr(target_index, wiring.targets), u32(task), offer);
    } else {
      hebbly::for_each_candidate(wiring, rule_key, values, task, offer, pick_one);
    }
  }

  // Building counts the rows, sums up their starts, places each synapse, and sorts. A row's count
  // and cursor are one entry late, so that placing leaves every start where it belongs.
  HEBBLY_INLINE void count_edge(const Synapse& candidate, double delay_steps) const {
    if (delay_steps >= min_delay_steps)
      count_up(at(row_offsets) + row_of(candidate.source, u32(delay_steps)) + 1);
  }

  HEBBLY_INLINE void insert_edge(const Synapse& candidate, double delay_steps) const {
    if (!(delay_steps >= min_delay_steps) || at(row_offsets)[row_count() + 1] > capacity) return;
    const u32 position = count_up(at(row_offsets) + row_of(candidate.source, u32(delay_steps)) + 1);
    if (numbers >= 0) at(numbers)[position] = candidate.number;
    if (has_16_bit_indices(wiring.targets)) {
      at<unsigned short>(targets)[position] = static_cast<unsigned short>(candidate.target);
    } else {
      at(targets)[position] = candidate.target;
    }
  }

  // A file's rows are sorted by target, so its two arrays can be sorted apart.
  template <class Sort>
  HEBBLY_INLINE void sort_row(u32 row, Sort sort) const {
    const u32 first = at(row_offsets)[row];
    const u32 count = at(row_offsets)[row + 1] - first;
    if (numbers >= 0) sort(at(numbers) + first, count);
    has_16_bit_indices(wiring.targets) ? sort(at<unsigned short>(targets) + first, count)
                                       : sort(at(targets) + first, count);
  }

  HEBBLY_INLINE void insert_incoming_edge(const Synapse& synapse) const {
    const u32 entry = count_up(at(column_offsets) + synapse.target + 1);
    at(incoming)[entry] = synapse.position;
    at(rows)[entry] = row_of(synapse.source, synapse.delay_steps);
  }
};

// A slot starts with a header: a stamp of its time, above the count. A slot that nothing has been
// added to has an old stamp, so it never needs clearing.
struct EventList {
  u32* words;
  u32 slots, pitch;

  static constexpr i64 pitch_for(i64 units) { return round_up(units + 2, 2); }

  [[nodiscard]] HEBBLY_INLINE u64* header(u64 time) const {
    return reinterpret_cast<u64*>(words + time % slots * pitch);
  }
  [[nodiscard]] HEBBLY_INLINE u32* units(u64 time) const {
    return words + time % slots * pitch + 2;
  }
  [[nodiscard]] HEBBLY_INLINE u64 stamp(u64 time) const { return (time / slots + 1) * pitch; }
  [[nodiscard]] HEBBLY_INLINE u32 count(u64 time) const {
    const u64 count = *header(time) - stamp(time);
    return count < pitch ? u32(count) : 0;
  }
};

}  // namespace hebbly
