#include "engine/analysis/catalogue.hpp"

#include <algorithm>

namespace hebbly {

Series catalogue::bin_starts(const Aligned& trials) {
  Series starts(trials.bins.size());
  std::ranges::transform(trials.bins, std::begin(starts), &Window::start);
  return starts;
}

double catalogue::mean_of_present(const Series& values) {
  return mean(values[std::abs(values) >= 0.0]);
}

const std::map<std::string, Measure>& measures() {
  static const std::map<std::string, Measure> all{
      {"average", {"Each class's mean over trials, for each bin and unit", catalogue::average}},
      {"responsive",
       {"The units that rise above their baseline, by Wilcoxon's test", catalogue::responsive}},
      {"selectivity",
       {"Each unit's auROC for each class against the rest", catalogue::selectivity}},
      {"sparseness",
       {"Over the population, and over each unit's trials", catalogue::sparseness, false}},
      {"difference", {"A permutation test of two classes' mean responses", catalogue::difference}},
      {"correlation",
       {"Signal and noise correlations between units", catalogue::correlation, false}},
      {"dimensionality",
       {"The participation ratio, and the variance of each component", catalogue::dimensionality,
        false}},
      {"similarity", {"The correlations between the classes' patterns", catalogue::similarity}},
      {"stability",
       {"The correlations between the patterns of different days", catalogue::stability}},
      {"tsne", {"A map of the trials in two dimensions", catalogue::tsne, false}},
      {"reactivations",
       {"Replays between trials, and Beumer's analyses of them", catalogue::reactivations}},
      {"decode", {"The cross-validated accuracy of a linear classifier", catalogue::decode}},
      {"time", {"How well a bin's activity tells its time in the trial", catalogue::time}},
      {"spikes",
       {"Each unit's rate, CV of its intervals and Fano factor", nullptr, false,
        catalogue::spikes}},
      {"psth",
       {"The firing rate over time, for each class and unit", nullptr, false, catalogue::psth}},
      {"count-correlation",
       {"The correlations between units' spike counts", nullptr, false,
        catalogue::count_correlation}},
      {"spectrum",
       {"The power spectrum of the population's firing rate", nullptr, false, catalogue::spectrum}},
      {"factors",
       {"Factor analysis of spike counts: shared variance and dimensionality", nullptr, false,
        catalogue::factors}},
      {"mbtdr", {"Model-based targeted dimensionality reduction", catalogue::mbtdr}}};
  return all;
}

}  // namespace hebbly
