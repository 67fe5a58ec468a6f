// Compares a run with the same run split in two by a saved state.
#pragma once

#include "tests/support/harness.hpp"

namespace hebbly::testing {

// The unbroken run, and the part before the phase "last", use the CPU with `first_schedule`. The
// rest uses `options`.
inline void expect_split_run_to_equal_unbroken(const CheckedModel& model, Schedule first_schedule,
                                               const RunSettings& options,
                                               std::initializer_list<const char*> records) {
  RunSettings first{
      {.agents = 2, .seed = 7, .precision = Precision::f64, .schedule = first_schedule}, {}};
  const Outcome unbroken = simulate(model, first);
  RunSettings second = fit_schedule(model, options);
  first.until = second.from = "last";
  first.save_state = second.load_state = scratch_file("state.h5");
  simulate(model, first);
  const Outcome continued = simulate(model, second);
  for (const char* record : records) {
    EXPECT_THAT(continued[record],
                ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-11), unbroken[record]))
        << record;
  }
}

}  // namespace hebbly::testing
