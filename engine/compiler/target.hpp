// The constants of a device that the choice of a schedule depends on.
#pragma once

#include <optional>

#include "engine/backend/cuda/device.hpp"
#include "engine/plan/deferral_cost.hpp"

namespace hebbly {

struct TargetInfo {
  std::optional<cuda::Limits> gpu;  // none for a CPU

  [[nodiscard]] bool has_slow_float64() const;
  // For an agent with `weight_bytes` of its own dense weights.
  [[nodiscard]] Costs get_costs(double weight_bytes) const;
};

}  // namespace hebbly
