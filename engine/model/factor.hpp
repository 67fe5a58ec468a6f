// Factors a learning rule into the form decay(post) * W + the sum of f(post) * g(pre).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/model/algebra.hpp"

namespace hebbly {

// Every part is a scalar or a value per unit.
struct FactoredRule {
  struct Term {
    Expr post, pre;
  };
  bool keeps_weight = false;  // W itself is a term, and `decay` is what is added to 1
  Expr decay;
  std::vector<Term> terms;
};

constexpr int kMaxRuleTerms = 8;

std::optional<FactoredRule> factor_rule(const Expr& new_value, VariableId weight);

}  // namespace hebbly
