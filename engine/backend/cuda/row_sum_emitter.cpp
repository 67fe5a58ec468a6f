#include "engine/backend/cuda/row_sum_emitter.hpp"

#include <bit>

namespace hebbly::cuda {
namespace {

// The bits that a sum over one target's synapses may need beyond those of its largest term.
int get_headroom_bits(const SparseProjection& projection) {
  const Wiring& wiring = projection.wiring;
  if (projection.is_rewirable) return std::bit_width(u64(projection.capacity));
  return std::bit_width(u64(wiring.rule == Wiring::Rule::in_degree ? wiring.count
                            : projection.repeats_pairs()           ? projection.capacity
                                                                   : wiring.sources));
}

}  // namespace

RowSumEmitter::RowSumEmitter(CodeWriter& text, const Printer& printer,
                             const ParallelLoop& parallel_loop, TraversalThreads threads)
    : text_(text),
      printer_(printer),
      parallel_loop_(parallel_loop),
      element_op_(parallel_loop.element_ops.front()),
      threads_(std::move(threads)) {}

void RowSumEmitter::emit_visit(const std::string& statement) const {
  emit_traversal(text_, printer_, parallel_loop_, threads_, [&] { text_.line("{}", statement); });
}

void RowSumEmitter::emit_counts() const {
  emit_visit(fmt::format("count_up({} + i);", printer_.address_of(element_op_.accumulator)));
}

std::string RowSumEmitter::emit_magnitude_scan() const {
  std::string magnitude = "magnitude_" + printer_.name(element_op_.accumulator);
  text_.line("{} {} = 0;", real(element_op_.is_f64), magnitude);
  emit_visit(fmt::format("{0} = op::max({0}, op::abs({1}));", magnitude,
                         printer_.value(element_op_.value, element_op_.is_f64)));
  return magnitude;
}

std::string RowSumEmitter::emit_fixed_point_sums(const std::string& max_magnitude) const {
  const std::string format = "fixed_point_" + printer_.name(element_op_.accumulator);
  const int headroom =
      get_headroom_bits(printer_.plan.sparse_projections[parallel_loop_.domain.graph]);
  text_.line("const FixedPoint {}({}, {});", format,
             printer_.print_number("headroom", "int", headroom), max_magnitude);
  emit_visit(fmt::format("{}.add({} + i, {});", format,
                         printer_.address_of(element_op_.accumulator),
                         printer_.value(element_op_.value, element_op_.is_f64)));
  return format + ".unit";
}

}  // namespace hebbly::cuda
