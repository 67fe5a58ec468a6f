// The interface of the module that holds pagmo's CMA-ES (Hansen and Ostermeier 2001).
#pragma once

#include <span>

namespace hebbly {

// Points are in row-major order, with a row for each candidate of a generation.
class EvolutionStrategy {
 public:
  EvolutionStrategy() = default;
  EvolutionStrategy(const EvolutionStrategy&) = delete;
  EvolutionStrategy& operator=(const EvolutionStrategy&) = delete;
  virtual ~EvolutionStrategy() = default;

  // Writes the next generation's points. They have no bounds.
  virtual void ask(std::span<double> points) = 0;
  // Takes a loss for each of those points. Only their order matters.
  virtual void tell(std::span<const double> losses) = 0;
};

}  // namespace hebbly

// `start` is the first mean, and `step` the first standard deviation. `population` is at least 5.
// The caller owns the result.
extern "C" hebbly::EvolutionStrategy* hebbly_make_cmaes(std::span<const double> start, double step,
                                                        unsigned population, unsigned seed);
