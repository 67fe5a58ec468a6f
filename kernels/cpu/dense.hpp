// The three loops that do all factored work per synapse, on matrices stored source by source.
#pragma once

#include <algorithm>
#include <bit>
#include <tuple>

#include "kernels/cpu/gather.hpp"

namespace hebbly::cpu {

// Calls `run` with a std::integral_constant of `count`, or of kMaxCount if that is less.
template <int kMaxCount, class Run>
HEBBLY_INLINE void with_constant(i64 count, Run run) {
  if constexpr (kMaxCount > 1) {
    if (count < kMaxCount) return with_constant<kMaxCount - 1>(count, run);
  }
  run(std::integral_constant<int, kMaxCount>{});
}

constexpr int kListed = 256;
using List = std::array<int, kListed>;

// Lists the positions of up to kListed values that are not zero, without a branch.
template <class T>
HEBBLY_INLINE int list_nonzero(const T* values, int count, List& list) {
  int listed = 0;
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    __m512i indices = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (int k = 0; k < count; k += kGroup) {
      const auto present = __mmask16(_bzhi_u32(0xFFFF, std::min(count - k, kGroup)));
      const __mmask16 found = _mm512_test_epi32_mask(_mm512_maskz_loadu_epi32(present, values + k),
                                                     _mm512_set1_epi32(0x7FFFFFFF));
      _mm512_storeu_si512(&list[listed], _mm512_maskz_compress_epi32(found, indices));
      listed += std::popcount(found);
      indices = _mm512_add_epi32(indices, _mm512_set1_epi32(kGroup));
    }
    return listed;
  }
#endif
  int k = 0;
#ifdef __AVX2__
  for (; k + kGroup <= count; k += kGroup) {
    const u32 found = nonzero_bits(values + k);
    unrolled<2>([&](int half) {
      const u32 mask = found >> 8 * half & 0xFF;
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(&list[listed]),
                          _mm256_add_epi32(list_set_bits(mask), _mm256_set1_epi32(k + 8 * half)));
      listed += std::popcount(mask);
    });
  }
#endif
#pragma GCC unroll 4
  for (; k < count; ++k) {
    list[listed] = k;
    listed += magnitude_bits(values[k]) != 0 ? 1 : 0;
  }
  return listed;
}

// Lists the positions at which any of the vectors is not zero. Dense ones end the search early.
template <class T, class VectorOf>
HEBBLY_INLINE int list_used(i64 vectors, VectorOf vector_of, int count, List& list) {
  if (vectors == 1) return list_nonzero(vector_of(0), count, list);
  std::array<BitsOf<T>, kListed> seen;
  const auto search = [&](int first, auto width) {
    std::array<BitsOf<T>, kGroup> lanes{};
    for (i64 done = 0, unseen = 1; done < vectors && unseen > 0;) {
      for (const i64 end = std::min(vectors, 3 * done + 4); done < end; ++done) {
        const T* values = vector_of(done) + first;
#pragma omp simd
        for (int k = 0; k < int(width); ++k) lanes[k] |= magnitude_bits(values[k]);
      }
      unseen = 0;
#pragma omp simd reduction(| : unseen)
      for (int k = 0; k < int(width); ++k) unseen |= lanes[k] == 0 ? 1 : 0;
    }
    for (int k = 0; k < int(width); ++k) seen[first + k] = lanes[k] >> 1;
  };
  // The last group overlaps the one before, since a table's rows have no padding.
  for (int first = 0; first < count && count >= kGroup; first += kGroup)
    search(std::min(first, count - kGroup), std::integral_constant<int, kGroup>{});
  if (count < kGroup) search(0, count);
  return list_nonzero(seen.data(), count, list);
}

// out = (out or 0) + factor * the sum of coefficient * column.
template <class T>
struct ColumnSum {
  T* out;
  i64 rows;
  const T* columns;
  i64 pitch;
  const T* coefficients;
  T factor;
  bool adds;

  // A column whose coefficient is exactly zero is never read.
  void run(i64 count) {
    const bool is_long = pitch > kPackets * kLanes<T>;  // so sum_rows would take several passes
    const int at_once = is_long ? kStreams : kListed;
    for (i64 done = 0; done < count || !adds;
         done += kListed, columns += kListed * pitch, coefficients += kListed) {
      List list;
      const int listed =
          list_nonzero(coefficients, int(std::min<i64>(kListed, count - done)), list);
      for (int first = 0; first < listed || !adds; first += at_once) {
        const bool streams = is_long && listed - first >= kStreams;
        if (streams) sum_streams(&list[first]);
        for (i64 row = 0; row < rows && !streams; row += kPackets * kLanes<T>) {
          with_constant<kPackets>((rows - row) / kLanes<T>, [&](auto packets) {
            sum_rows<packets>(row, &list[first], std::min(listed - first, at_once));
          });
        }
        adds = true;
      }
    }
  }

 private:
  static constexpr int kPackets = 8;
  static constexpr int kStreams = 8;

  // Each column has its own load instruction and advances by one cache line at a time, which the
  // hardware prefetcher follows best.
  HEBBLY_KERNEL void sum_streams(const int* list) const {
    std::array<const T*, kStreams> tops;
    std::array<T, kStreams> scales;
    unrolled<kStreams>([&](int k) {
      tops[k] = columns + list[k] * pitch;
      scales[k] = coefficients[list[k]];
    });
    const auto [first, end, scale, is_added] = std::tuple(out, rows, factor, adds);
    for (i64 row = 0; row < end; row += kLanes<T>) {
      Packet<T> sum = Packet<T>::Zero();
      unrolled<kStreams>([&](int k) { sum += scales[k] * view<Packet<T>>(tops[k] + row); });
      if (is_added) {
        view<Packet<T>>(first + row) += scale * sum;
      } else {
        view<Packet<T>>(first + row) = scale * sum;
      }
    }
  }

  template <int kCount>
  HEBBLY_KERNEL void sum_rows(i64 row, const int* list, int count) const {
    std::array<Packet<T>, kCount> sums;
    unrolled<kCount>([&](int p) { sums[p].setZero(); });
    for (int k = 0; k < count; ++k) {
      const T* column = columns + list[k] * pitch + row;
      const T coefficient = coefficients[list[k]];
      unrolled<kCount>(
          [&](int p) { sums[p] += coefficient * view<Packet<T>>(column + p * kLanes<T>); });
    }
    T* const first = out + row;
    const T scale = factor;
    if (adds) {
      unrolled<kCount>([&](int p) { view<Packet<T>>(first + p * kLanes<T>) += scale * sums[p]; });
    } else {
      unrolled<kCount>([&](int p) { view<Packet<T>>(first + p * kLanes<T>) = scale * sums[p]; });
    }
  }
};

// out[k] = column k . operand, for kCount columns. Padding counts for nothing.
template <int kCount, class T>
HEBBLY_KERNEL void dot_columns(T* out, const T* columns, i64 pitch, const T* operand, i64 length) {
  std::array<Packet<T>, kCount> sums;
  unrolled<kCount>([&](int k) { sums[k].setZero(); });
  const i64 whole = length / kLanes<T> * kLanes<T>;
  for (i64 row = 0; row < whole; row += kLanes<T>) {
    unrolled<kCount>([&](int k) {
      sums[k] += view<Packet<T>>(columns + k * pitch + row) * view<Packet<T>>(operand + row);
    });
  }
  const int rest = int(length - whole);
  for (int k = 0; k < kCount && rest > 0; ++k) {
    const Packet<T> last =
        view<Packet<T>>(columns + k * pitch + whole) * view<Packet<T>>(operand + whole);
#pragma omp simd
    for (int lane = 0; lane < kLanes<T>; ++lane) sums[k][lane] += lane < rest ? last[lane] : 0;
  }
  unrolled<kCount>([&](int k) { out[k] = sums[k].sum(); });
}

// A matrix product, one tile of registers at a time. Each column of the result takes the sum over
// the terms of `vector` * `coefficients[offset]`.
template <class T>
struct OuterSum {
  static constexpr int kMaxTerms = 64;
  static constexpr int kWidth = 6;
  static constexpr int kHeight = sizeof(Packet<T>) == 64 ? 4 : 2;
  static constexpr i64 kTileRows = i64{kHeight} * kLanes<T>;

  struct Term {
    const T* vector;
    const T* coefficients;
  };
  struct Column {
    T* values;
    i64 offset;
    const T* next;  // a vector whose same rows will be needed soon
  };

  // values = keep * values + change * values + sum, or values + sign * sum without these.
  const T* keep = nullptr;
  const T* change = nullptr;
  T sign = 1;
  bool adds = true;  // or else values = sum
  int count = 0;
  std::array<Term, kMaxTerms> terms;

  void run(i64 first_row, i64 end_row, std::span<const Column> columns) const {
    for (size_t first = 0; first < columns.size(); first += kWidth) {
      with_constant<kWidth>(i64(columns.size() - first), [&](auto width) {
        on_columns<width>(first_row, end_row, &columns[first]);
      });
    }
  }

 private:
  template <int kColumns>
  void on_columns(i64 row, i64 end_row, const Column* columns) const {
    for (; row < end_row; row += kTileRows) {
      with_constant<kHeight>((end_row - row) / kLanes<T>,
                             [&](auto packets) { on_tile<kColumns, packets>(row, columns); });
    }
  }

  template <int kColumns, int kPackets>
  HEBBLY_KERNEL void on_tile(i64 row, const Column* columns) const {
    const auto each = [](auto visit) {
#pragma GCC unroll 24
      for (int k = 0; k < kColumns * kPackets; ++k)
        visit(k, k / kPackets, k % kPackets * kLanes<T>);
    };
    std::array<Packet<T>, size_t{kColumns} * kPackets> sums;
    each([&](int k, int c, int r) {
      sums[k].setZero();
      if (r * sizeof(T) % 64 == 0) __builtin_prefetch(columns[c].next + row + r, 0, 2);
    });
    for (int number = 0; number < count; ++number) {
      const Term term = terms[number];
      std::array<Packet<T>, kPackets> vector;
      unrolled<kPackets>(
          [&](int p) { vector[p] = view<Packet<T>>(term.vector + row + p * kLanes<T>); });
      each([&](int k, int c, int /*r*/) {
        sums[k] += term.coefficients[columns[c].offset] * vector[k % kPackets];
      });
    }
    std::array<T*, kColumns> tops;
    unrolled<kColumns>([&](int c) { tops[c] = columns[c].values + row; });
    if (const T *keeps = keep, *changes = change; keeps != nullptr) {
      each([&](int k, int c, int r) {
        auto values = view<Packet<T>>(tops[c] + r);
        sums[k] += view<Packet<T>>(changes + row + r) * values;
        values = view<Packet<T>>(keeps + row + r) * values + sums[k];
      });
    } else if (!adds) {
      each([&](int k, int c, int r) { view<Packet<T>>(tops[c] + r) = sums[k]; });
    } else {
      each([&, factor = sign](int k, int c, int r) {
        view<Packet<T>>(tops[c] + r) += factor * sums[k];
      });
    }
  }
};

}  // namespace hebbly::cpu
