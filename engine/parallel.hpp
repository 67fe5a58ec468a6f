// A parallel loop that propagates exceptions.
#pragma once

#include <atomic>
#include <exception>

#include "kernels/common/base.hpp"

namespace hebbly {

// Calls work(k) for each k below `count`, on all cores if `is_worthwhile`. If calls throw, rethrows
// the exception of the lowest k.
template <class Work>
void in_parallel(i64 count, [[maybe_unused]] bool is_worthwhile, const Work& work) {
  std::exception_ptr error;
  std::atomic<i64> first_failed = count;
#pragma omp parallel for schedule(dynamic) if (is_worthwhile && count > 1)
  for (i64 k = 0; k < count; ++k) {
    try {
      if (k < first_failed) work(k);
    } catch (...) {
#pragma omp critical
      if (k < first_failed) {
        first_failed = k;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace hebbly
