// The cost model that chooses, for each projection, between streaming and deferring.
#pragma once

#include <string>

#include "engine/plan/schedule_config.hpp"

namespace hebbly {

// What a device takes, in nanoseconds. Only their ratios matter.
struct Costs {
  // For each weight.
  double streamed_read, streamed_update;
  double read, fold;
  double multiply_add;  // in a matrix product
  // For each value of the vectors that wait.
  double vector;
  // For each step of a matrix that is deferred, or is multiplied ahead.
  double deferring, precomputing;
  i64 max_chunk_steps;
};

// `chunk_steps` is 0 for the cheapest. Also returns the schedule of each dense projection, with the
// reason.
std::pair<DeferralConfig, std::vector<ScheduleChoice>> choose_deferral(const Plan& plan,
                                                                       Schedule requested,
                                                                       i64 chunk_steps,
                                                                       const Costs& costs);

// Of the agent's own projections.
double weight_bytes(const Plan& plan);

}  // namespace hebbly
