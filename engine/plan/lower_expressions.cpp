// Flattens expressions: whatever is not element by element moves into an operation of its own.
#include <algorithm>

#include "engine/plan/lowering.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;
constexpr size_t kMaxCseEntries = 256;

Expr small_power(const Expr& base, double exponent) {
  const auto of = [](Operator op, const Expr& arg) { return apply(op, {arg}); };
  if (exponent == 2) return of(Operator::square, base);
  if (exponent == 3) return of(Operator::cube, base);
  if (exponent == 4) return of(Operator::square, of(Operator::square, base));
  if (exponent == 0.5) return of(Operator::sqrt, base);
  return exponent == -1 ? constant(1) / base : nullptr;
}

// x * (1 - k) as x - k * x, which keeps a small k in float32.
Expr as_difference(const Expr& array, const Expr& factor) {
  const bool near_one =
      (is_operator(factor, Operator::subtract) || is_operator(factor, Operator::add)) &&
      is_constant(factor->args[0], 1);
  if (!near_one || array->kind != Kind::load || array->shape.is_scalar()) return nullptr;
  return apply(factor->op, {array, factor->args[1] * array});
}

// The plan, and not a compiler, chooses what is fused, so that a record cannot change a result.
Expr fused(Operator op, const std::vector<Expr>& args) {
  if (op != Operator::add && op != Operator::subtract) return apply(op, args);
  const bool adds = op == Operator::add;
  const Expr& a = args[0];
  const Expr& b = args[1];
  if (is_operator(b, Operator::multiply)) {
    return apply(adds ? Operator::multiply_add : Operator::subtract_product,
                 {b->args[0], b->args[1], a});
  }
  if (adds && is_operator(a, Operator::negate)) return b - a->args[0];
  if (is_operator(a, Operator::multiply)) {
    return apply(adds ? Operator::multiply_add : Operator::multiply_subtract,
                 {a->args[0], a->args[1], b});
  }
  return apply(op, args);
}

using SignedTerms = std::vector<std::pair<Expr, bool>>;

// Moves the forward products out of a sum. Returns the rest, which may be nothing.
Expr extract_products(const Expr& expr, bool negative, SignedTerms& products) {
  if (expr->kind == Kind::product && !expr->transposed) {
    products.emplace_back(expr, negative);
    return nullptr;
  }
  if (is_operator(expr, Operator::negate)) {
    const Expr rest = extract_products(expr->args[0], !negative, products);
    return rest ? -rest : nullptr;
  }
  const bool subtracts = is_operator(expr, Operator::subtract);
  if (!subtracts && !is_operator(expr, Operator::add)) return expr;
  const Expr left = extract_products(expr->args[0], negative, products);
  const Expr right = extract_products(expr->args[1], negative != subtracts, products);
  if (left && right) return apply(expr->op, {left, right});
  return left ? left : right && subtracts ? -right : right;
}

}  // namespace

bool is_safe_subscript(const Expr& subscript, i64 count) {
  if (subscript->kind == Kind::number) return true;
  if (subscript->kind == Kind::pre || subscript->kind == Kind::post)
    return is_safe_subscript(subscript->args[0], count);
  if (subscript->kind == Kind::constant) return op::in_range(subscript->value, double(count)) != 0;
  return subscript->kind == Kind::index && subscript->shape.rows <= count;
}

Expr clamped(const Expr& subscript, i64 count) {
  return choose(apply(Operator::in_range, {subscript, constant(double(count))}), subscript,
                constant(0));
}

Expr where_present(const Shape& domain, const Expr& value, const Expr& otherwise) {
  return domain.excludes_diagonal
             ? choose(make({.kind = Kind::off_diagonal, .shape = domain}), value, otherwise)
             : value;
}

void Lowering::emit(Op op) {
  const Access access = access_of(op);
  std::erase_if(cse_entries_, [&](const auto& entry) {
    return std::ranges::any_of(
        access.writes, [&](VariableId written) { return entry.second.reads.contains(written); });
  });
  ops_.push_back(std::move(op));
}

void Lowering::emit(const Shape& domain, ElementOp element_op) {
  emit(make_parallel_loop(domain, std::move(element_op)));
}

VariableId Lowering::cse_cache(const CseKey& key, const std::function<Op()>& compute) {
  if (const auto found = cse_entries_.find(key); found != cse_entries_.end())
    return found->second.variable;
  Op op = compute();
  const Access access = access_of(op);
  emit(std::move(op));
  if (cse_entries_.size() == kMaxCseEntries) cse_entries_.clear();
  return (cse_entries_[key] = {*access.writes.begin(), access.reads}).variable;
}

bool Lowering::follows_clock(const Expr& expr) const {
  using enum Operator;
  if (expr->kind == Kind::load) return clocks_.contains(expr->variable);
  constexpr std::array kGrowing{negate, add,          subtract,          multiply,        divide,
                                floor,  multiply_add, multiply_subtract, subtract_product};
  return expr->kind == Kind::apply && std::ranges::contains(kGrowing, expr->op) &&
         std::ranges::any_of(expr->args, [&](const Expr& arg) { return follows_clock(arg); });
}

// Steps and subscripts outgrow float32, so arithmetic on them is done in float64.
bool Lowering::needs_float64(const Expr& flat) const {
  if (plan_.precision == Precision::f64) return true;
  switch (flat->kind) {
    case Kind::load:
      return flat->shape.is_scalar() ? follows_clock(flat) : plan_.variables[flat->variable].is_f64;
    case Kind::gather:
      return plan_.variables[flat->variable].is_f64;
    case Kind::index:
    case Kind::number:
      return flat->whole;
    case Kind::draw:  // a scalar mean keeps its float64, and so its counts
      return flat->whole &&
             !(flat->distribution == Distribution::poisson && flat->args[0]->shape.is_scalar());
    default:
      return is_operator(flat, Operator::in_range) ||
             std::ranges::any_of(flat->args, [&](const Expr& arg) { return needs_float64(arg); });
  }
}

VariableId Lowering::materialize_temporary(const Expr& expr, const Shape& shape,
                                           std::optional<bool> is_f64, bool computes_in_f64) {
  const Expr value = operand(expr, shape);
  computes_in_f64 =
      computes_in_f64 || shape.is_scalar() || is_f64.value_or(false) || needs_float64(value);
  const bool stores_f64 = is_f64.value_or(computes_in_f64);
  if (value->kind == Kind::load && value->shape == shape &&
      plan_.variables[value->variable].is_f64 == stores_f64) {
    return value->variable;
  }
  return cse_cache(
      {"assign", {i64(shape.rank), shape.rows, stores_f64, computes_in_f64}, {value}}, [&] {
        const VariableId temporary = plan_.add_variable("", Role::temporary, shape, stores_f64);
        if (shape.is_scalar() && follows_clock(value)) clocks_.insert(temporary);
        ParallelLoop parallel_loop =
            make_parallel_loop(shape, {.target = temporary, .value = value});
        parallel_loop.element_ops[0].is_f64 = computes_in_f64;
        return parallel_loop;
      });
}

Expr Lowering::operand(const Expr& expr, const Shape& domain) {
  if (expr->kind == Kind::constant) return expr;
  if (expr->shape.is_scalar())
    return domain.is_scalar() ? flatten(expr) : load(materialize_temporary(expr, {}));
  const Ends ends = ends_of(expr);
  if (ends != Ends::pre && ends != Ends::post) return flatten(expr);
  return at_end_of(ends == Ends::pre ? Kind::pre : Kind::post, strip_end(expr), domain);
}

Expr Lowering::flatten(const Expr& expr) {
  const Shape& shape = expr->shape;
  switch (expr->kind) {
    case Kind::apply:
      return flatten_operator(expr);
    case Kind::load: {
      if (!plan_.scales.contains(expr->variable)) return expr;
      const auto pending = scales_.find(expr->variable);
      return (pending != scales_.end() ? pending->second : plan_.scales.at(expr->variable).read()) *
             expr;
    }
    case Kind::delayed:
      return delayed(expr);
    case Kind::product:
      return shape.is_synapses() ? batch_product(expr) : product({{expr, false}});
    case Kind::outer:
      return batch_product(expr);
    case Kind::reduce:
      return reduction(expr);
    case Kind::row_sum:
      return reduced(ElementOp::Kind::reduce_rows, Operator::add, expr->args[0], expr->domain);
    case Kind::column_sum:
      return reduced(ElementOp::Kind::reduce_columns, Operator::add, expr->args[0], expr->domain);
    case Kind::gather:
      return gather(expr->variable, expr->args[0], expr->args[1], shape);
    case Kind::slot:
      return read_slot(expr);
    case Kind::iteration:
      return iteration_;
    case Kind::element:
      return gather(to_table(expr->args[0], expr->args[0]->shape), expr->args[1],
                    expr->args.size() > 2 ? expr->args[2] : constant(0), shape);
    case Kind::cumsum:
      return with_args(expr, {where_present(shape, operand(expr->args[0], shape), constant(0))});
    case Kind::draw: {
      std::vector<Expr> args;
      for (const Expr& arg : expr->args) args.push_back(operand(arg, shape));
      args.push_back(iteration_->kind == Kind::constant
                         ? iteration_
                         : load(materialize_temporary(iteration_, {})));
      return with_args(expr, std::move(args));
    }
    default:
      return expr;
  }
}

Expr Lowering::flatten_operator(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  Expr simpler = as_one_outer(expr);
  if (simpler) return batch_product(simpler);
  if (expr->op == Operator::power && args[1]->kind == Kind::constant) {
    simpler = small_power(args[0], args[1]->value);
  } else if (expr->op == Operator::multiply) {
    simpler = as_difference(args[0], args[1]);
    if (!simpler) simpler = as_difference(args[1], args[0]);
  } else if (expr->shape.is_units()) {
    simpler = merge_products(expr);
  }
  if (simpler) return operand(simpler, expr->shape);
  std::vector<Expr> flat;
  flat.reserve(args.size());
  for (const Expr& arg : args) flat.push_back(operand(arg, expr->shape));
  return fused(expr->op, flat);
}

// W @ x - M @ y keeps one running sum.
Expr Lowering::merge_products(const Expr& sum) {
  SignedTerms products;
  const Expr rest = extract_products(sum, false, products);
  const auto is_f64 = [&](const auto& term) {
    return plan_.variables[term.first->variable].is_f64;
  };
  if (products.size() < 2 ||
      (std::ranges::any_of(products, is_f64) && !std::ranges::all_of(products, is_f64))) {
    return nullptr;
  }
  return rest ? rest + product(products) : product(products);
}

Expr Lowering::product(const SignedTerms& terms) {
  const Expr& first = terms.front().first;
  const bool is_f64 = plan_.variables[first->variable].is_f64;
  Product result{kNoId, first->transposed, {}, statements_ == 0};
  CseKey key{"product", {first->transposed}};
  for (const auto& [term, negative] : terms) {
    const Shape matrix = plan_.variables[term->variable].shape;
    const VariableId values = materialize_temporary(
        term->args[0], Shape::of_units(term->transposed ? matrix.rows : matrix.columns), is_f64);
    result.terms.push_back({term->variable, values, negative});
    key.parameters.insert(key.parameters.end(), {term->variable.index(), values.index(), negative});
  }
  return plan_.read(cse_cache(key, [&] {
    result.target = plan_.add_variable("", Role::temporary, first->shape, is_f64);
    return result;
  }));
}

// A bad subscript has already raised its fault. Here it only must not reach outside the table.
Expr Lowering::gather(VariableId table, const Expr& row, const Expr& column, const Shape& shape) {
  const i64 rows = plan_.variables[table].shape.rows;
  Expr safe_row;
  if (is_safe_subscript(row, rows)) {
    safe_row = operand(row, shape);
  } else if (ends_of(row) == Ends::both) {
    const VariableId checked = materialize_temporary(row, row->shape, true);
    safe_row =
        plan_.read(materialize_temporary(clamped(plan_.read(checked), rows), row->shape, true));
  } else {
    const Expr units = strip_end(row);
    const Expr checked = plan_.read(materialize_temporary(units, units->shape, true));
    safe_row = plan_.read(materialize_temporary(clamped(checked, rows), units->shape, true));
    if (row->shape.is_synapses())
      safe_row = at_end_of(ends_of(row) == Ends::pre ? Kind::pre : Kind::post, safe_row, shape);
  }
  return make({.kind = Kind::gather,
               .shape = shape,
               .args = {safe_row, operand(column, shape)},
               .variable = table});
}

VariableId Lowering::to_table(const Expr& value, const Shape& domain) {
  const Expr flat = where_present(domain, operand(value, domain), constant(0));
  const VariableId table = plan_.add_variable(
      "", Role::table, {Shape::Rank::synapses, domain.rows, domain.columns}, needs_float64(flat));
  emit(domain, {.kind = ElementOp::Kind::store,
                .target = table,
                .value = flat,
                .row = constant(0),
                .count = domain.rows});
  return table;
}

}  // namespace hebbly
