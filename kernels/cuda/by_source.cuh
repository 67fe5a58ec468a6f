// Products with vectors that lie one after another: the columns of a matrix stored source by
// source, or a table's rows. `block` counts from the first block that a job has.
#pragma once

#include "kernels/cuda/streaming.cuh"

namespace hebbly::cuda {

template <class T>
HEBBLY_INLINE void add_scaled(T (&sums)[kQuad], T factor, const T* memory) {
  T values[kQuad];
  load_pack<kQuad>(values, memory);
  HEBBLY_UNROLL
  for (int k = 0; k < kQuad; ++k) sums[k] = op::multiply_add(factor, values[k], sums[k]);
}

// One slice of the sources, for some targets. The block lists the slice's sources that are not 0,
// and reads only their columns. Each slice has its own row of `sums`.
template <int kTargets, int kSources, i64 kSumPitch, class T>
HEBBLY_INLINE void sum_active(unsigned block, T* sums, const T* matrix, const T* operand) {
  constexpr int kSlice = slice_sources(kTargets, kSources);
  constexpr unsigned kAcross = divide_up(kTargets, kSliceTargets);
  constexpr i64 kPitch = round_up(kTargets, kQuad);
  T* const values = in_shared<T>(0);
  int* const sources = reinterpret_cast<int*>(values + kSweepThreads);
  int* const counts = sources + kSweepThreads;

  const int source = int(block / kAcross * kSlice + threadIdx.x);
  const T value = threadIdx.x < kSlice && source < kSources ? operand[source] : 0;
  const unsigned votes = __ballot_sync(~0U, value != 0);
  if (threadIdx.x % kWarp == 0) counts[threadIdx.x / kWarp] = __popc(votes);
  __syncthreads();
  int position = __popc(votes & ((1U << threadIdx.x % kWarp) - 1));
  int active = 0;
  HEBBLY_UNROLL
  for (int warp = 0; warp < kSlice / kWarp; ++warp) {
    if (warp < int(threadIdx.x / kWarp)) position += counts[warp];
    active += counts[warp];
  }
  if (value != 0) {
    values[position] = value;
    sources[position] = source;
  }
  __syncthreads();

  const int target = int(block % kAcross * kSliceTargets + threadIdx.x * kQuad);
  if (target >= kTargets) return;
  T sum[kQuad] = {};
  HEBBLY_UNROLL_8
  for (int k = 0; k < active; ++k)
    add_scaled(sum, values[k], matrix + sources[k] * kPitch + target);
  store_pack<kQuad>(sums + block / kAcross * kSumPitch + target, sum);
}

// out = the sum of factors[k] * vector k, or of the vectors alone. Each warp takes some of them.
template <int kLength, i64 kPitch, class T>
HEBBLY_INLINE void sum_vectors(unsigned block, T* out, const T* vectors, int count,
                               const T* factors = nullptr) {
  constexpr int kWarps = kSweepThreads / kWarp;
  T* const parts = in_shared<T>(0);
  const int first = int(block * kSumTargets + threadIdx.x % kWarp * kQuad);
  T sum[kQuad] = {};
  HEBBLY_UNROLL_8
  for (int k = int(threadIdx.x / kWarp); k < (first < kLength ? count : 0); k += kWarps)
    add_scaled(sum, factors == nullptr ? 1 : factors[k], vectors + k * kPitch + first);
  store_pack<kQuad>(parts + threadIdx.x * kQuad, sum);
  __syncthreads();
  const int unit = int(block * kSumTargets + threadIdx.x);
  if (threadIdx.x < kSumTargets && unit < kLength)
    out[unit] = combine_in_order<Operator::add, kWarps, kSumTargets>(parts + threadIdx.x);
}

// out[k] = vector k . operand, by a warp or, if they are long, by the whole block.
template <int kLength, i64 kPitch, class T>
HEBBLY_INLINE void dot_vectors(unsigned block, T* out, const T* vectors, int count,
                               const T* operand) {
  constexpr int kLanes = kSweepThreads / dots_per_block(kLength);
  const int number = int(block * dots_per_block(kLength) + threadIdx.x / kLanes);
  if (int(block * dots_per_block(kLength)) >= count) return;
  T sum = 0;
  HEBBLY_UNROLL_8
  for (int unit = int(threadIdx.x % kLanes) * kQuad; unit < (number < count ? kLength : 0);
       unit += kLanes * kQuad) {
    T left[kQuad];
    T right[kQuad];
    load_pack<kQuad>(left, vectors + number * kPitch + unit);
    load_pack<kQuad>(right, operand + unit);
    HEBBLY_UNROLL
    for (int k = 0; k < kQuad; ++k) sum = op::multiply_add(left[k], right[k], sum);
  }
  if constexpr (kLanes == kWarp) {
    sum = across_lanes<Operator::add, 1, kWarp>(sum);
  } else {
    publish_total<Operator::add, SweepThreads>(in_shared<T>(0), sum);
    __syncthreads();
    sum = fetch_total<Operator::add, SweepThreads>(in_shared<T>(0));
  }
  if (threadIdx.x % kLanes == 0 && number < count) out[number] = sum;
}

template <int kUnits, class T>
HEBBLY_INLINE void clear_diagonal(unsigned block, T* matrix) {
  const int unit = int(block * kSweepThreads + threadIdx.x);
  if (unit < kUnits) matrix[unit * round_up(kUnits, kQuad) + unit] = 0;
}

}  // namespace hebbly::cuda
