// Keeps a TargetLog, and finds the events that a row has yet to apply.
#pragma once

#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/common/target_log.hpp"
#include "kernels/cpu/gather.hpp"
#include "kernels/cpu/traversal.hpp"

namespace hebbly::cpu {

// Moves the keys that exceed `threshold` to the front, with their positions, and returns how many.
// It may read and write kGroup values past the end.
HEBBLY_INLINE u32 keep_greater(u32* keys, u32* positions, const u32* all_positions, u32 count,
                               u32 threshold) {
  size_t kept = 0;
  size_t k = 0;
#ifdef __AVX2__
  const __m256i least = _mm256_set1_epi32(int(threshold + 1));
  for (; k < count; k += 8) {
    const auto load = [](const u32* values) {
      return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values));
    };
    const __m256i group = load(keys + k);
    const u32 mask = _bzhi_u32(_mm256_movemask_ps(_mm256_castsi256_ps(
                                   _mm256_cmpeq_epi32(_mm256_max_epu32(group, least), group))),
                               std::min<u32>(count - k, 8));
    const __m256i order = list_set_bits(mask);
    const auto store = [&](u32* values, __m256i all) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(values),
                          _mm256_permutevar8x32_epi32(all, order));
    };
    store(positions + kept, load(all_positions + k));
    store(keys + kept, group);
    kept += std::popcount(mask);
  }
#endif
  for (; k < count; ++k) {
    positions[kept] = all_positions[k];
    keys[kept] = keys[k];
    kept += keys[k] > threshold ? 1 : 0;
  }
  return u32(kept);
}

class TargetLogAccess : public TargetLogView {
 public:
  TargetLogAccess(const TraversalArguments& arguments, const Frame& frame)
      : TargetLogView(frame.at<u32>(arguments.log->words), arguments.graph.wiring.targets,
                      i64{arguments.graph.wiring.sources} * arguments.graph.delay_count),
        layout_(*arguments.log),
        frame_(frame),
        graph_(view_of(arguments, frame)) {}

  [[nodiscard]] bool is_eager() const { return *frame_.at<double>(layout_.is_eager) != 0; }

  void append() const {
    const u32 entry = header->entry_count++;
    const bool stores = !is_eager();
    const auto add_event = [&](int target) {
      const u32 event = get_event(header->last_key) + 1;
      header->last_key = entry << kLogEventBits | event;
      if (!stores) return;
      previous_keys[event] = std::exchange(latest_keys[target], header->last_key);
      for_each_operand(layout_.by_target, [&]<class T>(const Arrays<T>& operand) {
        operand.values[event] = operand.current[target];
      });
    };
    const auto target_count = int(graph_.wiring.targets);
    layout_.has_f64_events
        ? for_each_nonzero(frame_.at<double>(layout_.events), target_count, add_event)
        : for_each_nonzero(frame_.at<float>(layout_.events), target_count, add_event);
    const bool is_full = header->entry_count == layout_.max_entries ||
                         get_event(header->last_key) + target_count > layout_.max_events;
    *frame_.at<double>(layout_.is_full) = is_full ? 1 : 0;
    if (!stores) return;
    for_each_operand(layout_.scalars, [&]<class T>(const Arrays<T>& operand) {
      operand.values[entry] = *operand.current;
    });
    for_each_operand(layout_.by_source,
                     [&]<class T>(const Arrays<T>& operand) { append_sources(operand, entry); });
  }

  // Also decides whether the rule is eager until the next call, by what either way would have cost.
  void clear() const {
    constexpr double kSavingPerUpdate = 3;  // relative to scanning one synapse for events
    constexpr double kCostPerSourceValue = 0.7;
    const Header counts = std::exchange(*header, {});
    if (counts.entry_count == 0) return;
    std::fill_n(latest_keys, graph_.wiring.targets + graph_.row_count(), 0);
    const double synapse_count = graph_.at(graph_.row_offsets)[graph_.row_count()];
    const double saving =
        kSavingPerUpdate * get_event(counts.last_key) * synapse_count / graph_.wiring.targets;
    const double cost = double(counts.scanned_synapses) + kCostPerSourceValue * counts.entry_count *
                                                              graph_.wiring.sources *
                                                              double(layout_.by_source.size());
    *frame_.at<double>(layout_.is_eager) = layout_.is_adaptive && cost > saving ? 1 : 0;
  }

  template <class Target>
  HEBBLY_INLINE void prefetch_row(u32 row) const {
    const u32 applied = applied_keys[row];
    if (applied == header->last_key || is_eager()) return;
    const i64 first = graph_.at(graph_.row_offsets)[row];
    const i64 count =
        std::min<i64>(graph_.at(graph_.row_offsets)[row + 1] - first, kSynapsesPerPass);
    const auto prefetch = [](const void* start, i64 end, i64 stride) {
      for (i64 offset = 0; offset < end; offset += stride)
        __builtin_prefetch(static_cast<const char*>(start) + offset, 0, 2);
    };
    prefetch(graph_.at<Target>(graph_.targets) + first, count * i64(sizeof(Target)), 64);
    for_each_operand(layout_.by_source, [&]<class T>(const Arrays<T>& operand) {
      const i64 block_length = kLogBlockEntries * graph_.wiring.sources;
      const i64 block = get_entry(applied) / kLogBlockEntries;
      prefetch(operand.history + block * block_length + row / graph_.delay_count * kLogBlockEntries,
               (header->entry_count / kLogBlockEntries - block) * block_length * i64(sizeof(T)),
               block_length * i64(sizeof(T)));
    });
    for (const auto& [offset, bytes] : layout_.synapse_arrays)
      prefetch(frame_.agent + offset + first * bytes, count * bytes, 64);
  }

  // Calls apply(positions, keys, count) for each round of `row`. A round has at most one update of
  // each synapse, and a synapse's updates come in the order of their events.
  template <class Target, class Apply>
  HEBBLY_INLINE void replay_row(u32 row, Apply apply) const {
    const u32 applied = std::exchange(applied_keys[row], header->last_key);
    const u32 first = graph_.at(graph_.row_offsets)[row];
    const u32 end = graph_.at(graph_.row_offsets)[row + 1];
    if (applied == header->last_key || first == end) return;
    header->scanned_synapses += end - first;
    if (is_eager()) return;
    for_each_operand(layout_.by_source, [&]<class T>(const Arrays<T>& operand) {
      read_history(operand, row / graph_.delay_count, get_entry(applied));
    });
    thread_local Rounds own_rounds;
    Rounds& rounds = own_rounds;
    for (u32 start = first; start < end; start += kSynapsesPerPass) {
      find_rounds<Target>(rounds, start, std::min(end - start, kSynapsesPerPass), applied);
      for (size_t round = rounds.starts.size() - 1; round-- > 0;) {
        const u32 index = rounds.starts[round];
        apply(&rounds.positions[index], &rounds.keys[index], rounds.starts[round + 1] - index);
      }
    }
  }

 private:
  static constexpr u32 kSynapsesPerPass = 1024;

  // The first round has each synapse's latest event, so it is the last to run.
  struct Rounds {
    std::vector<u32> positions, keys, starts;
  };

  // Of `count` synapses from the position `first` on, with the events after the key `applied`.
  template <class Target>
  HEBBLY_INLINE void find_rounds(Rounds& rounds, u32 first, u32 count, u32 applied) const {
    const Target* targets = graph_.at<Target>(graph_.targets) + first;
    rounds.starts.assign(1, 0);
    for (u32 start = 0; count > 0;) {
      const u32 end = rounds.starts.back();
      if (rounds.keys.size() < end + count + kGroup) {
        rounds.keys.resize(2 * (end + count + kGroup));
        rounds.positions.resize(rounds.keys.size());
      }
      u32* keys = &rounds.keys[end];
      u32* positions = &rounds.positions[end];
      const u32* from_positions = &rounds.positions[start];
      if (end == 0) {
        gather_values(keys, count,
                      [=, table = latest_keys](size_t k) { return table[targets[k]]; });
        std::iota(positions, positions + count, first);
      } else {
        const u32* later_keys = &rounds.keys[start];
        gather_values(keys, count, [=, table = previous_keys](size_t k) {
          return table[get_event(later_keys[k])];
        });
      }
      count = keep_greater(keys, positions, from_positions, count, applied);
      if (count > 0) rounds.starts.push_back(end + count);
      start = end;
    }
  }

  template <class T>
  struct Arrays {
    const T* current;
    T *values, *history;
  };

  template <class Visit>
  HEBBLY_INLINE void for_each_operand(const std::vector<TargetLogLayout::Operand>& operands,
                                      Visit visit) const {
    for (const TargetLogLayout::Operand& operand : operands) {
      const auto locate = [&]<class T>(const T* table) {
        return Arrays<T>{table + i64(*frame_.at<double>(operand.row)) * operand.pitch,
                         frame_.at<T>(operand.values),
                         frame_.at<T>(std::max(operand.history, 0LL))};
      };
      operand.is_f64 ? visit(locate(frame_.at<double>(operand.variable)))
                     : visit(locate(frame_.at<float>(operand.variable)));
    }
  }

  template <class T>
  void append_sources(const Arrays<T>& operand, u32 entry) const {
    const i64 source_count = graph_.wiring.sources;
    T* recent = operand.history + layout_.max_entries * source_count;
    std::copy_n(operand.current, source_count, recent + entry % kLogBlockEntries * source_count);
    if ((entry + 1) % kLogBlockEntries != 0) return;
    T* __restrict block = operand.history + (entry + 1 - kLogBlockEntries) * source_count;
    for (i64 source = 0; source < source_count; ++source) {
      for (i64 k = 0; k < kLogBlockEntries; ++k)
        block[source * kLogBlockEntries + k] = recent[k * source_count + source];
    }
  }

  // Fills `values` with one source's history, from the entry `first` on.
  template <class T>
  HEBBLY_INLINE void read_history(const Arrays<T>& operand, i64 source, i64 first) const {
    const i64 source_count = graph_.wiring.sources;
    const i64 end = header->entry_count;
    i64 entry = first / kLogBlockEntries * kLogBlockEntries;
    for (; entry + kLogBlockEntries <= end; entry += kLogBlockEntries)
      std::memcpy(operand.values + entry,
                  operand.history + entry * source_count + source * kLogBlockEntries,
                  kLogBlockEntries * sizeof(T));
    const T* recent = operand.history + layout_.max_entries * source_count + source;
    for (; entry < end; ++entry)
      operand.values[entry] = recent[entry % kLogBlockEntries * source_count];
  }

  const TargetLogLayout& layout_;
  const Frame& frame_;
  GraphView graph_;
};

}  // namespace hebbly::cpu
