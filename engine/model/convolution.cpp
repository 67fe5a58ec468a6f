// Reads a projection's "kernel", and writes its products and rules as products of matrices.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/model/algebra.hpp"
#include "engine/model/batcher.hpp"
#include "engine/model/checker.hpp"
#include "engine/model/limits.hpp"
#include "engine/model/remapping.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

// One number for all axes, or a list of one for each.
std::vector<i64> read_per_axis(const Json& json, size_t axis_count, Scope& scope) {
  std::vector<i64> values;
  for (const Json& item : json.is_list() ? json.items() : std::vector(axis_count, json))
    values.push_back(scope.fixed_count(item, 1, limits::kUnits));
  if (values.size() != axis_count)
    json.fail(fmt::format("{} has {} axes, and the populations have {}", json.key(), values.size(),
                          axis_count),
              "Give one number, or one for each axis.");
  return values;
}

// The leading zeros on each axis. The target's length says whether there are any.
std::vector<i64> find_padding(const Sheet& sources, const Sheet& targets,
                              const std::vector<i64>& kernel_shape, const std::vector<i64>& strides,
                              const Json& kernel) {
  std::vector<i64> padding;
  for (const auto [input, output, width, stride] :
       std::views::zip(sources.shape, targets.shape, kernel_shape, strides)) {
    const i64 unpadded = input < width ? 0 : (input - width) / stride + 1;
    if (output != unpadded && output != divide_up(input, stride))
      kernel.fail(fmt::format("a kernel of {} with a stride of {} cannot map {} units to {} on "
                              "axis {}",
                              width, stride, input, output, padding.size()),
                  fmt::format("Give the target {} units on that axis, or {} for no padding.",
                              divide_up(input, stride), unpadded));
    padding.push_back(std::max<i64>((output - 1) * stride + width - input, 0) / 2);
  }
  return padding;
}

// The mean over positions of the terms that vary by position. Bounds apply to the sum of all terms.
Expr average_terms(const Expr& expr, const Batcher& batcher, bool is_outermost) {
  using enum Operator;
  if (!batcher.varies(expr, false)) return expr;
  const bool is_bound = is_outermost && expr->kind == Kind::apply &&
                        std::ranges::contains(std::array{clip, min, max, relu}, expr->op);
  if (!is_bound && !is_operator(expr, add) && !is_operator(expr, subtract))
    return batcher.mean_of(expr);
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) args.push_back(average_terms(arg, batcher, is_bound));
  return apply(expr->op, std::move(args));
}

}  // namespace

const Convolution& Scope::get_convolution(const Projection& projection) {
  if (convolutions_.contains(projection.name)) return convolutions_.at(projection.name);
  const Json& kernel = projection.kernel.value();
  const Sheet& sources = get_sheet(projection.from);
  const Sheet& targets = get_sheet(projection.to);
  const size_t axis_count = sources.shape.size();
  if (axis_count == 0 || axis_count != targets.shape.size())
    kernel.fail(fmt::format("the shapes of {} and {} are {} and {}", projection.from, projection.to,
                            sources.shape, targets.shape),
                R"(Give both populations a "shape", with equally many axes.)");
  const std::vector<i64> kernel_shape = read_per_axis(kernel, axis_count, *this);
  const auto stride = projection.connect->find("stride");
  const std::vector<i64> strides =
      stride ? read_per_axis(*stride, axis_count, *this) : std::vector<i64>(axis_count, 1);
  const std::vector<i64> padding = find_padding(sources, targets, kernel_shape, strides, kernel);
  const i64 position_count = targets.count_positions();
  const double entry_count =
      std::ranges::fold_left(kernel_shape, double(sources.channel_count), std::multiplies());
  if (entry_count * double(position_count) > limits::kKernelTerms || entry_count > limits::kUnits)
    kernel.fail(fmt::format("the kernel has {:.0f} entries at each of {} positions", entry_count,
                            position_count),
                fmt::format("Keep their product to the limit of {}, and the entries to {}.",
                            limits::kKernelTerms, limits::kUnits));
  const bool is_periodic = declarations.populations.at(projection.from).flag("periodic");
  const auto find_source = [&](i64 entry, i64 position) -> i64 {
    i64 unit = 0;
    i64 pitch = 1;
    for (size_t axis = axis_count; axis-- > 0;) {
      const i64 length = sources.shape[axis];
      const i64 coordinate = position % targets.shape[axis] * strides[axis] +
                             entry % kernel_shape[axis] - padding[axis];
      if (!is_periodic && (coordinate < 0 || coordinate >= length)) return -1;
      unit += op::modulo(coordinate, length) * pitch;
      pitch *= length;
      position /= targets.shape[axis];
      entry /= kernel_shape[axis];
    }
    return entry * pitch + unit;
  };
  const Shape patches{Shape::Rank::synapses, i64(entry_count), position_count};
  const Shape outputs{Shape::Rank::synapses, targets.channel_count, position_count};
  return convolutions_[projection.name] = {
             kernel_shape,
             {Shape::Rank::synapses, outputs.rows, patches.rows},
             patches,
             outputs,
             add_index_table(model, patches, find_source),
             add_index_table(
                 model, outputs,
                 [&](i64 channel, i64 position) { return channel * position_count + position; }),
             add_index_table(model, Shape::of_units(outputs.size()),
                             [](i64 unit, i64 /*column*/) { return unit; })};
}

// A value per unit at one end, as a matrix with a column for each position.
Expr Checker::arrange_by_position(Kind end, const Expr& value) const {
  const Convolution& convolution = scope_->get_convolution(*projection_);
  const std::string& population = end == Kind::pre ? projection_->from : projection_->to;
  const Shape shape = Shape::of_units(scope_->size_of(population, origin_));
  Expr units = fit(value, shape, population);
  if (units->shape.is_scalar()) units = units + constant(0) * unit_index(shape);
  return end == Kind::pre
             ? remap(scope_->model, as_sent(units, shape), convolution.patch_table,
                     convolution.patches)
             : remap(scope_->model, units, convolution.output_table, convolution.outputs);
}

Value Checker::convolve(const Value& weights, const Value& operand, bool transposed) const {
  if (weights.expr->kind != Kind::load)
    origin_.fail("the left of @ is an expression over a kernel",
                 R"(Assign it to a variable in the projection's "state", and multiply by that.)");
  const Convolution& convolution = scope_->get_convolution(*projection_);
  const Expr matrix =
      make({.kind = Kind::product,
            .shape = transposed ? convolution.patches : convolution.outputs,
            .args = {arrange_by_position(transposed ? Kind::post : Kind::pre, operand.expr)},
            .variable = weights.expr->variable,
            .transposed = transposed});
  const Shape units =
      Shape::of_units(scope_->size_of(transposed ? projection_->from : projection_->to, origin_));
  return {transposed ? remap_transposed(scope_->model, matrix, convolution.patch_table, units)
                     : remap(scope_->model, matrix, convolution.unit_table, units),
          weights.dimension * operand.dimension};
}

// The value stands for that of one position, until average_over_positions replaces it.
Value Checker::at_end_of_kernel(Kind end, const Value& units) const {
  if (kernel_terms == nullptr || in_reduction_)
    origin_.fail("pre and post differ between the positions of a kernel",
                 "Use them only in a rule that changes the kernel, outside any reduction. "
                 "Elsewhere, name the population.");
  const Expr matrix = arrange_by_position(end, units.expr);
  const VariableId column = scope_->model.variables.add({.role = Variable::Role::temporary});
  (*kernel_terms)[column] = matrix;
  return {at_end(end, load(column, Shape::of_units(matrix->shape.rows)),
                 scope_->shape_of(*projection_, origin_)),
          units.dimension};
}

// The positions are treated as the samples of a batch.
Expr Checker::average_over_positions(const Expr& value) const {
  std::map<VariableId, VariableId> columns;
  for (const VariableId column : *kernel_terms | std::views::keys) columns[column] = column;
  const Batcher batcher(columns, kernel_terms->begin()->second->shape.columns, origin_);
  try {
    return substitute(average_terms(value, batcher, true), [&](const Expr& part) {
      return kernel_terms->contains(part->variable) ? kernel_terms->at(part->variable) : nullptr;
    });
  } catch (const UserError&) {
    origin_.fail("the rule of a kernel is not a sum of products of pre and post terms",
                 "Write it as one, such as K += eta * post.y * (pre.x - post.y * K). A clip may "
                 "enclose the whole right side.");
  }
}

}  // namespace hebbly
