// Eigen, and the views of an agent's arrays that the kernels share.
#pragma once

#include <Eigen/Core>
#include <bit>

#include "kernels/cpu/kernels.hpp"

// g++ gives up on inlining Eigen's small functions in a file with this many templates.
#ifndef HEBBLY_KERNEL
#define HEBBLY_KERNEL __attribute__((flatten))
#endif

namespace hebbly::cpu {

template <int kCount, class Visit>
HEBBLY_INLINE void unrolled(Visit visit) {
#pragma GCC unroll 16
  for (int k = 0; k < kCount; ++k) visit(k);
}

template <class T>
using Group = Eigen::Array<T, kGroup, 1>;

// What one vector register holds.
template <class T>
constexpr int kLanes = std::max<int>(EIGEN_MAX_STATIC_ALIGN_BYTES, 16) / sizeof(T);
template <class T>
using Packet = Eigen::Array<T, kLanes<T>, 1>;

template <class Array, class T>
auto view(T* data) {
  return Eigen::Map<std::conditional_t<std::is_const_v<T>, const Array, Array>, Eigen::AlignedMax>(
      data);
}

template <class T>
auto span_of(T* data, i64 count) {
  using Array = Eigen::Array<std::remove_const_t<T>, Eigen::Dynamic, 1>;
  return Eigen::Map<std::conditional_t<std::is_const_v<T>, const Array, Array>, Eigen::AlignedMax>(
      data, count);
}

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, u32, u64>;

// All are 0 only for a zero of either sign.
template <class T>
HEBBLY_INLINE BitsOf<T> magnitude_bits(T value) {
  return std::bit_cast<BitsOf<T>>(value) << 1;
}

// A bit for each of a group's first `count` values that is not zero.
template <class T>
HEBBLY_INLINE u32 nonzero_bits(const T* values, int count = kGroup) {
  u32 found = 0;
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    found = _mm512_test_epi32_mask(_mm512_loadu_si512(values), _mm512_set1_epi32(INT32_MAX));
  } else {
    const __m512i magnitude = _mm512_set1_epi64(INT64_MAX);
    found = _mm512_kunpackb(_mm512_test_epi64_mask(_mm512_loadu_si512(values + 8), magnitude),
                            _mm512_test_epi64_mask(_mm512_loadu_si512(values), magnitude));
  }
#elif defined(__AVX2__)
  constexpr int kWidth = 32 / sizeof(T);
  unrolled<kGroup / kWidth>([&](int part) {
    const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values) + part);
    const int zeros =
        sizeof(T) == 4 ? _mm256_movemask_ps(
                             __m256(_mm256_cmpeq_epi32(_mm256_add_epi32(bits, bits), __m256i{})))
                       : _mm256_movemask_pd(
                             __m256d(_mm256_cmpeq_epi64(_mm256_add_epi64(bits, bits), __m256i{})));
    found |= u32(zeros) << part * kWidth;
  });
  found ^= (1U << kGroup) - 1;
#else
#pragma omp simd reduction(| : found)
  for (int k = 0; k < kGroup; ++k) found |= magnitude_bits(values[k]) != 0 ? 1U << k : 0;
#endif
  return count < kGroup ? found & ((1U << count) - 1) : found;
}

template <class Detail>
const Detail& detail_of(const Call* call) {
  return *static_cast<const Detail*>(call->detail);
}

template <class Cell>
Cell* cells_of(const TableView& table, const Frame& frame) {
  return reinterpret_cast<Cell*>((table.shared ? frame.shared : frame.agent) + table.offset);
}

// Each file of kernels fills in its own.
void add_elementwise_kernels(Kernels& kernels);
void add_draw_kernels(Kernels& kernels);
void add_array_kernels(Kernels& kernels);
void add_weight_kernels(Kernels& kernels);
void add_traversal_kernels(Kernels& kernels);
void add_synapse_kernels(Kernels& kernels);
void add_spectrum_kernels(Kernels& kernels);

}  // namespace hebbly::cpu
