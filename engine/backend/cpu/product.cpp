#include "engine/backend/cpu/product.hpp"

#include "engine/backend/cpu/cpu_backend.hpp"
#include "engine/backend/cpu/tiled_loop.hpp"

namespace hebbly::cpu {
namespace {

class NoHelpers final : public ThreadPool {
  [[nodiscard]] int size() const override { return 1; }
  void run(int /*parts*/, Task task, const void* work) const override { task(work, 0); }
};

// The rows above `top`, which begins a group, are left out.
template <class T>
void multiply_below(const MatrixOf<T>& a, const MatrixOf<T>& b, MatrixOf<T>& out, i64 first,
                    i64 end, i64 top) {
  const Kernels& kernels = best_kernels();
  auto* const base = reinterpret_cast<std::byte*>(out.values.data());
  const auto columns_of = [&](const MatrixOf<T>& matrix, i64 from, i64 to, i64 row) {
    return Columns{distance(base, matrix.column(from) + row),
                   matrix.rows - row,
                   padded(matrix.rows),
                   to - from,
                   -1,
                   false,
                   false};
  };
  const Outer product{columns_of(a, 0, a.columns, top), columns_of(out, first, end, top),
                      columns_of(b, first, end, 0)};
  const Call call{.detail = &product};
  const NoHelpers alone;
  (sizeof(T) == sizeof(float) ? kernels.f32 : kernels.f64).forward(&call, {base, nullptr, &alone});
}

}  // namespace

const Kernels& best_kernels() {
  static const Kernels* const kernels = &load_kernels(instruction_sets().front());
  return *kernels;
}

template <class T>
void multiply(const MatrixOf<T>& a, const MatrixOf<T>& b, MatrixOf<T>& out, i64 first, i64 end) {
  multiply_below(a, b, out, first, end, 0);
}

template <class T>
MatrixOf<T> symmetric_product(const MatrixOf<T>& matrix, const MatrixOf<T>& transposed) {
  constexpr i64 kAtOnce = 3 * kGroup;
  const i64 size = matrix.rows;
  MatrixOf<T> products(size, size);
#pragma omp parallel for schedule(dynamic)
  for (i64 first = 0; first < size; first += kAtOnce) {
    const i64 end = std::min(first + kAtOnce, size);
    multiply_below(matrix, transposed, products, first, end, first);
    for (i64 row = end; row < size; ++row) {
      for (i64 column = first; column < end; ++column)
        products.column(row)[column] = products.column(column)[row];
    }
  }
  return products;
}

template void multiply(const Matrix&, const Matrix&, Matrix&, i64, i64);
template Matrix symmetric_product(const Matrix&, const Matrix&);
template MatrixOf<double> symmetric_product(const MatrixOf<double>&, const MatrixOf<double>&);

}  // namespace hebbly::cpu
