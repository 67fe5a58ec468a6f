// A matrix product that is too small to repay leaving a persistent kernel for cuBLAS.
#pragma once

#include "kernels/cuda/agent.cuh"

namespace hebbly::cuda {

template <class T, bool kIsColumnMajor>
struct MatrixView {
  T* first;
  int pitch;

  HEBBLY_INLINE T& operator()(int row, int column) const {
    return first[kIsColumnMajor ? column * pitch + row : row * pitch + column];
  }
};

struct ProductSizes {
  int rows, columns, inner;
};

// A thread's four values of a panel of kProductTile rows and kProductDepth columns. Neighbouring
// threads read neighbouring addresses.
template <class T, bool kIsColumnMajor>
struct PanelPart {
  T values[kQuad];

  static HEBBLY_INLINE int row(int k) {
    const int element = int(threadIdx.x) + k * kSweepThreads;
    return kIsColumnMajor ? element % kProductTile : element / kProductDepth;
  }
  static HEBBLY_INLINE int column(int k) {
    const int element = int(threadIdx.x) + k * kSweepThreads;
    return kIsColumnMajor ? element / kProductTile : element % kProductDepth;
  }

  HEBBLY_INLINE void load(MatrixView<T, kIsColumnMajor> matrix, int top, int left, int row_count,
                          int column_count) {
    HEBBLY_UNROLL
    for (int k = 0; k < kQuad; ++k)
      values[k] = top + row(k) < row_count && left + column(k) < column_count
                      ? matrix(top + row(k), left + column(k))
                      : 0;
  }
  HEBBLY_INLINE void store(T* panel) const {
    HEBBLY_UNROLL
    for (int k = 0; k < kQuad; ++k) panel[column(k) * kProductPitch + row(k)] = values[k];
  }
};

// One tile of out = left right', or of out += left right'. Each thread has 4 x 4 results, and loads
// its part of the next panels while it multiplies the present ones. The template's flags say which
// matrices are column-major.
template <class T, bool kOut, bool kLeft, bool kRight>
HEBBLY_OUTLINED void multiply_tile(unsigned block, ProductSizes sizes, bool adds,
                                   MatrixView<T, kOut> out, MatrixView<T, kLeft> left,
                                   MatrixView<T, kRight> right) {
  const auto tiles_across = unsigned(divide_up(sizes.columns, kProductTile));
  constexpr unsigned kThreadsAcross = kProductTile / kQuad;
  T* const left_panel = in_shared<T>(0);
  T* const right_panel = left_panel + kProductDepth * kProductPitch;
  const int tile_row = int(block / tiles_across) * kProductTile;
  const int tile_column = int(block % tiles_across) * kProductTile;
  const int thread_row = int(threadIdx.x / kThreadsAcross) * kQuad;
  const int thread_column = int(threadIdx.x % kThreadsAcross) * kQuad;
  PanelPart<T, kLeft> left_part;
  PanelPart<T, kRight> right_part;
  T sums[kQuad][kQuad] = {};
  HEBBLY_ROLLED
  for (int inner = 0; inner < sizes.inner + kProductDepth; inner += kProductDepth) {
    left_part.load(left, tile_row, inner, sizes.rows, sizes.inner);
    right_part.load(right, tile_column, inner, sizes.columns, sizes.inner);
    HEBBLY_UNROLL_4
    for (int k = 0; k < (inner > 0 ? kProductDepth : 0); ++k) {
      T by_row[kQuad];
      T by_column[kQuad];
      load_pack<kQuad>(by_row, left_panel + k * kProductPitch + thread_row);
      load_pack<kQuad>(by_column, right_panel + k * kProductPitch + thread_column);
      HEBBLY_UNROLL
      for (int slot = 0; slot < kQuad * kQuad; ++slot) {
        T& sum = sums[slot / kQuad][slot % kQuad];
        sum = op::multiply_add(by_row[slot / kQuad], by_column[slot % kQuad], sum);
      }
    }
    __syncthreads();
    left_part.store(left_panel);
    right_part.store(right_panel);
    __syncthreads();
  }
  HEBBLY_UNROLL
  for (int slot = 0; slot < kQuad * kQuad; ++slot) {
    const int row = tile_row + thread_row + slot / kQuad;
    const int column = tile_column + thread_column + slot % kQuad;
    const T sum = sums[slot / kQuad][slot % kQuad];
    if (row < sizes.rows && column < sizes.columns)
      out(row, column) = adds ? out(row, column) + sum : sum;
  }
}

}  // namespace hebbly::cuda
