// What the host and the kernels of arrays.cuh must agree on.
#pragma once

#include "kernels/common/base.hpp"

namespace hebbly::cuda {

constexpr int kArrayThreads = 256;
constexpr int kMaxArrayBlocks = 1024;

// Rows of float or double in device memory, which lie `pitch` bytes apart.
struct StridedRows {
  char* start;
  i64 pitch;
  bool is_f64;
};

// Sets each value of `to` to `factor` times that of `from`.
struct ScaledCopy {
  StridedRows from, to;
  i64 row_count, row_length;
  double factor;
};

struct ArraySummary {
  double low, high;  // a value that is not finite makes `high` infinite
  u64 hash;          // of the values and their indices
};

HEBBLY_INLINE void merge_summary(ArraySummary& total, const ArraySummary& part) {
  if (part.low < total.low) total.low = part.low;
  if (part.high > total.high) total.high = part.high;
  total.hash += part.hash;
}

}  // namespace hebbly::cuda
