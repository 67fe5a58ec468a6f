// Lowers the reads and writes of slots to gathers and stores. See engine/model/slots.hpp.
#include "engine/model/slots.hpp"
#include "engine/plan/lowering.hpp"

namespace hebbly {

// A subscript that is out of range has raised its fault. It must still not reach outside the table.
Expr Lowering::get_first_row(VariableId table, const Expr& index, const Shape& shape) {
  const i64 rows_per_slot =
      count_slot_rows(plan_.variables[table], shape, plan_.sparse_projections);
  const i64 slot_count = plan_.variables[table].shape.rows / rows_per_slot;
  const Expr row = clamped(index, slot_count) * constant(double(rows_per_slot));
  return slot_count == 1 ? constant(0) : operand(row, Shape::of_units(1));
}

Expr Lowering::read_slot(const Expr& expr) {
  const Shape& shape = expr->shape;
  const VariableId table = expr->variable;
  const Expr row = get_first_row(table, expr->args[0], shape);
  if (shape.is_scalar()) return make_gather(table, row, constant(0), shape);
  if (shape.is_units()) return make_gather(table, row, unit_index(shape), shape);
  if (shape.is_sparse() && !plan_.sparse_projections[shape.graph].is_full())
    return make_gather(
        table, row, make({.kind = Node::Kind::number, .shape = shape, .transposed = true}), shape);
  const auto read_index = [&](Node::Kind end, i64 count, const Expr& first) {
    const Shape units = Shape::of_units(count);
    const Expr index = make({.kind = Node::Kind::index, .shape = units, .whole = true});
    return at_end_of(end, simplified(Operator::add, {first, index}), shape);
  };
  if (plan_.variables[table].is_transposed)
    return make_gather(table, read_index(Node::Kind::pre, shape.columns, row), unit_index(shape),
                       shape);
  return make_gather(table, read_index(Node::Kind::post, shape.rows, row),
                     read_index(Node::Kind::pre, shape.columns, constant(0)), shape);
}

void Lowering::write_slot(const Statement& statement) {
  const Shape& shape = statement.slot_shape.value();
  const VariableId table = statement.target;
  if (!statement.is_unchecked) {
    const Variable& variable = plan_.variables[table];
    const auto rows_per_slot = double(count_slot_rows(variable, shape, plan_.sparse_projections));
    check_subscripts(table_row(table, variable, statement.subscript * constant(rows_per_slot)),
                     statement.origin);
  }
  store(table, get_first_row(table, statement.subscript, shape), statement.value, shape, 0,
        shape.rows);
}

}  // namespace hebbly
