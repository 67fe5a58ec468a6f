#include "engine/backend/cuda/traversal.hpp"

#include <algorithm>
#include <bit>

#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {
namespace {

// How many of a row's synapses are read at once.
int reach_of(const SparseProjection& graph) {
  const double row = graph.expected / double(graph.shape.columns * graph.delay_count());
  return power_of_two_from(i64(std::min<double>(1.5 * row + 1, kWarp * kQuad)));
}

void emit_visits(CodeWriter& text, const std::string& call, const std::function<void()>& body) {
  text.line("{}, [&](const Synapse& synapse) {{", call);
  text.line("[[maybe_unused]] const int i = int(synapse.target), j = int(synapse.source);");
  body();
  text.line("}});");
}

}  // namespace

int lanes_of(const SparseProjection& graph) { return int(divide_up(reach_of(graph), kQuad)); }

void emit_traversal(CodeWriter& text, const Printer& printer, const ParallelLoop& parallel_loop,
                    const TraversalThreads& threads, const std::function<void()>& body) {
  const SparseProjection& graph = printer.plan.sparse_projections[parallel_loop.domain.graph];
  // Outside a step, reading ahead would cost more time in compiling than it saves.
  const int lane_count = printer.is_step           ? lanes_of(graph)
                         : reach_of(graph) > kQuad ? kWarp
                                                   : kQuad;
  const int reads_per_lane = printer.is_step ? reach_of(graph) / lane_count : 1;
  const auto print_lanes = [&] {
    return fmt::format("{{{}}}",
                       printer.print_number("lane_bits", "u32", std::countr_zero(u32(lane_count))));
  };
  const SparseTraversal& traversal = parallel_loop.traversal;
  const std::string view = threads.range + ", " + printer.graph_view(parallel_loop.domain.graph);
  if (traversal.kind == SparseTraversal::Kind::candidates) {
    const bool reads_graphs = graph.wiring.rule == Wiring::Rule::distance || graph.kept != kNoId;
    return emit_visits(text, fmt::format("each_candidate<{}>({}", reads_graphs, view), body);
  }
  const std::string where = fmt::format(
      "{}, {}", view,
      threads.span.empty()
          ? fmt::format("Span{{0, {}}}",
                        printer.print_number("targets", "u32", parallel_loop.domain.rows))
          : threads.span);
  const auto call = [&] {
    switch (traversal.kind) {
      case SparseTraversal::Kind::all:
        return fmt::format("each_listed<{}>({}, {}", reads_per_lane, print_lanes(), where);
      case SparseTraversal::Kind::from_sources:
        return fmt::format("each_from_sources<{}, {}>({}, {}, {}, u64({}), {}", reads_per_lane,
                           traversal.is_delayed, print_lanes(), where,
                           printer.event_list(traversal.events), printer.name(traversal.clock),
                           threads.first_thread);
      default:
        return fmt::format("each_to_targets({}, {}", where, printer.address_of(traversal.events));
    }
  };
  emit_visits(text, call(), body);
}

void emit_element_ops(CodeWriter& text, const Printer& printer, const ParallelLoop& parallel_loop,
                      const TraversalThreads& threads) {
  emit_traversal(text, printer, parallel_loop, threads, [&] {
    for (const ElementOp& element_op : parallel_loop.element_ops)
      printer.element_op(text, element_op, parallel_loop.domain, "true");
  });
}

void emit_source_reduction(CodeWriter& text, const Printer& printer,
                           const ParallelLoop& parallel_loop, const TraversalThreads& threads) {
  const ElementOp& reduction = parallel_loop.element_ops.front();
  emit_visits(text,
              fmt::format("reduce_sources<Operator::{}>({}, {}, {}", name_of(reduction.combiner),
                          threads.range, printer.graph_view(parallel_loop.domain.graph),
                          printer.address_of(reduction.accumulator)),
              [&] { text.line("return {};", printer.value(reduction.value, reduction.is_f64)); });
}

}  // namespace hebbly::cuda
