// Reads scattered or selected values into a contiguous array.
#pragma once

#include "kernels/cpu/packets.hpp"

namespace hebbly::cpu {

// Sets out[k] = read(k). Each group's loads come before its one store, so none waits for a store.
template <class T, class Read>
HEBBLY_INLINE void gather_values(T* out, size_t count, Read read) {
  constexpr int kWidth = 8;
  size_t first = 0;
  for (; first + kWidth <= count; first += kWidth) {
    std::array<T, kWidth> values;
    unrolled<kWidth>([&](int k) { values[k] = T(read(first + k)); });
    std::ranges::copy(values, out + first);
  }
  for (; first < count; ++first) out[first] = T(read(first));
}

#ifdef __AVX2__
// The first lanes get the indices of the set bits of the 8-bit `mask`, in ascending order.
HEBBLY_INLINE __m256i list_set_bits(u32 mask) {
  static constexpr auto kIndexBytes = [] {
    std::array<u64, 256> table{};
    for (u32 bits = 0; bits < table.size(); ++bits) {
      for (int bit = 7; bit >= 0; --bit)
        table[bits] = bits >> bit & 1 ? table[bits] << 8 | bit : table[bits];
    }
    return table;
  }();
  return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64(kIndexBytes[mask])));
}
#endif

}  // namespace hebbly::cpu
