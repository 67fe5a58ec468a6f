#include "engine/model/gating.hpp"

#include <algorithm>
#include <cmath>

#include "engine/model/algebra.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

bool is_end(const Expr& expr) {
  return expr->kind == Kind::pre || expr->kind == Kind::post || expr->kind == Kind::delayed;
}

}  // namespace

std::vector<Expr> ends_in(const Expr& expr) {
  std::vector<Expr> ends;
  std::set<ExprKey> seen;
  substitute(expr, [&](const Expr& part) -> Expr {
    if (is_end(part) && seen.insert({part}).second) ends.push_back(part);
    return part->kind == Kind::apply ? nullptr : part;
  });
  return ends;
}

Expr given(const Expr& expr, const Expr& end, double value) {
  return specialise(expr, [&](const Expr& part) -> Expr {
    if (is_end(part) && is_structurally_equal(part, end)) return constant(value);
    return part->kind == Kind::apply ? nullptr : part;
  });
}

Expr units_of(const Expr& end) { return is_end(end) ? units_of(end->args[0]) : end; }

bool is_zero_or_one(const Expr& units, const IdVector<VariableId, Variable>& variables) {
  if (units->kind == Kind::load) return variables[units->variable].is_event;
  return units->kind == Kind::apply &&
         ((units->op >= Operator::less && units->op <= Operator::logical_or) ||
          units->op == Operator::logical_not);
}

std::pair<Clamp, Expr> outer_clamp(const Expr& value) {
  using enum Operator;
  Clamp outer_bounds{constant(-HUGE_VAL), constant(HUGE_VAL)};
  if (value->kind != Kind::apply) return {outer_bounds, value};
  std::vector<Expr> args = value->args;
  if ((value->op == min || value->op == max) && args[0]->shape.is_scalar())
    std::swap(args[0], args[1]);
  const bool is_bounded = std::all_of(args.begin() + 1, args.end(),
                                      [](const Expr& arg) { return arg->shape.is_scalar(); });
  if (!is_bounded ||
      (value->op != clip && value->op != min && value->op != max && value->op != relu))
    return {outer_bounds, value};
  if (value->op != min) outer_bounds.low = value->op == relu ? constant(0) : args[1];
  if (value->op == min || value->op == clip) outer_bounds.high = args.back();
  const auto [inner, enclosed] = outer_clamp(args[0]);
  const auto held = [&](const Expr& bound) {
    return apply(clip, {bound, outer_bounds.low, outer_bounds.high});
  };
  return {{held(inner.low), held(inner.high)}, enclosed};
}

std::optional<Gating> gating_of(const Statement& statement,
                                const IdVector<VariableId, Variable>& variables) {
  if (statement.kind != Statement::Kind::assign || statement.subscript ||
      !variables[statement.target].shape.is_synapses()) {
    return std::nullopt;
  }
  Gating gating;
  Expr value_without_events = statement.value;
  for (const Expr& end : ends_in(statement.value)) {
    const Expr silent = specialise(units_of(end), [&](const Expr& part) -> Expr {
      if (part->kind == Kind::load && variables[part->variable].is_event) return constant(0);
      return part->kind == Kind::apply ? nullptr : part;
    });
    if (!is_constant(silent, 0)) continue;
    gating.triggers.push_back(end);
    value_without_events = given(value_without_events, end, 0);
  }
  const auto [clamp, enclosed] = outer_clamp(value_without_events);
  if (enclosed->kind == Kind::load && enclosed->variable == statement.target) {
    if (enclosed != value_without_events) gating.clamp = clamp;
    return gating;
  }
  const auto form = linear_in(value_without_events, {statement.target});
  if (!form || !is_constant(form->rest, 0) || !form->factors[0]->shape.is_scalar())
    return std::nullopt;
  gating.decay = form->factors[0];
  return gating;
}

}  // namespace hebbly
