#include "engine/backend/cuda/array_kernels.hpp"

#include <algorithm>
#include <cmath>

namespace hebbly::cuda {
namespace {

constexpr int kArraySharedBytes = kArrayThreads * sizeof(ArraySummary);
constexpr i64 kValuesPerArrayThread = 16;

}  // namespace

ArrayKernels::ArrayKernels(std::shared_ptr<Device> device)
    : device_(std::move(device)),
      module_(device_->compile("#include \"kernels/cuda/arrays.cuh\"\n")),
      copy_kernel_(module_.find_kernel("copy_scaled", kArraySharedBytes)),
      summary_kernel_(module_.find_kernel("summarize_values", kArraySharedBytes)),
      job_(device_->allocate(sizeof(ScaledCopy))),
      summaries_(device_->allocate(kMaxArrayBlocks * sizeof(ArraySummary))) {}

unsigned ArrayKernels::launch(void* kernel, const ScaledCopy& job) {
  const auto block_count = unsigned(std::clamp<i64>(
      divide_up(job.row_count * job.row_length, kArrayThreads * kValuesPerArrayThread), 1,
      kMaxArrayBlocks));
  device_->upload({job_.get(), sizeof job}, &job);
  device_->launch({kernel,
                   block_count,
                   kArrayThreads,
                   kArraySharedBytes,
                   {.shared = job_.get(), .count = i64{block_count} * kArrayThreads}});
  return block_count;
}

void ArrayKernels::copy(const ScaledCopy& job) { launch(copy_kernel_, job); }

void ArrayKernels::fill_with_nan(const StridedRows& row, i64 length) {
  copy({row, row, 1, length, NAN});
}

ArraySummary ArrayKernels::summarize(const StridedRows& row, i64 length) {
  std::vector<ArraySummary> by_block(
      launch(summary_kernel_, {row, {summaries_.get()}, 1, length, 1}));
  device_->download(by_block.data(), {summaries_.get(), i64(std::span(by_block).size_bytes())});
  ArraySummary total{HUGE_VAL, -HUGE_VAL, 0};
  for (const ArraySummary& part : by_block) merge_summary(total, part);
  return total;
}

}  // namespace hebbly::cuda
