// Decides how an adjoint gets the value of a part of its statement: from the statement's target,
// by computing it again, or from a variable that the forward sweep assigns and the tape restores.
#pragma once

#include "engine/gradient/region.hpp"
#include "engine/gradient/statement_writer.hpp"

namespace hebbly::gradient {

class ValueSaver {
 public:
  ValueSaver(const Region& region, const Statement& statement, StatementWriter& writer);

  Expr read(const Expr& expr);
  [[nodiscard]] bool reads_result() const { return reads_result_; }
  // The assignments of the saved values, followed by the statement, which uses them where it can.
  [[nodiscard]] Statements get_forward_statements() const;

 private:
  Expr replace_saved(const Expr& expr);

  const Region& region_;
  const Statement& statement_;
  StatementWriter& writer_;
  bool result_is_target_;  // the target holds the statement's value, and no old value is needed
  bool reads_result_ = false;
  std::map<ExprKey, VariableId> saved_;
};

}  // namespace hebbly::gradient
