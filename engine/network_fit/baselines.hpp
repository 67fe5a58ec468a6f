// The four simple forecasts with which a fitted network is compared.
#pragma once

#include "engine/network_fit/frames.hpp"

namespace hebbly::network_fit {

// Scores the mean, the last frame, a ridge VAR(1) and one autoregression for all units, on the
// windows that begin at `starts`.
std::vector<NetworkReport::Score> score_baselines(const ScaledRecording& data,
                                                  const std::vector<i64>& starts);

}  // namespace hebbly::network_fit
