#include "engine/plan/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "engine/plan/print.hpp"

namespace hebbly {
namespace {

class RoutineVerifier {
 public:
  RoutineVerifier(const Plan& plan, const Routine& routine) : plan_(plan), routine_(routine) {}

  void verify(const Ops& ops) {
    for (const Op& op : ops) {
      for (const VariableId variable : access_of(op).touched()) {
        if (variable.index() < 0 || variable.index() >= std::ssize(plan_.variables))
          throw std::logic_error(fmt::format("routine \"{}\": variable id {} is out of range",
                                             routine_.name, variable));
      }
      op_ = &op;
      match(op, [&](const auto& alternative) { verify(alternative); });
    }
  }

 private:
  void require(bool condition, std::string_view invariant) const {
    if (condition) return;
    throw std::logic_error(fmt::format("routine \"{}\": {}, in\n{}", routine_.name, invariant,
                                       print_ops(plan_, {*op_})));
  }

  [[nodiscard]] const Shape& get_shape(VariableId variable) const {
    return plan_.variables[variable].shape;
  }

  void verify_read(VariableId variable) const {
    require(
        plan_.variables[variable].role != Variable::Role::temporary || assigned_.contains(variable),
        "a temporary is read before it is assigned");
  }

  void verify_scalar(VariableId variable) const {
    verify_read(variable);
    require(get_shape(variable).is_scalar(), "a condition, count or clock is not a scalar");
  }

  void verify(const Expr& expr, const Shape& domain) const {
    using enum Node::Kind;
    constexpr std::array kLowered{constant,     load,        index,   apply,     draw,
                                  pre,          post,        gather,  number,    cumsum,
                                  off_diagonal, delay_steps, pending, log_entry, log_event};
    require(std::ranges::contains(kLowered, expr->kind), "an expression is not element-wise");
    if (expr->variable != kNoId) verify_read(expr->variable);
    if (expr->kind == load && !get_shape(expr->variable).is_scalar()) {
      const Shape& shape = get_shape(expr->variable);
      require(shape.rank == domain.rank && shape.rows == domain.rows &&
                  shape.columns == domain.columns && shape.graph == domain.graph,
              "a load does not have the shape of its loop");
    }
    if (expr->kind == gather)
      require(plan_.variables[expr->variable].is_table(), "a gather does not read a table");
    if (expr->kind == pending) return verify_scalar(expr->args[0]->variable);
    if (expr->kind == pre || expr->kind == post) {
      require(domain.is_synapses() && !domain.is_sparse() && expr->args[0]->kind == load,
              "pre or post is not a load in a loop over a matrix");
      return verify(expr->args[0],
                    Shape::of_units(expr->kind == pre ? domain.columns : domain.rows));
    }
    for (const Expr& arg : expr->args) verify(arg, domain);
  }

  void verify(const ParallelLoop& parallel_loop) {
    using enum ElementOp::Kind;
    const Shape& domain = parallel_loop.domain;
    require(!parallel_loop.element_ops.empty(), "a parallel loop is empty");
    require(domain.is_sparse() || parallel_loop.traversal == SparseTraversal{},
            "a dense loop has a sparse traversal");
    if (parallel_loop.traversal.clock != kNoId) verify_scalar(parallel_loop.traversal.clock);
    std::set<VariableId> reduced;
    for (const ElementOp& element_op : parallel_loop.element_ops) {
      verify(element_op.value, domain);
      if (element_op.row) verify(element_op.row, {});
      for (const VariableId operand : access_of(element_op).reads)
        require(!reduced.contains(operand), "a reduction is read in the loop that computes it");
      if (element_op.kind == check) {
        require(element_op.site < std::ssize(plan_.sites), "a check has no fault site");
        continue;
      }
      const Shape& shape = get_shape(element_op.target);
      if (element_op.kind == assign) {
        require(shape.rank == domain.rank && shape.size() == domain.size(),
                "an assignment does not have the shape of its loop");
      } else if (element_op.is_reduction()) {
        require(shape == (element_op.kind == reduce        ? Shape{}
                          : element_op.kind == reduce_rows ? Shape::of_units(domain.rows)
                                                           : Shape::of_units(domain.columns)),
                "a reduction's target has the wrong shape");
        reduced.insert(element_op.target);
      } else {
        require(plan_.variables[element_op.target].is_table(), "a store does not write a table");
      }
      assigned_.insert(element_op.target);
    }
  }

  void verify(const Product& product) {
    require(!product.terms.empty() && (!product.transposed || product.terms.size() == 1),
            "a product has no term, or a transposed one has several");
    const bool is_f64 = plan_.variables[product.target].is_f64;
    for (const auto& [matrix, operand, negative, count] : product.terms) {
      verify_read(operand);
      require(plan_.variables[matrix].is_f64 == is_f64 && plan_.variables[operand].is_f64 == is_f64,
              "a product mixes precisions");
      if (count != kNoId) {
        verify_scalar(count);
        continue;
      }
      const auto [rows, columns] = product.transposed ? std::pair{operand, product.target}
                                                      : std::pair{product.target, operand};
      require(get_shape(rows).rows == get_shape(matrix).rows &&
                  get_shape(columns).rows == get_shape(matrix).columns,
              "a product's vectors do not match its matrix");
    }
    assigned_.insert(product.target);
  }

  void verify(const ChunkProduct& product) {
    for (const VariableId variable : access_of(Op(product)).reads) verify_read(variable);
    assigned_.insert(product.result());
  }

  void verify(const Scan& scan) const {
    require(plan_.variables[scan.table].is_table(), "a scan does not take a table");
  }

  void verify(const TargetLogStep& step) const {
    require(plan_.target_logs.contains(step.graph), "a graph has no target log");
  }

  void verify(const CsrBuildStep& step) const {
    require(std::ranges::includes(plan_.arrays_of(step.graph), step.arrays),
            "a build step names another graph's arrays");
  }

  void verify(const Branch& branch) {
    verify_scalar(branch.condition);
    verify(branch.then);
    verify(branch.otherwise);
  }

  void verify(const Loop& loop) {
    verify_scalar(loop.condition);
    require(access_of(loop.body).writes.contains(loop.condition),
            "a loop does not assign its condition");
    verify(loop.body);
  }

  const Plan& plan_;
  const Routine& routine_;
  const Op* op_ = nullptr;
  std::set<VariableId> assigned_;
};

}  // namespace

void verify_plan(const Plan& plan) {
  for (const Routine& routine : plan.routines) {
    for (const Ops* body : {&routine.body, &routine.unrolled}) {
      RoutineVerifier verifier(plan, routine);
      verifier.verify(routine.prologue);
      verifier.verify(*body);
    }
  }
}

}  // namespace hebbly
