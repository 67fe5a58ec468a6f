#include "engine/compiler/target.hpp"

namespace hebbly {
namespace {

constexpr int kMinSlowFloat64Ratio = 8;

// Estimated from an H100's 3 TB/s and 45 TFLOP/s. A deferred read skips silent sources, so it costs
// less. A launch serves all agents, and each is charged its share in a wave of 256.
constexpr Costs kGpuCosts{.streamed_read = 1.4e-3,
                          .streamed_update = 0.4e-3,
                          .read = 1e-3,
                          .fold = 2.7e-3,
                          .multiply_add = 4.5e-5,
                          .vector = 1e-3,
                          .deferring = 10,
                          .precomputing = 10,
                          .max_chunk_steps = 128};

// Measured on one core with AVX-512. Weights that exceed a level of its cache take longer to read.
Costs get_cpu_costs(double weight_bytes) {
  const double read = weight_bytes < 40e3    ? 0.012
                      : weight_bytes < 800e3 ? 0.02
                      : weight_bytes < 12e6  ? 0.04
                                             : 0.1;
  const double rewrite = 0.02 + 1.3 * read;
  return {.streamed_read = read,
          .streamed_update = rewrite,
          .read = read,
          .fold = rewrite,
          .multiply_add = 0.009,
          .vector = 0.025,
          .deferring = 40,
          .precomputing = 10,
          .max_chunk_steps = 64};
}

}  // namespace

bool TargetInfo::has_slow_float64() const {
  return gpu && gpu->float64_slowdown >= kMinSlowFloat64Ratio;
}

Costs TargetInfo::get_costs(double weight_bytes) const {
  return gpu ? kGpuCosts : get_cpu_costs(weight_bytes);
}

}  // namespace hebbly
