// The grid of swept values, in which the table of conditions is one axis. The result's rows are
// ordered by condition, then by agent.
#pragma once

#include <vector>

#include "engine/model/model.hpp"

namespace hebbly {

class Conditions {
 public:
  Conditions(const CheckedModel& model, i64 agents_per_condition, bool is_independent = false);

  [[nodiscard]] i64 agents() const { return agents_; }
  [[nodiscard]] i64 get_agents_per_condition() const { return agents_per_condition_; }
  [[nodiscard]] i64 number(i64 row) const {
    return is_independent_ ? row : row % agents_per_condition_;
  }
  [[nodiscard]] double value(i64 row, size_t sweep) const {
    return model_->swept[sweep].values[choice(row, sweep)];
  }

  // Rows with the same variant have the same sizes, and so share a plan.
  [[nodiscard]] std::vector<size_t> variant(i64 row) const;
  [[nodiscard]] CheckedModel load_variant(i64 row) const;

 private:
  [[nodiscard]] size_t choice(i64 row, size_t sweep) const;
  [[nodiscard]] bool is_structural(size_t sweep) const {
    return model_->variables[model_->swept[sweep].variable].fixes_size;
  }

  const CheckedModel* model_;
  std::vector<i64> strides_;  // by sweep: the conditions from one of its values to the next
  // By sweep and value, for a parameter that fixes a size: the first index that has that value.
  std::vector<std::vector<size_t>> first_indices_;
  i64 agents_per_condition_;
  i64 agents_;
  bool is_independent_;
};

}  // namespace hebbly
