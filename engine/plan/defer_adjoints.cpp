#include "engine/plan/defer_adjoints.hpp"

#include "engine/plan/pending.hpp"

namespace hebbly {
namespace {

constexpr i64 kPendingAdjointTerms = 128;

bool adds_outer_products(const ElementOp& element_op) {
  return element_op.factors && is_constant(element_op.factors->keep, 1) &&
         is_constant(element_op.factors->change, 0) && !element_op.factors->low;
}

// The adjoint matrices that `ops` only add outer products to.
std::set<VariableId> find_accumulated_adjoints(const Plan& plan, const Ops& ops) {
  std::set<VariableId> accumulated;
  Access other;
  for_each_op(ops, [&](const Op& op) {
    if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
      for (const ElementOp& element_op : parallel_loop->element_ops) {
        if (adds_outer_products(element_op) && plan.variables[element_op.target].is_adjoint)
          accumulated.insert(element_op.target);
        else
          other.add(element_op);
      }
    } else if (!std::holds_alternative<Branch>(op) && !std::holds_alternative<Loop>(op)) {
      other.add(op);
    }
  });
  const std::set<VariableId> touched = other.touched();
  std::erase_if(accumulated, [&](VariableId matrix) { return touched.contains(matrix); });
  return accumulated;
}

class PendingAdjoint {
 public:
  PendingAdjoint(Plan& plan, VariableId matrix)
      : plan_(plan),
        matrix_(matrix),
        shape_(plan.variables[matrix].shape),
        posts_(add_vector_table(plan, kPendingAdjointTerms, shape_.rows,
                                plan.variables[matrix].is_f64)),
        pres_(add_vector_table(plan, kPendingAdjointTerms, shape_.columns,
                               plan.variables[matrix].is_f64)),
        count_(plan.add_variable("", Variable::Role::hidden)) {}

  void append(Lowering& code, const Factors::Term& term) const {
    store_vector(code, posts_, count_, plan_.read(term.post), shape_.rows);
    store_vector(code, pres_, count_, plan_.read(term.pre), shape_.columns);
    code.assign(count_, load(count_) + constant(1));
    apply_if(code, equals(load(count_), constant(kPendingAdjointTerms)));
  }

  void apply_remaining(Lowering& code) const { apply_if(code, load(count_)); }

 private:
  void apply_if(Lowering& code, const Expr& condition) const {
    code.branch(condition, [&] {
      code.emit(ChunkProduct{ChunkProduct::Kind::accumulate_outer, matrix_, posts_, pres_, count_});
      code.assign(count_, constant(0));
    });
  }

  Plan& plan_;
  VariableId matrix_;
  Shape shape_;
  VariableId posts_, pres_, count_;
};

// Replaces `temporary = outer(a, b)` and `adjoint += temporary` by one product that adds in place.
// A GPU cannot do that within a loop, because cuBLAS also computes for the agents that have left
// it.
void accumulate_batches_in_place(Plan& plan, const Routine& routine, Ops& ops) {
  const auto count_readers = [&](VariableId temporary) {
    int count = 0;
    for_each_element_op(routine.body, [&](const ParallelLoop&, const ElementOp& element_op) {
      count += int(access_of(element_op).reads.contains(temporary));
    });
    return count;
  };
  std::map<VariableId, ChunkProduct*> outers;  // by result, since the last other operation
  Access earlier;                              // since then
  for (Op& op : ops) {
    if (auto* product = std::get_if<ChunkProduct>(&op)) {
      if (product->kind == ChunkProduct::Kind::outer) outers[product->matrix] = product;
      earlier.add(op);
      continue;
    }
    if (auto* branch = std::get_if<Branch>(&op)) {
      accumulate_batches_in_place(plan, routine, branch->then);
      accumulate_batches_in_place(plan, routine, branch->otherwise);
    } else if (auto* loop = std::get_if<Loop>(&op)) {
      accumulate_batches_in_place(plan, routine, loop->body);
    } else if (auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
      std::erase_if(parallel_loop->element_ops, [&](const ElementOp& element_op) {
        const VariableId adjoint = element_op.target;
        const bool is_first_access = !earlier.touched().contains(adjoint);
        earlier.add(element_op);
        if (element_op.kind != ElementOp::Kind::assign || !plan.variables[adjoint].is_adjoint ||
            !is_first_access || !is_operator(element_op.value, Operator::add))
          return false;
        const Node& total = *element_op.value->args[0];
        const Node& term = *element_op.value->args[1];
        if (total.kind != Node::Kind::load || total.variable != adjoint ||
            term.kind != Node::Kind::load || !outers.contains(term.variable) ||
            plan.variables[term.variable].is_f64 != plan.variables[adjoint].is_f64 ||
            count_readers(term.variable) != 1)
          return false;
        outers[term.variable]->kind = ChunkProduct::Kind::accumulate_outer;
        outers[term.variable]->matrix = adjoint;
        plan.in_batches.insert(adjoint);
        return true;
      });
    }
    outers.clear();
    earlier = {};
  }
}

// `pending` has the matrices that an enclosing loop defers.
Ops defer_adjoints_in(Plan& plan, Ops ops, const std::map<VariableId, PendingAdjoint>& pending) {
  Lowering code(plan, false, constant(0));
  for (Op& op : ops) {
    std::vector<PendingAdjoint> added;
    if (auto* branch = std::get_if<Branch>(&op)) {
      branch->then = defer_adjoints_in(plan, std::move(branch->then), pending);
      branch->otherwise = defer_adjoints_in(plan, std::move(branch->otherwise), pending);
    } else if (auto* loop = std::get_if<Loop>(&op)) {
      std::map inner = pending;
      for (const VariableId matrix : find_accumulated_adjoints(plan, loop->body)) {
        if (const auto [entry, is_new] = inner.try_emplace(matrix, plan, matrix); is_new)
          added.push_back(entry->second);
      }
      loop->body = defer_adjoints_in(plan, std::move(loop->body), inner);
    } else if (auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
      std::erase_if(parallel_loop->element_ops, [&](const ElementOp& element_op) {
        if (!pending.contains(element_op.target)) return false;
        for (const Factors::Term& term : element_op.factors.value().terms)
          pending.at(element_op.target).append(code, term);
        return true;
      });
      if (parallel_loop->element_ops.empty()) continue;
    }
    code.emit(std::move(op));
    for (const PendingAdjoint& adjoint : added) adjoint.apply_remaining(code);
  }
  return code.finish();
}

}  // namespace

void defer_adjoints(Plan& plan) {
  for (Routine& routine : plan.routines) {
    if (routine.is_step) continue;
    // The second pass also removes the loops that the first has emptied.
    const Routine original = routine;
    accumulate_batches_in_place(plan, original, routine.body);
    routine.body = defer_adjoints_in(plan, std::move(routine.body), {});
  }
}

}  // namespace hebbly
