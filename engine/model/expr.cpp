#include "engine/model/expr.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace hebbly {
namespace {

using Kind = Node::Kind;

template <Operator kOperator>
double compute_one(std::span<const double> args) {
  using Function = Apply<kOperator>;
  if constexpr (Function::kArity == 1) {
    return Function::to(args[0]);
  } else if constexpr (Function::kArity == 2) {
    return Function::to(args[0], args[1]);
  } else {
    return Function::to(args[0], args[1], args[2]);
  }
}

}  // namespace

Shape join(const Shape& a, const Shape& b) {
  Shape shape = a.rank >= b.rank ? a : b;
  shape.excludes_diagonal = a.excludes_diagonal || b.excludes_diagonal;
  return shape;
}

Expr make(Node node) { return std::make_shared<const Node>(std::move(node)); }

Expr constant(double value) { return make({.value = value}); }

Expr load(VariableId variable, const Shape& shape) {
  return make({.kind = Kind::load, .shape = shape, .variable = variable});
}

Expr unit_index(const Shape& shape) { return make({.kind = Kind::index, .shape = shape}); }

Expr with_args(const Expr& expr, std::vector<Expr> args) {
  Node node = *expr;
  node.args = std::move(args);
  return make(std::move(node));
}

Expr at_end(Kind end, const Expr& value, const Shape& shape) {
  return value->shape.is_scalar() ? value : make({.kind = end, .shape = shape, .args = {value}});
}

Expr reduce(Reduction reduction, std::vector<Expr> args, const Shape& domain) {
  return make(
      {.kind = Kind::reduce, .args = std::move(args), .domain = domain, .reduction = reduction});
}

Expr apply(Operator op, std::vector<Expr> args) {
  Shape shape;
  std::vector<double> values;
  for (const Expr& arg : args) {
    shape = join(shape, arg->shape);
    if (arg->kind == Kind::constant) values.push_back(arg->value);
  }
  if (values.size() == args.size()) return constant(compute(op, values));
  if (op == Operator::multiply && is_constant(args[0], 1)) return args[1];
  if ((op == Operator::multiply || op == Operator::divide) && is_constant(args[1], 1))
    return args[0];
  return make({.kind = Kind::apply, .shape = shape, .args = std::move(args), .op = op});
}

bool is_constant(const Expr& expr, double value) {
  return expr->kind == Kind::constant && expr->value == value;
}

bool is_operator(const Expr& expr, Operator op) {
  return expr->kind == Kind::apply && expr->op == op;
}

void for_each_node(const Expr& expr, const std::function<void(const Node&)>& visitor) {
  visitor(*expr);
  for (const Expr& arg : expr->args) for_each_node(arg, visitor);
}

bool contains(const Expr& expr, Kind kind) {
  return expr->kind == kind ||
         std::ranges::any_of(expr->args, [&](const Expr& arg) { return contains(arg, kind); });
}

Ends ends_of(const Expr& expr) {
  if (!expr->shape.is_synapses()) return Ends::neither;
  if (expr->kind == Kind::pre) return Ends::pre;
  if (expr->kind == Kind::post) return Ends::post;
  if (expr->kind != Kind::apply) return Ends::both;
  int ends = 0;
  for (const Expr& arg : expr->args) ends |= static_cast<int>(ends_of(arg));
  return static_cast<Ends>(ends);
}

Expr strip_end(const Expr& expr) {
  if (!expr->shape.is_synapses()) return expr;
  if (expr->kind != Kind::apply) return expr->args[0];
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) args.push_back(strip_end(arg));
  return apply(expr->op, std::move(args));
}

const char* name_of(Operator op) {
#define HEBBLY_NAME(name, arity) #name,
  static constexpr std::array kNames{HEBBLY_OPERATORS(HEBBLY_NAME)};
  return kNames.at(static_cast<size_t>(op));
}

double compute(Operator op, std::span<const double> args) {
#define HEBBLY_FUNCTION(name, arity) &compute_one<Operator::name>,
  static constexpr std::array kFunctions{HEBBLY_OPERATORS(HEBBLY_FUNCTION)};
  return kFunctions.at(static_cast<size_t>(op))(args);
}

double draw_on_host(const Node& draw, std::span<const double> args, u64 key, double iteration,
                    u32 unit, u32 line) {
  const Stream stream = stream_of(key, draw.rng_site_id, 0, iteration);
  switch (draw.distribution) {
    case Distribution::uniform:
      return uniform_at<double>(stream, unit, line);
    case Distribution::normal:
      return normal_at<double>(stream, unit, line);
    case Distribution::poisson:
      return poisson_at(stream, unit, line, args[0]);
    case Distribution::binomial:
      return binomial_at(stream, unit, line, args[0], args[1]);
    case Distribution::gamma:
      return gamma_at(stream, unit, line, args[0]);
    default:
      return permuted_at(key, args[0], args[1]);
  }
}

double evaluate(const Expr& expr, const HostValues& host) {
  std::array<double, 3> args{};
  for (size_t k = 0; k < expr->args.size(); ++k) args.at(k) = evaluate(expr->args[k], host);
  switch (expr->kind) {
    case Kind::constant:
      return expr->value;
    case Kind::load:
      return host.scalars[expr->variable.index()];
    case Kind::apply:
      return compute(expr->op, args);
    case Kind::draw:
      return draw_on_host(*expr, args, host.key, host.iteration, 0, 0);
    case Kind::gather:
      return host.cell(expr->variable, args[0]);
    default:
      return NAN;
  }
}

}  // namespace hebbly
