// A TargetLog of engine/plan/plan.hpp in memory.
#pragma once

#include "kernels/common/base.hpp"

namespace hebbly {

// The history of an operand per source has blocks of so many entries, which lie source by source,
// so that one source's are a few cache lines. The last block is being filled, entry by entry.
constexpr i64 kLogBlockEntries = 16;

// Events are numbered from 1. An event's key has its entry above its number, so that a later event
// has a greater key. The key 0 stands for no event.
constexpr int kLogEventBits = 22;
constexpr i64 kMaxLogEvents = (1 << kLogEventBits) - 1;
constexpr i64 kMaxLogEntries = 1 << (32 - kLogEventBits);

struct TargetLogView {
  struct Header {
    u32 entry_count, last_key;
    u64 scanned_synapses;  // by replays
  };

  Header* header;
  u32* latest_keys;    // by target
  u32* applied_keys;   // by row: the last key at its latest replay
  u32* previous_keys;  // by event: of the same target's event before it

  static constexpr i64 count_words(i64 targets, i64 rows, i64 max_events) {
    return i64(sizeof(Header)) / 4 + targets + rows + max_events + 1;
  }

  TargetLogView(u32* words, i64 targets, i64 rows)
      : header(reinterpret_cast<Header*>(words)),
        latest_keys(reinterpret_cast<u32*>(header + 1)),
        applied_keys(latest_keys + targets),
        previous_keys(applied_keys + rows) {}

  static constexpr u32 get_entry(u32 key) { return key >> kLogEventBits; }
  static constexpr u32 get_event(u32 key) { return key & kMaxLogEvents; }
};

}  // namespace hebbly
