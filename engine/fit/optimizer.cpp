#include "engine/fit/optimizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "engine/backend/module.hpp"
#include "engine/model/model.hpp"
#include "kernels/common/random.hpp"

namespace hebbly {
namespace {

constexpr i64 kMaxFreeParameters = 200;
constexpr double kMinLogRatio = 20;  // a range as wide as this is searched by its logarithm
constexpr double kFirstStep = 0.25;  // of each range

ParameterRange make_range(const CheckedModel& model, const SweptParameter& swept,
                          const CheckedModel& initial) {
  const SourceLocation origin{
      model.file, "--free",
      fmt::format("{}={}:{}", swept.given.name, swept.given.values[0], swept.given.values[1])};
  const Variable& variable = model.variables[swept.variable];
  if (variable.fixes_size || variable.fixes_time)
    origin.fail(fmt::format("parameter {} fixes a size or the timeline", variable.name),
                "Free only those that all candidates can differ in.");
  if (!(swept.values[0] < swept.values[1]))
    origin.fail("the range is empty", "Write NAME=LOW:HIGH.");
  // A bound that is not a number with a unit, such as "2 * pi", is reported in SI units.
  const size_t end = swept.values[1] != 0 ? 1 : 0;
  const std::string& text = swept.given.values[end];
  double number = 0;
  const std::string unit = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const bool is_plain = number != 0 && unit.find_first_of("+-*/(^") == std::string::npos;
  return {swept.given.name,
          variable.dimension.symbol(),
          is_plain ? unit : " SI",
          is_plain ? swept.values[end] / number : 1,
          swept.values[0],
          swept.values[1],
          initial.variables[swept.variable].value};
}

std::pair<double, double> get_sort_key(const Score& score) {
  return {score.skipped_fraction, std::isfinite(score.loss) ? score.loss : HUGE_VAL};
}

}  // namespace

bool ParameterRange::is_logarithmic() const { return low > 0 && high >= kMinLogRatio * low; }

double ParameterRange::get_value(double fraction) const {
  return std::clamp(
      is_logarithmic() ? low * std::pow(high / low, fraction) : std::lerp(low, high, fraction), low,
      high);
}

double ParameterRange::get_fraction(double value) const {
  value = std::clamp(value, low, high);
  return is_logarithmic() ? std::log(value / low) / std::log(high / low)
                          : (value - low) / (high - low);
}

Setting ParameterRange::make_setting(double value) const {
  return {name, fmt::format("{:.6g}{}", value / unit_value, unit)};
}

std::vector<ParameterRange> read_ranges(const Source& source,
                                        const std::vector<FreeParameter>& free,
                                        const std::vector<Setting>& settings,
                                        const std::string& preset) {
  const Model initial = load_model(source, settings, {}, preset);
  whole_number(double(free.size()), 1, kMaxFreeParameters,
               {initial.get_name(), "the number of --free parameters", ""});
  std::vector<Sweep> bounds;
  std::vector<Setting> fixed = settings;
  for (const FreeParameter& parameter : free) {
    bounds.push_back({parameter.name, {parameter.low, parameter.high}});
    std::erase_if(fixed, [&](const Setting& setting) { return setting.name == parameter.name; });
  }
  const Model bounded = load_model(source, fixed, bounds, preset);
  std::vector<ParameterRange> ranges;
  ranges.reserve(free.size());
  for (const SweptParameter& swept : bounded.get_checked().swept)
    ranges.push_back(make_range(bounded.get_checked(), swept, initial.get_checked()));
  return ranges;
}

std::vector<std::string> find_values_at_bounds(const std::vector<ParameterRange>& ranges,
                                               const Point& point) {
  std::vector<std::string> warnings;
  for (const auto [range, value] : std::views::zip(ranges, point)) {
    if (std::abs(range.get_fraction(value) - 0.5) > 0.499)
      warnings.push_back(range.name + " is at an end of its range");
  }
  return warnings;
}

std::vector<RunInputs::Column> make_columns(const std::vector<ParameterRange>& ranges,
                                            const std::vector<Point>& points) {
  std::vector<RunInputs::Column> columns(ranges.size());
  for (size_t k = 0; k < ranges.size(); ++k) {
    columns[k].name = ranges[k].name;
    for (const Point& point : points) columns[k].values.push_back(point[k]);
  }
  return columns;
}

Optimizer::Optimizer(std::vector<ParameterRange> ranges, i64 population, u64 seed)
    : ranges_(std::move(ranges)), candidates_(population, Point(ranges_.size())) {
  std::vector<double> start;
  start.reserve(ranges_.size());
  for (const ParameterRange& range : ranges_) start.push_back(range.get_fraction(range.initial));
  const auto make = reinterpret_cast<decltype(&hebbly_make_cmaes)>(
      load_from_module("cmaes", "hebbly_make_cmaes"));
  strategy_.reset(make(start, kFirstStep, unsigned(population), unsigned(combine(seed, 0))));
}

std::vector<Point> Optimizer::ask() {
  std::vector<double> coordinates(candidates_.size() * ranges_.size());
  strategy_->ask(coordinates);
  for (auto coordinate = coordinates.begin(); Point& candidate : candidates_) {
    for (size_t k = 0; k < ranges_.size(); ++k, ++coordinate) {
      // Long after convergence the step can underflow, and the best point is then repeated.
      candidate[k] = std::isfinite(*coordinate)
                         ? ranges_[k].get_value(std::abs(std::remainder(*coordinate, 2)))
                         : best_.at(k);
    }
  }
  return candidates_;
}

void Optimizer::tell(const std::vector<Score>& scores) {
  std::vector<size_t> order(candidates_.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](size_t k) { return get_sort_key(scores.at(k)); });
  std::vector<double> ranks(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = double(rank);
  strategy_->tell(ranks);
  if (get_sort_key(scores[order.front()]) >= get_sort_key(best_score_)) return;
  best_ = candidates_[order.front()];
  best_score_ = scores[order.front()];
}

}  // namespace hebbly
