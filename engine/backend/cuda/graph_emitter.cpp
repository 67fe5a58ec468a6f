// The half of BlockEmitter that only a graph needs.
#include "engine/backend/cuda/block_emitter.hpp"
#include "engine/backend/cuda/row_sum_emitter.hpp"

namespace hebbly::cuda {

TraversalThreads BlockEmitter::get_traversal_threads(const ParallelLoop& parallel_loop) const {
  return {"Threads::get_range()",
          partition_ != nullptr ? get_thread_layout(parallel_loop.domain.rows) + "::span()" : "",
          i64{thread_group_.threads} * parallel_loop.domain.graph.index() /
              std::ssize(plan_.sparse_projections)};
}

void BlockEmitter::emit_graph(const ParallelLoop& parallel_loop) {
  prepare(access_of(Op(parallel_loop)), {});
  const ElementOp& first = parallel_loop.element_ops.front();
  if (first.kind == ElementOp::Kind::reduce_rows) return emit_row_sums(parallel_loop);
  const TraversalThreads threads = get_traversal_threads(parallel_loop);
  if (!first.is_reduction()) return emit_element_ops(text_, printer_, parallel_loop, threads);
  emit_source_reduction(text_, printer_, parallel_loop, threads);
  collect(first, printer_.address_of(first.accumulator) + "[i]");
}

void BlockEmitter::emit_row_sums(const ParallelLoop& parallel_loop) {
  const ElementOp& element_op = parallel_loop.element_ops.front();
  const RowSumEmitter emitter(text_, printer_, parallel_loop, get_traversal_threads(parallel_loop));
  const std::string sums = printer_.address_of(element_op.accumulator);
  const char* type = real(element_op.is_f64);
  if (RowSumEmitter::has_equal_terms(parallel_loop)) {
    const std::string term = "term_" + printer_.name(element_op.accumulator);
    text_.line("const {} {} = {};", type, term,
               printer_.value(element_op.value, element_op.is_f64));
    emitter.emit_counts();
    return collect(element_op, fmt::format("{} * {}({}[i])", term, type, sums));
  }
  const std::string magnitude = emitter.emit_magnitude_scan();
  const std::string buffer = reserve(element_op.is_f64, thread_group_.threads / kWarp);
  text_.line("publish_total<Operator::max, Threads>({}, {});", buffer, magnitude);
  pending_writes_.push_back(
      {element_op.accumulator,
       false,
       buffer,
       {fmt::format("{} = fetch_total<Operator::max, Threads>({});", magnitude, buffer)}});
  barrier();
  hazards_.merge(hazards_of(access_of(Op(parallel_loop))));
  const std::string unit = emitter.emit_fixed_point_sums(magnitude);
  collect(element_op, fmt::format("{}({} * double({}[i]))", type, unit, sums));
}

// After the next barrier, each unit takes its total, and row sums are cleared for the next time.
void BlockEmitter::collect(const ElementOp& element_op, const std::string& total) {
  const i64 units = size_of(element_op.target);
  const std::string each = get_thread_layout(units) + "::each([&](int slot, int i) { ";
  PendingSharedWrite pending_write{
      element_op.target,
      false,
      "",
      {fmt::format("{}{}[slot] {} {}; }});", each, printer_.name(element_op.target),
                   element_op.adds ? "+=" : "=", total)},
      element_op.accumulator};
  if (element_op.kind == ElementOp::Kind::reduce_rows) {
    const bool has_copies =
        resident_config_ != nullptr &&
        (resident_config_->tiling.lanes > 1 || resident_config_->by_column.contains(units));
    if (has_copies) pending_write.fetches.emplace_back(barrier_of(thread_group_.blocks));
    pending_write.fetches.push_back(
        fmt::format("{}{}[i] = 0; }});", each, printer_.address_of(element_op.accumulator)));
  }
  pending_writes_.push_back(std::move(pending_write));
  if (register_copies_.contains(element_op.target)) barrier();
  changed(element_op.target);
}

}  // namespace hebbly::cuda
