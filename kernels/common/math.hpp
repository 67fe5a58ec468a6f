// The operator table. Both back ends and the constant directory are generated from it.
#pragma once

#include "kernels/common/base.hpp"

// X(name, arity)
// clang-format off
#define HEBBLY_OPERATORS(X)                                                                     \
  X(copy, 1) X(negate, 1) X(logical_not, 1) X(exp, 1) X(log, 1) X(sqrt, 1) X(abs, 1) X(sin, 1)  \
  X(cos, 1) X(tanh, 1) X(sigmoid, 1) X(relu, 1) X(softplus, 1) X(floor, 1) X(sign, 1)           \
  X(square, 1) X(cube, 1) X(snap, 1) X(non_finite, 1) X(exprel, 1) X(stop_gradient, 1)          \
  X(tan, 1) X(round, 1) X(erf, 1) X(log1p, 1) X(atan2, 2)                                       \
  X(add, 2) X(subtract, 2) X(multiply, 2) X(divide, 2) X(modulo, 2) X(power, 2) X(min, 2)       \
  X(max, 2) X(less, 2) X(less_equal, 2) X(greater, 2) X(greater_equal, 2) X(equal, 2)           \
  X(not_equal, 2) X(logical_and, 2) X(logical_or, 2) X(in_range, 2) X(nest_iteration, 2)             \
  X(surrogate, 2) X(select, 3) X(clip, 3) X(multiply_add, 3) X(multiply_subtract, 3) X(subtract_product, 3)
// clang-format on

#ifdef __CUDACC_RTC__
#define HEBBLY_LIBM(name) ::name
#else
#define HEBBLY_LIBM(name) __builtin_##name
#endif

#define HEBBLY_FROM_LIBM(name, libm)                                    \
  HEBBLY_INLINE float name(float a) { return HEBBLY_LIBM(libm##f)(a); } \
  HEBBLY_INLINE double name(double a) { return HEBBLY_LIBM(libm)(a); }

namespace hebbly {

#define HEBBLY_ENUMERATOR(name, arity) name,
enum class Operator { HEBBLY_OPERATORS(HEBBLY_ENUMERATOR) };
#undef HEBBLY_ENUMERATOR

constexpr double kPi = 3.14159265358979323846;

// The finaliser of SplitMix64 (Steele, Lea and Flood 2014).
constexpr u64 scramble(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
  return bits ^ bits >> 31;
}

constexpr u64 combine(u64 first, u64 second) {
  return scramble(scramble(first + 0x9E3779B97F4A7C15ULL) + second);
}

namespace op {

HEBBLY_FROM_LIBM(exp, exp)
HEBBLY_FROM_LIBM(expm1, expm1)
HEBBLY_FROM_LIBM(log, log)
HEBBLY_FROM_LIBM(log1p, log1p)
HEBBLY_FROM_LIBM(sqrt, sqrt)
HEBBLY_FROM_LIBM(abs, fabs)
HEBBLY_FROM_LIBM(tanh, tanh)
HEBBLY_FROM_LIBM(floor, floor)
HEBBLY_FROM_LIBM(round, rint)  // a tie goes to the even neighbour
HEBBLY_FROM_LIBM(erf, erf)
HEBBLY_INLINE float atan2(float y, float x) { return HEBBLY_LIBM(atan2f)(y, x); }
HEBBLY_INLINE double atan2(double y, double x) { return HEBBLY_LIBM(atan2)(y, x); }
HEBBLY_INLINE float power(float a, float b) { return HEBBLY_LIBM(powf)(a, b); }
HEBBLY_INLINE double power(double a, double b) { return HEBBLY_LIBM(pow)(a, b); }
HEBBLY_INLINE float fma(float a, float b, float c) { return HEBBLY_LIBM(fmaf)(a, b, c); }
HEBBLY_INLINE double fma(double a, double b, double c) { return HEBBLY_LIBM(fma)(a, b, c); }

#ifdef __CUDACC_RTC__
// CUDA's sin and cos keep a table on the stack; sinpi and cospi do not.
HEBBLY_FROM_LIBM(sin_pi, sinpi)
HEBBLY_FROM_LIBM(cos_pi, cospi)
template <class T>
HEBBLY_INLINE T sin(T a) {
  return sin_pi(a * T(1 / kPi));
}
template <class T>
HEBBLY_INLINE T cos(T a) {
  return cos_pi(a * T(1 / kPi));
}
// Device code is compiled without contraction, so only the plan decides what is fused.
template <class T>
HEBBLY_INLINE T multiply_add(T a, T b, T c) {
  return fma(a, b, c);
}
#else
HEBBLY_FROM_LIBM(sin, sin)
HEBBLY_FROM_LIBM(cos, cos)
template <class T>
HEBBLY_INLINE T sin_pi(T a) {
  return sin(a * T(kPi));
}
template <class T>
HEBBLY_INLINE T cos_pi(T a) {
  return cos(a * T(kPi));
}
template <class T>
HEBBLY_INLINE T multiply_add(T a, T b, T c) {
  return a * b + c;
}
#endif

template <class T>
HEBBLY_INLINE T multiply_subtract(T a, T b, T c) {
  return multiply_add(a, b, -c);
}
template <class T>
HEBBLY_INLINE T subtract_product(T a, T b, T c) {
  return multiply_add(-a, b, c);
}

template <class T>
HEBBLY_INLINE T copy(T a) {
  return a;
}
template <class T>
HEBBLY_INLINE T negate(T a) {
  return -a;
}
template <class T>
HEBBLY_INLINE T add(T a, T b) {
  return a + b;
}
template <class T>
HEBBLY_INLINE T subtract(T a, T b) {
  return a - b;
}
template <class T>
HEBBLY_INLINE T multiply(T a, T b) {
  return a * b;
}
template <class T>
HEBBLY_INLINE T divide(T a, T b) {
  return a / b;
}
template <class T>
HEBBLY_INLINE T square(T a) {
  return a * a;
}
template <class T>
HEBBLY_INLINE T cube(T a) {
  return a * a * a;
}

template <class T>
HEBBLY_INLINE T less(T a, T b) {
  return a < b ? T(1) : T(0);
}
template <class T>
HEBBLY_INLINE T less_equal(T a, T b) {
  return a <= b ? T(1) : T(0);
}
template <class T>
HEBBLY_INLINE T greater(T a, T b) {
  return less(b, a);
}
template <class T>
HEBBLY_INLINE T greater_equal(T a, T b) {
  return less_equal(b, a);
}
template <class T>
HEBBLY_INLINE T equal(T a, T b) {
  return a == b ? T(1) : T(0);
}
template <class T>
HEBBLY_INLINE T not_equal(T a, T b) {
  return a != b ? T(1) : T(0);
}
// These two differ from `copy` and from `a > 0` only in their derivatives.
template <class T>
HEBBLY_INLINE T stop_gradient(T a) {
  return a;
}
template <class T>
HEBBLY_INLINE T surrogate(T a, T /*width*/) {
  return greater(a, T(0));
}
template <class T>
HEBBLY_INLINE T select(T condition, T a, T b) {
  return condition != 0 ? a : b;
}
template <class T>
HEBBLY_INLINE T logical_not(T a) {
  return equal(a, T(0));
}
template <class T>
HEBBLY_INLINE T logical_and(T a, T b) {
  return select(a, not_equal(b, T(0)), T(0));
}
template <class T>
HEBBLY_INLINE T logical_or(T a, T b) {
  return select(a, T(1), not_equal(b, T(0)));
}

template <class T>
HEBBLY_INLINE bool is_nan(T a) {
  return a != a;  // NOLINT(misc-redundant-expression)
}

// Unlike fmin and fmax, these pass NaN on.
template <class T>
HEBBLY_INLINE T min(T a, T b) {
  const T less = a < b ? a : b;
  return is_nan(a) ? a : less;
}
template <class T>
HEBBLY_INLINE T max(T a, T b) {
  const T more = a > b ? a : b;
  return is_nan(a) ? a : more;
}
template <class T>
HEBBLY_INLINE T relu(T a) {
  return a < 0 ? T(0) : a;
}
template <class T>
HEBBLY_INLINE T clip(T a, T low, T high) {
  return min(max(a, low), high);
}
template <class T>
HEBBLY_INLINE T sign(T a) {
  return a > 0 ? T(1) : a < 0 ? T(-1) : a;
}

template <class T>
HEBBLY_INLINE T tan(T a) {
  return sin(a) / cos(a);
}
template <class T>
HEBBLY_INLINE T sigmoid(T a) {
  return 1 / (1 + exp(-a));
}
template <class T>
HEBBLY_INLINE T softplus(T a) {
  return relu(a) + log1p(exp(-abs(a)));
}

template <class T>
HEBBLY_INLINE T exprel(T a) {
  return a == 0 ? T(1) : expm1(a) / a;
}

// Has the divisor's sign. The quotient can round up to a whole number, hence the correction.
template <class T>
HEBBLY_INLINE T modulo(T a, T b) {
  const T rest = fma(-floor(a / b), b, a);
  return (b > 0 ? rest < 0 : rest > 0) ? rest + b : rest;
}

// For a positive divisor.
HEBBLY_INLINE i64 modulo(i64 a, i64 b) { return a % b < 0 ? a % b + b : a % b; }

// Removes the rounding error from a count of steps that was worked out from durations.
template <class T>
HEBBLY_INLINE T snap(T a) {
  const T whole = floor(a + T(0.5));
  return abs(a - whole) <= T(1e-9) * abs(a) ? whole : a;
}

template <class T>
HEBBLY_INLINE T non_finite(T a) {
  return not_equal(a * T(0), T(0));
}

template <class T>
HEBBLY_INLINE T in_range(T a, T count) {
  return a >= 0 && a < count && a == floor(a) ? T(1) : T(0);
}
HEBBLY_INLINE i64 in_range(i64 a, i64 count) { return a >= 0 && a < count ? 1 : 0; }

// One number for a pass of an inner loop within a pass of an outer one, exact in float64.
template <class T>
HEBBLY_INLINE T nest_iteration(T outer, T inner) {
  return T(combine(u64(outer), u64(inner)) >> 12);
}

}  // namespace op

template <Operator kOperator>
struct Apply;

#define HEBBLY_APPLY(name, arity)                      \
  template <>                                          \
  struct Apply<Operator::name> {                       \
    static constexpr int kArity = (arity);             \
    template <class T, class... Rest>                  \
    static HEBBLY_INLINE T to(T first, Rest... rest) { \
      return op::name(first, rest...);                 \
    }                                                  \
  };
HEBBLY_OPERATORS(HEBBLY_APPLY)
#undef HEBBLY_APPLY

HEBBLY_INLINE double from_bits(u64 bits) {
#ifdef __CUDACC_RTC__
  return __longlong_as_double(i64(bits));
#else
  return __builtin_bit_cast(double, bits);
#endif
}

HEBBLY_INLINE u64 to_bits(double value) {
#ifdef __CUDACC_RTC__
  return u64(__double_as_longlong(value));
#else
  return __builtin_bit_cast(u64, value);
#endif
}

// Where a reduction by add, min or max starts.
template <class T>
HEBBLY_INLINE T neutral(Operator combiner) {
  const T infinity = T(from_bits(0x7FF0000000000000ULL));
  return combiner == Operator::add ? T(0) : combiner == Operator::min ? infinity : -infinity;
}

}  // namespace hebbly
