// Maximum-likelihood factor analysis, which models a covariance as L L' + a diagonal matrix.
#pragma once

#include "engine/analysis/matrix.hpp"

namespace hebbly {

constexpr i64 kFactorFolds = 5;

struct FactorModel {
  RowMatrix
      loadings;  // L, by unit and factor; its columns are orthogonal, and the longest is first
  Eigen::VectorXd private_variances;
  double log_likelihood;  // per sample
};

// `samples` has a row for each unit, whose mean is 0 and whose variance is not.
FactorModel fit_factors(const RowMatrix& samples, i64 factor_count);

// Adds factors, from none, until the cross-validated likelihood has not risen for two more, and
// returns the best count. Each fold is a block of consecutive samples.
i64 choose_factor_count(const RowMatrix& samples, i64 max_count);

}  // namespace hebbly
