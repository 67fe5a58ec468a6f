// Measures of samples and of population activity.
#pragma once

#include <valarray>

#include "engine/io/result.hpp"

namespace hebbly {

using Series = std::valarray<double>;

inline Series series_of(const Array& array) { return {array.values.data(), array.values.size()}; }
// All that has this index on the first axis.
Series row_of(const Array& array, i64 row);

double mean(const Series& values);
double variance(const Series& values);  // with n - 1
double cosine_similarity(const Series& a, const Series& b);
double correlation(const Series& a, const Series& b);

// Of rates that are not negative: 0 if all are equal, and 1 if only one is not 0 (Vinje and Gallant
// 2000).
double sparseness(const Series& rates);

// The chance that a positive is greater than a negative, with ties as half.
double auroc(const Series& positives, const Series& negatives);

struct Interval {
  double low, high;
};
// The central 95% of the means of resamples. The same values always give the same interval.
Interval bootstrap_interval(const Series& values);

// Differential entropy in bits, from a histogram with bins of this width.
double entropy(const Series& values, double width);

// Of a square receptive field: 1 if all its power lies at one orientation, and 0 if it is even.
double orientation_selectivity(const Series& field);

struct Components {
  Series variances;  // of all components, largest first
  Series shares;     // of the variance
  Array scores;      // sample, component
  Array directions;  // component, unit
};
// `samples` has the axes sample and unit.
Components principal_components(const Array& samples, i64 count);

// The mean log-likelihood of probabilistic PCA (Tipping and Bishop 1999) within the span of
// `directions`, with the variances that suit the samples best.
double probabilistic_pca_likelihood(const Array& samples, const Array& directions);

}  // namespace hebbly
