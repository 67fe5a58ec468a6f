// Tests that assume no distribution. The same values always give the same p.
#pragma once

#include "engine/analysis/measures.hpp"

namespace hebbly {

// From 1, with ties at their mean.
Series ranks_of(const Series& values);
double rank_correlation(const Series& a, const Series& b);

// The two-sided p of the difference of the means. It is at least 1 / (permutations + 1).
double permutation_test(const Series& a, const Series& b, i64 permutations = 10'000);

// The two-sided p of Wilcoxon's signed-rank test, which leaves out zeros. It is exact for up to 50
// differences with no ties, and otherwise from the normal distribution.
double signed_rank_test(const Series& differences);

}  // namespace hebbly
