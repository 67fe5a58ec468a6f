#include "engine/plan/unroll.hpp"

#include <algorithm>

#include "engine/model/algebra.hpp"

namespace hebbly {
namespace {

// Longer chains of arithmetic are better overlapped with those of the next units.
constexpr int kMaxUnrolledOperations = 12;

int operations_in(const ParallelLoop& parallel_loop) {
  int count = 0;
  for (const ElementOp& element_op : parallel_loop.element_ops)
    for_each_node(element_op.value, [&](const Node& node) { count += int(!node.args.empty()); });
  return count;
}

bool is_plain(const ElementOp& element_op) {
  return (element_op.kind == ElementOp::Kind::assign ||
          element_op.kind == ElementOp::Kind::check) &&
         !contains(element_op.value, Node::Kind::draw);
}

// There must be one parallel loop over units, and no scalar may depend on it.
bool can_unroll(const Ops& body) {
  std::vector<Access> of_units;
  Access of_scalars;
  for (const Op& op : body) {
    const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
    if (parallel_loop == nullptr || !std::ranges::all_of(parallel_loop->element_ops, is_plain))
      return false;
    if (parallel_loop->domain.is_scalar()) {
      of_scalars.add(op);
    } else if (parallel_loop->domain.is_units() &&
               operations_in(*parallel_loop) <= kMaxUnrolledOperations) {
      of_units.push_back(access_of(op));
    } else {
      return false;
    }
  }
  return of_units.size() == 1 && std::ranges::none_of(of_units[0].writes, [&](VariableId variable) {
           return of_scalars.reads.contains(variable);
         });
}

// The scalars of all steps come first, and leave a copy for the units of each step.
Ops unrolled_body(Plan& plan, const Ops& body) {
  const std::set<VariableId> changing = access_of(body).writes;
  ParallelLoop scalars;
  ParallelLoop units;
  for (int step_offset = 0; step_offset < plan.unrolled_steps; ++step_offset) {
    const auto now = [&](VariableId variable) {
      return variable == kStepVariable ? load(variable) + constant(step_offset) : load(variable);
    };
    std::map<VariableId, Expr> copies;
    const auto copy_of = [&](VariableId variable) {
      if (copies.contains(variable)) return copies.at(variable);
      const VariableId copy = plan.add_variable("", Variable::Role::hidden);
      scalars.element_ops.push_back({.target = copy, .value = now(variable), .is_f64 = true});
      return copies[variable] = load(copy);
    };
    for_each_element_op(body, [&](const ParallelLoop& parallel_loop, ElementOp element_op) {
      if (element_op.target == kStepVariable) return;
      const bool is_scalar = parallel_loop.domain.is_scalar();
      element_op.step_offset = step_offset;
      element_op.value = substitute(element_op.value, [&](const Expr& part) -> Expr {
        if (part->kind != Node::Kind::load || !part->shape.is_scalar() ||
            !changing.contains(part->variable))
          return nullptr;
        return is_scalar ? now(part->variable) : copy_of(part->variable);
      });
      if (!is_scalar) units.domain = parallel_loop.domain;
      (is_scalar ? scalars : units).element_ops.push_back(std::move(element_op));
    });
  }
  Ops unrolled{
      units, scalar_assignment(kStepVariable, load(kStepVariable) + constant(plan.unrolled_steps))};
  if (!scalars.element_ops.empty()) unrolled.insert(unrolled.begin(), scalars);
  return unrolled;
}

}  // namespace

void unroll_steps(Plan& plan, int step_count) {
  plan.unrolled_steps = step_count;
  for (Routine& routine : plan.routines) {
    if (routine.is_step && can_unroll(routine.body))
      routine.unrolled = unrolled_body(plan, routine.body);
  }
}

}  // namespace hebbly
