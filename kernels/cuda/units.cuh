// The ways in which a thread group holds a value per unit. A thread has some slots, each for one
// unit. Several threads may compute the same unit, and one of them owns it. Unused slots hold 0.
#pragma once

#include "kernels/cuda/agent.cuh"

namespace hebbly::cuda {

template <class Layout>
struct InRegisters {  // NOLINT(bugprone-crtp-constructor-accessibility): it is never constructed
  template <class Visit>
  static HEBBLY_INLINE void each(Visit visit) {
    HEBBLY_UNROLL
    for (int slot = 0; slot < Layout::kSlots; ++slot) {
      if (Layout::valid(slot)) visit(slot, Layout::unit(slot));
    }
  }

  template <class T>
  static HEBBLY_INLINE void load(T* values, const T* memory) {
    each([&](int slot, int unit) { values[slot] = memory[unit]; });
  }

  template <class T>
  static HEBBLY_INLINE void store(T* memory, const T* values) {
    each([&](int slot, int unit) {
      if (Layout::owns()) memory[unit] = values[slot];
    });
  }
};

// Each unit is in the lane where its row's sum ends up. A group's rows are neighbours, unless they
// are dealt out in turn, which keeps groups of one lane out of each other's memory banks.
template <class Threads, int kLaneCount, int kUnits, bool kInTurn = kLaneCount == 1>
struct ByRow : InRegisters<ByRow<Threads, kLaneCount, kUnits, kInTurn>> {
  using ThreadGroup = Threads;
  static constexpr int kThreads = ThreadGroup::kThreads;
  static constexpr Tiling kTiling{kThreads, kLaneCount};
  static constexpr int kLanes = kLaneCount;
  static constexpr int kRows = kTiling.rows(kUnits);
  static constexpr int kSpan = kTiling.span(kUnits);
  static constexpr int kSlots = kTiling.row_slots(kUnits);
  static constexpr int kGroups = kThreads / kLanes;
  static constexpr int kRowStep = kInTurn ? kGroups : 1;

  static constexpr int row_in(int group, int r) {
    return group * (kInTurn ? 1 : kRows) + r * kRowStep;
  }
  static HEBBLY_INLINE int row(int r) { return row_in(int(ThreadGroup::thread() / kLanes), r); }
  static HEBBLY_INLINE bool has_row(int r) {
    return row_in(kGroups - 1, r) < kUnits || row(r) < kUnits;
  }
  static HEBBLY_INLINE int unit(int slot) { return row(slot * kSpan + int(threadIdx.x % kSpan)); }
  static HEBBLY_INLINE bool owns() { return threadIdx.x % kLanes < kSpan; }
  static HEBBLY_INLINE bool valid(int slot) {
    const int r = slot * kSpan + int(threadIdx.x % kSpan);
    return ((slot + 1) * kSpan <= kRows || r < kRows) &&
           (row_in(kGroups - 1, smaller((slot + 1) * kSpan, kRows) - 1) < kUnits ||
            row(r) < kUnits);
  }

  // To a buffer in every block. The lanes that hold the same unit each take some of the blocks.
  template <class T>
  static HEBBLY_INLINE void publish(T* buffer, const T (&values)[kSlots]) {
    HEBBLY_UNROLL
    for (int first = 0; first < ThreadGroup::kBlocks; first += kLanes / kSpan) {
      const int block = first + int(threadIdx.x % kLanes) / kSpan;
      if (block >= ThreadGroup::kBlocks) continue;
      T* const theirs = ThreadGroup::in_block(buffer, block);
      ByRow::each([&](int slot, int unit) { theirs[unit] = values[slot]; });
    }
  }

  // Gives every lane the values of all its group's rows.
  template <class T>
  static HEBBLY_INLINE void broadcast(T (&rows)[kRows], const T (&values)[kSlots]) {
    HEBBLY_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows[r] = kSpan == 1 ? values[r] : __shfl_sync(~0U, values[r / kSpan], r % kSpan, kLanes);
    }
  }

  // Combines kSpan rows over the lanes in kSpan - 1 shuffles: each round halves the rows that a
  // lane answers for.
  template <Operator kCombiner, class T>
  static HEBBLY_INLINE void reduce(T (&values)[kSlots], const T (&parts)[kRows]) {
    HEBBLY_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      T rows[kSpan];
      HEBBLY_UNROLL
      for (int r = 0; r < kSpan; ++r) rows[r] = parts[smaller(slot * kSpan + r, kRows - 1)];
      halve<kCombiner, kSpan / 2>(rows);
      const T total = across_lanes<kCombiner, kSpan, kLanes>(rows[0]);
      values[slot] = valid(slot) ? total : 0;
    }
  }

 private:
  template <Operator kCombiner, int kHalf, class T>
  static HEBBLY_INLINE void halve(T (&rows)[kSpan]) {
    if constexpr (kHalf > 0) {
      const bool upper = (threadIdx.x & kHalf) != 0;
      HEBBLY_UNROLL
      for (int r = 0; r < kHalf; ++r) {
        const T low = rows[r];
        const T high = rows[r + kHalf];
        rows[r] = Apply<kCombiner>::to(upper ? high : low,
                                       __shfl_xor_sync(~0U, upper ? low : high, kHalf));
      }
      halve<kCombiner, kHalf / 2>(rows);
    }
  }
};

// Each group has all the units, each in the lane that holds its column.
template <class Threads, int kLaneCount, int kUnits>
struct ByColumn : InRegisters<ByColumn<Threads, kLaneCount, kUnits>> {
  using ThreadGroup = Threads;
  static constexpr int kThreads = ThreadGroup::kThreads;
  static constexpr Tiling kTiling{kThreads, kLaneCount};
  static constexpr int kLanes = kLaneCount;
  static constexpr int kSlots = kTiling.columns(kUnits);
  static constexpr int kRun = kTiling.run(kUnits);
  static constexpr int kPadded = kSlots * kLanes;

  static constexpr int unit_in(int lane, int slot) {
    return (slot / kRun * kLanes + lane) * kRun + slot % kRun;
  }
  static HEBBLY_INLINE int unit(int slot) { return unit_in(int(threadIdx.x % kLanes), slot); }
  static HEBBLY_INLINE bool owns() { return ThreadGroup::thread() < kLanes; }
  static HEBBLY_INLINE bool valid(int slot) {
    return unit_in(kLanes - 1, slot) < kUnits || unit(slot) < kUnits;
  }

  // From a buffer of kPadded values.
  template <class T>
  static HEBBLY_INLINE void fetch(T (&values)[kSlots], const T* buffer) {
    HEBBLY_UNROLL
    for (int slot = 0; slot < kSlots; slot += kRun)
      load_pack<kRun>(values + slot, buffer + unit(slot));
    HEBBLY_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) values[slot] = valid(slot) ? values[slot] : 0;
  }
};

// The values stay in device memory, so a slot is its unit.
template <class ThreadGroup, int kUnits>
struct InMemory {
  static HEBBLY_INLINE bool owns() { return true; }

  template <class Visit>
  static HEBBLY_INLINE void each(Visit visit) {
    for (int unit = int(ThreadGroup::thread()); unit < kUnits; unit += ThreadGroup::kThreads)
      visit(unit, unit);
  }
};

struct Span {
  u32 first, end;
};

// The same where an agent has many blocks. Those from kFirstBlock on take kEach units each.
template <class ThreadGroup, int kUnits, int kAllBlocks, int kFirstBlock, int kEach>
struct Partitioned {
  static HEBBLY_INLINE bool owns() { return true; }

  static HEBBLY_INLINE Span span() {
    const u32 part = get_agent_block(kAllBlocks) - kFirstBlock;
    if (part >= divide_up(kUnits, kEach)) return {0, 0};
    return {part * kEach, u32(smaller((part + 1) * kEach, kUnits))};
  }

  template <class Visit>
  static HEBBLY_INLINE void each(Visit visit) {
    const Span own = span();
    for (int unit = int(own.first + threadIdx.x); unit < int(own.end);
         unit += ThreadGroup::kThreads)
      visit(unit, unit);
  }
};

}  // namespace hebbly::cuda
