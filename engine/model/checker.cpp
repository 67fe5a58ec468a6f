// Operators, products and subscripts.
#include "engine/model/checker.hpp"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Rank = Shape::Rank;

bool is_comparison(Operator op) { return op >= Operator::less && op <= Operator::not_equal; }

// Whether the left operand of @ is `W.T`, or a product that ends in it.
bool is_transposed(const Syntax& matrix) {
  if (matrix.kind == Syntax::Kind::operation && matrix.text == "*")
    return is_transposed(matrix.args[1]);
  return matrix.kind == Syntax::Kind::name && matrix.text.ends_with(".T");
}

void remove_transpose(Syntax& matrix) {
  matrix.args.empty() ? matrix.text.resize(matrix.text.size() - 2)
                      : remove_transpose(matrix.args[1]);
}

}  // namespace

bool Checker::names_end(const Syntax& syntax, const std::string& end) const {
  const Descent descent(*scope_, origin_);
  if (syntax.kind == Syntax::Kind::name) {
    const auto binding = bound(syntax.text);
    return binding ? binding->first.names_end(binding->second, end)
                   : syntax.text.starts_with(end + ".");
  }
  if (syntax.text == "@" || (syntax.kind == Syntax::Kind::call && reduces(syntax.text)))
    return syntax.text == end;
  return std::ranges::any_of(syntax.args, [&](const Syntax& arg) { return names_end(arg, end); });
}

Checker::Descent::Descent(Scope& scope, const SourceLocation& origin) : scope_(scope) {
  if (++scope.depth > limits::kDefinitionDepth) {
    origin.fail(fmt::format("definitions depend on each other deeper than the limit of {}",
                            limits::kDefinitionDepth),
                "Shorten the chain, and see that no part's parameter is defined by itself.");
  }
  scope.add_terms(1, origin);
}

u64 RngSiteGenerator::next(const std::string& target) {
  const std::string site_name = fmt::format("{}/{}/{}", section_, target, counts_[target]++);
  return XXH64(site_name.data(), site_name.size(), 0);
}

std::string describe(const Shape& shape) {
  if (shape.is_units()) return fmt::format("{} units", shape.rows);
  if (shape.is_synapses())
    return fmt::format("{} x {} {}synapses", shape.rows, shape.columns,
                       shape.is_sparse() ? "sparse " : "");
  return "one number";
}

Expr steps_in(const Expr& duration, double dt) {
  const Expr steps = duration / constant(dt);
  if (steps->shape.is_scalar()) return apply(Operator::snap, {steps});
  // A duration for each unit may have been rounded to float32.
  const Expr whole = apply(Operator::floor, {steps + constant(0.5)});
  const Expr miss = apply(Operator::abs, {steps - whole});
  return choose(apply(Operator::less, {miss, constant(3e-7) * apply(Operator::abs, {whole})}),
                whole, steps);
}

Checker::Checker(Scope& scope, RngSiteGenerator& rng_sites, SourceLocation origin)
    : scope_(&scope), rng_sites_(&rng_sites), origin_(std::move(origin)) {}

void Checker::enter_part(const Instance* instance) {
  instance_ = instance;
  if (instance != nullptr) projection_ = instance->projection;
}

void Checker::aim_at(const std::string& target, const Projection* projection) {
  target_ = target;
  per_synapse_ = projection != nullptr;
  if (per_synapse_) projection_ = projection;
}

void Checker::aim_at_mentioned(const std::string& label, const Syntax& syntax) {
  aim_at(label, mentioned(syntax));
}

Checker Checker::per_unit() const {
  Checker inner = *this;
  inner.per_synapse_ = false;
  return inner;
}

Value Checker::check(const std::string& text) const {
  return check(parse_expression(text, origin_));
}

Value Checker::check(const Syntax& syntax) const {
  const Descent descent(*scope_, origin_);
  switch (syntax.kind) {
    case Syntax::Kind::number:
      return {constant(syntax.value), syntax.dimension,
              syntax.value == 0 && syntax.dimension == Dimension{}};
    case Syntax::Kind::quoted:
      origin_.fail(
          fmt::format("the text {} is not a value", syntax.text),
          R"(Remove the quotes. Text only names a file's column, as in column("weight"), or is )"
          R"(compared with an attribute, as in cells.type == "KC".)");
    case Syntax::Kind::name:
      return name(syntax.text);
    case Syntax::Kind::call:
      return call(syntax);
    case Syntax::Kind::subscript:
      return element(syntax);
    case Syntax::Kind::slice:
      return slice(syntax);
    default:
      return operation(syntax);
  }
}

Expr Checker::scalar(const std::string& text, const Dimension& dimension) const {
  const Value value = check(text);
  require_dimension(value, dimension, "the value");
  return fit(value.expr, {}, "the setting");
}

Value Checker::operation(const Syntax& syntax) const {
  const std::string& symbol = syntax.text;
  if (symbol == "@") return product(syntax.args[0], syntax.args[1]);
  if (const auto comparison = compare_text(syntax)) return *comparison;
  Values args;
  for (const Syntax& arg : syntax.args) args.push_back(check(arg));
  if (args.size() == 2) return operate(symbol, args[0], args[1]);
  if (symbol == "+") return args[0];
  if (symbol == "-")
    return {-args[0].expr, args[0].dimension, args[0].bare_zero,
            args[0].steps ? -args[0].steps : nullptr};
  require_dimension(args[0], {}, "a condition");
  if (symbol == "!") return {.expr = negation(args[0].expr), .is_truth = true};
  return {combine(Operator::select, args), common_dimension("? :", {args[1], args[2]}),
          args[1].bare_zero && args[2].bare_zero, nullptr, args[1].is_truth && args[2].is_truth};
}

Value Checker::operate(const std::string& symbol, const Value& a, const Value& b) const {
  using enum Operator;
  static const std::map<std::string, Operator> operators{
      {"+", add},          {"-", subtract},       {"*", multiply}, {"/", divide},
      {"%", modulo},       {"^", power},          {"<", less},     {"<=", less_equal},
      {">", greater},      {">=", greater_equal}, {"==", equal},   {"!=", not_equal},
      {"&&", logical_and}, {"||", logical_or}};
  const Operator op = operators.at(symbol);
  Value result{combine(op, {a, b})};
  if (op == multiply || op == divide) {
    result.dimension = a.dimension * b.dimension.pow(op == divide ? -1 : 1);
    result.bare_zero = a.bare_zero || (op == multiply && b.bare_zero);
  } else if (op == power) {
    require_dimension(b, {}, "an exponent");
    if (b.expr->kind != Kind::constant) require_dimension(a, {}, "the base of a varying power");
    result.dimension = a.dimension.pow(b.expr->value);
  } else if (op == logical_and || op == logical_or) {
    require_dimension(a, {}, "a condition");
    require_dimension(b, {}, "a condition");
  } else {
    const Dimension dimension = common_dimension(symbol, {a, b});
    if (!is_comparison(op)) result.dimension = dimension;
  }
  result = in_whole_steps(op, a, b, result);
  result.is_truth = is_comparison(op) || op == logical_and || op == logical_or;
  return result;
}

// `t % 100 ms < 50 ms` would be off by a step now and then if it were worked out in seconds.
Value Checker::in_whole_steps(Operator op, const Value& a, const Value& b, Value result) const {
  const bool gives_time = op == Operator::add || op == Operator::subtract || op == Operator::modulo;
  const bool gives_number =
      is_comparison(op) || (op == Operator::divide && a.dimension == b.dimension);
  if ((!a.steps && !b.steps) || (!gives_time && !gives_number)) return result;
  const auto steps = [&](const Value& value) {
    return value.steps ? value.steps : steps_in(value.expr, scope_->dt(origin_));
  };
  const Expr exact = combine(op, {{steps(a)}, {steps(b)}});
  return gives_time ? time_of(exact) : Value{exact};
}

Value Checker::product(const Syntax& matrix, const Syntax& operand) const {
  // `-W @ x` and `gain * W @ x` parse with the sign or factor on the matrix, and apply to the
  // result.
  if (matrix.kind == Syntax::Kind::operation) {
    const Descent descent(*scope_, origin_);
    if (matrix.text == "-" && matrix.args.size() == 1) {
      const Value inner = product(matrix.args[0], operand);
      return {-inner.expr, inner.dimension};
    }
    if (matrix.text == "*" && !matrix.is_bracketed && mentioned(matrix.args[0]) == nullptr &&
        !names_end(matrix.args[0], is_transposed(matrix.args[1]) ? "post" : "pre")) {
      const Value factor = per_unit().check(matrix.args[0]);
      return operate("*", factor, product(matrix.args[1], operand));
    }
  }
  Syntax plain = matrix;
  const bool transposed = is_transposed(matrix);
  if (transposed) remove_transpose(plain);
  Checker inner = *this;
  inner.aim_at(target_, mentioned(plain));
  Value weights = inner.check(plain);
  const Shape shape = weights.expr->shape;
  if (!shape.is_synapses()) {
    origin_.fail("the left of @ is not a projection",
                 "Write W @ v, or sum(a * b) for a dot product.");
  }
  if (inner.projection_ != nullptr && inner.projection_->kernel)
    return inner.convolve(weights, per_unit().check(operand), transposed);
  const Value vector =
      check_operand(operand, inner.projection_, transposed ? Kind::post : Kind::pre);
  const Expr values = fit(vector.expr, Shape::of_units(transposed ? shape.rows : shape.columns),
                          transposed ? "the projection's target" : "the projection's source");
  const Shape result = Shape::of_units(transposed ? shape.columns : shape.rows);
  const Dimension dimension = weights.dimension * vector.dimension;
  // A scalar factor leaves the sum, so that a plain product remains.
  Expr factor = constant(1);
  if (is_operator(weights.expr, Operator::multiply) && !shape.is_sparse() &&
      weights.expr->args[0]->shape.is_scalar() && weights.expr->args[1]->kind == Kind::load) {
    factor = weights.expr->args[0];
    weights.expr = Expr(weights.expr->args[1]);
  }
  if (weights.expr->kind != Kind::load || shape.is_sparse()) {
    const Expr terms =
        weights.expr * inner.at_end_of_synapse(transposed ? Kind::post : Kind::pre, {values}).expr;
    return {make({.kind = transposed ? Kind::column_sum : Kind::row_sum,
                  .shape = result,
                  .args = {terms},
                  .domain = shape}),
            dimension};
  }
  return {
      factor * make({.kind = Kind::product,
                     .shape = result,
                     .args = {transposed ? values
                                         : inner.as_sent(values, Shape::of_units(shape.columns))},
                     .variable = weights.expr->variable,
                     .transposed = transposed}),
      dimension};
}

Expr Checker::subscript(const Syntax& syntax, i64 count) const {
  const Value value = check(syntax);
  require_dimension(value, {}, "a subscript");
  Expr expr = value.expr;
  if (expr->kind == Kind::constant && op::in_range(expr->value, double(count)) == 0) {
    origin_.fail(fmt::format("the subscript {} is out of range", expr->value),
                 fmt::format("Use a whole number from 0 to {}.", count - 1));
  }
  // `stimuli[randint(n)]` is one row, not a row per unit.
  return expr->shape.rank == Rank::open && !contains(expr, Kind::index) ? infer_shape(expr, {})
                                                                        : expr;
}

Value Checker::element(const Syntax& syntax) const {
  const Syntax& base = syntax.args[0];
  if (const auto variable_id = variable_named(base);
      variable_id && scope_->model.variables[*variable_id].is_table()) {
    const Variable table = scope_->model.variables[*variable_id];
    if (syntax.args.size() > 2 || (per_synapse_ && table.data && table.data->axes.size() == 3))
      return slice_table(*variable_id, syntax);
    const Expr row = subscript(syntax.args[1], table.shape.rows);
    return {table_row(*variable_id, table,
                      table.shape.columns == 1 ? row : fit(row, {}, "a row's number")),
            table.dimension};
  }
  if (syntax.args.size() > 2)
    origin_.fail("only a table can take several subscripts", "Give a value per unit one.");
  const Value units = per_unit().check(base);
  if (!units.expr->shape.is_units()) {
    origin_.fail(fmt::format("{} cannot take a subscript", describe(units.expr->shape)),
                 "Put one on a table, or on a value per unit.");
  }
  const Expr which = subscript(syntax.args[1], units.expr->shape.rows);
  return {make({.kind = Kind::element, .shape = which->shape, .args = {units.expr, which}}),
          units.dimension, false, nullptr, units.is_truth};
}

}  // namespace hebbly
