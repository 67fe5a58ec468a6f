#include "engine/model/algebra.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

namespace hebbly {
namespace {

using Kind = Node::Kind;

Expr rebuild(const Expr& expr, const Replace& replace, bool simplify) {
  if (Expr replaced = replace(expr)) return replaced;
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) args.push_back(rebuild(arg, replace, simplify));
  if (args == expr->args) return expr;
  if (expr->kind == Kind::apply) return (simplify ? simplified : apply)(expr->op, std::move(args));
  if (expr->kind == Kind::pre || expr->kind == Kind::post)
    return at_end(expr->kind, args[0], expr->shape);
  if (simplify && expr->kind == Kind::delayed && is_constant(args[0], 0)) return args[0];
  return with_args(expr, std::move(args));
}

}  // namespace

std::strong_ordering compare_structure(const Expr& left, const Expr& right) {
  if (left == right) return std::strong_ordering::equal;
  const auto get_fields = [](const Node& node) {
    return std::tuple(node.kind, node.variable, node.op, std::bit_cast<u64>(node.value), node.shape,
                      node.domain, node.reduction, node.transposed, node.distribution,
                      node.rng_site_id, node.history_id, node.shared, node.whole);
  };
  if (const auto order = get_fields(*left) <=> get_fields(*right); std::is_neq(order)) return order;
  return std::lexicographical_compare_three_way(left->args.begin(), left->args.end(),
                                                right->args.begin(), right->args.end(),
                                                compare_structure);
}

std::set<VariableId> variables_in(const Expr& expr) {
  std::set<VariableId> variables;
  for_each_node(expr, [&](const Node& node) { variables.insert(node.variable); });
  variables.erase(kNoId);
  return variables;
}

Expr simplified(Operator op, std::vector<Expr> args) {
  using enum Operator;
  const bool first = is_constant(args[0], 0);
  const bool second = args.size() > 1 && is_constant(args[1], 0);
  if ((op == multiply || op == logical_and) && (first || second)) return constant(0);
  if (op == divide && first) return constant(0);
  if ((op == add || op == subtract) && second) return args[0];
  if (op == add && first) return args[1];
  if (op == subtract && first) return -args[1];
  if (op == select && args[0]->kind == Kind::constant) return args[first ? 2 : 1];
  if (op == select && is_structurally_equal(args[1], args[2])) return args[1];
  return apply(op, std::move(args));
}

Expr substitute(const Expr& expr, const Replace& replace) { return rebuild(expr, replace, false); }
Expr specialise(const Expr& expr, const Replace& replace) { return rebuild(expr, replace, true); }

Expr remove_gradient_operators(const Expr& expr) {
  return substitute(expr, [](const Expr& part) -> Expr {
    const bool is_surrogate = is_operator(part, Operator::surrogate);
    if (!is_surrogate && !is_operator(part, Operator::stop_gradient)) return nullptr;
    Expr operand = remove_gradient_operators(part->args[0]);
    if (!is_surrogate) return operand;
    return apply(Operator::greater, is_operator(operand, Operator::subtract)
                                        ? operand->args
                                        : std::vector{operand, constant(0)});
  });
}

std::optional<LinearForm> linear_in(const Expr& expr, const std::vector<VariableId>& variables) {
  const auto is_free = [&](const Expr& part) {
    const std::set<VariableId> read = variables_in(part);
    return std::ranges::none_of(variables,
                                [&](VariableId variable) { return read.contains(variable); });
  };
  LinearForm form{{variables.size(), constant(0)}, is_free(expr) ? expr : constant(0)};
  if (form.rest == expr) return form;
  if (expr->kind == Kind::load) {
    form.factors[std::ranges::find(variables, expr->variable) - variables.begin()] = constant(1);
    return form;
  }
  if (expr->kind != Kind::apply) return std::nullopt;

  // The operator must be linear in all its arguments together but one, which stays as it is.
  using enum Operator;
  const Operator op = expr->op;
  const std::vector<Expr>& args = expr->args;
  if (op != add && op != subtract && op != negate && op != multiply && op != divide && op != select)
    return std::nullopt;
  const size_t fixed = op == select     ? 0
                       : op == divide   ? 1
                       : op == multiply ? size_t(!is_free(args[0]))
                                        : args.size();
  if (fixed < args.size() && !is_free(args[fixed])) return std::nullopt;
  std::vector<LinearForm> parts;
  for (size_t k = 0; k < args.size(); ++k) {
    const auto part = k == fixed ? LinearForm{{variables.size(), args[k]}, args[k]}
                                 : linear_in(args[k], variables);
    if (!part) return std::nullopt;
    parts.push_back(*part);
  }
  for (size_t k = 0; k <= variables.size(); ++k) {
    const auto term = [&](LinearForm& of) -> Expr& {
      return k < variables.size() ? of.factors[k] : of.rest;
    };
    std::vector<Expr> terms(parts.size());
    std::ranges::transform(parts, terms.begin(), term);
    term(form) = simplified(op, std::move(terms));
  }
  return form;
}

}  // namespace hebbly
