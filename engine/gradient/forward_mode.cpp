#include "engine/gradient/forward_mode.hpp"

#include "engine/gradient/dependence.hpp"
#include "engine/gradient/partials.hpp"
#include "engine/gradient/statement_writer.hpp"

namespace hebbly::gradient {
namespace {

using Kind = Node::Kind;

// The derivative of an expression with respect to one input.
class TangentBuilder {
 public:
  TangentBuilder(const VariableSet& active, const VariableMap& tangents, StatementWriter& writer)
      : active_(active), tangents_(tangents), writer_(writer) {}

  Expr differentiate(const Expr& expr) {
    if (!depends_on(expr, active_)) return constant(0);
    switch (expr->kind) {
      case Kind::load:
      case Kind::gather:
      case Kind::slot:
        return read_tangent(expr);
      case Kind::apply:
        return differentiate_operator(expr);
      case Kind::pre:
      case Kind::post:
        return at_end(expr->kind, differentiate(expr->args[0]), expr->shape);
      case Kind::reduce:
        return differentiate_reduction(expr);
      default:
        return differentiate_multilinear(expr);
    }
  }

 private:
  [[nodiscard]] Expr read_tangent(const Expr& expr) const {
    Node node = *expr;
    node.variable = tangents_.at(node.variable);
    return make(std::move(node));
  }

  Expr differentiate_operator(const Expr& expr) {
    const ValueReader read = [&](const Expr& part) { return writer_.share(part); };
    Expr sum = constant(0);
    for (size_t k = 0; k < expr->args.size(); ++k) {
      if (!is_differentiable(*expr, k) || !depends_on(expr->args[k], active_)) continue;
      const Expr term =
          multiply_by_partial(expr, k, writer_.share(differentiate(expr->args[k])), read);
      sum = simplified(Operator::add, {sum, apply_mask(get_condition(expr, k, read), term)});
    }
    return sum;
  }

  Expr differentiate_reduction(const Expr& expr) {
    Node node = *expr;
    node.args[0] = differentiate(expr->args[0]);
    if (node.reduction == Reduction::sum || node.reduction == Reduction::mean)
      return make(std::move(node));
    const Expr values = writer_.materialize(expr->args[0], node.domain);
    std::vector<Expr> args = expr->args;
    args[0] = values;
    const Expr result = writer_.share(with_args(expr, args));
    if (node.reduction == Reduction::norm) {
      node.reduction = Reduction::sum;
      node.args[0] = node.args[0] * values;
      return choose(result, make(std::move(node)) / result, constant(0));
    }
    // The mean over the elements that attain the extreme.
    const Expr is_extreme = equals(values, at_end(Kind::pre, result, node.domain));
    node.reduction = Reduction::mean;
    node.args = {node.args[0], args.size() == 2 ? both(args[1], is_extreme) : is_extreme};
    return make(std::move(node));
  }

  // Products, sums of lines and subscripts are linear in each differentiable operand.
  Expr differentiate_multilinear(const Expr& expr) {
    Expr sum = active_.contains(expr->variable) ? read_tangent(expr) : constant(0);
    const bool has_domain = expr->kind >= Kind::row_sum && expr->kind <= Kind::cumsum;
    for (size_t k = 0; k < expr->args.size(); ++k) {
      if (!is_differentiable(*expr, k) || !depends_on(expr->args[k], active_)) continue;
      std::vector<Expr> args = expr->args;
      args[k] = differentiate(args[k]);
      if (!has_domain) args[k] = writer_.broadcast(args[k], expr->args[k]->shape);
      sum = simplified(Operator::add, {sum, with_args(expr, std::move(args))});
    }
    return sum;
  }

  const VariableSet& active_;
  const VariableMap& tangents_;
  StatementWriter& writer_;
};

// The tangents are assigned before their variable, so they read the same values as it does.
void add_tangent_statements(const Region& region, const std::vector<VariableMap>& tangents,
                            Statements& statements) {
  Statements extended;
  for (Statement& statement : statements) {
    add_tangent_statements(region, tangents, statement.body);
    add_tangent_statements(region, tangents, statement.otherwise);
    if (region.active.contains(statement.target)) {
      StatementWriter writer(region.model, statement.origin);
      const Part part = get_assigned_part(region.model, statement);
      const Expr value = get_assigned_value(region.model, statement);
      for (const VariableMap& by_variable : tangents) {
        writer.add(
            part.write(by_variable.at(statement.target),
                       TangentBuilder(region.active, by_variable, writer).differentiate(value)));
      }
      extended.append_range(writer.statements);
    }
    extended.push_back(std::move(statement));
  }
  statements = std::move(extended);
}

}  // namespace

GradientReport add_forward_mode(Region& region) {
  CheckedModel& model = region.model;
  std::vector<VariableMap> tangents;  // by input
  Statements start;
  Statements results;
  i64 bytes = 0;
  for (const Gradient::Input& input : region.get_request().inputs) {
    VariableMap& by_variable = tangents.emplace_back();
    for (const VariableId variable : region.active) {
      const VariableId tangent = by_variable[variable] = add_variable_like(model, variable);
      bytes += region.count_bytes(tangent);
      if (model.variables[tangent].role != Variable::Role::temporary)
        start.append_range(clear_variable(model, tangent));
    }
    start.push_back({.target = by_variable.at(input.variable), .value = constant(1)});
    results.push_back(
        {.target = input.gradient, .value = load(by_variable.at(region.loss.target))});
  }
  Statements epilogue{region.loss};
  add_tangent_statements(region, tangents, epilogue);
  add_tangent_statements(region, tangents, region.get_prologue());
  for (const Segment& segment : region.segments)
    add_tangent_statements(region, tangents, *segment.statements);
  region.get_prologue().insert_range(region.get_prologue().begin(), start);
  epilogue.append_range(results);
  region.finish(std::move(epilogue));
  return {model.phases[region.phase].name, GradientMode::forward, bytes};
}

}  // namespace hebbly::gradient
