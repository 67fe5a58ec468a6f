#include "engine/plan/relower.hpp"

namespace hebbly {

void relower(Lowering& code, const Ops& ops, const Relowering& relowering) {
  for (const Op& op : ops) {
    match(
        op,
        [&](const ParallelLoop& parallel_loop) {
          for (const ElementOp& element_op : parallel_loop.element_ops)
            relowering.rewrite_element_op(parallel_loop, element_op);
        },
        [&](const Product& product) { relowering.rewrite_product(product); },
        [&](const Branch& branch) {
          code.branch(
              load(branch.condition), [&] { relower(code, branch.then, relowering); },
              [&] { relower(code, branch.otherwise, relowering); });
        },
        [&](const Loop& loop) {
          code.loop(loop.condition, loop.trip_count, [&] { relower(code, loop.body, relowering); });
        },
        [&](const auto& /*other*/) { code.emit(op); });
  }
}

void emit_with_true_weights(Lowering& code, const ParallelLoop& parallel_loop, ElementOp element_op,
                            const Replace& replace) {
  element_op.value = substitute(element_op.value, [&](const Expr& expr) {
    return expr->kind == Node::Kind::load ? replace(expr) : nullptr;
  });
  code.emit(ParallelLoop{parallel_loop.domain, {std::move(element_op)}, parallel_loop.traversal});
}

bool has_decay(const Factors& update) {
  return !is_constant(update.keep, 1) || !is_constant(update.change, 0);
}

}  // namespace hebbly
