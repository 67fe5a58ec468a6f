// What host and device code share. NVRTC has no standard headers, so nothing here includes one.
#pragma once

#ifdef __CUDACC_RTC__
#define HEBBLY_INLINE __forceinline__
#define HEBBLY_OUTLINED __noinline__
#define HEBBLY_UNROLL _Pragma("unroll")
#define HEBBLY_UNROLL_4 _Pragma("unroll 4")
#define HEBBLY_UNROLL_8 _Pragma("unroll 8")
#define HEBBLY_ROLLED _Pragma("unroll 1")
#else
#ifndef HEBBLY_INLINE
#define HEBBLY_INLINE inline __attribute__((always_inline))
#endif
#define HEBBLY_OUTLINED static
#define HEBBLY_UNROLL
#define HEBBLY_UNROLL_4
#define HEBBLY_UNROLL_8
#define HEBBLY_ROLLED
#endif

namespace hebbly {

using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr i64 divide_up(i64 count, i64 group) { return (count + group - 1) / group; }
constexpr i64 round_up(i64 count, i64 group) { return divide_up(count, group) * group; }

}  // namespace hebbly
