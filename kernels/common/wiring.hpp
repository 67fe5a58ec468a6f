// Which pairs of units a sparse projection joins. All is integer arithmetic, so every device finds
// the same graph, and each task is independent of the others.
#pragma once

#include "kernels/common/random.hpp"

namespace hebbly {

// Consecutive units of a population.
struct UnitRange {
  u32 first, count;
};

// One axis of the grid of cells by which a distance rule indexes its units. A source's candidates
// lie in a window of `width` cells, which starts width / 2 cells before its own.
struct GridAxis {
  u32 cell_count, width;
};

struct CellGrid {
  GridAxis x, y, z;  // z varies fastest in a cell's index
  bool is_periodic;
};

struct Wiring {
  // The last two read other graphs, so kernels/common/graph.hpp lists their candidates.
  enum class Rule {
    all,
    one_to_one,
    in_degree,
    out_degree,
    total,
    pairs,
    probability,
    distance,
    merge
  };

  Rule rule;
  u32 sources, targets;
  u32 count;      // a degree, the total, a file's rows, or the CSR rows of a merge
  bool multiple;  // a pair may be drawn again
  bool excludes_diagonal;
  u64 rng_site_id;
  // A file's table has `columns`. For a probability, the table has its upper bound in each box of a
  // grid with so many rows and columns, over targets and sources. For a distance rule, it has that
  // bound for each cell of the window.
  u32 rows, columns;
  UnitRange source_range, target_range;  // the units that the rule connects
  CellGrid grid;

  [[nodiscard]] constexpr u64 tasks() const {
    switch (rule) {
      case Rule::all:
        return u64{source_range.count} * target_range.count;
      case Rule::in_degree:
        return u64{target_range.count} * count;
      case Rule::out_degree:
        return u64{source_range.count} * count;
      case Rule::total:
      case Rule::pairs:
      case Rule::merge:
        return count;
      default:
        return source_range.count;
    }
  }
};

constexpr u32 box_size(u32 units, u32 boxes) { return u32(divide_up(units, boxes)); }

HEBBLY_INLINE u64 high_product(u64 a, u64 b) {
#ifdef __CUDACC_RTC__
  return __umul64hi(a, b);
#else
  return u64(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

HEBBLY_INLINE u64 split_mix(u64 key, u64 number) {
  return scramble(key + number * 0x9E3779B97F4A7C15ULL);
}

// A Feistel network on numbers of up to twice `half` bits.
HEBBLY_INLINE int half_bits_for(u64 count) {
  int half = 3;
  while (count > 1ULL << 2 * half) ++half;
  return half;
}

constexpr u64 kFeistelRounds = 6;

HEBBLY_INLINE u64 feistel_round(u64 key, u64 number, int half, u64 round) {
  const u64 mask = (1ULL << half) - 1;
  const u64 low = number & mask;
  return low << half | ((number >> half ^ split_mix(key, 8 * low + round)) & mask);
}

// Draw `number` from 0 to count - 1. Without replacement, it is that element of a permutation: the
// network, applied until it lands in range (Black and Rogaway 2002).
HEBBLY_INLINE u64 pick(u64 key, u64 number, u64 count, bool multiple) {
  if (multiple) return high_product(split_mix(key, number), count);
  const int half = half_bits_for(count);
  do {
    HEBBLY_ROLLED
    for (u64 round = 0; round < kFeistelRounds; ++round)
      number = feistel_round(key, number, half, round);
  } while (number >= count);
  return number;
}

// The failures before a success, of up to 2^25 trials. It finds the greatest power of the chance of
// failing that exceeds a uniform draw, in 64-bit fixed point.
class Gaps {
 public:
  HEBBLY_INLINE explicit Gaps(double chance) : chance_(chance) {
    u64 power = chance >= 1 ? 0 : ~u64(chance * 0x1p64);
    HEBBLY_UNROLL
    for (u64& each : powers_) {
      each = power;
      power = high_product(power, power);
    }
  }

  // A logarithm is quicker on the host. It is trusted only where no rounding could change the gap.
  [[nodiscard]] HEBBLY_INLINE u32 draw(u64 bits) const {
#ifndef __CUDACC_RTC__
    const double gap = op::log(double(i64(bits >> 11)) * 0x1p-53) * per_log_;
    if (chance_ > 1e-4 && bits >> 44 != 0 && op::abs(gap - double(u32(gap)) - 0.5) < 0.499)
      return u32(gap);
#endif
    return search(bits);
  }

  [[nodiscard]] HEBBLY_INLINE u32 search(u64 bits) const {
    u32 gap = 0;
    u64 reached = ~0ULL;
    HEBBLY_UNROLL
    for (int level = kLevels - 1; level >= 0; --level) {
      if (powers_[level] == 0) continue;
      const u64 further = high_product(reached, powers_[level]);
      gap |= u32(further > bits) << level;
      reached = further > bits ? further : reached;
    }
    return gap;
  }

 private:
  static constexpr int kLevels = 25;
  double chance_;
  double per_log_ = 1 / op::log1p(-chance_);
  u64 powers_[kLevels];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no std::array
};

// Calls visit(number, target, source) for the task's pairs. `number` is the task's or, for a
// probability, the box's. `pick_one` is `pick`, without its last argument.
template <class Visit, class Pick>
HEBBLY_INLINE void for_each_candidate(const Wiring& wiring, u64 agent_key, const double* table,
                                      u64 task, Visit visit, Pick pick_one) {
  using Rule = Wiring::Rule;
  const u64 key = combine(agent_key, wiring.rng_site_id);
  const u32 absent = wiring.excludes_diagonal ? 1 : 0;
  const auto besides = [&](u64 drawn, u64 own) { return drawn + (drawn >= own ? absent : 0); };
  // Up to here, units are counted from the start of their range.
  const auto offer = [&](u64 number, u64 target, u64 source) {
    target += wiring.target_range.first;
    source += wiring.source_range.first;
    if (!wiring.excludes_diagonal || target != source) visit(u32(number), u32(target), u32(source));
  };
  const u32 sources = wiring.source_range.count;
  const u32 targets = wiring.target_range.count;
  u64 target = task;
  u64 source = task;
  if (wiring.rule == Rule::probability) {
    const u32 height = box_size(targets, wiring.rows);
    const u64 own = combine(key, source);
    u64 draws = 0;
    for (u32 row = 0; row < wiring.rows; ++row) {
      const u32 box = row * wiring.columns + u32(source) / box_size(sources, wiring.columns);
      if (table[box] <= 0) continue;
      const Gaps gaps(table[box]);
      const u32 end = (row + 1) * height < targets ? (row + 1) * height : targets;
      for (u32 next = row * height; (next += gaps.draw(split_mix(own, draws++))) < end; ++next)
        offer(box, next, source);
    }
    return;
  }
  if (wiring.rule == Rule::all) {
    source = task / targets;
    target = task % targets;
  } else if (wiring.rule == Rule::pairs) {
    source = u64(table[task * wiring.columns]);
    target = u64(table[task * wiring.columns + 1]);
  } else if (wiring.rule == Rule::total) {
    const u64 choices = targets - absent;
    const u64 pair = pick_one(key, task, sources * choices);
    source = pair / choices;
    target = besides(pair % choices, source);
  } else if (wiring.rule != Rule::one_to_one) {
    const bool inward = wiring.rule == Rule::in_degree;
    const u64 own = u32(task) / wiring.count;
    const u64 choices = (inward ? sources : targets) - absent;
    const u64 other = besides(pick_one(combine(key, own), u32(task) % wiring.count, choices), own);
    target = inward ? own : other;
    source = inward ? other : own;
  }
  offer(task, target, source);
}

struct PickInTurn {
  bool multiple;
  HEBBLY_INLINE u64 operator()(u64 key, u64 number, u64 count) const {
    return pick(key, number, count, multiple);
  }
};

}  // namespace hebbly
