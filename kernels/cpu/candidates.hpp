// Goes through a graph's candidates, and sorts its rows, with many values side by side.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/common/graph.hpp"
#include "kernels/cpu/packets.hpp"

namespace hebbly::cpu {

// Each round of a pick without replacement waits for the last, so a batch goes through them
// together.
class Picks {
 public:
  static constexpr u64 kMaxCount = 256;

  void ask(u64 key, u64 number, u64 count) {
    keys_[open_] = key;
    numbers_[open_] = number;
    indices_[open_] = open_;
    ++open_;
    count_ = count;
  }

  HEBBLY_KERNEL void work_out() {
    for (const int half = half_bits_for(count_); open_ > 0;) {
      const int open = std::exchange(open_, 0);
      for (u64 round = 0; round < kFeistelRounds; ++round) {
#pragma omp simd
        for (int k = 0; k < int(padded(open)); ++k)
          numbers_[k] = feistel_round(keys_[k], numbers_[k], half, round);
      }
      for (int k = 0; k < open; ++k) {
        const u64 number = answers_[indices_[k]] = numbers_[k];
        keys_[open_] = keys_[k];
        indices_[open_] = indices_[k];
        numbers_[open_] = number;
        open_ += int(number >= count_);
      }
    }
  }

  [[nodiscard]] u64 answer(u64 index) const { return answers_[index]; }

 private:
  std::array<u64, kMaxCount> keys_{}, numbers_{}, answers_{};
  std::array<int, kMaxCount> indices_{};
  int open_ = 0;
  u64 count_ = 0;
};

// Of the tasks from `first` to `end` - 1.
template <class Visit>
HEBBLY_INLINE void for_each_candidate(const GraphView& graph, u64 first, u64 end, Visit visit) {
  const Wiring& wiring = graph.wiring;
  if (wiring.multiple || wiring.rule < Wiring::Rule::in_degree ||
      wiring.rule > Wiring::Rule::total) {
    for (u64 task = first; task < end; ++task)
      graph.for_each_candidate(task, visit, PickInTurn{true});
    return;
  }
  for (Picks picks; first < end; first += Picks::kMaxCount) {
    const u64 last = std::min(end, first + Picks::kMaxCount);
    for (u64 task = first; task < last; ++task) {
      graph.for_each_candidate(
          task, [](const Synapse& /*not yet known*/) {},
          [&](u64 key, u64 number, u64 count) { return picks.ask(key, number, count), 0; });
    }
    picks.work_out();
    for (u64 task = first; task < last; ++task)
      graph.for_each_candidate(task, visit,
                               [&](auto... /*as asked*/) { return picks.answer(task - first); });
  }
}

// Counting the smaller values takes no branch, and so beats std::sort on a short row.
template <class Value>
HEBBLY_KERNEL void sort_numbers(Value* values, u32 count) {
  constexpr u32 kMaxCounted = 40 * kLanes<float>;
  if (std::is_sorted(values, values + count)) return;
  if (sizeof(Value) > 2 || count > kMaxCounted) return std::sort(values, values + count);
  std::array<int, kMaxCounted + 4 * kGroup> keys{};
  for (u32 k = 0; k < count; ++k) keys[k] = int(values[k] << 15 | k);
  for (u32 first = 0; first < count; first += 4 * kGroup) {
    std::array<int, size_t{4} * kGroup> ranks{};
    for (u32 other = 0; other < count; ++other) {
      const int key = keys[other];
      unrolled<4>([&](int part) {
        const int* own = &keys[first + part * kGroup];
#pragma omp simd
        for (int k = 0; k < kGroup; ++k) ranks[part * kGroup + k] += int(key < own[k]);
      });
    }
    for (u32 k = first; k < std::min(count, first + 4 * kGroup); ++k)
      values[ranks[k - first]] = Value(keys[k] >> 15);
  }
}

}  // namespace hebbly::cpu
