// Tests which weights and currents of a fitted network the data support.
#pragma once

#include "engine/network_fit/fitted_network.hpp"

namespace hebbly::network_fit {

// The weights among some units, over the fits.
struct WeightSummary {
  Frames mean;
  Frames t_statistics;  // NaN on the diagonal, and for a weight that is the same in all fits
  double agreement;     // the mean correlation between two fits
};

WeightSummary summarize_weights(const FittedNetwork::State& network, const std::vector<i64>& units);

NetworkReport::Reliability assess_weights(const FittedNetwork::State& network,
                                          const ScaledRecording& data, const RunOptions& options);

// Fills `report.regions` and `report.currents`, and writes the mean currents over the fits into
// `path`, with the axes frame, source region and target region.
void assess_currents(const FittedNetwork::State& network, const ScaledRecording& data,
                     const std::vector<std::string>& regions, const RunOptions& options,
                     const std::filesystem::path& path, NetworkReport& report);

// Whether the shift test found that units predict each other.
bool has_coupling(const NetworkReport::Reliability& reliability);

}  // namespace hebbly::network_fit
