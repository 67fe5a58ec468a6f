// Finds the scalars that only ever hold integers, such as counters and conditions. A resident
// kernel keeps them in integer registers, which gives the same values without float64 instructions.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly::cuda {

class IntegerScalars {
 public:
  IntegerScalars() = default;  // with none
  explicit IntegerScalars(const Plan& plan);

  [[nodiscard]] bool contains(VariableId variable) const { return variables_.contains(variable); }
  // Whether `expr` is a scalar operation that is exact on its arguments as 64-bit integers.
  [[nodiscard]] bool is_integer_operation(const Expr& expr) const;

 private:
  [[nodiscard]] bool has_integer_value(const Expr& expr) const;

  std::set<VariableId> variables_;
};

}  // namespace hebbly::cuda
