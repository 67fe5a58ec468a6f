// Copies and inspects arrays in a GPU's memory, with no transfer of their values to the host.
#pragma once

#include "engine/backend/cuda/device.hpp"
#include "kernels/cuda/array_jobs.hpp"

namespace hebbly::cuda {

class ArrayKernels {
 public:
  // Compiles the kernels.
  explicit ArrayKernels(std::shared_ptr<Device> device);

  void copy(const ScaledCopy& job);
  void fill_with_nan(const StridedRows& row, i64 length);
  // Of `length` values, which must be at least 1.
  ArraySummary summarize(const StridedRows& row, i64 length);

 private:
  // Returns the number of blocks.
  unsigned launch(void* kernel, const ScaledCopy& job);

  std::shared_ptr<Device> device_;
  Module module_;
  void *copy_kernel_, *summary_kernel_;
  std::shared_ptr<char> job_, summaries_;
};

}  // namespace hebbly::cuda
