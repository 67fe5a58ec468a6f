// Writes the code that sums a sparse projection's synapses into their targets. The sums are
// integers, so they do not depend on the order of the atomic additions: a count if all terms are
// equal, and otherwise fixed point, scaled by the largest magnitude that a first traversal finds.
#pragma once

#include "engine/backend/cuda/traversal.hpp"

namespace hebbly::cuda {

class RowSumEmitter {
 public:
  // `parallel_loop` has one element operation, which reduces rows into an accumulator.
  RowSumEmitter(CodeWriter& text, const Printer& printer, const ParallelLoop& parallel_loop,
                TraversalThreads threads);

  static bool has_equal_terms(const ParallelLoop& parallel_loop) {
    return parallel_loop.element_ops.front().value->shape.is_scalar();
  }

  void emit_counts() const;
  // Returns the name of the local variable that holds this thread's largest magnitude.
  [[nodiscard]] std::string emit_magnitude_scan() const;
  // `max_magnitude` is the code of the maximum over all threads. Returns the code of the value of
  // one fixed-point unit.
  [[nodiscard]] std::string emit_fixed_point_sums(const std::string& max_magnitude) const;

 private:
  void emit_visit(const std::string& statement) const;

  CodeWriter& text_;
  const Printer& printer_;
  const ParallelLoop& parallel_loop_;
  const ElementOp& element_op_;
  TraversalThreads threads_;
};

}  // namespace hebbly::cuda
