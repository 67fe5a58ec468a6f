// Chooses the ScheduleConfig of a lowered plan for a target. The choice depends on the model's
// statements and sizes, and never on its records or on timings.
#pragma once

#include "engine/compiler/target.hpp"

namespace hebbly {

struct ScheduleRequest {
  Schedule schedule = Schedule::automatic;
  // Feedback from the generated code of an earlier choice, which did not fit on the chip.
  int extra_shared_rows = 0;
  bool allows_resident = true;
  // Departures from the cost models, which `hebbly tune` times.
  bool allows_persistent = true;
  bool prefers_blas = false;         // for a chunk's products, and all but the smallest of a batch
  bool compiles_jointly = false;     // a persistent kernel's stages, even if that takes long
  bool allows_serial_blocks = true;  // so that one block runs a small network with batches
  // With fewer weights in a resident thread, their decay costs less than keeping a scale.
  i64 min_scaled_weights = 48;
  int resident_rank = 0;      // among the tilings that fit, from the cheapest
  i64 chunk_steps = 0;        // 0 for the cheapest
  int update_log_factor = 1;  // of the steps between two stores
};

// The default request, and then the alternatives to it that may be faster on a real device. Several
// may give the same config.
std::vector<ScheduleRequest> list_tuning_requests();

struct ScheduleDecision {
  ScheduleConfig config;
  std::vector<ScheduleChoice> choices;      // the schedule of each projection, with the reason
  Schedule schedule = Schedule::streaming;  // the most advanced one in use
};

// The part of the config that lowering needs, which does not depend on the plan.
SamplingConfig choose_sampling(const TargetInfo& target);

// If the resident kernel is requested and does not fit, the config has none.
ScheduleDecision choose_schedule(const Plan& plan, const TargetInfo& target,
                                 const ScheduleRequest& request);

}  // namespace hebbly
