#include "engine/plan/lazy_scale.hpp"

#include "engine/plan/lowering.hpp"

namespace hebbly {

LazyScale::LazyScale(Plan& plan, const Shape& shape, bool is_f64, double limit)
    : shape_(shape),
      limit_(limit),
      exact_(plan.add_variable("", Variable::Role::hidden, shape, true)),
      rounded_(is_f64 || shape.is_scalar() ? exact_
                                           : plan.add_variable("", Variable::Role::hidden, shape)) {
}

void LazyScale::assign(Lowering& code, const Expr& value) const {
  code.assign(exact_, value);
  if (rounded_ != exact_) code.assign(rounded_, read_exact());
}

Expr LazyScale::is_out_of_range(Lowering& code, const Expr& value) const {
  const Expr magnitude =
      load(code.materialize_temporary(apply(Operator::abs, {value}), shape_), shape_);
  const Expr clipped = apply(Operator::clip, {magnitude, constant(1 / limit_), constant(limit_)});
  const Expr differs = apply(Operator::not_equal, {magnitude, clipped});
  return shape_.is_scalar() ? differs : reduce(Reduction::sum, {differs}, shape_);
}

Expr LazyScale::unscale(const Expr& value, const Expr& scale) {
  return scale->shape.is_scalar() ? value * (constant(1) / scale) : value / scale;
}

}  // namespace hebbly
