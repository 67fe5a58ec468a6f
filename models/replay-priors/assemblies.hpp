// Groups one agent's neurons into assemblies by preferred stimulus, and measures their activity.
#pragma once

#include "engine/study/experiment.hpp"

namespace hebbly {

class Assemblies {
 public:
  Assemblies(const Experiment& experiment, i64 row);

  // The share of neurons whose rate correlates with their stimulus by more than 0.5.
  [[nodiscard]] double tuned() const { return tuned_; }
  // Of assembly 0, over the mean of the others. `rest` is 1 after idle learning.
  [[nodiscard]] double size_ratio() const;
  [[nodiscard]] double activity_ratio(i64 rest = 0) const;
  // The mean correlation of spontaneous rates within assemblies, less that between them.
  [[nodiscard]] double coherence(i64 rest = 0) const;
  // Assembly 0's share of the spikes when the input favours neither stimulus.
  [[nodiscard]] double undecided_choice() const;
  // Assembly 2's share of the spikes of 2 and 3, in the last 500 trials that show this cue.
  [[nodiscard]] double cued_share(int cue) const;

 private:
  // By assembly, over the chosen rows of an array whose last axis is the neuron.
  [[nodiscard]] Series totals(const Array& array, const std::function<bool(i64)>& is_chosen) const;

  const Experiment& experiment_;
  i64 row_;
  size_t stimuli_ = 0;
  std::vector<size_t> owners_;
  double tuned_ = 0;
};

}  // namespace hebbly
