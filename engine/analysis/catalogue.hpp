// The measures that `measures()` lists. Each adds its values to the analysis.
#pragma once

#include "engine/analysis/aligned.hpp"
#include "engine/analysis/matrix.hpp"

namespace hebbly::catalogue {

using Function = void(const Aligned& trials, const AnalysisOptions& options, Analysis& out);

// of_units.cpp
Function average, responsive, selectivity, sparseness, difference;
// of_populations.cpp
Function correlation, dimensionality, similarity, stability, tsne, reactivations;
// of_decoders.cpp
Function decode, time, mbtdr;

// of_spikes.cpp
using SpikeFunction = void(const Recording& recording, const AnalysisOptions& options,
                           Analysis& out);
SpikeFunction spikes, psth, count_correlation, spectrum, factors;

// Adds the mean correlation between the rows of `by_unit`, and with `with_pairs` their matrix.
void add_mean_correlation(const std::string& name, const RowMatrix& by_unit, bool with_pairs,
                          Analysis& out);
Series bin_starts(const Aligned& trials);
// Ignores NaN.
double mean_of_present(const Series& values);

}  // namespace hebbly::catalogue
