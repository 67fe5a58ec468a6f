#include "engine/gradient/statement_writer.hpp"

namespace hebbly::gradient {
namespace {

using Kind = Node::Kind;

// A matrix in memory costs more than so many operations on each element.
constexpr int kMaxRepeatedMatrixOperations = 8;
constexpr int kExpensiveOperation = kMaxRepeatedMatrixOperations + 1;

// The operations on each element, not counting those on scalars or on the ends of a synapse.
int count_operations(const Expr& expr, Shape::Rank rank) {
  using enum Operator;
  if (expr->shape.rank < rank || expr->args.empty() || expr->kind == Kind::pre ||
      expr->kind == Kind::post)
    return int(expr->kind == Kind::draw && expr->shape.rank == rank) * kExpensiveOperation;
  constexpr std::array kTranscendental{exp, log, sin, cos, tanh, sigmoid, softplus, exprel, power};
  int count = expr->kind != Kind::apply || std::ranges::contains(kTranscendental, expr->op)
                  ? kExpensiveOperation
                  : 1;
  for (const Expr& arg : expr->args) count += count_operations(arg, rank);
  return count;
}

}  // namespace

Expr Part::read(VariableId variable) const {
  return index ? read_slot(variable, index, shape) : load(variable, shape);
}

Statement Part::write(VariableId variable, const Expr& value) const {
  return index ? write_slot(variable, index, shape, value)
               : Statement{.target = variable, .value = value, .is_unchecked = true};
}

Part get_assigned_part(const CheckedModel& model, const Statement& statement) {
  const Variable& target = model.variables[statement.target];
  if (!target.is_table()) return {target.shape};
  return {statement.slot_shape.value_or(row_shape(target)), statement.subscript};
}

Expr get_assigned_value(const CheckedModel& model, const Statement& statement) {
  const Variable& target = model.variables[statement.target];
  if (target.is_table() || !statement.subscript) return statement.value;
  return choose(equals(unit_index(target.shape), statement.subscript), statement.value,
                load(statement.target, target.shape));
}

Statements for_each_part(CheckedModel& model, VariableId variable,
                         const std::function<Statement(const Part&)>& get_statement) {
  const Variable array = model.variables[variable];
  if (!array.is_table()) return {get_statement({array.shape})};
  return count_up(model, constant(double(array.shape.rows)), [&](const Expr& row) {
    return Statements{get_statement({row_shape(array), row})};
  });
}

Statements clear_variable(CheckedModel& model, VariableId variable) {
  return for_each_part(model, variable,
                       [&](const Part& part) { return part.write(variable, constant(0)); });
}

void StatementWriter::add(Statement statement) {
  statement.origin = origin_;
  statement.is_unchecked = true;
  statements.push_back(std::move(statement));
}

Expr StatementWriter::materialize(const Expr& value, const Shape& shape) {
  const VariableId temporary = model.variables.add(
      {.role = Variable::Role::temporary, .shape = shape, .is_f64 = reads_float64(model, value)});
  add({.target = temporary, .value = value});
  return load(temporary, shape);
}

Expr StatementWriter::broadcast(const Expr& value, const Shape& shape) {
  return value->shape == shape ? value : materialize(value, shape);
}

Expr StatementWriter::share(const Expr& value) {
  const Shape& shape = value->shape;
  if (count_operations(value, shape.rank) <=
      (shape.is_synapses() ? kMaxRepeatedMatrixOperations : 0))
    return value;
  if (const Ends ends = ends_of(value); ends == Ends::pre || ends == Ends::post)
    return at_end(ends == Ends::pre ? Kind::pre : Kind::post, share(strip_end(value)), shape);
  Expr& known = shared_[{value}];
  if (!known) known = materialize(value, shape);
  return known;
}

Expr apply_mask(const Expr& mask, const Expr& value) {
  return mask ? simplified(Operator::select, {mask, value, constant(0)}) : value;
}

Expr sum_lines(Node::Kind kind, const Expr& value, const Shape& domain) {
  return make({.kind = kind,
               .shape = Shape::of_units(kind == Kind::row_sum ? domain.rows : domain.columns),
               .args = {value},
               .domain = domain});
}

Expr multiply(const CheckedModel& model, VariableId matrix, bool is_transposed,
              const Expr& operand) {
  const Shape& weights = model.variables[matrix].shape;
  const i64 rows = is_transposed ? weights.columns : weights.rows;
  return make({.kind = Kind::product,
               .shape = operand->shape.is_synapses()
                            ? Shape{Shape::Rank::synapses, rows, operand->shape.columns}
                            : Shape::of_units(rows),
               .args = {operand},
               .variable = matrix,
               .transposed = is_transposed});
}

}  // namespace hebbly::gradient
