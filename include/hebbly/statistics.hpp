// Measures of samples and of population activity, and statistical tests.
#pragma once

#include <valarray>

#include "base.hpp"

namespace hebbly {

using Series = std::valarray<double>;

inline Series series_of(const Array& array) { return {array.values.data(), array.values.size()}; }
// The values at index `row` of the first axis, flattened.
HEBBLY_API Series row_of(const Array& array, i64 row);

HEBBLY_API double mean(const Series& values);
HEBBLY_API double variance(const Series& values);  // the sample variance, divided by n - 1
HEBBLY_API double cosine_similarity(const Series& a, const Series& b);
HEBBLY_API double correlation(const Series& a, const Series& b);

// The sparseness of non-negative rates: 0 if all are equal, and 1 if only one is not 0 (Vinje and
// Gallant 2000).
HEBBLY_API double sparseness(const Series& rates);

// The area under the ROC curve: the probability that a positive is greater than a negative. A tie
// counts as a half.
HEBBLY_API double auroc(const Series& positives, const Series& negatives);

struct Interval {
  double low, high;
};
// The 95% percentile bootstrap interval of the mean. The same values always give the same interval.
HEBBLY_API Interval bootstrap_interval(const Series& values);

// Differential entropy in bits, from a histogram with bins of `width`.
HEBBLY_API double entropy(const Series& values, double width);

// For a square receptive field: 1 if all its spectral power lies at one orientation, and 0 if the
// power is uniform over orientations.
HEBBLY_API double orientation_selectivity(const Series& field);

struct Components {
  Series variances;  // of all components, largest first
  Series shares;     // each component's fraction of the total variance
  Array scores;      // sample, component
  Array directions;  // component, unit
};
// Returns the first `count` components. `samples` has the axes sample and unit.
HEBBLY_API Components principal_components(const Array& samples, i64 count);

// The mean log-likelihood of probabilistic PCA (Tipping and Bishop 1999) within the span of
// `directions`, with the maximum-likelihood variances.
HEBBLY_API double probabilistic_pca_likelihood(const Array& samples, const Array& directions);

// Non-parametric tests. The same values always give the same p.

// Ranks start at 1, and tied values get their mean rank.
HEBBLY_API Series ranks_of(const Series& values);
HEBBLY_API double rank_correlation(const Series& a, const Series& b);

// The two-sided p of the difference of the means. It is at least 1 / (permutations + 1).
HEBBLY_API double permutation_test(const Series& a, const Series& b, i64 permutations = 10'000);

// The two-sided p of Wilcoxon's signed-rank test, which leaves out zeros. It is exact for up to 50
// differences with no ties, and otherwise from the normal distribution.
HEBBLY_API double signed_rank_test(const Series& differences);

}  // namespace hebbly
