// A row of the table from which a persistent kernel runs its stages.
#pragma once

#include "kernels/common/base.hpp"

namespace hebbly::cuda {

struct StageCall {
  int function, instance;
  u32 block_count;       // virtual ones
  u32 condition_offset;  // of a scalar without which the call and its barrier are skipped, or 0
  bool ends_in_barrier;
};

}  // namespace hebbly::cuda
