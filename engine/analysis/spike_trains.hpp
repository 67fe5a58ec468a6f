// A recording's spikes, cut into trials.
#pragma once

#include "engine/analysis/matrix.hpp"
#include "hebbly/analysis.hpp"

namespace hebbly {

class SpikeTrains {
 public:
  // A recording without trials becomes one trial, and `alignment.window` is then on its own clock.
  // Leaves out the trials whose window was not recorded, and adds a warning to `out`.
  SpikeTrains(const Recording& recording, const Alignment& alignment, Analysis& out);

  // The times of a unit's spikes in a trial's window, in ascending order.
  [[nodiscard]] std::span<const double> get_spikes(i64 unit, i64 trial) const;
  // How many whole bins of `width` seconds fit in the window. Fails if fewer than `min_count` do.
  [[nodiscard]] i64 count_bins(double width, i64 min_count) const;
  // Adds `weight` to counts[k * stride] for each spike in bin k, for k below `bin_count`.
  void add_counts(i64 unit, i64 trial, double width, i64 bin_count, double weight, double* counts,
                  i64 stride) const;

  // Spike counts, with a row for each unit. A sample is a trial or, if there are none, a bin.
  struct Counts {
    RowMatrix values;
    Classes classes;  // of the samples
  };
  [[nodiscard]] Counts count_samples(std::optional<double> bin, i64 min_samples) const;

  [[nodiscard]] i64 get_trial_count() const { return std::ssize(starts_); }
  [[nodiscard]] i64 get_unit_count() const { return std::ssize(trains_); }

  Window window{};
  Classes classes;  // of the trials
  std::vector<std::string> class_names{"all"};

 private:
  void choose_trials(const Recording& recording, const Alignment& alignment, Analysis& out);

  std::string file_;
  bool has_trials_;
  std::vector<std::vector<double>> trains_;
  std::vector<double> starts_;
};

}  // namespace hebbly
