#include "engine/model/batcher.hpp"

#include <algorithm>

#include "engine/model/factor.hpp"
#include "engine/model/remapping.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

}  // namespace

Shape Batcher::batched(const Shape& shape) const {
  return shape.is_scalar() ? Shape::of_units(samples_)
                           : Shape{Shape::Rank::synapses, shape.rows, samples_};
}

bool Batcher::varies(const Expr& expr, bool draws_per_sample) const {
  if (expr->kind == Kind::batch_mean) return false;
  if (expr->variable == kSampleVariable || copies_.contains(expr->variable)) return true;
  if (expr->kind == Kind::draw && expr->distribution != Distribution::permuted &&
      draws_per_sample && !expr->shape.is_synapses()) {
    return true;
  }
  return std::ranges::any_of(expr->args,
                             [&](const Expr& arg) { return varies(arg, draws_per_sample); });
}

Expr Batcher::lifted(const Expr& expr, const Shape& shape, bool draws_per_sample) const {
  const Expr value = rewritten(expr, draws_per_sample);
  if (varies(expr, draws_per_sample))
    return expr->shape.is_scalar() && !shape.is_scalar() ? at_end(Kind::pre, value, batched(shape))
                                                         : value;
  return at_end(Kind::post, value, batched(shape));
}

Expr Batcher::rewritten(const Expr& expr, bool draws_per_sample) const {
  if (!varies(expr, draws_per_sample)) {
    return substitute(expr, [&](const Expr& part) {
      return part->kind == Kind::batch_mean ? mean_of(part->args[0]) : nullptr;
    });
  }
  const Shape& shape = expr->shape;
  if (shape.is_synapses() || expr->domain.is_synapses()) {
    origin_.fail(
        expr->domain.is_sparse() ? "a sparse projection cannot take the samples of a batch"
                                 : "each sample would need synapses of its own here",
        "Use W @ v or W.T @ v on a dense projection with no kernel, or put batch_mean around "
        "products of pre and post.");
  }

  if (expr->variable == kSampleVariable) return unit_index(batched(shape));
  if (expr->kind == Kind::load) return load(copies_.at(expr->variable), batched(shape));

  // A remapping of a value per unit is a subscript.
  if (is_remapping(*expr)) {
    return rewritten(
        make({.kind = Kind::element, .shape = shape, .args = {expr->args[0], expr->args[2]}}),
        draws_per_sample);
  }

  Node node = *expr;
  node.shape = batched(shape);
  if (node.kind == Kind::since) node.variable = copies_.at(node.variable);
  for (size_t k = 0; k < node.args.size(); ++k) {
    const Expr& arg = expr->args[k];
    const bool has_separate_units =
        node.kind == Kind::product || (node.kind == Kind::element && k == 0);
    if (has_separate_units) {
      node.args[k] = varies(arg, draws_per_sample) ? lifted(arg, arg->shape, draws_per_sample)
                                                   : rewritten(arg, draws_per_sample);
    } else if (node.kind == Kind::gather && arg->kind == Kind::index) {
      node.args[k] = unit_index(node.shape);
    } else {
      node.args[k] = lifted(arg, node.kind == Kind::reduce ? node.domain : shape, draws_per_sample);
    }
  }
  if (node.kind == Kind::element && node.args[0]->shape.is_synapses())
    node.args.push_back(lifted(load(kSampleVariable), shape, draws_per_sample));
  if (node.kind == Kind::reduce) {
    node.domain = batched(node.domain);
    node.transposed = true;
  }
  return make(std::move(node));
}

Expr Batcher::mean_of(const Expr& expr) const {
  if (!varies(expr, true)) return rewritten(expr, true);
  if (expr->shape.is_synapses()) return mean_over_synapses(expr);
  const Expr all = rewritten(expr, true);
  if (expr->shape.is_scalar()) return reduce(Reduction::mean, {all}, all->shape);
  return make({.kind = Kind::row_sum, .shape = expr->shape, .args = {all}, .domain = all->shape}) *
         constant(1 / double(samples_));
}

// The mean of post * pre is a matrix product.
Expr Batcher::mean_over_synapses(const Expr& expr) const {
  const Shape& shape = expr->shape;
  const Shape targets = Shape::of_units(shape.rows);
  const Shape sources = Shape::of_units(shape.columns);
  VariableId weight{};
  for_each_node(expr, [&](const Node& node) {
    if (node.kind == Kind::load && node.shape.is_synapses()) weight = node.variable;
  });
  if (const auto rule = shape.is_sparse() ? std::nullopt : factor_rule(expr, weight)) {
    const Expr decay = at_end(Kind::post, mean_of(rule->decay), shape);
    Expr sum = simplified(Operator::multiply,
                          {decay + constant(rule->keeps_weight ? 1 : 0), load(weight, shape)});
    for (const auto& [post, pre] : rule->terms) {
      const Expr term =
          varies(post, true) && varies(pre, true)
              ? make({.kind = Kind::outer,
                      .shape = shape,
                      .args = {lifted(post, targets, true), lifted(pre, sources, true)}}) *
                    constant(1 / double(samples_))
              : at_end(Kind::post, mean_of(post), shape) * at_end(Kind::pre, mean_of(pre), shape);
      sum = simplified(Operator::add, {sum, term});
    }
    return sum;
  }
  using enum Operator;
  const std::vector<Expr>& args = expr->args;
  const auto is_fixed = [&](size_t k) { return !varies(args[k], true); };
  if (is_operator(expr, add) || is_operator(expr, subtract) || is_operator(expr, negate) ||
      (is_operator(expr, multiply) && (is_fixed(0) || is_fixed(1))) ||
      (is_operator(expr, divide) && is_fixed(1))) {
    std::vector<Expr> means(args.size());
    std::ranges::transform(args, means.begin(), [&](const Expr& arg) { return mean_of(arg); });
    return apply(expr->op, std::move(means));
  }
  origin_.fail("batch_mean over synapses takes sums of post * pre, on a dense projection",
               "Move the rest outside it, as in clip(batch_mean(post.y * pre.x), 0, 1).");
}

}  // namespace hebbly
