// Every operator of the table, for every mix of scalar and vector operands.
#include <utility>

#include "kernels/cpu/packets.hpp"

// Eigen has no vector form of these in float64, and glibc has.
// NOLINTBEGIN(readability-redundant-declaration, readability-named-parameter)
extern "C" {
#pragma omp declare simd notinbranch
double sin(double) noexcept;
#pragma omp declare simd notinbranch
double cos(double) noexcept;
}
// NOLINTEND(readability-redundant-declaration, readability-named-parameter)

namespace hebbly::cpu {
namespace {

constexpr auto kInverseFactorials = [] {
  std::array<double, 16> all{1};
  for (size_t k = 1; k < all.size(); ++k) all[k] = all[k - 1] / double(k);
  return all;
}();

template <Operator kOperator, class T>
HEBBLY_INLINE Group<T> transcendental(const Group<T>& a) {
  // Eigen's exp stops at the least positive number, where libm's reaches 0.
  constexpr T kUnderflow = sizeof(T) == sizeof(float) ? -88 : -709;
  if constexpr (kOperator == Operator::exp) {
    Group<T> result = a.exp();
    for (int k = 0; k < kGroup; ++k) result[k] = a[k] < kUnderflow ? 0 : result[k];
    return result;
  }
  if constexpr (kOperator == Operator::log) return a.log();
  if constexpr (sizeof(T) == sizeof(double) &&
                (kOperator == Operator::sin || kOperator == Operator::cos)) {
    Group<T> result;
#pragma omp simd
    for (int k = 0; k < kGroup; ++k)
      result[k] = kOperator == Operator::sin ? ::sin(a[k]) : ::cos(a[k]);
    return result;
  }
  if constexpr (kOperator == Operator::sin) return a.sin();
  if constexpr (kOperator == Operator::cos) return a.cos();
  if constexpr (kOperator == Operator::tanh) return a.tanh();
  if constexpr (kOperator == Operator::sigmoid) return (1 + (-a).exp()).inverse();
  if constexpr (kOperator == Operator::exprel) {
    // Its series, wherever exp(a) - 1 would cancel.
    constexpr int kTerms = sizeof(T) == sizeof(float) ? 8 : 15;
    Group<T> result;
    Group<T> is_far;
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) {
      T sum = 0;
#pragma GCC unroll 15
      for (int term = kTerms; term > 0; --term) sum = sum * a[k] + T(kInverseFactorials[term]);
      result[k] = sum;
      is_far[k] = op::less_equal(T(0.5), op::abs(a[k]));
    }
    if (nonzero_bits(is_far.data()) == 0) return result;
    const Group<T> far = (a.exp() - 1) / a;
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) result[k] = op::select(is_far[k], far[k], result[k]);
    return result;
  }
  if constexpr (kOperator == Operator::softplus) {
    Group<T> result = transcendental<Operator::exp, T>(-a.abs()).log1p();
    for (int k = 0; k < kGroup; ++k) result[k] += op::relu(a[k]);
    return result;
  }
}

template <class T, bool kScalar>
class Operand {
 public:
  Operand(const Frame& frame, i64 offset)
      : values_(frame.at<T>(offset)), scalar_(kScalar ? T(*frame.at<double>(offset)) : 0) {}
  T operator[](int unit) const { return kScalar ? scalar_ : values_[unit]; }

 private:
  const T* values_;
  T scalar_;
};

template <Operator kOperator, class T, class... Operands>
HEBBLY_INLINE void map(T* out, int count, const Operands... operands) {
#pragma GCC unroll 4
  for (int first = 0; first < count; first += kGroup) {
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) out[first + k] = Apply<kOperator>::to(operands[first + k]...);
  }
}

template <Operator kOperator, class T, unsigned kScalars, size_t... kOperands>
HEBBLY_KERNEL const Call* on_units(const Call* call, const Frame& frame) {
  T* out = frame.at<T>(call->out);
  if constexpr (is_transcendental(kOperator)) {
    const T* in = frame.at<T>(call->in[0]);
    for (int first = 0; first < call->count; first += kGroup) {
      view<Group<T>>(out + first) = transcendental<kOperator, T>(view<Group<T>>(in + first));
    }
  } else {
    map<kOperator>(out, call->count,
                   Operand<T, (kScalars >> kOperands & 1) != 0>(frame, call->in[kOperands])...);
  }
  return call + 1;
}

template <Operator kOperator, size_t... kOperands>
const Call* on_scalars(const Call* call, const Frame& frame) {
  *frame.at<double>(call->out) = Apply<kOperator>::to(*frame.at<double>(call->in[kOperands])...);
  return call + 1;
}

template <Operator kOperator, size_t... kOperands>
Kernel scalar_kernel(std::index_sequence<kOperands...> /*operands*/) {
  return on_scalars<kOperator, kOperands...>;
}

template <Operator kOperator, class T, unsigned kScalars = 0, size_t... kOperands>
Kernel vector_kernel(unsigned scalars, std::index_sequence<kOperands...> operands) {
  constexpr unsigned kMixes = kOperator == Operator::copy ? 2 : (1U << sizeof...(kOperands)) - 1;
  if constexpr (kScalars + 1 < kMixes) {
    if (scalars != kScalars) return vector_kernel<kOperator, T, kScalars + 1>(scalars, operands);
  }
  return on_units<kOperator, T, kScalars, kOperands...>;
}

Kernel find_scalar(Operator op) {
#define HEBBLY_SCALAR(name, arity) scalar_kernel<Operator::name>(std::make_index_sequence<arity>{}),
  return std::array{HEBBLY_OPERATORS(HEBBLY_SCALAR)}.at(static_cast<size_t>(op));
}

template <class T>
Kernel find_vector(Operator op, unsigned scalars) {
#define HEBBLY_VECTOR(name, arity) \
  vector_kernel<Operator::name, T>(scalars, std::make_index_sequence<arity>{}),
  return std::array{HEBBLY_OPERATORS(HEBBLY_VECTOR)}.at(static_cast<size_t>(op));
}

}  // namespace

void add_elementwise_kernels(Kernels& kernels) {
  kernels.scalar = find_scalar;
  kernels.f32.elementwise = find_vector<float>;
  kernels.f64.elementwise = find_vector<double>;
}

}  // namespace hebbly::cpu
