// Compares a fitted network that noise drives with the recording.
#pragma once

#include "engine/network_fit/fitted_network.hpp"

namespace hebbly::network_fit {

// The root mean square of each unit's one-frame prediction error over the training frames, with a
// column for each fit. It is the noise that drives a free run.
Frames estimate_noise(const FittedNetwork::State& network, const ScaledRecording& data,
                      const RunOptions& options);

// The activity of `units` in a free run of each fit, after its initial transient.
std::vector<Frames> record_free_runs(const FittedNetwork::State& network,
                                     const std::vector<i64>& units, i64 frame_count,
                                     const RunOptions& options);

// `recorded` has the same units and number of frames as each free run, and `rate` is in Hz.
NetworkReport::FreeRun compare_free_runs(const std::vector<Frames>& free_runs,
                                         const Frames& recorded, double rate);

}  // namespace hebbly::network_fit
