#include "engine/backend/cuda/sparse_job.hpp"

#include <algorithm>
#include <cmath>

#include "engine/backend/cuda/row_sum_emitter.hpp"
#include "engine/plan/lowering.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {
namespace {

constexpr i64 kMinPartitionedDelay = 3;
constexpr i64 kMaxBlocksPerJob = 1024;
constexpr double kSynapsesPerThread = 16;  // in a job that visits them all

ElementOp make_clearing(VariableId table, i64 count) {
  return {.kind = ElementOp::Kind::store,
          .target = table,
          .value = constant(0),
          .row = constant(0),
          .count = count};
}

SparseWork split_build_step(const Plan& plan, const CsrBuildStep& step) {
  using enum SparseJob::Kind;
  const ParallelLoop graph{plan.sparse_projections[step.graph].shape, {}, {.arrays = step.arrays}};
  if (step.kind == CsrBuildStep::Kind::sum_rows) return {{{scan_row_counts, graph}}};
  if (step.kind == CsrBuildStep::Kind::sort_rows) return {{{sort_rows, graph}}};
  if (step.kind == CsrBuildStep::Kind::clear_offsets) return {{{clear_offsets, graph}}};
  return {{{count_incoming, graph}, {scan_incoming_counts, graph}, {insert_incoming, graph}}};
}

SparseWork split_row_sum(Plan& plan, const ParallelLoop& parallel_loop) {
  const ElementOp& row_sum = parallel_loop.element_ops.front();
  const Shape units = plan.variables[row_sum.target].shape;
  SparseJob sums{SparseJob::Kind::sum_targets, parallel_loop};
  SparseWork work;
  Expr unit = row_sum.value;
  const bool is_fixed_point = !RowSumEmitter::has_equal_terms(parallel_loop);
  if (is_fixed_point) {
    sums.magnitude = plan.add_integer_table(1, 1, 8);
    sums.unit = plan.add_variable("", Variable::Role::table, {Shape::Rank::synapses, 1, 1}, true);
    unit = make_gather(sums.unit, constant(0), constant(0), {});
    work.jobs.push_back({SparseJob::Kind::scan_magnitude, parallel_loop, sums.magnitude});
    work.collection.emplace_back(ParallelLoop{{}, {make_clearing(sums.magnitude, 1)}});
  }
  work.jobs.push_back(sums);
  const Expr total = unit * make_gather(row_sum.accumulator, unit_index(units), constant(0), units);
  work.collection.emplace_back(
      ParallelLoop{units,
                   {{.target = row_sum.target,
                     .value = row_sum.adds ? plan.read(row_sum.target) + total : total,
                     .is_f64 = row_sum.is_f64 || is_fixed_point},
                    make_clearing(row_sum.accumulator, units.rows)}});
  return work;
}

}  // namespace

bool is_propagated_by_job(const Plan& plan, const ParallelLoop& parallel_loop) {
  return parallel_loop.domain.is_sparse() &&
         parallel_loop.element_ops.front().kind == ElementOp::Kind::reduce_rows &&
         !(parallel_loop.traversal.is_delayed &&
           plan.sparse_projections[parallel_loop.domain.graph].min_delay_steps >=
               kMinPartitionedDelay);
}

SparseWork split_into_jobs(Plan& plan, const Op& op) {
  if (const auto* step = std::get_if<CsrBuildStep>(&op)) return split_build_step(plan, *step);
  const auto& parallel_loop = std::get<ParallelLoop>(op);
  const ElementOp& first = parallel_loop.element_ops.front();
  if (first.kind == ElementOp::Kind::reduce_rows) return split_row_sum(plan, parallel_loop);
  if (!first.is_reduction()) return {{{SparseJob::Kind::visit, parallel_loop}}};
  const Shape units = plan.variables[first.target].shape;
  const Expr total = make_gather(first.accumulator, unit_index(units), constant(0), units);
  return {
      {{SparseJob::Kind::reduce_sources, parallel_loop}},
      {ParallelLoop{units, {{.target = first.target, .value = total, .is_f64 = first.is_f64}}}}};
}

Access SparseJob::get_access() const {
  ParallelLoop accessed = parallel_loop;
  for (ElementOp& element_op : accessed.element_ops) {
    if (element_op.is_reduction()) element_op.target = element_op.accumulator;
  }
  Access access = access_of(Op(accessed));
  if (kind >= Kind::scan_row_counts) access.writes = access.reads;
  if (kind == Kind::scan_magnitude) access.writes = {magnitude};
  if (unit != kNoId) {
    access.reads.insert(magnitude);
    access.writes.insert(unit);
  }
  return access;
}

i64 SparseJob::count_blocks(const Plan& plan) const {
  if (kind == Kind::scan_row_counts || kind == Kind::scan_incoming_counts) return 1;
  const SparseProjection& graph = plan.sparse_projections[parallel_loop.domain.graph];
  const auto sources = double(graph.shape.columns);
  const auto delay_count = double(graph.delay_count());
  const double thread_count =
      parallel_loop.traversal.kind == SparseTraversal::Kind::from_sources
          ? std::ceil(kUsualActivity * sources + 1) * delay_count * lanes_of(graph)
          : (graph.expected + sources * delay_count) / kSynapsesPerThread;
  return std::clamp<i64>(divide_up(i64(thread_count), kSweepThreads), 1, kMaxBlocksPerJob);
}

void SparseJob::emit(CodeWriter& text, const Printer& printer) const {
  const TraversalThreads threads{"threads"};
  if (kind >= Kind::scan_row_counts) {
    constexpr std::array kFunctions{"scan_row_counts",      "sort_rows",       "count_incoming",
                                    "scan_incoming_counts", "insert_incoming", "clear_offsets"};
    return text.line("{}(threads, {});",
                     kFunctions.at(size_t(kind) - size_t(Kind::scan_row_counts)),
                     printer.graph_view(parallel_loop.domain.graph));
  }
  if (kind == Kind::visit) return emit_element_ops(text, printer, parallel_loop, threads);
  if (kind == Kind::reduce_sources)
    return emit_source_reduction(text, printer, parallel_loop, threads);
  const RowSumEmitter emitter(text, printer, parallel_loop, threads);
  if (magnitude == kNoId) return emitter.emit_counts();
  const std::string address = printer.address_of(magnitude);
  if (kind == Kind::scan_magnitude)
    return text.line("raise_magnitude({}, {});", address, emitter.emit_magnitude_scan());
  const std::string value = emitter.emit_fixed_point_sums(fmt::format("from_bits(*{})", address));
  text.line("if (threads.index == 0) *{} = {};", printer.address_of(unit), value);
}

}  // namespace hebbly::cuda
