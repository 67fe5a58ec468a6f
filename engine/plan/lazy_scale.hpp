// A lazy decay: the weights are a scale times their stored values, so a decay of all of them only
// multiplies the scale, and an update is divided by it. Deferred matrices and event-driven rules
// both use one.
#pragma once

#include "engine/model/expr.hpp"

namespace hebbly {

class Lowering;
struct Plan;

class LazyScale {
 public:
  // `shape` is a scalar, or has a value per target. The scale must be folded into the stored values
  // when its magnitude leaves [1 / `limit`, `limit`].
  LazyScale(Plan& plan, const Shape& shape, bool is_f64, double limit);

  [[nodiscard]] Expr read() const { return load(rounded_, shape_); }  // in the weights' precision
  [[nodiscard]] Expr read_exact() const { return load(exact_, shape_); }
  void assign(Lowering& code, const Expr& value) const;

  // True if `value`, which is this scale or its next value, is outside the limit or is NaN.
  [[nodiscard]] Expr is_out_of_range(Lowering& code, const Expr& value) const;
  // The stored value that stands for `value` under `scale`.
  [[nodiscard]] static Expr unscale(const Expr& value, const Expr& scale);

 private:
  Shape shape_;
  double limit_;
  VariableId exact_;  // in float64, which keeps a small decay
  VariableId rounded_;
};

}  // namespace hebbly
