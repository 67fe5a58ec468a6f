// Estimates how many synapses a random rule draws, by sampling pairs of units on the host.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

struct SynapseCount {
  double expected;
  double upper_bound;  // of the expected number in any one agent
};

// Sets `expected` and `capacity` of a random graph, which is expected to have at most `max_count`
// synapses whatever its agent has drawn.
void set_expected_count(SparseProjection& graph, const SynapseCount& count, double max_count);

// These return nothing if an expression reads what only a run can compute, such as a reduction.
// The result depends on the model alone, and not on the seed of a run.

// Each pair is connected with the probability `chance`, which is at most `max_chance`.
std::optional<SynapseCount> estimate_synapse_count(const CheckedModel& model, const Wiring& wiring,
                                                   const Expr& chance, double max_chance);

// For a distance rule, whose table has an upper bound of `chance` for each cell of the window. A
// null `chance` counts the candidates. The last two give each unit's cell.
std::optional<SynapseCount> estimate_nearby_count(const CheckedModel& model, const Wiring& wiring,
                                                  std::span<const double> table, const Expr& chance,
                                                  const Expr& source_cell, const Expr& target_cell);

}  // namespace hebbly
