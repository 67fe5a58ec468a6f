// How an agent's memory begins, and how the host tells a device what to run.
#pragma once

#include "kernels/common/base.hpp"

namespace hebbly {

constexpr u64 kNoFault = ~0ULL;
constexpr int kFaultSiteBits = 20;

struct AgentHeader {
  u64 key;         // of this agent's draws
  u64 shared_key;  // of the draws that all agents share
  u64 fault;       // the smallest fault_code so far
};

// The first scalar is the step, in float64.
constexpr int kStepOffset = sizeof(AgentHeader);

// Ordered by time and then by site, so that the smallest code is the first fault. Statements
// between steps come before the step with the same number.
constexpr u64 fault_code(u64 step, bool inside_step, int site) {
  return (2 * step + (inside_step ? 1 : 0)) << kFaultSiteBits | u64(site);
}

constexpr int kSetScalar = -1;
constexpr int kNoSample = 1;  // no record with a longer interval than a step takes a sample

// Runs `routine` `value` times or, if the routine is kSetScalar, sets a scalar of every agent.
struct Command {
  int routine;
  int offset;  // of the scalar; for steps, kNoSample or 0
  double value;
};

}  // namespace hebbly
