// The functions of the expression language that are written in terms of others: draws, statistics
// and geometry.
#include <fmt/format.h>

#include "engine/model/algebra.hpp"
#include "engine/model/checker.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

}  // namespace

Value Checker::random(const Syntax& call) const {
  const std::string& name = call.text;
  const bool is_normal = name == "normal" || name == "lognormal";
  const bool continuous = is_normal || name == "uniform";
  const size_t count = name == "permuted" || name == "binomial" ? 2 : 1;
  const Values args =
      continuous ? arguments(call, 0, 2) : arguments(call, count, name == "gamma" ? 2 : count);
  // A gamma's second argument is its scale, which may have a unit.
  const size_t plain_count = name == "lognormal" ? args.size() : continuous ? 0 : count;
  for (const Value& arg : args | std::views::take(plain_count))
    require_dimension(arg, {}, "the argument of " + name);
  Node node{.kind = Kind::draw, .shape = {Shape::Rank::open}, .shared = shared};
  if (name != "permuted") node.rng_site_id = rng_sites_->next(target_);
  static const std::map<std::string, Distribution> parameterized{
      {"poisson", Distribution::poisson},
      {"permuted", Distribution::permuted},
      {"binomial", Distribution::binomial},
      {"gamma", Distribution::gamma}};
  if (parameterized.contains(name)) {
    for (const Value& arg : args | std::views::take(count)) node.args.push_back(arg.expr);
    const Shape shape = agree(node.args);
    node.shape = name == "permuted" ? shape : join(shape, node.shape);
    node.distribution = parameterized.at(name);
    node.whole = true;
    return args.size() > count ? operate("*", {make(node)}, args[1]) : Value{make(node)};
  }
  node.distribution = is_normal ? Distribution::normal : Distribution::uniform;
  node.whole = name == "randint";
  Value draw{make(node)};
  if (name == "bernoulli") return operate("<", draw, args[0]);
  if (name == "randint") return {apply(Operator::floor, {operate("*", draw, args[0]).expr})};
  if (!args.empty()) {
    const Dimension dimension = common_dimension(name, args);
    const Value scale =
        is_normal ? args[1] : Value{combine(Operator::subtract, {args[1], args[0]})};
    draw = {combine(Operator::add, {args[0], {combine(Operator::multiply, {scale, draw})}}),
            dimension};
  }
  return name == "lognormal" ? Value{apply(Operator::exp, {draw.expr})} : draw;
}

void Checker::count_copies(const Expr& expr, i64 copy_count) const {
  for_each_node(expr, [&](const Node& /*node*/) { scope_->add_terms(copy_count, origin_); });
}

// Subtracting the maximum prevents overflow, and changes neither the value nor its derivative.
Value Checker::softmax(const Syntax& call) const {
  const Value value = arguments(call, 1, 1)[0];
  require_dimension(value, {}, "the argument of softmax");
  const Expr units = ends_of(value.expr) == Ends::both ? value.expr : strip_end(value.expr);
  if (!units->shape.is_units())
    origin_.fail(
        fmt::format("softmax runs over units, and its argument has {}", describe(units->shape)),
        "Give it an expression with a population's variable.");
  count_copies(units, 3);
  Expr maximum = reduce(Reduction::max_of, {units}, units->shape);
  if (scope_->has_gradient) maximum = apply(Operator::stop_gradient, {maximum});
  const Expr powers = apply(Operator::exp, {units - maximum});
  const Expr shares = powers / reduce(Reduction::sum, {powers}, units->shape);
  if (value.expr->shape.is_units()) return {shares};
  return {
      at_end(ends_of(value.expr) == Ends::pre ? Kind::pre : Kind::post, shares, value.expr->shape)};
}

// In two passes, since the mean square minus the squared mean would cancel.
Value Checker::standard_deviation(const Syntax& call) const {
  const Value mean = reduction(call, Reduction::mean);
  count_copies(mean.expr, 1);
  std::vector<Expr> args = mean.expr->args;
  args[0] = apply(Operator::power, {args[0] - mean.expr, constant(2)});
  return {apply(Operator::sqrt, {with_args(mean.expr, std::move(args))}), mean.dimension};
}

Value Checker::read_distance() const {
  if (!per_synapse_)
    origin_.fail("distance has a value per synapse",
                 "Use it in an expression over a projection, or name that: distance(W).");
  return {scope_->get_distance(*projection_, origin_),
          scope_->get_space(projection_->from, origin_).dimension};
}

// `position(cells, axis)`, in which `pre` and `post` are populations too, or `displacement(axis)`.
Value Checker::read_coordinate(const Syntax& call) const {
  const auto read_axis = [&](size_t axis_count) {
    const Expr axis = fit(check(call.args.back()).expr, {}, "the axis");
    require_known_to_host(axis, false);
    return size_t(whole_number(scope_->fix_value(axis), 0, i64(axis_count) - 1, origin_));
  };
  if (call.text == "displacement") {
    if (call.args.size() != 1 || !per_synapse_)
      origin_.fail("displacement has a value per synapse, for one axis",
                   "Write displacement(0) in an expression over a projection.");
    const std::vector<Expr> axes = scope_->get_displacement(*projection_, origin_);
    return {axes[read_axis(axes.size())], scope_->get_space(projection_->from, origin_).dimension};
  }
  const std::string name = call.args.size() == 2 ? call.args[0].text : "";
  const bool is_end = projection_ != nullptr && (name == "pre" || name == "post");
  const std::string& population = !is_end         ? name
                                  : name == "pre" ? projection_->from
                                                  : projection_->to;
  if (!scope_->declarations.populations.contains(population))
    origin_.fail("position takes a population and an axis", "Write position(cells, 0).");
  const Space& space = scope_->get_space(population, origin_);
  if (space.axes.empty())
    origin_.fail(fmt::format("the units of {} have no positions", population),
                 R"(Give that population a "shape" or "positions".)");
  const Space::Axis& axis = space.axes[read_axis(space.axes.size())];
  Value units{shared && scope_->is_in_definition() ? axis.definition : axis.position,
              space.dimension};
  if (!is_end || !per_synapse_) return units;
  const Kind end = name == "pre" ? Kind::pre : Kind::post;
  if (projection_->kernel) return at_end_of_kernel(end, units);
  return {at_end(end, units.expr, scope_->shape_of(*projection_, origin_)), space.dimension};
}

}  // namespace hebbly
