// The rules by which shapes and units agree, and by which a value is known before the run.
#include <fmt/format.h>

#include <algorithm>

#include "engine/model/checker.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Rank = Shape::Rank;

}  // namespace

Shape Checker::agree(std::vector<Expr>& args) const {
  Shape shape;
  for (const Expr& arg : args) {
    const Shape& other = arg->shape;
    if (shape.rank > Rank::open && other.rank > Rank::open &&
        (shape.rank != other.rank || shape.rows != other.rows || shape.columns != other.columns)) {
      origin_.fail(
          fmt::format("size mismatch: {} and {} are combined", describe(shape), describe(other)),
          shape.rank != other.rank
              ? "Say which end of the projection is meant: pre.x, post.y, pre(e) or post(e)."
              : "Give them equal sizes, or join them by a projection.");
    }
    if (shape.is_synapses() && other.is_synapses() && shape.graph != other.graph) {
      origin_.fail("two projections with different synapses are combined",
                   R"(Keep both values in one projection, with "state".)");
    }
    shape = join(shape, other);
  }
  if (shape.rank > Rank::open) {
    for (Expr& arg : args) arg = infer_shape(arg, shape);
  }
  return shape;
}

Expr Checker::combine(Operator op, const Values& args) const {
  std::vector<Expr> exprs;
  for (const Value& arg : args) exprs.push_back(arg.expr);
  std::ignore = agree(exprs);
  return apply(op, std::move(exprs));
}

Expr Checker::infer_shape(const Expr& expr, const Shape& shape) const {
  if (expr->shape.rank != Rank::open) return expr;
  if (expr->kind == Kind::index && !shape.is_units()) {
    origin_.fail("index is a unit's number, and the expression does not run over units",
                 shape.is_scalar() ? "Use it with a population's variable."
                                   : "Write pre(index) or post(index).");
  }
  if (expr->kind == Kind::cumsum && shape.is_scalar()) {
    origin_.fail("cumsum needs a value per unit", "Use it with a population's variable.");
  }
  if (expr->kind == Kind::cumsum) require_dense(shape, "cumsum");
  Node node = *expr;
  node.shape = shape;
  for (Expr& arg : node.args) arg = infer_shape(arg, shape);
  return make(std::move(node));
}

Expr Checker::fit(const Expr& expr, const Shape& shape, std::string_view target) const {
  const Shape& actual = expr->shape;
  if (actual.rank <= Rank::open) return infer_shape(expr, shape);
  if (actual.rank == shape.rank && actual.rows == shape.rows && actual.columns == shape.columns &&
      actual.graph == shape.graph)
    return expr;
  origin_.fail(fmt::format("size mismatch: {} has {}, but the value has {}", target,
                           describe(shape), describe(actual)),
               shape.is_scalar()           ? "Reduce it with sum, mean or another reduction."
               : actual.rank == shape.rank ? "Give them equal sizes, or join them by a projection."
               : shape.is_units() ? "Use W @ v, row_sum or column_sum."
                                  : "Say which end is meant: pre.x, post.y, pre(e) or post(e).");
}

Dimension Checker::common_dimension(std::string_view what, const Values& args) const {
  const auto first = std::ranges::find_if(args, [](const Value& arg) { return !arg.bare_zero; });
  if (first == args.end()) return {};
  for (const Value& arg : args) {
    if (!arg.bare_zero && arg.dimension != first->dimension) {
      origin_.fail(
          fmt::format("unit mismatch at \"{}\": one side is {} and the other is {}", what,
                      first->dimension.phrase(), arg.dimension.phrase()),
          R"(Give both the same unit. An initial value such as "0 mV" sets a variable's.)");
    }
  }
  return first->dimension;
}

void Checker::require_dimension(const Value& value, const Dimension& dimension,
                                std::string_view what) const {
  if (value.bare_zero || value.dimension == dimension) return;
  origin_.fail(
      fmt::format("unit mismatch: {} must be {}, but is {}", what, dimension.phrase(),
                  value.dimension.phrase()),
      value.dimension == Dimension{}
          ? fmt::format("Give it a unit, as in 1 {}.", dimension.symbol())
          : R"(Scale it by a value with a unit. An initial value such as "0 mV" sets a variable's.)");
}

void Checker::require_known_to_host(const Expr& expr, bool on_timeline) const {
  const CheckedModel& model = scope_->model;
  for_each_node(expr, [&](const Node& node) {
    if (node.kind == Kind::constant || node.kind == Kind::apply) return;
    if (node.kind == Kind::draw && on_timeline) return;
    if (node.kind == Kind::gather && on_timeline && model.variables[node.variable].data) return;
    if (node.kind == Kind::load) {
      const auto counts = [&](const Phase& phase) { return phase.count == node.variable; };
      if (model.variables[node.variable].role == Variable::Role::parameter) return;
      if (on_timeline && std::ranges::any_of(model.phases, counts)) return;
    }
    if (on_timeline) {
      origin_.fail(
          "all agents share one timeline, so the expression cannot read an agent's state",
          R"(Use parameters, repeat counts, draws and given tables, or end the phase with "until".)");
    }
    origin_.fail("the expression must be constant",
                 R"(Use numbers and parameters. Keep what varies under "state".)");
  });
}

void Checker::require_same_for_all_agents(const Expr& expr) const {
  for_each_node(expr, [&](const Node& node) {
    if (node.kind == Kind::draw && !node.shared && node.distribution != Distribution::permuted)
      origin_.fail("a shared projection cannot depend on positions that each agent draws",
                   R"j(Remove "shared", or draw the positions with shared(uniform()).)j");
    if (node.variable == kNoId) return;
    const Variable& variable = scope_->model.variables[node.variable];
    const Projection* owner = scope_->projection_of(variable.name);
    if (variable.role != Variable::Role::parameter && !variable.data &&
        (owner == nullptr || !owner->shared)) {
      origin_.fail(fmt::format("a shared projection cannot depend on {}, which is an agent's own",
                               variable.name),
                   R"(Remove "shared", or use parameters, draws and data files.)");
    }
  });
}

}  // namespace hebbly
