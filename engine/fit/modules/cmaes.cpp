#include "engine/fit/modules/cmaes.hpp"

#include <pagmo/algorithms/cmaes.hpp>
#include <pagmo/population.hpp>

#include <algorithm>

namespace hebbly {
namespace {

// The part of the caller's arrays that pagmo's calls of `fitness` have not reached yet.
struct Exchange {
  std::span<double> points;
  std::span<const double> losses;
};

struct ExchangeProblem {
  [[nodiscard]] pagmo::vector_double fitness(const pagmo::vector_double& point) const {
    if (!exchange->points.empty()) {
      std::ranges::copy(point, exchange->points.begin());
      exchange->points = exchange->points.subspan(point.size());
    }
    if (exchange->losses.empty()) return {0};
    return {std::exchange(exchange->losses, exchange->losses.subspan(1)).front()};
  }
  // The width of these bounds is the scale of the first step, and they are not enforced.
  [[nodiscard]] std::pair<pagmo::vector_double, pagmo::vector_double> get_bounds() const {
    return {pagmo::vector_double(dimension, 0), pagmo::vector_double(dimension, 1)};
  }

  size_t dimension = 1;
  Exchange* exchange = nullptr;
};

// pagmo evaluates one point at a time. A generation's points depend only on the algorithm's state,
// so `ask` gets them from a copy, and `tell` takes the original through the same generation.
class PagmoCmaes final : public EvolutionStrategy {
 public:
  PagmoCmaes(std::span<const double> start, double step, unsigned population, unsigned seed)
      : algorithm_(1, -1, -1, -1, -1, step, 0, 0, true, false, seed),
        population_(ExchangeProblem{start.size(), &exchange_}, 0, seed) {
    for (unsigned k = 0; k < population; ++k)
      population_.push_back({start.begin(), start.end()}, {0});
  }

  void ask(std::span<double> points) override {
    exchange_ = {points, {}};
    std::ignore = pagmo::cmaes(algorithm_).evolve(population_);
  }

  void tell(std::span<const double> losses) override {
    exchange_ = {{}, losses};
    population_ = algorithm_.evolve(std::move(population_));
  }

 private:
  Exchange exchange_;
  pagmo::cmaes algorithm_;
  pagmo::population population_;
};

}  // namespace
}  // namespace hebbly

hebbly::EvolutionStrategy* hebbly_make_cmaes(std::span<const double> start, double step,
                                             unsigned population, unsigned seed) {
  return new hebbly::PagmoCmaes(start, step, population, seed);
}
