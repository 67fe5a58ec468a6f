// Assignments, control flow, and the checks that go with them.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/model/limits.hpp"
#include "engine/plan/lowering.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;

struct Violation {
  Expr bad;
  i64 count;
};

Violation violation(const Expr& subscript, i64 count) {
  return {negation(apply(Operator::in_range, {subscript, constant(double(count))})), count};
}

// Under what condition argument `k` of `expr` counts. The branch not chosen raises no fault.
Expr condition_on(const Expr& expr, size_t k) {
  if (expr->kind == Kind::reduce) return k == 0 && expr->args.size() == 2 ? expr->args[1] : nullptr;
  if (expr->kind != Kind::apply || k == 0) return nullptr;
  if (expr->op == Operator::logical_and || (expr->op == Operator::select && k == 1))
    return expr->args[0];
  if (expr->op == Operator::logical_or || expr->op == Operator::select)
    return negation(expr->args[0]);
  return nullptr;
}

void find_violations(const Expr& expr, const Plan& plan, std::vector<Violation>& found) {
  for (size_t k = 0; k < expr->args.size(); ++k) {
    size_t inner = found.size();
    find_violations(expr->args[k], plan, found);
    for (; inner < found.size(); ++inner) {
      Expr& bad = found[inner].bad;
      if (const Expr condition = condition_on(expr, k)) bad = both(condition, bad);
      if (expr->kind == Kind::pre || expr->kind == Kind::post) {
        bad = at_end(expr->kind, bad, expr->shape);
      } else if (expr->kind != Kind::apply && !bad->shape.is_scalar()) {
        bad = reduce(Reduction::max_of, {bad}, join(bad->shape, expr->domain));
      }
    }
  }
  if (expr->kind != Kind::gather && expr->kind != Kind::element) return;
  const bool is_cell = expr->kind == Kind::gather;
  const Expr& subscript = expr->args[is_cell ? 0 : 1];
  const i64 count = (is_cell ? plan.variables[expr->variable].shape : expr->args[0]->shape).rows;
  if (!is_safe_subscript(subscript, count)) found.push_back(violation(subscript, count));
}

}  // namespace

Lowering::Lowering(Plan& plan, bool is_step, Expr iteration)
    : plan_(plan), is_step_(is_step), iteration_(std::move(iteration)) {}

void Lowering::run(const Statements& statements) {
  ++statements_;
  for (std::span rest = statements; !rest.empty();) {
    const Statement& statement = rest.front();
    origin_ = statement.origin;
    const size_t gated = run_gated(rest);
    rest = rest.subspan(std::max<size_t>(gated, 1));
    if (gated > 0) continue;
    if (!statement.is_unchecked) check_subscripts(statement.value, statement.origin);
    if (statement.kind == Statement::Kind::connect) {
      connect(statement.graph, plan_.sparse_projections[statement.graph].keeps);
    } else if (statement.kind == Statement::Kind::rewire) {
      rewire(statement);
    } else if (statement.kind == Statement::Kind::check_gradient) {
      check(apply(Operator::non_finite, {statement.value}), statement.value->shape,
            {statement.origin, "the gradient is not finite",
             "Look for an unstable network, or for a logarithm, root or division at zero.", true});
    } else if (statement.kind == Statement::Kind::assign) {
      run_assignment(statement);
    } else if (statement.kind == Statement::Kind::loop) {
      run_loop(statement);
    } else {
      const Expr outer_iteration = iteration_;
      if (statement.iteration) iteration_ = statement.iteration;
      branch(statement.value, [&] { run(statement.body); }, [&] { run(statement.otherwise); });
      iteration_ = outer_iteration;
    }
    if (is_step_) note_synapse_reads(statement.value, statement);
    if (is_step_ && statement.until) note_synapse_reads(statement.until, statement);
  }
  --statements_;
}

void Lowering::run_assignment(const Statement& statement) {
  const VariableId target = statement.target;
  const Shape shape = plan_.variables[target].shape;
  if (statement.slot_shape) return write_slot(statement);
  if (statement.subscript) {
    const Expr& subscript = statement.subscript;
    const bool is_table = plan_.variables[target].is_table();
    if (!statement.is_unchecked)
      check_subscripts(is_table
                           ? table_row(target, plan_.variables[target], subscript)
                           : make({.kind = Kind::element, .args = {plan_.read(target), subscript}}),
                       statement.origin);
    if (is_table) {
      return store(target, clamped(subscript, shape.rows), statement.value,
                   row_shape(plan_.variables[target]), 0, shape.columns);
    }
    assign(target,
           choose(equals(unit_index(shape), subscript), statement.value, plan_.read(target)));
  } else if (is_step_ && plan_.is_matrix(target) && plan_.variables[target].role == Role::state) {
    const auto [clamp, enclosed] = outer_clamp(statement.value);
    const bool is_clipped = enclosed != statement.value;
    const auto rule = factor_rule(enclosed, target);
    using Use = Plan::SynapseUse::Kind;
    const Use use = !rule || is_clipped ? Use::general
                    : open_loops_ > 0   ? Use::in_open_loop
                                        : Use::factored;
    plan_.synapse_uses.push_back({target, use, statement.origin});
    if (rule) {
      update(target, *rule, is_clipped ? std::optional(clamp) : std::nullopt);
    } else if (!add_batch_in_place(target, statement.value)) {
      assign(target, statement.value);
    }
  } else if (!is_step_ && plan_.is_matrix(target) && plan_.variables[target].is_adjoint) {
    const auto rule = factor_rule(statement.value, target);
    rule && !rule->terms.empty() ? update(target, *rule) : assign(target, statement.value);
  } else if (!add_in_place(target, statement.value)) {
    note_use(shape, false);
    assign(target, statement.value);
  }
  note_assigned(target);
}

void Lowering::note_assigned(VariableId target) {
  if (!std::ranges::contains(assigned_, target)) assigned_.push_back(target);
}

// Reading the target itself is part of its update, and a plain sum of weights becomes a product.
void Lowering::note_synapse_reads(const Expr& expr, const Statement& statement, bool in_update) {
  const bool sums = expr->kind == Kind::row_sum || expr->kind == Kind::column_sum ||
                    (expr->kind == Kind::reduce && expr->args.size() == 1 &&
                     (expr->reduction == Reduction::sum || expr->reduction == Reduction::mean));
  if (sums && expr->args[0]->kind == Kind::load) return;
  if (expr->kind == Kind::load && plan_.is_matrix(expr->variable) &&
      !(in_update && expr->variable == statement.target)) {
    plan_.synapse_uses.push_back({expr->variable, Plan::SynapseUse::Kind::read, statement.origin});
  }
  for (const Expr& arg : expr->args)
    note_synapse_reads(arg, statement, in_update && expr->kind == Kind::apply);
}

void Lowering::assign(VariableId target, const Expr& value) {
  const Shape shape = plan_.variables[target].shape;
  const bool is_temporary = plan_.variables[target].role == Role::temporary;
  const Expr diagonal = is_temporary ? constant(0) : plan_.read(target);
  emit(shape, {.target = target, .value = where_present(shape, operand(value, shape), diagonal)});
  if (shape.is_sparse()) note_written(target, value, true);
}

void Lowering::update(VariableId weight, const FactoredRule& rule,
                      const std::optional<Clamp>& clamp) {
  const Shape shape = plan_.variables[weight].shape;
  const bool is_f64 = plan_.variables[weight].is_f64;
  const Shape targets = Shape::of_units(shape.rows);
  const auto by_row = [&](const Expr& factor) {
    if (factor->kind == Kind::constant) return factor;
    return plan_.read(factor->shape.is_scalar() ? materialize_temporary(factor, {})
                                                : materialize_temporary(factor, targets, is_f64));
  };
  Factors factors{constant(1), rule.decay, {}};
  if (!rule.keeps_weight) {
    const Expr decay = rule.decay->kind == Kind::constant
                           ? rule.decay
                           : plan_.read(materialize_temporary(rule.decay, rule.decay->shape, true));
    factors.keep = apply(Operator::greater, {decay, constant(0.5)});
    factors.change = decay - factors.keep;
  }
  factors.keep = by_row(factors.keep);
  factors.change = by_row(factors.change);
  for (const auto& [post, pre] : rule.terms) {
    factors.terms.push_back({materialize_temporary(post, targets, is_f64),
                             materialize_temporary(pre, Shape::of_units(shape.columns), is_f64)});
  }

  const Expr old = plan_.read(weight);
  Expr value = at_end(Kind::post, factors.keep, shape) * old;
  if (!is_constant(factors.change, 0)) {
    value = apply(Operator::multiply_add, {at_end(Kind::post, factors.change, shape), old, value});
  }
  for (const auto& [post, pre] : factors.terms) {
    value = apply(Operator::multiply_add, {at_end(Kind::post, plan_.read(post), shape),
                                           at_end(Kind::pre, plan_.read(pre), shape), value});
  }
  if (clamp) {
    factors.low = by_row(clamp->low);
    factors.high = by_row(clamp->high);
    if (!is_constant(factors.low, -HUGE_VAL)) value = apply(Operator::max, {value, factors.low});
    if (!is_constant(factors.high, HUGE_VAL)) value = apply(Operator::min, {value, factors.high});
  }
  emit(ParallelLoop{shape,
                    {{.target = weight,
                      .value = where_present(shape, value, old),
                      .is_f64 = is_f64,
                      .keeps_zeros = !clamp,
                      .factors = factors}}});
}

void Lowering::store(VariableId table, const Expr& row, const Expr& value, const Shape& domain,
                     i64 first, i64 count) {
  const Expr held_row = row->kind == Kind::constant ? row : load(materialize_temporary(row, {}));
  const Expr flat = where_present(domain, operand(value, domain), constant(0));
  Variable& variable = plan_.variables[table];
  if (variable.role == Role::output)
    variable.is_f64 = variable.is_f64 || domain.is_scalar() || needs_float64(flat);
  emit(domain, {.kind = ElementOp::Kind::store,
                .target = table,
                .value = flat,
                .row = held_row,
                .pitch = variable.shape.columns,
                .first = first,
                .count = count});
}

void Lowering::mark(VariableId table, const Expr& row, const Expr& value, const Shape& domain,
                    i64 first, i64 count) {
  emit(domain, {.kind = ElementOp::Kind::set_event_bit,
                .target = table,
                .value = operand(value, domain),
                .row = row,
                .first = first,
                .count = count});
}

Ops Lowering::nested(const Code& code) {
  const auto known = cse_entries_;
  Ops outer = std::exchange(ops_, {});
  ++conditions_;
  if (code) code();
  --conditions_;
  cse_entries_ = known;  // emitting the branch or loop then forgets what it changes
  return std::exchange(ops_, std::move(outer));
}

void Lowering::branch(const Expr& condition, const Code& then, const Code& otherwise) {
  if (condition->kind == Kind::constant) {
    if (const Code& chosen = condition->value != 0 ? then : otherwise) chosen();
    return;
  }
  Branch result{materialize_temporary(condition, {}), nested(then), nested(otherwise)};
  if (!result.then.empty() || !result.otherwise.empty()) emit(std::move(result));
}

void Lowering::branch_to_sample(const Expr& condition, const Code& then) {
  emit(Branch{materialize_temporary(condition, {}), nested(then), {}, true});
}

void Lowering::loop(VariableId condition, std::optional<i64> trip_count, const Code& body) {
  cse_entries_.clear();
  emit(Loop{condition, trip_count, nested(body)});
}

void Lowering::count_up(VariableId counter, const Expr& end, const Code& body) {
  const VariableId condition = plan_.add_variable("", Role::hidden);
  const Expr more = apply(Operator::less, {load(counter), end});
  assign(condition, more);
  loop(condition, std::nullopt, [&] {
    body();
    assign(counter, load(counter) + constant(1));
    assign(condition, more);
  });
}

void Lowering::run_loop(const Statement& statement) {
  const auto scalar = [&](const Expr& initial) {
    const VariableId variable = plan_.add_variable("", Role::hidden);
    assign(variable, initial);
    return variable;
  };
  const bool fixed = statement.value->kind == Kind::constant;
  Expr count = statement.value;
  if (!fixed) {
    count = apply(Operator::snap, {count});
    check(violation(count, limits::kIterations + 1).bad, {},
          {statement.origin, "the count of a repeat is out of range",
           fmt::format("Give a whole number from 0 to the limit of {}.", limits::kIterations),
           false});
    count = load(scalar(clamped(count, limits::kIterations + 1)));
  }
  const VariableId done = scalar(constant(0));
  const Expr more = apply(Operator::less, {load(done), count});
  const VariableId condition = scalar(more);
  const auto trip_count =
      fixed && !statement.until ? std::optional(i64(count->value)) : std::nullopt;

  const Expr outer_iteration =
      std::exchange(iteration_, apply(Operator::nest_iteration, {iteration_, load(done)}));
  open_loops_ += int(!trip_count);
  loop(condition, trip_count, [&] {
    run(statement.body);
    Expr unsettled = constant(1);
    if (statement.until) {
      if (!statement.is_unchecked) check_subscripts(statement.until, statement.origin);
      unsettled = load(materialize_temporary(negation(statement.until), {}));
    }
    assign(done, load(done) + constant(1));
    assign(condition, statement.until ? both(more, unsettled) : more);
    if (!statement.until || statement.is_unchecked) return;
    const VariableId capped = plan_.add_variable("", Role::hidden);
    assign(capped, load(capped) + both(negation(more), unsettled));
    plan_.capped_loops.push_back({capped, statement.origin});
  });
  open_loops_ -= int(!trip_count);
  iteration_ = outer_iteration;
}

void Lowering::check(const Expr& bad, const Shape& domain, Plan::FaultSite site) {
  emit(domain, {.kind = ElementOp::Kind::check,
                .value = operand(bad, domain),
                .site = static_cast<int>(plan_.sites.size())});
  plan_.sites.push_back(std::move(site));
}

void Lowering::check_subscripts(const Expr& expr, const SourceLocation& origin) {
  std::vector<Violation> violations;
  find_violations(expr, plan_, violations);
  for (const auto& [bad, count] : violations) {
    check(where_present(bad->shape, bad, constant(0)), bad->shape,
          {origin, "a subscript is out of range",
           fmt::format("Keep it a whole number from 0 to {}.", count - 1), false});
  }
}

void Lowering::check_finite(VariableId variable) {
  const Variable checked = plan_.variables[variable];
  check(apply(Operator::non_finite, {plan_.read(variable)}), checked.shape,
        {{checked.origin.file, checked.origin.path, ""},
         checked.name + " is not finite",
         "Look for a learning rate or dt that is too large, or a division by zero.",
         true});
}

void Lowering::check_assigned(bool weights_too) {
  for (const VariableId variable : std::exchange(assigned_, {})) {
    const Variable& assigned = plan_.variables[variable];
    const bool is_state = assigned.role <= Role::table && !assigned.is_event &&
                          (weights_too || !plan_.is_per_synapse(variable));
    // The time since an event that has never happened is infinite.
    const bool is_batched_state = assigned.is_batch && assigned.role == Role::hidden &&
                                  !assigned.is_event && !assigned.name.contains(' ');
    if (is_state || is_batched_state) check_finite(variable);
  }
}

}  // namespace hebbly
