// Seeded random models. They are smooth and contract, so that rounding errors do not grow.
#pragma once

#include <string>

namespace hebbly::testing {

// The sections of a model, for model_of. Seed 0 has 37 x 101 synapses.
std::string random_model(unsigned seed, int steps);
// Every rule factors, and phases of many lengths cut the chunks short.
std::string random_factoring_model(unsigned seed);
// These add events, sparse projections, delays, equations, batches, nested phases, `until`, `set`
// and every kind of record. The top-level phases are "block" and "last".
std::string random_whole_model(unsigned seed);

// The same model within a phase that has a gradient in `mode`. The parameter "shift" moves input
// number "probe" along a fixed direction, in which the record "derivative" is that of "loss".
std::string random_gradient_model(unsigned seed, const std::string& mode);

// Sheets, positions, distance rules, subgroups and kernels. With a `gradient_mode`, the parameters
// and records are as for random_gradient_model. Without one, a projection is rewired. The top-level
// phases are "first" and "last".
std::string random_spatial_model(unsigned seed, const std::string& gradient_mode = "");

// HEBBLY_RANDOM_MODELS asks for a longer search.
unsigned random_model_count(unsigned usual);

}  // namespace hebbly::testing
