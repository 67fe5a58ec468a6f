// The product of a large matrix with one vector, on several threads. Of a symmetric matrix it reads
// only the upper triangle.
#pragma once

#include <atomic>
#include <cmath>

#include "kernels/cpu/dense.hpp"

namespace hebbly::cpu {

// If not, a product gains more by skipping the columns of the zeros.
template <class T>
bool is_mostly_nonzero(const T* operand, i64 count) {
  return 4 * std::count(operand, operand + count, T(0)) <= count;
}

// A thread reads memory fastest if it has whole columns. So a large matrix is cut into blocks of
// columns, each with a partial sum. Their number depends on the operand and not on the threads.
template <class T>
void share_column_sum(const Frame& frame, const ColumnSum<T>& whole, i64 count) {
  constexpr i64 kMinBlockSide = 448;
  constexpr i64 kMaxBlocks = 8;
  const i64 rows = whole.rows;
  const bool is_divided = rows >= kMinBlockSide && count >= 2 * kMinBlockSide &&
                          is_mostly_nonzero(whole.coefficients, count);
  const i64 block_count = is_divided ? std::min(count / kMinBlockSide, kMaxBlocks) : 1;
  thread_local Eigen::Array<T, Eigen::Dynamic, 1> buffer;
  if (is_divided) buffer.resize(std::max<i64>(buffer.size(), (block_count - 1) * rows));
  T* const partial_sums = is_divided ? buffer.data() : nullptr;
  frame.share(block_count * rows, kGroup, count * rows, [&](i64 first, i64 end) {
    for (i64 block = is_divided ? first / rows : 0; block * rows < end; ++block) {
      const i64 top = std::max<i64>(first - block * rows, 0);
      const i64 left = is_divided ? count * block / block_count : 0;
      const i64 right = is_divided ? count * (block + 1) / block_count : count;
      ColumnSum<T>{(block == 0 ? whole.out : partial_sums + (block - 1) * rows) + top,
                   std::min(end - block * rows, rows) - top,
                   whole.columns + left * whole.pitch + top,
                   whole.pitch,
                   whole.coefficients + left,
                   whole.factor,
                   whole.adds && block == 0}
          .run(right - left);
    }
  });
  for (i64 block = 1; block < block_count; ++block)
    span_of(whole.out, rows) += span_of(partial_sums + (block - 1) * rows, rows);
}

// The values of a matrix's scalar in Plan::symmetry_flags.
constexpr double kUntested = 0, kSymmetric = 1, kAsymmetric = -1;

template <class T>
bool is_symmetric(const Frame& frame, const Columns& matrix) {
  constexpr i64 kSide = 64;
  const i64 size = matrix.count;
  const Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>, 0, Eigen::OuterStride<>>
      values(matrix.in<T>(frame), size, size, Eigen::OuterStride<>(matrix.pitch));
  std::atomic<bool> is_equal = true;
  const i64 tile_count = divide_up(size, kSide);
  // Each column of tiles is compared with half of the others, so all take the same time.
  frame.share(tile_count, 1, size * size, [&](i64 first, i64 end) {
    for (i64 column = first; column < end; ++column) {
      for (i64 distance = 0; distance <= tile_count / 2 && is_equal; ++distance) {
        const i64 left = column * kSide;
        const i64 top = (column + distance) % tile_count * kSide;
        const i64 width = std::min(kSide, size - left);
        const i64 height = std::min(kSide, size - top);
        // A copy reads each tile in the order of its addresses.
        const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, 0, kSide, kSide> mirrored =
            values.block(left, top, width, height);
        if (values.block(top, left, height, width) != mirrored.transpose()) is_equal = false;
      }
    }
  });
  return is_equal;
}

template <class T>
bool test_symmetry(const Frame& frame, const Columns& matrix) {
  double& flag = *frame.at<double>(matrix.symmetry_at);
  if (flag == kUntested) flag = is_symmetric<T>(frame, matrix) ? kSymmetric : kAsymmetric;
  return flag == kSymmetric;
}

// Whether each outer product is that of a vector with itself, or its negative. Adding those keeps a
// matrix exactly symmetric, because both triangles get the same roundings.
template <class T>
bool has_symmetric_terms(const Outer& outer, const Frame& frame) {
  for (i64 k = 0; k < outer.by_target.used(frame); ++k) {
    const auto post =
        span_of(outer.by_target.in<T>(frame) + k * outer.by_target.pitch, outer.matrix.length);
    const auto pre =
        span_of(outer.by_source.in<T>(frame) + k * outer.by_source.pitch, outer.matrix.length);
    if (!(post == pre).all() && !(post == -pre).all()) return false;
  }
  return true;
}

// Adds to `sums` the terms of the first `rows` rows of kCount columns, and of their mirror images.
template <int kCount, class T>
HEBBLY_KERNEL void add_mirrored_columns(T* sums, const ColumnSum<T>& product, i64 left, i64 rows) {
  const T* const columns = product.columns + left * product.pitch;
  const T* const operand = product.coefficients;
  const i64 pitch = product.pitch;
  std::array<T, kCount> scales;
  std::array<Packet<T>, kCount> dots;
  unrolled<kCount>([&](int k) {
    scales[k] = operand[left + k];
    dots[k].setZero();
  });
  for (i64 row = 0; row < rows; row += kLanes<T>) {
    Packet<T> sum = view<Packet<T>>(sums + row);
    const Packet<T> inputs = view<Packet<T>>(operand + row);
    unrolled<kCount>([&](int k) {
      const Packet<T> weights = view<Packet<T>>(columns + k * pitch + row);
      sum += scales[k] * weights;
      dots[k] += inputs * weights;
    });
    view<Packet<T>>(sums + row) = sum;
  }
  unrolled<kCount>([&](int k) { sums[left + k] += dots[k].sum(); });
}

// The triangle is cut into blocks of columns with equal areas, each with a partial sum. Their
// number does not depend on the threads.
template <class T>
void multiply_symmetric(const Frame& frame, const ColumnSum<T>& product, i64 size) {
  constexpr int kStreams = 4;
  const auto block_count = i64(std::bit_floor(u64(std::clamp<i64>(size / 256, 2, 16))));
  const auto get_left = [&](i64 block) {
    return padded(i64(double(size) * std::sqrt(double(block) / double(block_count))));
  };
  thread_local Eigen::Array<T, Eigen::Dynamic, 1> buffer;
  buffer.resize(std::max<i64>(buffer.size(), block_count * product.rows));
  T* const partial_sums = buffer.data();
  frame.share(block_count, 1, size * size, [&](i64 first, i64 end) {
    for (i64 block = first; block < end; ++block) {
      T* const sums = partial_sums + block * product.rows;
      span_of(sums, get_left(block + 1)).setZero();
      for (i64 left = get_left(block); left < get_left(block + 1); left += kGroup) {
        const i64 width = std::min<i64>(kGroup, size - left);
        for (i64 done = 0; done < width; done += kStreams) {
          with_constant<kStreams>(width - done, [&](auto count) {
            add_mirrored_columns<count>(sums, product, left + done, left);
          });
        }
        // The square on the diagonal.
        ColumnSum<T>{sums + left,
                     kGroup,
                     product.columns + left * product.pitch + left,
                     product.pitch,
                     product.coefficients + left,
                     1,
                     true}
            .run(width);
      }
    }
  });
  if (!product.adds) span_of(product.out, product.rows).setZero();
  for (i64 block = 0; block < block_count; ++block) {
    span_of(product.out, get_left(block + 1)) +=
        product.factor * span_of(partial_sums + block * product.rows, get_left(block + 1));
  }
}

}  // namespace hebbly::cpu
