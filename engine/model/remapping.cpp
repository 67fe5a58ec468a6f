#include "engine/model/remapping.hpp"

#include <algorithm>

namespace hebbly {

// The table is transposed, since the CPU goes through a matrix column by column.
VariableId add_index_table(CheckedModel& model, const Shape& shape,
                           const std::function<i64(i64 row, i64 column)>& get_index) {
  Table table{shape.columns, shape.rows};
  table.values.reserve(shape.size());
  for (i64 column = 0; column < shape.columns; ++column) {
    for (i64 row = 0; row < shape.rows; ++row)
      table.values.push_back(double(get_index(row, column)));
  }
  return model.variables.add({.role = Variable::Role::table,
                              .shape = {Shape::Rank::synapses, table.rows, table.columns},
                              .is_f64 = true,
                              .data = std::make_shared<Table>(std::move(table))});
}

Expr remap(const CheckedModel& model, const Expr& array, VariableId table, const Shape& shape) {
  using Kind = Node::Kind;
  const Expr columns =
      make({.kind = Kind::index, .shape = Shape::of_units(shape.columns), .whole = true});
  const Expr index =
      make({.kind = Kind::gather,
            .shape = shape,
            .args = {shape.is_units() ? constant(0) : at_end(Kind::pre, columns, shape),
                     unit_index(shape)},
            .variable = table});
  const bool has_zeros = std::ranges::contains(model.variables[table].data->values, -1.0);
  const Expr copy =
      make({.kind = Kind::element,
            .shape = shape,
            .args = {array, constant(0), has_zeros ? apply(Operator::relu, {index}) : index},
            .variable = table});
  return has_zeros ? choose(index + constant(1), copy, constant(0)) : copy;
}

// Gathering each element's copies, unlike scattering, adds them in a fixed order.
Expr remap_transposed(CheckedModel& model, const Expr& array, VariableId table,
                      const Shape& shape) {
  const std::shared_ptr<const Table> indices = model.variables[table].data;
  std::vector<std::vector<i64>> copies(shape.size());
  size_t max_count = 1;
  for (i64 entry = 0; entry < std::ssize(indices->values); ++entry) {
    if (indices->values[entry] < 0) continue;
    std::vector<i64>& positions = copies[i64(indices->values[entry])];
    positions.push_back(entry % indices->columns * indices->rows + entry / indices->columns);
    max_count = std::max(max_count, positions.size());
  }
  const auto get_copy = [&](i64 element, i64 rank) {
    return rank < std::ssize(copies[element]) ? copies[element][rank] : -1;
  };
  // No remapping copies an element of a matrix twice.
  if (max_count == 1) {
    const VariableId inverse = add_index_table(model, shape, [&](i64 row, i64 column) {
      return get_copy(row * shape.columns + column, 0);
    });
    return remap(model, array, inverse, shape);
  }
  const Shape terms{Shape::Rank::synapses, shape.rows, i64(max_count)};
  return make({.kind = Node::Kind::row_sum,
               .shape = shape,
               .args = {remap(model, array, add_index_table(model, terms, get_copy), terms)},
               .domain = terms});
}

}  // namespace hebbly
