// Helpers for writing the statements that compute derivatives.
#pragma once

#include <map>

#include "engine/model/algebra.hpp"
#include "engine/model/slots.hpp"

namespace hebbly::gradient {

// What one statement can assign: all of a variable, or one row or slot of a table.
struct Part {
  Shape shape;
  Expr index{};  // in a table

  [[nodiscard]] Expr read(VariableId variable) const;
  [[nodiscard]] Statement write(VariableId variable, const Expr& value) const;
};

// The part of its target that an assignment replaces. For one unit, it is the whole variable.
Part get_assigned_part(const CheckedModel& model, const Statement& statement);
// The new value of that part.
Expr get_assigned_value(const CheckedModel& model, const Statement& statement);

// Runs get_statement(part) on all of the variable, which for a table takes a loop over its rows.
Statements for_each_part(CheckedModel& model, VariableId variable,
                         const std::function<Statement(const Part&)>& get_statement);
Statements clear_variable(CheckedModel& model, VariableId variable);

// Collects the statements that belong to one statement of the model. None reports a fault.
class StatementWriter {
 public:
  StatementWriter(CheckedModel& checked_model, SourceLocation origin)
      : model(checked_model), origin_(std::move(origin)) {}

  void add(Statement statement);
  // A load of a new temporary of this shape.
  Expr materialize(const Expr& value, const Shape& shape);
  // The value as the operand of a product over a batch, which cannot broadcast a scalar.
  Expr broadcast(const Expr& value, const Shape& shape);
  // An expression that is cheap to evaluate several times. Its operands must not change meanwhile.
  Expr share(const Expr& value);

  CheckedModel& model;
  Statements statements;

 private:
  SourceLocation origin_;
  std::map<ExprKey, Expr> shared_;
};

// `value` where `mask` holds or is null, and otherwise 0.
Expr apply_mask(const Expr& mask, const Expr& value);
Expr sum_lines(Node::Kind kind, const Expr& value, const Shape& domain);
Expr multiply(const CheckedModel& model, VariableId matrix, bool is_transposed,
              const Expr& operand);

}  // namespace hebbly::gradient
