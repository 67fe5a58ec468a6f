// Philox for a group of counters at once.
#pragma once

#include <bit>

#include "kernels/cpu/packets.hpp"

namespace hebbly::cpu {

using Bits = Quad<std::array<u32, kGroup>>;

// A word of Philox in each 64-bit lane, where its products need no shuffling.
using Words = u64 __attribute__((vector_size(sizeof(Packet<double>))));

HEBBLY_INLINE Words low_product(Words words, u64 factor) {
  const Words factors = Words{} + factor;
#if defined(__AVX512F__)
  return Words(_mm512_mul_epu32(__m512i(words), __m512i(factors)));
#elif defined(__AVX2__)
  return Words(_mm256_mul_epu32(__m256i(words), __m256i(factors)));
#elif defined(__SSE2__)
  return Words(_mm_mul_epu32(__m128i(words), __m128i(factors)));
#else
  return (words & 0xFFFFFFFF) * factors;
#endif
}

// A word of each of a group's counters: those of the even lanes, then those of the odd ones. A
// round takes all vectors in turn, which hides the latency of each one's multiplication.
struct GroupWords {
  static constexpr int kHalf = kGroup * sizeof(u32) / sizeof(Words);
  using Packed = std::array<Words, kHalf>;  // with two counters in each lane

  std::array<Words, size_t{2} * kHalf> vectors;

  template <class GetVector>
  static HEBBLY_INLINE GroupWords generate(GetVector get_vector) {
    GroupWords words;
    unrolled<2 * kHalf>([&](int k) { words.vectors[k] = get_vector(k); });
    return words;
  }
  static HEBBLY_INLINE GroupWords unpack(const std::array<u32, kGroup>& values) {
    const auto packed = std::bit_cast<Packed>(values);
    return generate([&](int k) { return k < kHalf ? packed[k] : packed[k - kHalf] >> 32; });
  }
  [[nodiscard]] HEBBLY_INLINE std::array<u32, kGroup> pack() const {
    Packed packed;
    unrolled<kHalf>(
        [&](int k) { packed[k] = (vectors[k] & 0xFFFFFFFF) | vectors[kHalf + k] << 32; });
    return std::bit_cast<std::array<u32, kGroup>>(packed);
  }

  HEBBLY_INLINE GroupWords operator>>(int shift) const {
    return generate([&](int k) { return vectors[k] >> shift; });
  }
  HEBBLY_INLINE GroupWords operator^(u32 key) const {
    return generate([&](int k) { return vectors[k] ^ key; });
  }
  HEBBLY_INLINE GroupWords operator^(const GroupWords& other) const {
    return generate([&](int k) { return vectors[k] ^ other.vectors[k]; });
  }
};

struct Counter {
  u32 quad, line;
  u32 later = 0;  // steps
};

// `get_counter` gives each lane's.
template <class GetCounter>
HEBBLY_INLINE Bits bits_at(Stream stream, GetCounter get_counter) {
  Bits counters;
#pragma omp simd
  for (int k = 0; k < kGroup; ++k) {
    counters.a[k] = get_counter(k).quad;
    counters.b[k] = get_counter(k).line;
    counters.c[k] = get_counter(k).later;
  }
  const GroupWords later = GroupWords::unpack(counters.c);
  const GroupWords step =
      GroupWords::generate([&](int k) { return (later.vectors[k] & 0xFFFFFFFF) + stream.step; });
  const Quad<GroupWords> bits = philox<GroupWords>(
      stream.key,
      {GroupWords::unpack(counters.a), GroupWords::unpack(counters.b), step, step >> 32},
      [](const GroupWords& words, u64 factor) {
        return GroupWords::generate([&](int k) { return low_product(words.vectors[k], factor); });
      });
  return {bits.a.pack(), bits.b.pack(), bits.c.pack(), bits.d.pack()};
}

HEBBLY_INLINE u32 find_minimum(const Bits& bits) {
  using Lanes = u32 __attribute__((vector_size(sizeof(Words))));
  const auto vectors = std::bit_cast<std::array<Lanes, sizeof(Bits) / sizeof(Lanes)>>(bits);
  Lanes minima = vectors[0];
  unrolled<sizeof(Bits) / sizeof(Lanes)>(
      [&](int k) { minima = vectors[k] < minima ? vectors[k] : minima; });
  u32 minimum = minima[0];
#pragma omp simd reduction(min : minimum)
  for (size_t lane = 0; lane < sizeof(Lanes) / sizeof(u32); ++lane)
    minimum = minima[lane] < minimum ? minima[lane] : minimum;
  return minimum;
}

}  // namespace hebbly::cpu
