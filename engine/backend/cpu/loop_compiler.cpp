#include "engine/backend/cpu/loop_compiler.hpp"

#include <algorithm>
#include <utility>

#include "engine/backend/cpu/fusion.hpp"

namespace hebbly::cpu {

LoopCompiler::LoopCompiler(Program& program, const ParallelLoop& parallel_loop, Calls& calls)
    : program_(program),
      plan_(program.plan_),
      domain_(parallel_loop.domain),
      traversal_(parallel_loop.traversal),
      calls_(calls),
      tiled_loop_{int(domain_.rows), int(domain_.columns), program.tile_, program.scratch_} {}

// Short lines share a tile, unless a scalar has to be carried along each.
int LoopCompiler::lines_in_tile(std::span<const ElementOp> element_ops) const {
  const bool carries = std::ranges::any_of(element_ops, [](const ElementOp& element_op) {
    return contains(element_op.value, Kind::cumsum);
  });
  if (!domain_.is_synapses() || domain_.is_sparse() || domain_.rows >= kLongColumn || carries)
    return 1;
  return int(std::clamp<i64>(tiled_loop_.tile / padded(domain_.rows), 1, domain_.columns));
}

void LoopCompiler::compile(std::span<const ElementOp> element_ops) {
  tiled_loop_.lines_in_tile = lines_in_tile(element_ops);
  for (const ElementOp& element_op : element_ops) {
    is_f64_ = element_op.is_f64;
    domain_.is_sparse() ? compile_on_graph(element_op) : compile(element_op);
  }
  fuse();
  tiled_loop_.scratch_bytes = most_scratch_ * program_.tile_bytes();
  if (domain_.is_sparse()) return finish_traversal(element_ops);
  if (is_written_out()) {
    return for_each_call(tiled_loop_, {}, {0, tiled_loop_.lines}, {0, tiled_loop_.rows},
                         [&](const Call& call) { calls_.push_back(call); });
  }
  calls_.push_back({.run = run_tiled, .detail = program_.keep(std::move(tiled_loop_))});
}

// A parallel loop that is too small to share among threads is, unless it reaches shared memory,
// whose place is not yet known.
bool LoopCompiler::is_written_out() const {
  constexpr i64 kMaxLines = 64;
  return tiled_loop_.lines <= kMaxLines &&
         i64{tiled_loop_.rows} * tiled_loop_.lines * tiled_loop_.operations < 2 * kMinShare &&
         !reaches_shared_;
}

void LoopCompiler::fuse() {
  std::vector<Run> runs;
  if (program_.kernels_.vector_bytes > 0) {
    runs = group_into_runs(tiled_loop_.each_tile, domain_.is_sparse());
  } else {
    for (const TileCall& call : tiled_loop_.each_tile) runs.push_back({call});
  }
  // Sums that go on from tile to tile, and a traversal's lists, come first in the scratch space.
  assign_scratch_tiles(runs,
                       [&](size_t tile) { return scratch_at(carried_sums_ + tile, true).offset; });
  tiled_loop_.each_tile.clear();
  for (const Run& run : runs) {
    const bool is_loop = run.size() > 1 && program_.assembler_;
    tiled_loop_.each_tile.push_back(is_loop ? program_.assembler_->fuse(run) : run.front());
  }
}

Slot LoopCompiler::slot_of(VariableId variable) const {
  const Variable& array = plan_.variables[variable];
  const i64 offset = program_.layout_.offsets[variable];
  if (array.shape.is_scalar()) return {offset};
  const i64 element = plan_.element_bytes(variable);
  return {offset,
          false,
          array.is_f64,
          element,
          array.shape.is_units() || array.shape.is_sparse() || array.is_table()
              ? 0
              : program_.columns_of(variable).pitch * element,
          array.shared ? Slot::MemorySpace::shared : Slot::MemorySpace::agent};
}

Slot LoopCompiler::source_slot(VariableId variable) const {
  return {program_.layout_.offsets[variable], true, plan_.variables[variable].is_f64, 0,
          plan_.element_bytes(variable)};
}

Slot LoopCompiler::scratch_at(size_t number, bool scalar) {
  most_scratch_ = std::max(most_scratch_, i64(number) + 1);
  const Slot slot{program_.scratch_at(number), scalar, true, 0, 0, Slot::MemorySpace::scratch};
  return scalar ? slot : with_precision(slot, is_f64_);
}

Slot LoopCompiler::scratch(bool scalar) {
  const Slot slot{.offset = -1,
                  .scalar = scalar,
                  .memory_space = Slot::MemorySpace::scratch,
                  .value = values_++};
  return scalar ? slot : with_precision(slot, is_f64_);
}

Slot LoopCompiler::with_precision(Slot tile, bool is_f64) const {
  tile.is_f64 = is_f64;
  tile.line_stride = has_several_lines() ? padded(domain_.rows) * (is_f64 ? 8 : 4) : 0;
  return tile;
}

Slot LoopCompiler::carried_sum() {
  tiled_loop_.tiles_are_apart = false;
  return scratch_at(carried_sums_++, true);
}

Slot LoopCompiler::add(Call call, const Slot& out, const std::array<Slot, 3>& in, Lines lines,
                       std::optional<Operator> op) {
  // A scalar within a parallel loop over units is not worked out for each of them.
  if (out.exists() && out.scalar && !domain_.is_scalar()) op.reset();
  for (const Slot& slot : {out, in[0], in[1], in[2]})
    reaches_shared_ = reaches_shared_ || slot.memory_space == Slot::MemorySpace::shared;
  ++tiled_loop_.operations;
  tiled_loop_.each_tile.push_back({call, out, in, lines, op});
  return out;
}

void LoopCompiler::move(const Slot& from, const Slot& to) {
  const TypedKernels& target = program_.typed(to.is_f64);
  const Kernel kernel = to.scalar ? program_.kernels_.scalar(Operator::copy)
                        : from.scalar || from.is_f64 == to.is_f64
                            ? target.elementwise(Operator::copy, from.scalar ? 1 : 0)
                            : target.convert;
  add({kernel}, to, {from}, to.scalar ? Lines::together : Lines::as_one_row, Operator::copy);
}

// The value as a tile in the element operation's precision, or as it is if it is a scalar and may
// stay one.
Slot LoopCompiler::converted(const Slot& slot, bool may_be_scalar) {
  if (slot.scalar ? may_be_scalar || domain_.is_scalar() : slot.is_f64 == is_f64_) return slot;
  const Slot tile = scratch(false);
  move(slot, tile);
  return tile;
}

Slot LoopCompiler::subscript(const Expr& expr) {
  const bool was_f64 = std::exchange(is_f64_, true);
  const Slot slot = converted(evaluate(expr), true);
  is_f64_ = was_f64;
  return slot;
}

// `destination_hint` is where the caller wants the value, which saves a copy if it can go there.
Slot LoopCompiler::evaluate(const Expr& expr, const std::optional<Slot>& destination_hint) {
  if (const auto slot = domain_.is_sparse() ? on_graph(expr) : std::nullopt) return *slot;
  const auto result = [&](bool scalar) {
    return destination_hint && destination_hint->scalar == scalar &&
                   (scalar || destination_hint->is_f64 == is_f64_)
               ? *destination_hint
               : scratch(scalar);
  };
  switch (expr->kind) {
    case Kind::constant:
      return constant(expr->value);
    case Kind::post:
    case Kind::pre:
      return of_end(*expr);
    case Kind::load:
      return slot_of(expr->variable);
    case Kind::pending:
      return pending(*expr);
    case Kind::cumsum: {
      const Slot values = tile_of(expr->args[0]);
      return add({kernels().running_sum}, scratch(false), {values, carried_sum()});
    }
    case Kind::index:
      return add({kernels().index}, result(false));
    case Kind::off_diagonal:
      return add({kernels().off_diagonal}, result(false));
    case Kind::draw:
      return draw(*expr, result(domain_.is_scalar()));
    case Kind::gather:
      return gather(*expr, result(domain_.is_scalar()));
    default:
      break;
  }
  if (is_even_bernoulli(expr)) {
    const Node& uniform = *expr->args[0];
    return add({.run = kernels().even_bernoulli(uniform.shared), .number = uniform.rng_site_id},
               result(false), {evaluate(expr->args[1]), {}, evaluate(uniform.args.back())});
  }
  std::array<Slot, 3> in{};
  unsigned scalars = 0;
  for (size_t k = 0; k < expr->args.size(); ++k) {
    in.at(k) = converted(evaluate(expr->args[k]), true);
    scalars |= (in.at(k).scalar ? 1U : 0U) << k;
  }
  const bool scalar = scalars + 1 == 1U << expr->args.size();
  return add(
      {scalar ? program_.kernels_.scalar(expr->op) : kernels().elementwise(expr->op, scalars)},
      result(scalar), in, scalar ? Lines::together : Lines::as_one_row, expr->op);
}

bool LoopCompiler::is_even_bernoulli(const Expr& expr) const {
  return domain_.is_units() && domain_.rows > PrefetchedDraws::kMaxUnits &&
         is_operator(expr, Operator::less) && expr->args[0]->kind == Kind::draw &&
         expr->args[0]->distribution == Distribution::uniform && expr->args[1]->shape.is_scalar();
}

Slot LoopCompiler::of_end(const Node& node) {
  const VariableId variable = node.args[0]->variable;
  const bool is_post = node.kind == Kind::post;
  const Slot values = is_post ? slot_of(variable) : source_slot(variable);
  if (is_post && !has_several_lines()) return values;
  return add({is_post ? kernels(variable).repeat_targets : kernels(variable).broadcast_sources},
             with_precision(scratch(false), values.is_f64), {values}, Lines::together,
             Operator::copy);
}

Slot LoopCompiler::draw(const Node& node, const Slot& out) {
  const bool is_even = node.distribution == Distribution::poisson &&
                       node.args[0]->shape.is_scalar() && !domain_.is_scalar() &&
                       !domain_.is_sparse();
  std::array<Slot, 3> in{};
  for (size_t k = 0; k + 1 < node.args.size(); ++k)
    in.at(k) = is_even ? evaluate(node.args[k]) : tile_of(node.args[k]);
  in[2] = evaluate(node.args.back());
  Call call{.run = is_even ? kernels().even_poisson(node.shared)
                           : kernels().draw(node.distribution, node.shared),
            .number = node.rng_site_id};
  if (node.distribution <= Distribution::normal && !domain_.is_synapses() &&
      domain_.rows <= PrefetchedDraws::kMaxUnits) {
    call.run = kernels().prefetch_draws(node.distribution, node.shared);
    in[0] = {program_.reserve_prefetched_draws(node.rng_site_id, domain_.rows, is_f64_),
             domain_.is_scalar()};
  }
  if (domain_.is_sparse()) {
    call.run = kernels().draw_listed(node.distribution, node.shared);
    call.detail = program_.keep(listed_for_draws());
  }
  return add(call, out, in);
}

TableView LoopCompiler::table_view(VariableId variable) const {
  const Variable& table = plan_.variables[variable];
  return {program_.layout_.offsets[variable], table.shape.rows, table.shape.columns,
          table.is_stored_once()};
}

// Row and column sums start from nothing, unless they add to a variable.
void LoopCompiler::start_sums(const ElementOp& element_op) {
  if (element_op.adds) return;
  calls_.push_back({.run = kernels().elementwise(Operator::copy, 1),
                    .out = slot_of(element_op.target).offset,
                    .in = {constant(neutral<double>(element_op.combiner)).offset},
                    .count = int(plan_.variables[element_op.target].shape.rows)});
}

Slot LoopCompiler::pending(const Node& node) {
  const VariableId count = node.args[0]->variable;
  const VariableId posts = node.args[1]->variable;
  const Outer tables{{},
                     program_.rows_of(posts, count, domain_.rows),
                     program_.rows_of(node.args[2]->variable, count, domain_.columns)};
  return add({.run = kernels(posts).pending, .detail = program_.keep(tables)},
             with_precision(scratch(false), plan_.variables[posts].is_f64));
}

Slot LoopCompiler::gather(const Node& node, const Slot& out) {
  const Variable& table = plan_.variables[node.variable];
  const void* view = program_.keep(table_view(node.variable));
  const Expr& which = node.args[0];
  const bool is_by_line = which->kind == Kind::pre && !domain_.is_sparse() &&
                          plan_.variables[which->args[0]->variable].is_f64;
  const Slot row = is_by_line ? source_slot(which->args[0]->variable) : subscript(which);
  if (row.scalar && node.args[1]->kind == Kind::index && !domain_.is_sparse())
    return add({.run = kernels().read_row(table.is_f64), .detail = view}, out, {row});
  const Slot column = subscript(node.args[1]);
  return add({.run = kernels().gather(table.is_f64, (row.scalar ? 1 : 0) + (column.scalar ? 2 : 0)),
              .detail = view},
             out, {row, column});
}

// Such a table has the layout of a variable with a value per unit, so an assembled loop can write
// it.
bool LoopCompiler::fills_scratch_table(const ElementOp& element_op) const {
  if (element_op.kind != ElementOp::Kind::store || !domain_.is_units()) return false;
  const Variable& table = plan_.variables[element_op.target];
  return table.is_scratch && table.shape.size() == domain_.rows &&
         element_op.count == domain_.rows && is_constant(element_op.row, 0);
}

void LoopCompiler::compile_store(const ElementOp& store) {
  const Variable& table = plan_.variables[store.target];
  const Window window = table.is_transposed
                            ? Window{store.first, store.count, 1, store.pitch, store.pitch}
                            : Window{store.first, store.count, domain_.columns, store.pitch};
  const Call call{.run = kernels().store(table.is_f64), .detail = program_.keep(window)};
  const std::array<Slot, 3> in{tile_of(store.value), evaluate(store.row)};
  // An assembled loop writes whole vectors, and their cache misses overlap with its arithmetic.
  const bool can_assemble = domain_.is_units() && store.first == 0 && store.count == domain_.rows &&
                            store.count % kGroup == 0 && store.row->kind == Kind::load &&
                            table.integer_bytes == 0 && table.is_f64 == is_f64_ && store.pitch > 0;
  if (!can_assemble) return void(add(call, {program_.layout_.offsets[store.target]}, in));
  Slot row = slot_of(store.target);
  row.row_index_offset = in[1].offset;
  row.row_stride = store.pitch * row.unit_stride;
  add(call, row, in, Lines::one_by_one, Operator::copy);
}

void LoopCompiler::compile(const ElementOp& element_op) {
  const Slot none = constant(neutral<double>(element_op.combiner));
  const Kernel copy = program_.kernels_.scalar(Operator::copy);
  switch (fills_scratch_table(element_op) ? ElementOp::Kind::assign : element_op.kind) {
    case ElementOp::Kind::assign: {
      const Slot target = slot_of(element_op.target);
      const Slot value = evaluate(element_op.value, target);
      if (value.offset != target.offset || value.memory_space != target.memory_space)
        move(value, target);
      break;
    }
    case ElementOp::Kind::store:
      return compile_store(element_op);
    case ElementOp::Kind::append_event: {
      tiled_loop_.tiles_are_apart = false;
      const TraversalArguments list{.events = program_.layout_.offsets[element_op.target],
                                    .slots = u32(plan_.variables[element_op.target].shape.rows),
                                    .pitch = u32(plan_.variables[element_op.target].shape.columns)};
      add({.run = kernels().list, .detail = program_.keep(list)}, {},
          {tile_of(element_op.value), evaluate(element_op.row)});
      break;
    }
    case ElementOp::Kind::set_event_bit:
      tiled_loop_.tiles_are_apart = tiled_loop_.tiles_are_apart && element_op.first % 32 == 0;
      add({.run = kernels().mark,
           .detail = program_.keep(Window{element_op.first, element_op.count})},
          {program_.layout_.offsets[element_op.target]},
          {tile_of(element_op.value), evaluate(element_op.row)});
      break;
    case ElementOp::Kind::count_edge:
    case ElementOp::Kind::insert_edge:
      break;  // only on a graph
    case ElementOp::Kind::check: {
      const bool finite = is_operator(element_op.value, Operator::non_finite);
      const auto of = [&](const auto& from) { return finite ? from.check_finite : from.check; };
      add({.run = domain_.is_scalar() ? of(program_.kernels_) : of(kernels()),
           .number = fault_code(element_op.step_offset, program_.inside_step_, element_op.site)},
          {}, {tile_of(finite ? element_op.value->args[0] : element_op.value)}, Lines::together,
          finite ? Operator::non_finite : Operator::copy);
      break;
    }
    case ElementOp::Kind::reduce:
      tiled_loop_.tiles_are_apart = false;
      tiled_loop_.each_line_before.push_back({{copy}, slot_of(element_op.target), {none}});
      add({kernels().reduce(element_op.combiner)}, slot_of(element_op.target),
          {tile_of(element_op.value)});
      break;
    case ElementOp::Kind::reduce_rows: {
      tiled_loop_.lines_are_apart = false;
      const Slot sums = slot_of(element_op.target);
      start_sums(element_op);
      add({kernels().merge_lines(element_op.combiner)}, sums, {tile_of(element_op.value)},
          Lines::together);
      break;
    }
    case ElementOp::Kind::reduce_columns: {
      if (has_several_lines()) {
        add({kernels().reduce_lines(element_op.combiner)}, source_slot(element_op.target),
            {tile_of(element_op.value)}, Lines::together);
        break;
      }
      const Slot sum = carried_sum();
      tiled_loop_.each_line_before.push_back({{copy}, sum, {none}});
      add({kernels().reduce(element_op.combiner)}, sum, {tile_of(element_op.value)});
      tiled_loop_.each_line_after.push_back(
          {{kernels().from_scalar}, source_slot(element_op.target), {sum}});
    }
  }
}

}  // namespace hebbly::cpu
