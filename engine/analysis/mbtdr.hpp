// Model-based targeted dimensionality reduction (Aoi and Pillow 2018), as in Price's thesis. A
// unit's activity in a trial is its baseline plus, for each covariate, that covariate times a few
// time courses which all units share, each with the unit's own weight.
#pragma once

#include "engine/analysis/trials.hpp"

namespace hebbly {

struct DesignedTrials {
  Array activity;    // trial, bin, unit; NaN throughout a trial in which a unit was not recorded
  Array covariates;  // trial, covariate
};

struct Mbtdr {
  Indices owners;             // each component's covariate
  Array courses;              // component, bin
  Array weights;              // component, unit: their means, given the data
  Series baselines, noises;   // the second is a variance
  double log_likelihood = 0;  // with the weights, whose prior is standard normal, integrated out
  double aic = 0;

  [[nodiscard]] Array predict(const Series& covariates) const;  // bin, unit
};

// With the greatest marginal likelihood at these ranks, one for each covariate.
Mbtdr fit_mbtdr(const DesignedTrials& data, const Indices& ranks);
// Adds 1 to whichever rank lowers the AIC most, for as long as any does.
// The trials are fetched a few at a time.
Mbtdr search_mbtdr(i64 trials, const std::function<DesignedTrials(const Indices&)>& fetch);

struct Explained {
  double pooled;
  Series by_unit;
};
Explained explained_variance(const Mbtdr& model, const DesignedTrials& data);
// Each trial's share of bins whose likeliest time, given its covariates, is right to within one
// bin.
Series decode_time(const Mbtdr& model, const DesignedTrials& data);
// For each trial, the likeliest row of `candidates`, which are sets of covariates.
Indices decode_covariates(const Mbtdr& model, const Array& activity, const Array& candidates);

}  // namespace hebbly
