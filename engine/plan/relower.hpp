// What the passes that change a matrix's representation share.
#pragma once

#include "engine/plan/lowering.hpp"

namespace hebbly {

// Each function emits whatever replaces its argument.
struct Relowering {
  std::function<void(const ParallelLoop&, const ElementOp&)> rewrite_element_op;
  std::function<void(const Product&)> rewrite_product;
};

// Emits `ops` again into `code`, with one element operation in each loop.
void relower(Lowering& code, const Ops& ops, const Relowering& relowering);

// Emits one of the loop's element operations, in which `replace` has substituted the true values of
// the matrices for their stored ones.
void emit_with_true_weights(Lowering& code, const ParallelLoop& parallel_loop, ElementOp element_op,
                            const Replace& replace);

// Whether the update multiplies the weights by anything but 1.
bool has_decay(const Factors& update);

// A lazy scale is multiplied into the stored values when its magnitude, or its inverse's, exceeds
// this.
constexpr double kMaxMatrixScale = 0x1p16;

}  // namespace hebbly
