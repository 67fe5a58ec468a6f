// Rules on a graph that touch only the synapses of the units that have fired.
//
// A decay of all synapses changes only a scale, by which the stored values are multiplied. A clip
// of all synapses is needless while they are known to lie within its bounds. When a scale strays
// too far from 1, or the bounds may not hold, the step visits every synapse.
#include <algorithm>
#include <cmath>

#include "engine/plan/lowering.hpp"

namespace hebbly {
namespace {

bool reduces_a_graph(const Expr& expr) {
  bool found = false;
  for_each_node(expr, [&](const Node& node) { found = found || node.domain.is_sparse(); });
  return found;
}

Expr either(const Expr& a, const Expr& b) {
  return is_constant(a, 0) ? b : apply(Operator::logical_or, {a, b});
}

}  // namespace

void Lowering::keep_histories(const Expr& expr) {
  if (expr->kind == Node::Kind::delayed) return void(keep_history(expr, false));
  if (expr->domain.is_sparse()) return void(operand(expr, expr->shape));
  for (const Expr& arg : expr->args) keep_histories(arg);
}

// Takes as many statements from the front as can share their traversals, and returns how many.
size_t Lowering::run_gated(std::span<const Statement> statements) {
  std::vector<Gating> gatings;
  for (const Statement& statement : statements) {
    const auto gating = is_step_ ? gating_of(statement, plan_.variables) : std::nullopt;
    if (!gating) break;
    const Shape& shape = plan_.variables[statement.target].shape;
    if (!shape.is_sparse() || shape != plan_.variables[statements[0].target].shape ||
        (!gatings.empty() && reduces_a_graph(statement.value))) {
      break;
    }
    gatings.push_back(*gating);
  }
  statements = statements.first(gatings.size());
  if (statements.empty()) return 0;

  Expr needs_all = constant(0);
  std::vector<Expr> scales;  // after each statement
  std::map<VariableId, Expr> latest;
  for (size_t k = 0; k < statements.size(); ++k) {
    const VariableId target = statements[k].target;
    check_subscripts(statements[k].value, statements[k].origin);
    if (const auto& clamp = gatings[k].clamp) {
      const Plan::Extremes& known = plan_.extremes.at(target);
      needs_all = either(needs_all, either(apply(Operator::less, {load(known.low), clamp->low}),
                                           apply(Operator::less, {clamp->high, load(known.high)})));
      if (plan_.scales.contains(target)) needs_all = constant(1);
    }
    Expr& scale = latest[target];
    if (!scale)
      scale = plan_.scales.contains(target) ? plan_.scales.at(target).read() : constant(1);
    if (gatings[k].decay) {
      scale = load(materialize_temporary(scale * gatings[k].decay, {}));
      needs_all = either(needs_all, plan_.scales.at(target).is_out_of_range(*this, scale));
    }
    scales.push_back(scale);
  }
  // Histories are kept on every step, whichever way it goes.
  const Shape shape = plan_.variables[statements[0].target].shape;
  for (size_t k = 0; k < statements.size() && !is_constant(needs_all, 0); ++k) {
    for (const Expr& trigger : gatings[k].triggers) {
      if (trigger->kind == Node::Kind::delayed) make_traversal(trigger, shape);
    }
    keep_histories(statements[k].value);
  }
  note_use(shape, !is_constant(needs_all, 1));
  branch(
      needs_all,
      [&] {
        for (const Statement& statement : statements) assign(statement.target, statement.value);
      },
      [&] {
        // Statements with one trigger each need no masks if they run one after another.
        const bool are_separable = std::ranges::all_of(gatings, [](const Gating& gating) {
          return gating.triggers.size() == 1 && !gating.decay && !gating.clamp;
        });
        const size_t count = are_separable ? 1 : statements.size();
        for (size_t first = 0; first < statements.size(); first += count)
          update_by_events(statements.subspan(first, count),
                           std::span(gatings).subspan(first, count),
                           std::span(scales).subspan(first, count));
      });
  for (const Statement& statement : statements) note_assigned(statement.target);
  return statements.size();
}

// Each trigger has a traversal, which leaves out the synapses that an earlier one has visited.
void Lowering::update_by_events(std::span<const Statement> statements,
                                std::span<const Gating> gatings, std::span<const Expr> scales) {
  const Shape shape = plan_.variables[statements[0].target].shape;
  std::vector<Expr> triggers;
  std::set<ExprKey> seen;
  for (const Gating& gating : gatings) {
    for (const Expr& trigger : gating.triggers) {
      if (seen.insert({trigger}).second) triggers.push_back(trigger);
    }
  }
  std::stable_partition(triggers.begin(), triggers.end(),
                        [](const Expr& end) { return end->kind != Node::Kind::post; });

  std::vector<ParallelLoop> parallel_loops;
  for (auto trigger = triggers.begin(); trigger != triggers.end(); ++trigger) {
    const SparseTraversal traversal = make_traversal(*trigger, shape);
    Expr visited = constant(0);
    for (auto earlier = triggers.begin(); earlier != trigger; ++earlier)
      visited = either(visited, *earlier);
    for (size_t k = 0; k < statements.size(); ++k) {
      const VariableId target = statements[k].target;
      Expr value = statements[k].value;
      for (auto earlier = triggers.begin(); earlier != trigger; ++earlier)
        value = given(value, *earlier, 0);
      if (is_zero_or_one(units_of(*trigger), plan_.variables)) value = given(value, *trigger, 1);
      Expr value_without_events = statements[k].value;
      for (const Expr& own : gatings[k].triggers)
        value_without_events = given(value_without_events, own, 0);
      if (gatings[k].clamp || !is_structurally_equal(value, value_without_events)) {
        const Expr stored = operand(LazyScale::unscale(value, scales[k]), shape);
        const Expr masked =
            simplified(Operator::select, {operand(visited, shape), plan_.read(target), stored});
        parallel_loops.push_back(
            make_parallel_loop(shape, {.target = target, .value = masked}, traversal));
      }
      if (gatings[k].decay) scales_[target] = scales[k];
    }
    scales_.clear();
  }
  for (ParallelLoop& parallel_loop : parallel_loops) emit(std::move(parallel_loop));
  for (size_t k = 0; k < statements.size(); ++k) {
    const VariableId target = statements[k].target;
    if (gatings[k].decay) plan_.scales.at(target).assign(*this, scales[k]);
    const auto later = statements.subspan(k + 1);
    if (!std::ranges::contains(later, target, &Statement::target))
      note_written(target, statements[k].value, false);
  }
}

void Lowering::note_written(VariableId target, const Expr& value, bool everywhere) {
  if (plan_.extremes.contains(target)) {
    const auto [low, high] = plan_.extremes.at(target);
    const Clamp clamp = outer_clamp(value).first;
    const bool is_known = !reduces_a_graph(clamp.low) && !reduces_a_graph(clamp.high);
    const Expr least = is_known ? clamp.low : constant(-HUGE_VAL);
    const Expr most = is_known ? clamp.high : constant(HUGE_VAL);
    assign(low, everywhere ? least : apply(Operator::min, {load(low), least}));
    assign(high, everywhere ? most : apply(Operator::max, {load(high), most}));
  }
  if (everywhere && plan_.scales.contains(target))
    plan_.scales.at(target).assign(*this, constant(1));
}

}  // namespace hebbly
