// What the blocks of a BlockPartition can do in one launch. They synchronise only between launches,
// so a value that one block sends to another needs a delay, and a launch can take as many steps as
// the minimum delay.
#pragma once

#include "engine/plan/schedule_config.hpp"

namespace hebbly::cuda {

// Whether each block can run its own part of `ops` without waiting for another.
bool is_block_local(const Plan& plan, const BlockPartition& partition, const Ops& ops);
// How many times one launch can repeat `ops`, which may be 0.
int count_steps_per_launch(const Plan& plan, const Ops& ops);

// The device type that gives each block its units of a population of `unit_count`.
std::string get_partitioned_layout(const BlockPartition& partition, i64 unit_count);

}  // namespace hebbly::cuda
