// The half of LoopCompiler that only a graph needs.
#include <utility>

#include "engine/backend/cpu/loop_compiler.hpp"

namespace hebbly::cpu {
namespace {

// From this mean length on, a row repays the calls of a tile of its own.
constexpr double kMinLongRowSynapses = 96;

}  // namespace

u64 LoopCompiler::get_position_order() const {
  if (traversal_.replays_log || traversal_.kind > SparseTraversal::Kind::from_sources) return 0;
  const SparseProjection& graph = plan_.sparse_projections[domain_.graph];
  const bool has_long_rows =
      graph.expected >= kMinLongRowSynapses * double(domain_.columns * graph.delay_count());
  return traversal_.kind == SparseTraversal::Kind::all || has_long_rows ? kInOrder : kInRuns;
}

TraversalArguments LoopCompiler::arguments() const {
  TraversalArguments arguments = program_.make_traversal_arguments(domain_.graph);
  arguments.kind = TraversalArguments::Kind(traversal_.kind);
  if (traversal_.replays_log) arguments.log = program_.make_log_layout(domain_.graph);
  if (traversal_.events == kNoId) return arguments;
  const Variable& events = plan_.variables[traversal_.events];
  arguments.events = program_.layout_.offsets[traversal_.events];
  arguments.slots = u32(events.shape.rows);
  arguments.pitch = u32(events.shape.columns);
  arguments.clock = traversal_.clock == kNoId ? 0 : program_.layout_.offsets[traversal_.clock];
  arguments.is_delayed = traversal_.is_delayed;
  arguments.has_f64_events = events.is_f64;
  return arguments;
}

// The lists come first in the scratch space, in the order of their first use.
Slot LoopCompiler::listed(i64 Listed::* field) {
  if (listed_.*field < 0) listed_.*field = scratch_at(carried_sums_++, false).offset;
  return {.offset = listed_.*field, .scalar = false, .memory_space = Slot::MemorySpace::scratch};
}

Listed LoopCompiler::listed_for_draws() {
  if (plan_.sparse_projections[domain_.graph].repeats_pairs())
    return {.number = listed(&Listed::number).offset};
  return {.target = listed(&Listed::target).offset, .source = listed(&Listed::source).offset};
}

std::optional<Slot> LoopCompiler::on_graph(const Expr& expr) {
  const auto end_of = [&](const Expr& index) {
    return listed(index->transposed ? &Listed::source : &Listed::target);
  };
  const auto take = [&](const Slot& list, const Slot& row) {
    return add({.run = kernels().take(plan_.variables[expr->variable].is_f64),
                .number = expr->kind == Kind::load ? get_position_order() : 0,
                .detail = program_.keep(table_view(expr->variable))},
               scratch(false), {list, row});
  };
  if (expr->kind == Kind::load && expr->shape.is_sparse()) {
    const std::pair key{expr->variable, is_f64_};
    if (!taken_.contains(key)) taken_[key] = take(listed(&Listed::position), constant(0));
    return taken_.at(key);
  }
  if (is_table_at_end(expr)) return take(end_of(expr->args[1]), evaluate(expr->args[0]));
  if (expr->kind == Kind::gather && expr->args[1]->kind >= Kind::log_entry)
    return take(
        listed(expr->args[1]->kind == Kind::log_entry ? &Listed::log_entry : &Listed::log_event),
        constant(0));
  if (expr->kind != Kind::index && expr->kind != Kind::delay_steps && expr->kind != Kind::number)
    return std::nullopt;
  const Slot list = expr->kind == Kind::index
                        ? end_of(expr)
                        : listed(expr->kind == Kind::delay_steps ? &Listed::delay_steps
                                 : expr->transposed              ? &Listed::position
                                                                 : &Listed::number);
  return add({kernels().widen}, scratch(false), {list});
}

// A weight, a scalar or a value per source, or a weight times one of the other two.
bool LoopCompiler::compile_transmission(const ElementOp& element_op) {
  Transmission transmission{arguments(), -1, false, constant(1).offset, {-1}};
  bool has_factor = false;
  for (const Expr& part : is_operator(element_op.value, Operator::multiply)
                              ? element_op.value->args
                              : std::vector{element_op.value}) {
    const bool fits = part->variable != kNoId && plan_.variables[part->variable].is_f64 == is_f64_;
    if (fits && part->kind == Kind::load && part->shape.is_sparse() && transmission.weights < 0) {
      transmission.weights = program_.layout_.offsets[part->variable];
      transmission.shared_weights = plan_.variables[part->variable].shared;
      continue;
    }
    const bool by_source = fits && is_table_at_end(part) && part->args[1]->transposed;
    if (std::exchange(has_factor, true) || !(by_source || part->shape.is_scalar())) return false;
    transmission.factor = evaluate(by_source ? part->args[0] : part).offset;
    if (by_source) transmission.by_source = table_view(part->variable);
  }
  calls_.push_back({.run = kernels().transmit,
                    .out = slot_of(element_op.target).offset,
                    .detail = program_.keep(transmission)});
  return true;
}

void LoopCompiler::compile_on_graph(const ElementOp& element_op) {
  taken_.clear();
  const auto put = [&](const Slot& values, TableView view, const Slot& row) {
    add({.run = kernels().put(plan_.variables[element_op.target].is_f64),
         .number = get_position_order(),
         .detail = program_.keep(view)},
        {}, {values, listed(&Listed::position), row});
  };
  if (element_op.kind == ElementOp::Kind::check) return compile(element_op);
  if (element_op.kind == ElementOp::Kind::assign)
    return put(tile_of(element_op.value), table_view(element_op.target), constant(0));
  if (element_op.kind == ElementOp::Kind::store &&
      !plan_.sparse_projections[domain_.graph].is_full())
    return put(tile_of(element_op.value), table_view(element_op.target), evaluate(element_op.row));
  if (element_op.kind >= ElementOp::Kind::reduce) {
    const bool by_row = element_op.kind == ElementOp::Kind::reduce_rows;
    start_sums(element_op);
    if (by_row && compile_transmission(element_op)) return;
    add({kernels().scatter(element_op.combiner)}, {slot_of(element_op.target).offset},
        {tile_of(element_op.value), listed(by_row ? &Listed::target : &Listed::source)});
    return;
  }
  const Slot values = tile_of(element_op.value);
  listed(&Listed::target);
  listed(&Listed::source);
  if (element_op.kind == ElementOp::Kind::store) {
    add({.run = kernels().put_in_matrix(plan_.variables[element_op.target].is_f64),
         .detail = program_.keep(std::pair{
             Window{element_op.first, element_op.count, domain_.columns, element_op.pitch},
             listed_})},
        {program_.layout_.offsets[element_op.target]}, {values, evaluate(element_op.row)});
    return;
  }
  listed(&Listed::number);
  add({.run = element_op.kind == ElementOp::Kind::count_edge ? program_.kernels_.count_edge
                                                             : program_.kernels_.insert_edge,
       .detail = program_.keep(EdgeInsertion{arguments(), listed_})},
      {}, {values});
}

void LoopCompiler::finish_traversal(std::span<const ElementOp> element_ops) {
  if (tiled_loop_.each_tile.empty()) return;
  const bool is_divisible =
      traversal_.kind == SparseTraversal::Kind::candidates ||
      (traversal_.kind == SparseTraversal::Kind::all && !traversal_.replays_log &&
       std::ranges::none_of(element_ops, [](const ElementOp& element_op) {
         return element_op.kind != ElementOp::Kind::assign &&
                element_op.kind != ElementOp::Kind::check;
       }));
  SparseLoop traversed{arguments(),
                       listed_,
                       tiled_loop_.tile,
                       tiled_loop_.scratch,
                       tiled_loop_.scratch_bytes,
                       is_divisible,
                       get_position_order() == kInOrder};
  const auto moves = [](const Slot& slot) {
    return slot.memory_space == Slot::MemorySpace::scratch;
  };
  for (const TileCall& each : tiled_loop_.each_tile) {
    traversed.steps.push_back(
        {each.at(0, 0, 0, 0),
         {moves(each.out), moves(each.in[0]), moves(each.in[1]), moves(each.in[2])}});
  }
  calls_.push_back(
      {.run = program_.kernels_.traversal, .detail = program_.keep(std::move(traversed))});
}

}  // namespace hebbly::cpu
