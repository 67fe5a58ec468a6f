#include "engine/model/factor.hpp"

#include <algorithm>
#include <map>

namespace hebbly {
namespace {

// post * pre, or post * W, or post alone.
struct Monomial {
  Expr post;
  Expr pre{};
  bool has_weight = false;
};

using Sum = std::vector<Monomial>;
using Expansion = std::optional<Sum>;

Expansion joined(Expansion a, const Expansion& b) {
  if (!a || !b || a->size() + b->size() > 2 * size_t{kMaxRuleTerms}) return std::nullopt;
  a->insert(a->end(), b->begin(), b->end());
  return a;
}

Expansion scaled(Expansion sum, Operator op, const Monomial& by) {
  if (!sum || (by.has_weight && op == Operator::divide)) return std::nullopt;
  for (Monomial& term : *sum) {
    if (term.has_weight && by.has_weight) return std::nullopt;
    term.has_weight = term.has_weight || by.has_weight;
    term.post = apply(op, {term.post, by.post});
    if (by.pre) term.pre = apply(op, {term.pre ? term.pre : constant(1), by.pre});
    if (term.has_weight && term.pre) return std::nullopt;
  }
  return sum;
}

Expansion negated(Expansion sum) {
  if (!sum) return sum;
  for (Monomial& term : *sum) term.post = -term.post;
  return sum;
}

// One side of a choice. The other end's factor must be finite where it is not chosen, since
// 0 * NaN is NaN. State is.
Expansion gated(Expansion sum, const Expr& condition) {
  const Ends ends = ends_of(condition);
  if (!sum || ends == Ends::both) return std::nullopt;
  const auto gate = [&](const Expr& factor) {
    return choose(strip_end(condition), factor, constant(0));
  };
  const auto finite = [](const Expr& factor) { return !factor || factor->args.empty(); };
  for (Monomial& term : *sum) {
    if (ends == Ends::pre ? term.has_weight || !finite(term.post)
                          : ends == Ends::post && !finite(term.pre)) {
      return std::nullopt;
    }
    if (ends != Ends::pre) term.post = gate(term.post);
    if (ends == Ends::pre || (ends == Ends::neither && term.pre))
      term.pre = gate(term.pre ? term.pre : constant(1));
  }
  return sum;
}

Expansion expand(const Expr& expr, VariableId weight) {
  const Ends ends = ends_of(expr);
  if (is_constant(expr, 0)) return Sum{};
  // A scalar factor goes to the target's side, so that s * pre.x and pre.x make one term.
  const bool is_scaled = is_operator(expr, Operator::multiply) &&
                         (expr->args[0]->shape.is_scalar() || expr->args[1]->shape.is_scalar());
  if (ends == Ends::pre && !is_scaled) return Sum{{constant(1), strip_end(expr)}};
  if (ends == Ends::post || ends == Ends::neither) return Sum{{strip_end(expr)}};
  if (expr->kind == Node::Kind::load && expr->variable == weight)
    return Sum{{constant(1), nullptr, true}};
  if (expr->kind != Node::Kind::apply) return std::nullopt;
  const auto arg = [&](size_t k) { return expand(expr->args[k], weight); };
  switch (expr->op) {
    case Operator::negate:
      return negated(arg(0));
    case Operator::add:
      return joined(arg(0), arg(1));
    case Operator::subtract:
      return joined(arg(0), negated(arg(1)));
    case Operator::select:
      return joined(gated(arg(1), expr->args[0]), gated(arg(2), negation(expr->args[0])));
    case Operator::multiply:
    case Operator::divide: {
      // A sum is never multiplied out by a sum: the terms could be far larger than their total.
      const Expansion left = arg(0);
      const Expansion right = arg(1);
      if (right && right->size() == 1) return scaled(left, expr->op, right->front());
      if (left && left->size() == 1 && expr->op == Operator::multiply)
        return scaled(right, expr->op, left->front());
      return std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<FactoredRule> factor_rule(const Expr& new_value, VariableId weight) {
  const Expansion sum = expand(new_value, weight);
  if (!sum) return std::nullopt;
  FactoredRule rule{false, constant(0), {}};
  std::map<ExprKey, size_t> by_pre;
  for (const Monomial& term : *sum) {
    if (term.has_weight && !rule.keeps_weight && is_constant(term.post, 1)) {
      rule.keeps_weight = true;
    } else if (term.has_weight) {
      rule.decay = is_constant(rule.decay, 0) ? term.post : rule.decay + term.post;
    } else {
      const Expr pre = term.pre ? term.pre : constant(1);
      const auto [same, is_new] = by_pre.emplace(ExprKey{pre}, rule.terms.size());
      if (is_new) {
        rule.terms.push_back({term.post, pre});
      } else {
        rule.terms[same->second].post = rule.terms[same->second].post + term.post;
      }
    }
  }
  return rule.terms.size() <= kMaxRuleTerms ? std::optional(rule) : std::nullopt;
}

}  // namespace hebbly
