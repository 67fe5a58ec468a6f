#include "models/replay-priors/assemblies.hpp"

#include <algorithm>
#include <cmath>

namespace hebbly {
namespace {

constexpr i64 kCoherences = 7;
constexpr i64 kCountedCues = 500;

double first_over_others(const Series& values) {
  return values[0] * double(values.size() - 1) / (values.sum() - values[0]);
}

}  // namespace

Assemblies::Assemblies(const Experiment& experiment, i64 row) : experiment_(experiment), row_(row) {
  const Array evoked = experiment.of_agent("evoked", row);
  const Series rates = series_of(evoked);
  const Series shown = series_of(experiment.of_agent("evoked/shown", row));
  const auto units = size_t(evoked.shape.back());
  stimuli_ = size_t(shown.max()) + 1;
  std::vector<Series> signals(stimuli_, Series(2 * shown.size()));
  for (size_t trial = 0; trial < shown.size(); ++trial)
    signals[size_t(shown[trial])][2 * trial] = 1;
  for (size_t unit = 0; unit < units; ++unit) {
    const Series unit_rates = rates[std::slice(unit, 2 * shown.size(), units)];
    std::vector<double> fits(stimuli_);
    std::ranges::transform(signals, fits.begin(),
                           [&](const Series& signal) { return correlation(unit_rates, signal); });
    const auto best = std::ranges::max_element(fits);
    owners_.push_back(best - fits.begin());
    tuned_ += double(*best > 0.5) / double(units);
  }
}

Series Assemblies::totals(const Array& array, const std::function<bool(i64)>& is_chosen) const {
  Series sums(stimuli_);
  for (size_t k = 0; k < array.values.size(); ++k) {
    if (is_chosen(i64(k / owners_.size()))) sums[owners_[k % owners_.size()]] += array.values[k];
  }
  return sums;
}

double Assemblies::size_ratio() const {
  return first_over_others(
      totals({{}, {}, std::vector(owners_.size(), 1.0)}, [](i64 /*row*/) { return true; }));
}

double Assemblies::activity_ratio(i64 rest) const {
  return first_over_others(
      totals(experiment_.of_agent("replayed", row_), [&](i64 row) { return row == rest; }));
}

// The sum of the correlations of all pairs is the square of the sum of the normalised rates.
double Assemblies::coherence(i64 rest) const {
  const Array spontaneous = experiment_.of_agent("spontaneous", row_);
  const Series rates = series_of(spontaneous);
  const auto bins = size_t(spontaneous.shape[1]);
  std::vector<Series> sums(stimuli_, Series(bins));
  Series sizes(stimuli_);
  for (size_t unit = 0; unit < owners_.size(); ++unit) {
    Series unit_rates =
        rates[std::slice(rest * bins * owners_.size() + unit, bins, owners_.size())];
    unit_rates -= mean(unit_rates);
    const double length = std::sqrt((unit_rates * unit_rates).sum());
    if (length == 0) continue;
    sums[owners_[unit]] += unit_rates / length;
    sizes[owners_[unit]] += 1;
  }
  Series all(bins);
  double within = 0;
  for (const Series& sum : sums) {
    all += sum;
    within += (sum * sum).sum();
  }
  const double pairs_within = (sizes * sizes).sum();
  return (within - sizes.sum()) / (pairs_within - sizes.sum()) -
         ((all * all).sum() - within) / (std::pow(sizes.sum(), 2) - pairs_within);
}

double Assemblies::undecided_choice() const {
  const Series spikes = totals(experiment_.of_agent("chosen", row_),
                               [](i64 trial) { return trial % kCoherences == kCoherences / 2; });
  return spikes[0] / spikes.sum();
}

double Assemblies::cued_share(int cue) const {
  const std::vector<double> shown = experiment_.of_agent("cued/shown", row_).values;
  const Series spikes = totals(experiment_.of_agent("cued", row_), [&](i64 trial) {
    return trial >= std::ssize(shown) - kCountedCues && shown[trial] == cue;
  });
  return spikes[2] / (spikes[2] + spikes[3]);
}

}  // namespace hebbly
