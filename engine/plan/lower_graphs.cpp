// Building graphs, reducing over them, and what their synapses see of the two ends.
#include <algorithm>
#include <span>

#include "engine/plan/lowering.hpp"
#include "kernels/common/graph.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;

constexpr double kMaxEventDrivenScale = 0x1p24;

Expr end_index(Kind end, const Shape& domain) {
  return make({.kind = Kind::index, .shape = domain, .transposed = end == Kind::pre});
}

// A GPU's routines may be the least delay apart, and the first must not overwrite what the last
// reads.
i64 slots_of(const History& history) {
  return history.max_delay_steps + history.min_delay_steps + 1;
}

void collect_terms(const Expr& sum, std::vector<Expr>& terms) {
  if (!is_operator(sum, Operator::add)) return terms.push_back(sum);
  for (const Expr& arg : sum->args) collect_terms(arg, terms);
}

}  // namespace

void add_graph_variables(Plan& plan, const CheckedModel& model) {
  plan.sparse_projections = model.sparse_projections;
  plan.histories = model.histories;
  for (const SparseProjection& graph : model.sparse_projections) {
    const auto table = [&](i64 count, int bytes) {
      const VariableId made = plan.add_integer_table(count, 1, bytes, graph.shared);
      plan.variables[made].name = graph.name;
      plan.variables[made].origin = graph.origin;
      return made;
    };
    if (graph.replaced != kNoId) {
      plan.graph_arrays.push_back(auto(plan.graph_arrays[graph.replaced]));
      continue;
    }
    const bool has_numbers = graph.wiring.rule == Wiring::Rule::pairs ||
                             graph.wiring.rule == Wiring::Rule::merge || graph.is_rewirable;
    plan.graph_arrays.push_back(
        {table(graph.shape.columns * graph.delay_count() + 2, 4),
         table(graph.capacity, has_16_bit_indices(graph.shape.rows) ? 2 : 4),
         has_numbers ? table(graph.capacity, 4) : kNoId});
  }
  const auto scalar = [&] { return plan.add_variable("", Role::hidden); };
  for (const Statements& step : model.steps) {
    for_each_statement(step, [&](const Statement& statement) {
      const VariableId target = statement.target;
      const auto gating = gating_of(statement, model.variables);
      if (!gating || !model.variables[target].shape.is_sparse()) return;
      if (gating->decay) plan.scales.try_emplace(target, plan, Shape{}, true, kMaxEventDrivenScale);
      if (gating->clamp && !plan.extremes.contains(target))
        plan.extremes[target] = {scalar(), scalar()};
    });
  }
}

ParallelLoop Lowering::make_parallel_loop(const Shape& domain, ElementOp element_op,
                                          SparseTraversal traversal) {
  const bool has_f64_target = element_op.target != kNoId &&
                              plan_.variables[element_op.target].is_f64 &&
                              element_op.kind != ElementOp::Kind::reduce &&
                              plan_.variables[element_op.target].integer_bytes == 0;
  element_op.is_f64 =
      element_op.is_f64 || domain.is_scalar() || has_f64_target || needs_float64(element_op.value);
  if (domain.is_sparse()) traversal.arrays = plan_.arrays_of(domain.graph);
  return {domain, {std::move(element_op)}, std::move(traversal)};
}

void Lowering::note_use(const Shape& domain, bool by_events) {
  if (is_step_ && statements_ > 0 && domain.is_sparse())
    plan_.graph_uses.push_back({domain.graph, by_events, origin_});
}

void Lowering::connect(GraphId graph_id, const Expr& is_kept) {
  const SparseProjection graph = plan_.sparse_projections[graph_id];
  const SparseTraversal candidates{SparseTraversal::Kind::candidates};
  const Expr keeps = operand(is_kept, graph.shape);
  const Expr delay_steps = operand(graph.delay_steps, graph.shape);
  const Expr is_usable =
      apply(Operator::in_range, {delay_steps, constant(double(graph.max_delay_steps + 1))});
  // A merge lists each row in order, and sorting would part its numbers from their targets.
  const bool is_merge = graph.wiring.rule == Wiring::Rule::merge;
  const bool is_sure = delay_steps->kind == Kind::constant || graph.min_delay_steps > 0 || is_merge;
  if (!is_sure) {
    emit(make_parallel_loop(graph.shape,
                            {.kind = ElementOp::Kind::check,
                             .value = both(keeps, negation(is_usable)),
                             .is_f64 = true,
                             .site = int(plan_.sites.size())},
                            candidates));
    const bool is_spatial_index = graph.is_auxiliary && graph.kept == kNoId;
    plan_.sites.push_back(
        is_spatial_index
            ? Plan::FaultSite{graph.origin, "a position is not finite", "Correct it.", false}
            : Plan::FaultSite{graph.delay_origin, "a delay is negative, or not a number",
                              "Bound it, as in max(..., 0).", false});
  }
  const Expr counted = is_sure ? keeps : both(keeps, is_usable);
  for (const auto& [kind, then] :
       {std::pair{ElementOp::Kind::count_edge, CsrBuildStep::Kind::sum_rows},
        {ElementOp::Kind::insert_edge, CsrBuildStep::Kind::sort_rows}}) {
    emit(make_parallel_loop(
        graph.shape,
        {.kind = kind,
         .target = plan_.graph_arrays[graph_id].row_offsets,
         .value = simplified(Operator::select, {counted, delay_steps, constant(-1)}),
         .is_f64 = true},
        candidates));
    if (!is_merge || then != CsrBuildStep::Kind::sort_rows)
      emit(CsrBuildStep{then, graph_id, plan_.arrays_of(graph_id)});
  }
}

VariableId Lowering::end_table(Kind end, const Expr& units) {
  const Expr flat = operand(units, units->shape);
  return cse_cache({"end", {i64(end)}, {flat}}, [&] {
    const VariableId table = plan_.add_variable(
        "", Role::table, {Shape::Rank::synapses, 1, units->shape.rows}, needs_float64(flat));
    plan_.variables[table].is_scratch = true;
    if (end == Kind::post) plan_.by_target.insert(table);
    return make_parallel_loop(units->shape, {.kind = ElementOp::Kind::store,
                                             .target = table,
                                             .value = flat,
                                             .row = constant(0),
                                             .count = units->shape.rows});
  });
}

Expr Lowering::at_end_of(Kind end, const Expr& units, const Shape& domain) {
  if (!domain.is_sparse())
    return at_end(end, plan_.read(materialize_temporary(units, units->shape)), domain);
  if (units->kind == Kind::index && !units->whole) return end_index(end, domain);
  return make_gather(end_table(end, units), constant(0), end_index(end, domain), domain);
}

bool Lowering::is_first_use(const Expr& delayed, VariableId table) {
  plan_.min_dependence_distance[table] = plan_.histories[delayed->history_id].min_delay_steps;
  return kept_.insert(table).second;
}

Expr Lowering::slot_of(const Expr& delayed, const Expr& step) const {
  return apply(Operator::modulo,
               {step, constant(double(slots_of(plan_.histories[delayed->history_id])))});
}

// A history has values, or an event list, or both. Every step that keeps it writes all that it has.
Plan::HistoryTables& Lowering::keep_history(const Expr& delayed, bool as_events) {
  const Expr& units = delayed->args[0];
  const i64 slots = slots_of(plan_.histories[delayed->history_id]);
  const i64 count = units->shape.rows;
  const Expr now = load(kStepVariable);
  Plan::HistoryTables& tables = plan_.history_tables[delayed->history_id];
  if (as_events || tables.has_both) {
    if (tables.events == kNoId)
      tables.events = plan_.add_integer_table(slots, EventList::pitch_for(count), 4);
    if (is_first_use(delayed, tables.events))
      emit(listing(tables.events, operand(units, units->shape), kStepVariable, count));
  }
  if (as_events && !tables.has_both) return tables;
  if (tables.values == kNoId) {
    tables.values = plan_.add_variable("", Role::table, {Shape::Rank::synapses, slots + 1, count},
                                       needs_float64(operand(units, units->shape)));
    tables.stamps = plan_.add_variable("", Role::table, {Shape::Rank::synapses, slots, 1}, true);
  }
  if (is_first_use(delayed, tables.values))
    store(tables.values, slot_of(delayed, now), units, units->shape, 0, count);
  if (is_first_use(delayed, tables.stamps))
    store(tables.stamps, slot_of(delayed, now), now + constant(1), {}, 0, 1);
  return tables;
}

ParallelLoop Lowering::listing(VariableId list, const Expr& flat, VariableId clock, i64 units) {
  return make_parallel_loop(
      Shape::of_units(units),
      {.kind = ElementOp::Kind::append_event, .target = list, .value = flat, .row = load(clock)});
}

// A slot's stamp is its step plus 1. A step that wrote none reads the last row, which stays 0.
Expr Lowering::delayed(const Expr& expr) {
  const Plan::HistoryTables& tables = keep_history(expr, false);
  const i64 slots = slots_of(plan_.histories[expr->history_id]);
  const Expr now = load(kStepVariable);
  const Shape& shape = expr->shape;
  const SparseProjection* graph =
      shape.is_sparse() ? &plan_.sparse_projections[shape.graph] : nullptr;
  const Expr then =
      now - (graph == nullptr            ? constant(expr->value)
             : graph->delay_count() == 1 ? constant(double(graph->min_delay_steps))
                                         : make({.kind = Kind::delay_steps, .shape = shape}));
  const Expr slot = then->shape.is_scalar() ? load(materialize_temporary(slot_of(expr, then), {}))
                                            : slot_of(expr, then);
  Expr row =
      choose(equals(make_gather(tables.stamps, slot, constant(0), slot->shape), then + constant(1)),
             slot, constant(double(slots)));
  if (row->shape.is_scalar()) {
    const VariableId held = plan_.add_variable("", Role::temporary);
    emit(scalar_assignment(held, row));
    row = load(held);
  }
  return make_gather(tables.values, row,
                     graph == nullptr ? unit_index(shape) : end_index(Kind::pre, shape), shape);
}

SparseTraversal Lowering::make_traversal(const Expr& end, const Shape& domain) {
  const Expr& units = end->args[0];
  if (end->kind == Kind::post) {
    if (Plan::GraphArrays& arrays = plan_.graph_arrays[domain.graph];
        arrays.column_offsets == kNoId) {
      arrays.column_offsets = plan_.add_integer_table(domain.rows + 2, 1, 4);
      arrays.incoming =
          plan_.add_integer_table(plan_.sparse_projections[domain.graph].capacity, 1, 4);
      arrays.rows = plan_.add_integer_table(plan_.sparse_projections[domain.graph].capacity, 1, 4);
    }
    return {SparseTraversal::Kind::to_targets, end_table(Kind::post, units)};
  }
  if (end->kind == Kind::delayed)
    return {SparseTraversal::Kind::from_sources, keep_history(end, true).events, kStepVariable,
            true};
  const Expr flat = operand(units, units->shape);
  // Such a list has a clock of its own, since a step may fill it many times.
  const VariableId list = cse_cache({"list", {}, {flat}}, [&] {
    const VariableId made = plan_.add_integer_table(1, EventList::pitch_for(domain.columns), 4);
    plan_.variables[made].is_scratch = true;
    const VariableId clock = event_clocks_[made] = plan_.add_variable("", Role::hidden);
    assign(clock, load(clock) + constant(1));
    return listing(made, flat, clock, domain.columns);
  });
  return {SparseTraversal::Kind::from_sources, list, event_clocks_.at(list)};
}

// A sum whose terms all have a source's value as a factor visits only the sources where that is not
// 0.
ParallelLoop Lowering::graph_reduction(ElementOp element_op, const Expr& value,
                                       const Shape& domain) {
  Expr factor;
  for (const Expr& end : ends_in(value)) {
    if (element_op.kind == ElementOp::Kind::reduce_rows && end->kind != Kind::post &&
        is_constant(given(value, end, 0), 0) &&
        (!factor || is_zero_or_one(units_of(end), plan_.variables))) {
      factor = end;
    }
  }
  note_use(domain, factor != nullptr);
  const bool is_one = factor && is_zero_or_one(units_of(factor), plan_.variables);
  element_op.value = operand(is_one ? given(value, factor, 1) : value, domain);
  return make_parallel_loop(domain, element_op,
                            factor ? make_traversal(factor, domain) : SparseTraversal{});
}

// In v += W @ spike, only the targets that a spike reaches are touched.
bool Lowering::add_in_place(VariableId target, const Expr& value) {
  std::vector<Expr> terms;
  collect_terms(value, terms);
  const auto first_sum = std::stable_partition(terms.begin(), terms.end(), [](const Expr& term) {
    return term->kind != Kind::row_sum || !term->domain.is_sparse();
  });
  const std::span sums(first_sum, terms.end());
  // A temporary has one assignment, which may be hoisted out of the step.
  if (sums.empty() || !plan_.variables[target].shape.is_units() ||
      plan_.variables[target].role == Role::temporary)
    return false;
  std::vector<ParallelLoop> parallel_loops;
  for (const Expr& sum : sums) {
    parallel_loops.push_back(
        graph_reduction({.kind = ElementOp::Kind::reduce_rows, .target = target, .adds = true},
                        sum->args[0], sum->domain));
    parallel_loops.back().element_ops[0].is_f64 = plan_.variables[target].is_f64;
  }
  Expr rest = constant(0);
  for (auto term = terms.begin(); term != first_sum; ++term)
    rest = simplified(Operator::add, {rest, *term});
  if (rest->kind != Kind::load || rest->variable != target) assign(target, rest);
  for (ParallelLoop& parallel_loop : parallel_loops) emit(std::move(parallel_loop));
  return true;
}

}  // namespace hebbly
