// Subgroups: ranges of consecutive units, such as cells.v[0:800].
#include <fmt/format.h>

#include "engine/model/checker.hpp"
#include "engine/model/remapping.hpp"

namespace hebbly {

UnitRange Checker::read_range(const Syntax& slice, i64 size) const {
  // A negative index counts from the end, as in Python.
  const auto read_index = [&](const Syntax& syntax) {
    const Value value = check(syntax);
    require_dimension(value, {}, "the index of a unit");
    require_known_to_host(value.expr, false);
    const i64 index = whole_number(scope_->fix_value(value.expr), -size, size, origin_);
    return index < 0 ? index + size : index;
  };
  const i64 first = read_index(slice.args[1]);
  const i64 end = slice.args.size() > 2 ? read_index(slice.args[2]) : size;
  if (end <= first)
    origin_.fail(fmt::format("the subgroup [{}:{}] has no units", first, end),
                 "Give an end that is greater than the first index. The end is not included.");
  return {u32(first), u32(end - first)};
}

Value Checker::slice(const Syntax& syntax) const {
  const Value whole = per_unit().check(syntax.args[0]);
  if (!whole.expr->shape.is_units())
    origin_.fail(fmt::format("{} cannot be divided into subgroups", describe(whole.expr->shape)),
                 "Put the range on a value per unit, as in cells.v[0:800].");
  const UnitRange range = read_range(syntax, whole.expr->shape.rows);
  const Shape shape = Shape::of_units(range.count);
  const VariableId table = add_index_table(
      scope_->model, shape, [&](i64 unit, i64 /*column*/) { return range.first + unit; });
  return {.expr = remap(scope_->model, whole.expr, table, shape),
          .dimension = whole.dimension,
          .is_truth = whole.is_truth,
          .labels = whole.labels};
}

// The units outside the subgroup get 0.
Expr Checker::extend_subgroup(const Expr& value, UnitRange range, i64 size) const {
  Expr units = infer_shape(value, Shape::of_units(range.count));
  if (range.count == size || units->shape != Shape::of_units(range.count)) return units;
  const Shape shape = Shape::of_units(size);
  const VariableId table = add_index_table(scope_->model, shape, [&](i64 unit, i64 /*column*/) {
    return unit >= range.first && unit < range.first + range.count ? unit - range.first : -1;
  });
  return remap(scope_->model, units, table, shape);
}

Value Checker::check_operand(const Syntax& operand, const Projection* projection,
                             Node::Kind end) const {
  const Checker inner = per_unit();
  const bool is_source = end == Node::Kind::pre;
  if (projection == nullptr ||
      !(is_source ? projection->source_subgroup : projection->target_subgroup))
    return inner.check(operand);
  const i64 size = scope_->size_of(is_source ? projection->from : projection->to, origin_);
  const UnitRange range = scope_->get_unit_range(*projection, end, origin_);
  // The projection's own subgroup needs no copy, so an event remains one.
  if (operand.kind == Syntax::Kind::slice) {
    const Value whole = inner.check(operand.args[0]);
    if (whole.expr->shape == Shape::of_units(size)) {
      const UnitRange given = read_range(operand, size);
      if (given.first == range.first && given.count == range.count) return whole;
    }
  }
  Value value = inner.check(operand);
  if (value.expr->shape.is_units()) value.expr = extend_subgroup(value.expr, range, size);
  return value;
}

}  // namespace hebbly
