// Lowers the matrix products of a batch.
#include "engine/plan/lowering.hpp"

namespace hebbly {

namespace {

using ScaledOuters = std::vector<std::pair<Expr, Expr>>;

// Whether `scale` * `expr` is nothing but a sum of scalars times outer products.
bool collect_outers(const Expr& expr, const Expr& scale, ScaledOuters& found) {
  using enum Operator;
  const std::vector<Expr>& args = expr->args;
  if (expr->kind == Node::Kind::outer) return found.emplace_back(scale, expr), true;
  if (is_operator(expr, negate)) return collect_outers(args[0], -scale, found);
  if (is_operator(expr, add) || is_operator(expr, subtract)) {
    return collect_outers(args[0], scale, found) &&
           collect_outers(args[1], expr->op == add ? scale : -scale, found);
  }
  if (is_operator(expr, multiply) && args[0]->shape.is_scalar())
    return collect_outers(args[1], scale * args[0], found);
  return (is_operator(expr, multiply) || is_operator(expr, divide)) && args[1]->shape.is_scalar() &&
         collect_outers(args[0], apply(expr->op, {scale, args[1]}), found);
}

// The scale goes on the smaller end, which is less work than scaling the matrix.
Expr scaled(const Expr& scale, const Expr& outer) {
  std::vector<Expr> ends = outer->args;
  Expr& smaller = ends[ends[0]->shape.rows <= ends[1]->shape.rows ? 0 : 1];
  smaller = scale * smaller;
  return with_args(outer, std::move(ends));
}

}  // namespace

Expr Lowering::as_one_outer(const Expr& expr) {
  ScaledOuters terms;
  return collect_outers(expr, constant(1), terms) && terms.size() == 1
             ? scaled(terms[0].first, terms[0].second)
             : nullptr;
}

// Plain gradient descent needs no matrix for its gradient.
bool Lowering::add_batch_in_place(VariableId target, const Expr& value) {
  const bool adds = is_operator(value, Operator::add);
  ScaledOuters terms;
  if (!(adds || is_operator(value, Operator::subtract)) ||
      value->args[0]->kind != Node::Kind::load || value->args[0]->variable != target ||
      !is_unconditional() || !collect_outers(value->args[1], constant(adds ? 1 : -1), terms)) {
    return false;
  }
  const bool is_f64 = plan_.variables[target].is_f64;
  std::vector<ChunkProduct> products;
  for (const auto& [scale, outer] : terms) {
    const std::vector<Expr> ends = scaled(scale, outer)->args;
    products.push_back({ChunkProduct::Kind::accumulate_outer, target,
                        materialize_temporary(ends[0], ends[0]->shape, is_f64),
                        materialize_temporary(ends[1], ends[1]->shape, is_f64)});
  }
  for (const ChunkProduct& product : products) {
    plan_.in_batches.insert({product.matrix, product.by_target, product.by_source});
    emit(product);
  }
  return true;
}

Expr Lowering::batch_product(const Expr& expr) {
  using Kind = ChunkProduct::Kind;
  const bool is_outer = expr->kind == Node::Kind::outer;
  const bool is_f64 =
      is_outer ? plan_.precision == Precision::f64 : plan_.variables[expr->variable].is_f64;
  const VariableId first = materialize_temporary(expr->args[0], expr->args[0]->shape, is_f64);
  const VariableId second = is_outer
                                ? materialize_temporary(expr->args[1], expr->args[1]->shape, is_f64)
                                : expr->variable;
  const Kind kind = is_outer ? Kind::outer : expr->transposed ? Kind::backward : Kind::forward;
  return plan_.read(cse_cache(
      {"batch", {i64(kind), first.index(), second.index(), expr->shape.excludes_diagonal}}, [&] {
        const VariableId result =
            plan_.add_variable("", Variable::Role::temporary, expr->shape, is_f64);
        plan_.in_batches.insert({first, second, result});
        return is_outer           ? ChunkProduct{kind, result, first, second}
               : expr->transposed ? ChunkProduct{kind, second, first, result}
                                  : ChunkProduct{kind, second, result, first};
      }));
}

}  // namespace hebbly
