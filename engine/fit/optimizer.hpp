// Minimises a function of a model's parameters that is cheapest to evaluate at many points at once.
#pragma once

#include <cmath>

#include "engine/fit/modules/cmaes.hpp"
#include "hebbly/compiled_run.hpp"

namespace hebbly {

using Point = std::vector<double>;  // a value for each free parameter, in SI units

// The bounds of one free parameter, which map its values to the unit interval.
struct ParameterRange {
  std::string name, si_unit;
  std::string unit;   // in which the user wrote a bound
  double unit_value;  // of `unit`, in SI units
  double low, high;
  double initial;  // the model's own value, which may be out of bounds

  [[nodiscard]] bool is_logarithmic() const;
  [[nodiscard]] double get_value(double fraction) const;
  [[nodiscard]] double get_fraction(double value) const;
  // With six digits, in the user's unit.
  [[nodiscard]] Setting make_setting(double value) const;
};

// Throws a UserError if a bound is invalid, or a parameter fixes a size or the timeline.
std::vector<ParameterRange> read_ranges(const Source& source,
                                        const std::vector<FreeParameter>& free,
                                        const std::vector<Setting>& settings,
                                        const std::string& preset);
// A warning for each value that is at an end of its range.
std::vector<std::string> find_values_at_bounds(const std::vector<ParameterRange>& ranges,
                                               const Point& point);
// The points as a table of conditions.
std::vector<RunInputs::Column> make_columns(const std::vector<ParameterRange>& ranges,
                                            const std::vector<Point>& points);

// A candidate that ran for longer ranks first, and of equal ones that with the smaller loss.
struct Score {
  double loss = NAN;            // it ranks last if it is not finite
  double skipped_fraction = 0;  // of its agents' steps, because they stopped or failed
};

// CMA-ES, starting at the model's own values. A coordinate that leaves its range is reflected.
class Optimizer {
 public:
  static constexpr i64 kMinPopulation = 5;

  Optimizer(std::vector<ParameterRange> ranges, i64 population, u64 seed);

  // Returns the candidates of the next generation.
  [[nodiscard]] std::vector<Point> ask();
  // Takes the scores of the candidates that `ask` has returned last.
  void tell(const std::vector<Score>& scores);

  // The best candidate of all generations, and its score.
  [[nodiscard]] const Point& get_best() const { return best_; }
  [[nodiscard]] const Score& get_best_score() const { return best_score_; }

 private:
  std::vector<ParameterRange> ranges_;
  std::unique_ptr<EvolutionStrategy> strategy_;
  std::vector<Point> candidates_;
  Point best_;
  Score best_score_{NAN, HUGE_VAL};
};

}  // namespace hebbly
