// Kernels on the arrays that a user keeps in device memory. They are a module of their own.
//
// Arguments::shared points to a ScaledCopy, and Arguments::count is the number of threads.
#pragma once

#include "kernels/cuda/agent.cuh"
#include "kernels/cuda/array_jobs.hpp"

namespace hebbly::cuda {

HEBBLY_INLINE double read_value(const StridedRows& rows, i64 row, i64 column) {
  const char* start = rows.start + row * rows.pitch;
  return rows.is_f64 ? reinterpret_cast<const double*>(start)[column]
                     : reinterpret_cast<const float*>(start)[column];
}

HEBBLY_INLINE i64 get_grid_thread() { return i64{blockIdx.x} * kArrayThreads + threadIdx.x; }

// NOLINTBEGIN(misc-definitions-in-headers): the module's source only includes this file
extern "C" __global__ void copy_scaled(const Arguments arguments) {
  const ScaledCopy job = *reinterpret_cast<const ScaledCopy*>(arguments.shared);
  for (i64 index = get_grid_thread(); index < job.row_count * job.row_length;
       index += arguments.count) {
    const i64 row = index / job.row_length;
    const i64 column = index % job.row_length;
    const double value = job.factor * read_value(job.from, row, column);
    char* start = job.to.start + row * job.to.pitch;
    if (job.to.is_f64) {
      reinterpret_cast<double*>(start)[column] = value;
    } else {
      reinterpret_cast<float*>(start)[column] = float(value);
    }
  }
}

// Writes an ArraySummary of the first row of `from` for each block to `to`.
extern "C" __global__ void summarize_values(const Arguments arguments) {
  const ScaledCopy job = *reinterpret_cast<const ScaledCopy*>(arguments.shared);
  const double infinity = __uint_as_float(0x7F800000U);
  ArraySummary summary{infinity, -infinity, 0};
  for (i64 index = get_grid_thread(); index < job.row_length; index += arguments.count) {
    const double value = job.factor * read_value(job.from, 0, index);
    merge_summary(summary, {value, value > -infinity ? value : infinity,
                            combine(u64(index), u64(__double_as_longlong(value)))});
  }
  auto* by_thread = in_shared<ArraySummary>(0);
  by_thread[threadIdx.x] = summary;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int thread = 1; thread < kArrayThreads; ++thread) merge_summary(summary, by_thread[thread]);
  reinterpret_cast<ArraySummary*>(job.to.start)[blockIdx.x] = summary;
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace hebbly::cuda
