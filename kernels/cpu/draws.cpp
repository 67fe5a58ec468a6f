// Random draws, a group of Philox counters at a time.
#include <bit>

#include "kernels/cpu/philox.hpp"

namespace hebbly::cpu {
namespace {

// Of angles given in whole turns, from 0 to 1. Eigen has no vector form of these in float64.
template <class T>
HEBBLY_INLINE void cosine_and_sine(const Group<T>& turns, Group<T>& cosine, Group<T>& sine) {
  constexpr int kTerms = sizeof(T) == sizeof(float) ? 5 : 9;
#pragma omp simd
  for (int k = 0; k < kGroup; ++k) {
    const T quarters = op::floor(4 * turns[k] + T(0.5));
    const T angle = T(2 * kPi) * (turns[k] - quarters / 4);
    T even = 1;
    T odd = 1;
#pragma GCC unroll 9
    for (int term = kTerms; term > 0; --term) {
      even = 1 - even * (angle * angle * T(1.0 / (2 * term * (2 * term - 1))));
      odd = 1 - odd * (angle * angle * T(1.0 / (2 * term * (2 * term + 1))));
    }
    odd *= angle;
    const T sign = op::abs(quarters - T(2.5)) < 1 ? -1 : 1;
    const bool is_across = op::abs(quarters - 2) == 1;
    cosine[k] = sign * (is_across ? -odd : even);
    sine[k] = sign * (is_across ? even : odd);
  }
}

template <class T>
HEBBLY_INLINE void box_muller(Group<T>& first, Group<T>& second) {
  Group<T> radius = -2 * first.log();
  for (int k = 0; k < kGroup; ++k) radius[k] = op::sqrt(radius[k]);
  cosine_and_sine<T>(Group<T>(second), first, second);
  first *= radius;
  second *= radius;
}

template <class T>
HEBBLY_INLINE Group<T> uniforms(const std::array<u32, kGroup>& bits) {
  Group<T> values;
#pragma omp simd
  for (int k = 0; k < kGroup; ++k) values[k] = unit_interval<T>(bits[k]);
  return values;
}

template <class T>
HEBBLY_INLINE void in_order_of_units(T* units, const Quad<Group<T>>& lanes) {
#pragma omp simd
  for (int k = 0; k < kGroup; ++k) {
    units[4 * k] = lanes.a[k];
    units[4 * k + 1] = lanes.b[k];
    units[4 * k + 2] = lanes.c[k];
    units[4 * k + 3] = lanes.d[k];
  }
}

// `transform` gets the bits of 4 groups of units, and how many of these units count. `take` gets
// each group's first unit and values.
template <class T, class Transform, class Take>
HEBBLY_INLINE void for_each_group(Stream stream, const Call& call, Transform transform, Take take) {
  const u32 first = call.first;
  const u32 line = call.line;
  for (int done = 0, count = call.count; done < count; done += 4 * kGroup) {
    const Bits bits = bits_at(stream, [&](int k) { return Counter{(first + done) / 4 + k, line}; });
    alignas(Group<T>) std::array<T, size_t{4} * kGroup> units;
    in_order_of_units<T>(units.data(), transform(bits, count - done));
    unrolled<4>([&](int part) {
      if (done + part * kGroup < count) take(done + part * kGroup, &units[part * kGroup]);
    });
  }
}

template <class T, class Transform>
HEBBLY_INLINE void fill(T* out, Stream stream, const Call& call, Transform transform) {
  for_each_group<T>(stream, call, transform, [&](int first, const T* values) {
    view<Group<T>>(out + first) = view<Group<T>>(values);
  });
}

template <Distribution kDistribution, class T>
HEBBLY_INLINE Quad<Group<T>> continuous(const Bits& bits, int count) {
  Quad<Group<T>> lanes{uniforms<T>(bits.a), uniforms<T>(bits.b), uniforms<T>(bits.c),
                       uniforms<T>(bits.d)};
  if constexpr (kDistribution == Distribution::normal) {
    if (count > 2 * kGroup) {
      box_muller(lanes.a, lanes.b);
      box_muller(lanes.c, lanes.d);
    } else {  // half of the lanes are spare, so one transform does for both pairs
      lanes.a.template tail<kGroup / 2>() = lanes.c.template head<kGroup / 2>();
      lanes.b.template tail<kGroup / 2>() = lanes.d.template head<kGroup / 2>();
      box_muller(lanes.a, lanes.b);
      lanes.c.template head<kGroup / 2>() = lanes.a.template tail<kGroup / 2>();
      lanes.d.template head<kGroup / 2>() = lanes.b.template tail<kGroup / 2>();
    }
  }
  return lanes;
}

template <bool kShared>
u64 key_of(const Frame& frame) {
  return kShared ? frame.at<AgentHeader>(0)->shared_key : frame.at<AgentHeader>(0)->key;
}

template <bool kShared>
Stream stream_for(const Call* call, const Frame& frame) {
  return stream_of(key_of<kShared>(frame), call->number, *frame.at<double>(kStepOffset),
                   *frame.at<double>(call->in[2]));
}

// Each round waits for the last, so many positions go through them side by side.
template <class T>
HEBBLY_INLINE void permute(T* out, u64 key, const T* positions, const T* counts, int count) {
  constexpr int kSideBySide = 4 * kGroup;
  for (int done = 0; done < count; done += kSideBySide) {
    const int lanes = std::min(kSideBySide, count - done);
    std::array<u64, kSideBySide> keys;
    std::array<u64, kSideBySide> sizes;
    std::array<u64, kSideBySide> elements;
    for (int k = 0; k < lanes; ++k) {
      const Shuffle start = start_shuffle(key, positions[done + k], counts[done + k]);
      keys[k] = start.epoch_key;
      sizes[k] = start.size;
      elements[k] = start.element;
    }
    const auto shuffle = [&](auto lane_of_key) {
      for (u64 round = 0; round < Shuffle::kRounds; ++round) {
#pragma omp simd
        for (int k = 0; k < lanes; ++k)
          elements[k] =
              shuffle_once(keys[lane_of_key(k)], sizes[lane_of_key(k)], elements[k], round);
      }
    };
    // Within one epoch, all lanes share half of a round's work.
    const auto is_even = [&](const auto& of) {
      return std::count(&of[0], &of[0] + lanes, of[0]) == lanes;
    };
    is_even(keys) && is_even(sizes) ? shuffle([](int /*k*/) { return 0; })
                                    : shuffle([](int k) { return k; });
    for (int k = 0; k < lanes; ++k) out[done + k] = T(shuffled(sizes[k], elements[k]));
  }
}

// As exp(-mean) is at least 1 - mean, a draw below that is no event.
template <class T>
HEBBLY_INLINE void poissons(T* out, Stream stream, const Call& call, const T* means) {
  const auto settle = [&](int first, const double* draws) {
    Group<T> counts;
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) {
      const double mean = means[first + k];
      counts[k] = mean >= 0 && draws[k] + mean < 1 ? 0 : 1;
    }
    u32 open = nonzero_bits(counts.data(), call.count - first);
    for (counts.setZero(); open != 0; open &= open - 1) {
      const int k = std::countr_zero(open);
      const double mean = means[first + k];
      counts[k] =
          T(is_inverted(mean) ? poisson_by_inversion(draws[k], mean)
                              : poisson_at(stream, call.first + first + k, call.line, mean));
    }
    view<Group<T>>(out + first) = counts;
  };
  for_each_group<double>(
      stream, call,
      [](const Bits& bits, int count) {
        return continuous<Distribution::uniform, double>(bits, count);
      },
      settle);
}

// A binomial or gamma draw, for element `k` of the call's arguments.
template <Distribution kDistribution, class T>
T draw_by_rejection(Stream stream, u32 unit, u32 line, const Call& call, const Frame& frame,
                    int k) {
  const double first = frame.at<T>(call.in[0])[k];
  if constexpr (kDistribution == Distribution::gamma) return T(gamma_at(stream, unit, line, first));
  return T(binomial_at(stream, unit, line, first, frame.at<T>(call.in[1])[k]));
}

template <Distribution kDistribution, class T, bool kShared>
HEBBLY_KERNEL const Call* draw(const Call* call, const Frame& frame) {
  const Stream stream = stream_for<kShared>(call, frame);
  T* out = frame.at<T>(call->out);
  const T* first = frame.at<T>(call->in[0]);
  if constexpr (kDistribution == Distribution::poisson) {
    if (call->count > 1) poissons(out, stream, *call, first);
    if (call->count == 1) *out = T(poisson_at(stream, call->first, call->line, *first));
  } else if constexpr (kDistribution == Distribution::permuted) {
    permute(out, key_of<kShared>(frame), first, frame.at<T>(call->in[1]), call->count);
  } else if constexpr (kDistribution >= Distribution::binomial) {
    for (int k = 0; k < call->count; ++k)
      out[k] =
          draw_by_rejection<kDistribution, T>(stream, call->first + k, call->line, *call, frame, k);
  } else {
    fill(out, stream, *call,
         [](const Bits& bits, int count) { return continuous<kDistribution, T>(bits, count); });
  }
  return call + 1;
}

template <Distribution kDistribution, class T, bool kShared>
HEBBLY_KERNEL const Call* prefetch_draws(const Call* call, const Frame& frame) {
  const Stream stream = stream_for<kShared>(call, frame);
  PrefetchedDraws& drawn = *frame.at<PrefetchedDraws>(call->in[0]);
  T* values = reinterpret_cast<T*>(drawn.values.data());
  const int shift = std::bit_width(u32(call->count - 1) / 4);  // from a step to its first quad
  const u64 steps = kGroup >> shift;
  if (drawn.key != stream.key || drawn.end_step - 1 - stream.step >= steps) {
    const Bits bits = bits_at(stream, [&](int k) {
      return Counter{u32(k) - (u32(k) >> shift << shift), 0, u32(k) >> shift};
    });
    in_order_of_units<T>(values, continuous<kDistribution, T>(bits, 4 * kGroup));
    drawn.key = stream.key;
    drawn.end_step = stream.step + steps;
  }
  values += 4 * ((stream.step + steps - drawn.end_step) << shift);
  T* out = frame.at<T>(call->out);
  if (call->count == 1) *out = *values;  // perhaps a scalar, which has no padding
  for (int first = 0; first < call->count && call->count > 1; first += kGroup)
    std::memcpy(out + first, values + first, sizeof(Group<T>));
  return call + 1;
}

// With one small mean for all units, inversion is a few comparisons with the same thresholds.
template <class T, bool kShared>
HEBBLY_KERNEL const Call* even_poisson(const Call* call, const Frame& frame) {
  const Stream stream = stream_for<kShared>(call, frame);
  T* out = frame.at<T>(call->out);
  const double mean = *frame.at<double>(call->in[0]);
  if (!is_inverted(mean)) {
    for (int k = 0; k < call->count; ++k)
      out[k] = T(poisson_at(stream, call->first + k, call->line, mean));
    return call + 1;
  }
  std::array<u32, 64> thresholds;
  double probability = op::exp(-mean);
  double total = probability;
  for (size_t k = 0; k == 0 || thresholds.at(k - 1) != ~0U;
       total += probability *= mean / double(++k))
    thresholds.at(k) = u32(std::min(total * 0x1p32 - 0.5, 0x1p32 - 1));
  fill(out, stream, *call, [&](const Bits& bits, int /*count*/) {
    const Group<T> none = Group<T>::Zero();
    Quad<Group<T>> counts{none, none, none, none};
    const auto larger = [](u32 a, u32 b) { return a > b ? a : b; };
    u32 most = 0;
#pragma omp simd reduction(max : most)
    for (int k = 0; k < kGroup; ++k)
      most = larger(most, larger(larger(bits.a[k], bits.b[k]), larger(bits.c[k], bits.d[k])));
    for (const u32* next = thresholds.data(); *next < most; ++next) {
      const u32 threshold = *next;
#pragma omp simd
      for (int k = 0; k < kGroup; ++k) {
        counts.a[k] += bits.a[k] > threshold ? T(1) : T(0);
        counts.b[k] += bits.b[k] > threshold ? T(1) : T(0);
        counts.c[k] += bits.c[k] > threshold ? T(1) : T(0);
        counts.d[k] += bits.d[k] > threshold ? T(1) : T(0);
      }
    }
    return counts;
  });
  return call + 1;
}

// Compares uniform draws with one probability. If it is small, the bits alone rule out most groups.
template <class T, bool kShared>
HEBBLY_KERNEL const Call* even_bernoulli(const Call* call, const Frame& frame) {
  const Stream stream = stream_for<kShared>(call, frame);
  const T probability = T(*frame.at<double>(call->in[0]));
  // The margin covers the rounding in unit_interval.
  const auto bound =
      u32(probability > 0 ? std::min(probability * 0x1.00001p32 + 1, 0x1p32 - 1) : 0);
  T* out = frame.at<T>(call->out);
  for (int done = 0, count = call->count, first = call->first; done < count; done += 4 * kGroup) {
    const Bits bits = bits_at(stream, [&](int k) { return Counter{u32(first + done) / 4 + k, 0}; });
    const auto for_each_part = [&](auto visit) {
      unrolled<4>([&](int part) {
        if (done + part * kGroup < count) visit(part, view<Group<T>>(out + done + part * kGroup));
      });
    };
    if (find_minimum(bits) > bound) {
      for_each_part([](int /*part*/, auto events) { events.setZero(); });
      continue;
    }
    alignas(Group<T>) std::array<T, size_t{4} * kGroup> draws;
    in_order_of_units<T>(draws.data(), continuous<Distribution::uniform, T>(bits, 4 * kGroup));
    for_each_part([&](int part, auto events) {
#pragma omp simd
      for (int k = 0; k < kGroup; ++k) events[k] = op::less(draws[part * kGroup + k], probability);
    });
  }
  return call + 1;
}

template <Distribution kDistribution, class T, bool kShared>
HEBBLY_KERNEL const Call* draw_listed(const Call* call, const Frame& frame) {
  if constexpr (kDistribution == Distribution::permuted)
    return draw<kDistribution, T, kShared>(call, frame);
  const auto& listed = detail_of<Listed>(call);
  const Stream stream = stream_for<kShared>(call, frame);
  const bool by_number = listed.number >= 0;
  const u32* units = frame.listed(by_number ? listed.number : listed.target);
  const u32* lines = by_number ? units : frame.listed(listed.source);
  const u32 line_mask = by_number ? 0 : ~0U;
  T* out = frame.at<T>(call->out);
  if constexpr (kDistribution == Distribution::poisson) {
    for (int k = 0; k < call->count; ++k)
      out[k] = T(poisson_at(stream, units[k], lines[k] & line_mask, frame.at<T>(call->in[0])[k]));
    return call + 1;
  }
  if constexpr (kDistribution >= Distribution::binomial) {
    for (int k = 0; k < call->count; ++k)
      out[k] = draw_by_rejection<kDistribution, T>(stream, units[k], lines[k] & line_mask, *call,
                                                   frame, k);
    return call + 1;
  }
  for (int done = 0; done < call->count; done += kGroup, units += kGroup, lines += kGroup) {
    Bits bits = bits_at(stream, [&](int k) { return Counter{units[k] / 4, lines[k] & line_mask}; });
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) {
      const Quad<u32> own{bits.a[k], bits.b[k], bits.c[k], bits.d[k]};
      bits.a[k] = (units[k] & 2) == 0 ? own.a : own.c;
      bits.b[k] = (units[k] & 2) == 0 ? own.b : own.d;
    }
    Group<T> even = uniforms<T>(bits.a);
    Group<T> odd = uniforms<T>(bits.b);
    if constexpr (kDistribution == Distribution::normal) box_muller(even, odd);
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) {
      const std::pair<T, T> both{even[k], odd[k]};
      out[done + k] = (units[k] & 1) == 0 ? both.first : both.second;
    }
  }
  return call + 1;
}

using Distributions = std::make_index_sequence<size_t(Distribution::gamma) + 1>;

template <class T, bool kShared>
constexpr auto kDraws = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{Kernel{draw<Distribution(kIndices), T, kShared>}...};
}(Distributions{});

template <class T, bool kShared>
constexpr auto kListedDraws = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{Kernel{draw_listed<Distribution(kIndices), T, kShared>}...};
}(Distributions{});

template <class T>
void add(TypedKernels& kernels) {
  kernels.draw = [](Distribution distribution, bool shared) {
    return (shared ? kDraws<T, true> : kDraws<T, false>).at(size_t(distribution));
  };
  kernels.prefetch_draws = [](Distribution distribution, bool shared) -> Kernel {
    using enum Distribution;
    if (distribution == normal)
      return shared ? prefetch_draws<normal, T, true> : prefetch_draws<normal, T, false>;
    return shared ? prefetch_draws<uniform, T, true> : prefetch_draws<uniform, T, false>;
  };
  kernels.draw_listed = [](Distribution distribution, bool shared) {
    return (shared ? kListedDraws<T, true> : kListedDraws<T, false>).at(size_t(distribution));
  };
  kernels.even_bernoulli = [](bool shared) -> Kernel {
    return shared ? even_bernoulli<T, true> : even_bernoulli<T, false>;
  };
  kernels.even_poisson = [](bool shared) -> Kernel {
    return shared ? even_poisson<T, true> : even_poisson<T, false>;
  };
}

}  // namespace

void add_draw_kernels(Kernels& kernels) {
  add<float>(kernels.f32);
  add<double>(kernels.f64);
}

}  // namespace hebbly::cpu
