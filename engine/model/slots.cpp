#include "engine/model/slots.hpp"

namespace hebbly {
namespace {

bool is_synapse_list(const Shape& shape, const IdVector<GraphId, SparseProjection>& graphs) {
  return shape.is_sparse() && !graphs[shape.graph].is_full();
}

}  // namespace

bool reads_float64(const CheckedModel& model, const Expr& expr) {
  if (expr->shape.is_scalar()) return false;
  return expr->whole || (expr->variable != kNoId && model.variables[expr->variable].is_f64) ||
         std::ranges::any_of(expr->args,
                             [&](const Expr& arg) { return reads_float64(model, arg); });
}

VariableId add_slot_table(CheckedModel& model, const Shape& shape, i64 slot_count, bool is_f64) {
  const i64 columns = is_synapse_list(shape, model.sparse_projections) ? 1
                      : shape.is_sparse()                              ? shape.columns
                                                                       : shape.rows;
  const VariableId table =
      model.variables.add({.role = Variable::Role::table,
                           .shape = {Shape::Rank::synapses, 1, columns},
                           .is_f64 = is_f64 || shape.is_scalar(),
                           .is_transposed = shape.is_synapses() && !shape.is_sparse()});
  resize_slot_table(model, table, shape, slot_count);
  return table;
}

void resize_slot_table(CheckedModel& model, VariableId table, const Shape& shape, i64 slot_count) {
  Variable& variable = model.variables[table];
  variable.shape.rows = slot_count * count_slot_rows(variable, shape, model.sparse_projections);
}

i64 count_slot_rows(const Variable& table, const Shape& shape,
                    const IdVector<GraphId, SparseProjection>& graphs) {
  return is_synapse_list(shape, graphs) ? std::max<i64>(graphs[shape.graph].capacity, 1)
                                        : shape.size() / table.shape.columns;
}

Expr read_slot(VariableId table, const Expr& index, const Shape& shape) {
  return make({.kind = Node::Kind::slot, .shape = shape, .args = {index}, .variable = table});
}

Statement write_slot(VariableId table, const Expr& index, const Shape& shape, const Expr& value) {
  return {.target = table,
          .subscript = index,
          .value = value,
          .slot_shape = shape,
          .is_unchecked = true};
}

Statements count_up(CheckedModel& model, const Expr& count,
                    const std::function<Statements(const Expr& index)>& get_body) {
  const VariableId index = model.variables.add({.role = Variable::Role::hidden});
  Statements body = get_body(load(index));
  body.push_back({.target = index, .value = load(index) + constant(1)});
  return {{.target = index, .value = constant(0)},
          {.kind = Statement::Kind::loop, .value = count, .body = std::move(body)}};
}

}  // namespace hebbly
