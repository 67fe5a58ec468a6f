#include "engine/plan/pending.hpp"

#include "engine/plan/relower.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;

constexpr i64 kRowPadding = 16;

}  // namespace

VariableId add_vector_table(Plan& plan, i64 count, i64 length, bool is_f64) {
  // An odd number of cache lines keeps the rows out of each other's cache sets.
  const i64 pitch = (divide_up(length, kRowPadding) | 1) * kRowPadding;
  return plan.add_variable("", Role::table, {Shape::Rank::synapses, count, pitch}, is_f64);
}

Op read_vector(const Plan& plan, VariableId target, VariableId table, VariableId row) {
  const Shape& units = plan.variables[target].shape;
  const Expr cells = make_gather(table, load(row), unit_index(units), units);
  return ParallelLoop{units,
                      {{.target = target, .value = cells, .is_f64 = plan.variables[table].is_f64}}};
}

void store_vector(Lowering& code, VariableId table, VariableId row, const Expr& value, i64 length) {
  code.store(table, load(row), value, Shape::of_units(length), 0, length);
}

Expr lone_product(Plan& plan, Lowering& code, const Product::Term& term, bool transposed,
                  i64 units) {
  const VariableId target = plan.add_variable("", Role::temporary, Shape::of_units(units),
                                              plan.variables[term.matrix].is_f64);
  code.emit(Product{target, transposed, {term}});
  return plan.read(target);
}

PendingUpdates::PendingUpdates(Plan& plan, VariableId matrix, i64 capacity)
    : plan_(plan),
      matrix_(matrix),
      shape_(plan.variables[matrix].shape),
      targets_(Shape::of_units(shape_.rows)),
      is_f64_(plan.variables[matrix].is_f64),
      capacity_(capacity),
      posts_(add_vector_table(plan, capacity, shape_.rows, is_f64_)),
      pres_(add_vector_table(plan, capacity, shape_.columns, is_f64_)),
      count_(plan.add_variable("", Role::hidden)) {
  if (shape_.excludes_diagonal) diagonal_ = plan.add_variable("", Role::hidden, targets_, is_f64_);
  std::optional<Shape> decay;
  for (const Routine& routine : plan.routines) {
    for_each_element_op(
        routine.body, [&](const ParallelLoop& /*parallel_loop*/, const ElementOp& element_op) {
          if (element_op.target != matrix || !element_op.factors || !has_decay(*element_op.factors))
            return;
          decay = join(decay.value_or(Shape{}),
                       join(element_op.factors->keep->shape, element_op.factors->change->shape));
        });
  }
  if (!decay) return;
  scale_.emplace(plan, *decay, is_f64_, kMaxMatrixScale);
  base_ = plan.add_variable("", Role::hidden, *decay, is_f64_);
  has_base_ = plan.add_variable("", Role::hidden);
}

Expr PendingUpdates::factor(VariableId variable) const {
  return variable == kNoId ? constant(1) : plan_.read(variable);
}

void PendingUpdates::start(Lowering& code) const {
  if (!scale_) return;
  scale_.value().assign(code, constant(1));
  code.assign(base_, constant(1));
}

void PendingUpdates::add(Lowering& code, const Factors& update) const {
  const Expr scale = read_scale();
  if (has_decay(update)) {
    const LazyScale& lazy_scale = scale_.value();
    lazy_scale.assign(code, lazy_scale.read_exact() * (update.keep + update.change));
    code.branch(lazy_scale.is_out_of_range(code, scale), [&] { rescale(code); });
  }
  for (const auto& [post, pre] : update.terms) {
    const Expr unscaled = LazyScale::unscale(plan_.read(post), scale);
    store_vector(code, posts_, count_, unscaled, shape_.rows);
    store_vector(code, pres_, count_, plan_.read(pre), shape_.columns);
    if (shape_.excludes_diagonal)
      code.assign(diagonal_, plan_.read(diagonal_) + unscaled * plan_.read(pre));
    code.assign(count_, load(count_) + constant(1));
  }
}

void PendingUpdates::rescale(Lowering& code) const {
  const Expr scale = read_scale();
  const VariableId row = plan_.add_variable("", Role::hidden);
  code.assign(row, constant(0));
  code.count_up(row, load(count_), [&] {
    const VariableId post = plan_.add_variable("", Role::temporary, targets_, is_f64_);
    code.emit(read_vector(plan_, post, posts_, row));
    store_vector(code, posts_, row, plan_.read(post) * scale, shape_.rows);
  });
  if (shape_.excludes_diagonal) code.assign(diagonal_, plan_.read(diagonal_) * scale);
  code.assign(base_, plan_.read(base_) * scale);
  code.assign(has_base_, constant(1));
  scale_.value().assign(code, constant(1));
}

void PendingUpdates::apply_pending_updates(Lowering& code) const {
  if (scale_) {
    code.branch(load(has_base_), [&] {
      code.update(matrix_, {false, plan_.read(base_), {}});
      code.assign(base_, constant(1));
      code.assign(has_base_, constant(0));
    });
  }
  // cuBLAS takes one count for all agents, so the rows that this one has not used must add nothing.
  const VariableId row = plan_.add_variable("", Role::hidden);
  code.assign(row, load(count_));
  code.count_up(row, constant(double(capacity_)),
                [&] { store_vector(code, posts_, row, constant(0), shape_.rows); });
  code.emit(ChunkProduct{ChunkProduct::Kind::accumulate_outer, matrix_, posts_, pres_, count_});
  if (shape_.excludes_diagonal) code.assign(diagonal_, constant(0));
  code.assign(count_, constant(0));
}

void PendingUpdates::flush_updates(Lowering& code) const {
  if (scale_) rescale(code);
  apply_pending_updates(code);
}

Expr PendingUpdates::recent(Lowering& code, VariableId operand, VariableId overlapped,
                            VariableId summed, i64 units) const {
  const Expr overlaps =
      lone_product(plan_, code, {overlapped, operand, false, count_}, true, capacity_);
  const Expr sum =
      lone_product(plan_, code, {summed, overlaps->variable, false, count_}, false, units);
  return shape_.excludes_diagonal ? sum - plan_.read(diagonal_) * plan_.read(operand) : sum;
}

Expr PendingUpdates::product(Lowering& code, VariableId operand, const Expr& from_stored) const {
  return read_scale() *
         (factor(base_) * from_stored + recent(code, operand, pres_, posts_, shape_.rows));
}

Expr PendingUpdates::transposed_product(Lowering& code, VariableId operand) const {
  const VariableId scaled =
      code.materialize_temporary(read_scale() * plan_.read(operand), targets_, is_f64_);
  const VariableId based =
      code.materialize_temporary(factor(base_) * plan_.read(scaled), targets_, is_f64_);
  const Expr from_stored = lone_product(plan_, code, {matrix_, based}, true, shape_.columns);
  return from_stored + recent(code, scaled, posts_, pres_, shape_.columns);
}

Expr PendingUpdates::each_weight() const {
  const Expr pending = make({.kind = Kind::pending,
                             .shape = shape_,
                             .args = {load(count_), plan_.read(posts_), plan_.read(pres_)}});
  const auto by_row = [&](const Expr& value) { return at_end(Kind::post, value, shape_); };
  const Expr sum =
      apply(Operator::multiply_add, {by_row(factor(base_)), plan_.read(matrix_), pending});
  return where_present(shape_, by_row(read_scale()) * sum, constant(0));
}

}  // namespace hebbly
