// Subscripts on several axes of a table.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/model/checker.hpp"

namespace hebbly {

// The table is read through a copy that has the last axis as its columns, and all others as rows.
Value Checker::slice_table(VariableId table, const Syntax& syntax) const {
  const Variable original = scope_->model.variables[table];
  const bool has_more_axes = original.data && !original.data->axes.empty();
  const std::vector<i64> axes = has_more_axes
                                    ? original.data->axes
                                    : std::vector{original.shape.rows, original.shape.columns};
  const size_t subscript_count = syntax.args.size() - 1;
  const bool is_matrix = per_synapse_ && subscript_count + 2 == axes.size();
  if (subscript_count > axes.size() || (subscript_count + 1 < axes.size() && !is_matrix)) {
    origin_.fail(fmt::format("the table {} is {}, and has {} subscripts", original.name,
                             fmt::join(axes, " x "), subscript_count),
                 "Leave no axis for a scalar, one for units, or two for a projection.");
  }
  const VariableId view = has_more_axes ? scope_->reshape_table(table, origin_) : table;

  Expr row = constant(0);
  Expr is_valid = constant(1);
  for (size_t axis = 0; axis < std::min(subscript_count, axes.size() - 1); ++axis) {
    const Expr index = fit(subscript(syntax.args[axis + 1], axes[axis]), {}, "a table's subscript");
    const Expr length = constant(double(axes[axis]));
    row = axis == 0 ? index : row * length + index;
    const Expr whole = apply(Operator::max, {apply(Operator::floor, {index}), constant(0)});
    is_valid = both(is_valid, both(equals(index, whole), apply(Operator::less, {index, length})));
  }
  if (is_matrix) {
    const Shape synapses = scope_->shape_of(*projection_, origin_);
    if (axes[subscript_count] != synapses.rows || axes.back() != synapses.columns) {
      origin_.fail(
          fmt::format("size mismatch: the table {} is {}, but {} is {} x {}", original.name,
                      fmt::join(axes, " x "), projection_->name, synapses.rows, synapses.columns),
          "Give the table's last two axes an entry per target and per source.");
    }
    const Expr length = constant(double(synapses.rows));
    const Expr rows =
        choose(is_valid, row, constant(-1)) * length + unit_index(Shape::of_units(synapses.rows));
    const Expr columns = unit_index(Shape::of_units(synapses.columns));
    return {make({.kind = Node::Kind::gather,
                  .shape = synapses,
                  .args = {at_end(Node::Kind::post, rows, synapses),
                           at_end(Node::Kind::pre, columns, synapses)},
                  .variable = view}),
            original.dimension};
  }
  if (subscript_count < axes.size() || axes.back() > 1) {
    const Expr values =
        table_row(view, scope_->model.variables[view], choose(is_valid, row, constant(-1)));
    if (subscript_count < axes.size()) return {values, original.dimension};
    const Expr column = subscript(syntax.args.back(), axes.back());
    return {make({.kind = Node::Kind::element, .shape = column->shape, .args = {values, column}}),
            original.dimension};
  }
  const Expr column = fit(subscript(syntax.args.back(), 1), {}, "a table's subscript");
  return {table_row(view, scope_->model.variables[view],
                    choose(both(is_valid, equals(column, constant(0))), row, constant(-1))),
          original.dimension};
}

}  // namespace hebbly
