#include "engine/model/threshold_gates.hpp"

#include "engine/model/algebra.hpp"
#include "engine/model/gating.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

bool is_threshold(const Expr& expr) {
  using enum Operator;
  if (expr->kind != Kind::apply) return false;
  const bool has_zero_bound = (expr->op == max || expr->op == min) &&
                              (is_constant(expr->args[0], 0) || is_constant(expr->args[1], 0));
  return has_zero_bound || expr->op == relu || (expr->op >= less && expr->op <= not_equal);
}

// A condition on the units at `end`, outside which `expr` is 0. Null if no threshold implies one.
Expr find_support(const Expr& expr, Kind end) {
  using enum Operator;
  if (expr->kind == end) return find_support(expr->args[0], end);
  if (expr->kind != Kind::apply || expr->shape.is_scalar()) return nullptr;
  if (is_threshold(expr)) {
    const bool is_at_end =
        expr->shape.is_units() || ends_of(expr) == (end == Kind::pre ? Ends::pre : Ends::post);
    // The condition is computed before the statements around this one have changed any synapse.
    bool reads_synapses = false;
    for_each_node(expr, [&](const Node& node) {
      reads_synapses = reads_synapses || node.domain.is_synapses() || node.kind == Kind::product;
    });
    return is_at_end && !reads_synapses ? apply(not_equal, {strip_end(expr), constant(0)})
                                        : nullptr;
  }
  const Operator op = expr->op;
  const std::vector<Expr>& args = expr->args;
  if (op == negate || op == divide ||
      (op == power && args[1]->kind == Kind::constant && args[1]->value > 0))
    return find_support(args[0], end);
  const bool is_product =
      op == multiply || op == logical_and || (op == select && is_constant(args[2], 0));
  if (!is_product && op != add && op != subtract && op != logical_or) return nullptr;
  const Expr left = find_support(args[0], end);
  const Expr right = find_support(args[1], end);
  if (left && right) return apply(is_product ? logical_and : logical_or, {left, right});
  return !is_product ? nullptr : left ? left : right;
}

// Returns the assignments of new events, followed by the statement with those as its gates. Returns
// nothing, and adds no variable, unless that statement is event-driven.
Statements gate_by_thresholds(Statement statement, IdVector<VariableId, Variable>& variables) {
  const size_t variable_count = variables.size();
  const auto vanishes_without_events = [&](const Expr& term) {
    Statement addition = statement;
    addition.value = load(statement.target, variables[statement.target].shape) + term;
    const auto gating = gating_of(addition, variables);
    return gating && !gating->decay;
  };
  Statements statements;
  statement.value = substitute(statement.value, [&](const Expr& term) -> Expr {
    if (!term->shape.is_synapses()) return term;
    // A traversal from the sources reads consecutive synapses, so it is preferred.
    for (const Kind end : {Kind::pre, Kind::post}) {
      const Expr support = find_support(term, end);
      if (!support) continue;
      if (vanishes_without_events(term)) return term;
      const VariableId event = variables.add(
          {.role = Variable::Role::temporary, .shape = support->shape, .is_event = true});
      statements.push_back(
          {.target = event, .value = support, .origin = statement.origin, .is_unchecked = true});
      return choose(at_end(end, load(event, support->shape), term->shape), term, constant(0));
    }
    return term->kind == Kind::apply ? nullptr : term;
  });
  const auto gating = gating_of(statement, variables);
  if (!gating || (gating->decay && is_constant(gating->decay, 0))) {
    variables.resize(variable_count);
    return {};
  }
  statements.push_back(std::move(statement));
  return statements;
}

// Each event is assigned before its whole run of statements on synapses, which can then share their
// traversals.
void add_threshold_events(Statements& statements, CheckedModel& model) {
  Statements rewritten;
  std::ptrdiff_t run_start = 0;
  for (Statement& statement : statements) {
    add_threshold_events(statement.body, model);
    add_threshold_events(statement.otherwise, model);
    const bool is_on_graph =
        statement.target != kNoId && model.variables[statement.target].shape.is_sparse();
    if (is_on_graph && !gating_of(statement, model.variables)) {
      if (Statements gated = gate_by_thresholds(statement, model.variables); !gated.empty()) {
        statement = gated.back();
        rewritten.insert(rewritten.begin() + run_start, gated.begin(), gated.end() - 1);
      }
    }
    rewritten.push_back(std::move(statement));
    if (!is_on_graph) run_start = std::ssize(rewritten);
  }
  statements = std::move(rewritten);
}

}  // namespace

bool has_threshold_gates(const Statement& statement, const CheckedModel& model) {
  IdVector<VariableId, Variable> variables = model.variables;
  return !gate_by_thresholds(statement, variables).empty();
}

void add_threshold_events(CheckedModel& model) {
  for (Statements& step : model.steps) add_threshold_events(step, model);
}

}  // namespace hebbly
