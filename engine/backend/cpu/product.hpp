// A matrix product for the host's own use, on the best kernels that this processor has.
#pragma once

#include <boost/align/aligned_allocator.hpp>

#include "kernels/cpu/kernels.hpp"

namespace hebbly::cpu {

// Column by column, each padded with zeros to whole groups.
template <class T>
struct MatrixOf {
  MatrixOf(i64 height, i64 width) : rows(height), columns(width), values(padded(height) * width) {}
  [[nodiscard]] T* column(i64 number) { return &values[number * padded(rows)]; }
  [[nodiscard]] const T* column(i64 number) const { return &values[number * padded(rows)]; }

  i64 rows, columns;
  std::vector<T, boost::alignment::aligned_allocator<T, 64>> values;
};

using Matrix = MatrixOf<float>;

const Kernels& best_kernels();

// Columns `first` to `end` - 1 of out = a b, on this thread.
template <class T>
void multiply(const MatrixOf<T>& a, const MatrixOf<T>& b, MatrixOf<T>& out, i64 first, i64 end);

// A matrix times its transpose, on all cores.
template <class T>
MatrixOf<T> symmetric_product(const MatrixOf<T>& matrix, const MatrixOf<T>& transposed);

}  // namespace hebbly::cpu
