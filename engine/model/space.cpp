// Reads the sizes, shapes and positions of populations.
#include "engine/model/space.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/model/algebra.hpp"
#include "engine/model/checker.hpp"
#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

std::vector<Json> list_axes(const Json& list) {
  std::vector<Json> axes = list.items();
  if (axes.empty() || axes.size() > limits::kSpatialAxes)
    list.fail(fmt::format("{} has {} axes", list.key(), axes.size()),
              fmt::format("Give it from 1 to the limit of {}.", limits::kSpatialAxes));
  return axes;
}

}  // namespace

Expr get_coordinate(const std::vector<i64>& shape, size_t axis, i64 count) {
  const i64 stride =
      std::ranges::fold_left(shape | std::views::drop(axis + 1), 1LL, std::multiplies());
  const Expr index = make({.kind = Kind::index, .shape = Shape::of_units(count), .whole = true});
  return apply(Operator::modulo, {apply(Operator::floor, {index / constant(double(stride))}),
                                  constant(double(shape[axis]))});
}

Expr restrict_distance(const Expr& expr, const Expr& distance, Range range) {
  const Expr value = constant(range.low) + constant(range.high - range.low) *
                                               make({.kind = Kind::draw, .shape = distance->shape});
  return substitute(expr, [&](const Expr& part) {
    return is_structurally_equal(part, distance) ? value : nullptr;
  });
}

const Sheet& Scope::get_sheet(const std::string& population) {
  if (sheets_.contains(population)) return sheets_.at(population);
  const Json& entry = declarations.populations.at(population);
  const auto shape = entry.find("shape");
  const auto channels = entry.find("channels");
  if (channels && !shape)
    channels->fail("channels need a shape", R"(Add "shape": [rows, columns].)");
  Sheet sheet{{}, channels ? fixed_count(*channels, 1, limits::kUnits) : 1};
  for (const Json& axis : shape ? list_axes(*shape) : std::vector<Json>{}) {
    sheet.shape.push_back(fixed_count(axis, 1, limits::kUnits));
    whole_number(double(sheet.count_positions()) * double(sheet.channel_count), 1, limits::kUnits,
                 shape->origin());
  }
  return sheets_[population] = std::move(sheet);
}

i64 Scope::count_units(const std::string& population) {
  const Json& entry = declarations.populations.at(population);
  std::vector<std::pair<const char*, i64>> counts;
  if (const Sheet& sheet = get_sheet(population); !sheet.shape.empty())
    counts.emplace_back("shape", sheet.count_positions() * sheet.channel_count);
  if (const ListFile* file = get_attribute_file(population))
    counts.emplace_back("attributes", whole_number(double(file->rows), 1, limits::kUnits,
                                                   entry.at("attributes").origin()));
  if (counts.empty() || entry.find("size"))
    counts.emplace_back("size", fixed_count(entry.at("size"), 1, limits::kUnits));
  for (const auto& [key, count] : counts) {
    if (count != counts.front().second)
      entry.at(key).fail(fmt::format(R"("{}" gives {} units, and "{}" gives {})", key, count,
                                     counts.front().first, counts.front().second),
                         R"(Make them agree, or leave "size" out.)");
  }
  return counts.front().second;
}

// The position is kept in a variable, since it may be drawn, or may read one that changes.
Space::Axis Scope::read_position(const std::string& population, const Json& text, Space& space) {
  const std::string name = fmt::format("{}.position {}", population, space.axes.size());
  const Shape shape = Shape::of_units(size_of(population, text.origin()));
  RngSiteGenerator rng_sites("initial");
  Checker checker(*this, rng_sites, text.origin());
  checker.aim_at(name, nullptr);
  const Value value = checker.check(text.expression());
  if (space.axes.empty()) space.dimension = value.dimension;
  checker.require_dimension(value, space.dimension, "a position");
  const Expr definition =
      substitute(checker.fit(value.expr, shape, population), [](const Expr& part) -> Expr {
        if (part->kind != Kind::index && part->kind != Kind::draw) return nullptr;
        Node leaf = *part;
        leaf.whole = true;  // so that a graph is the same in both precisions
        return make(std::move(leaf));
      });
  mark(definition, &Variable::fixes_size);
  const VariableId variable = model.variables.add({.name = name,
                                                   .role = Variable::Role::state,
                                                   .shape = shape,
                                                   .is_f64 = true,
                                                   .origin = text.origin()});
  model.initial.push_back({.target = variable, .value = definition, .origin = text.origin()});
  return {definition, load(variable, shape), Bounds(model, true).of(definition)};
}

void Scope::read_extent(const Json& entry, Space& space) {
  const Json extent = entry.at("extent");
  const std::vector<Json> lengths = extent.items();
  if (lengths.size() != space.axes.size())
    extent.fail(fmt::format("the extent has {} axes, and the population has {}", lengths.size(),
                            space.axes.size()),
                "Give a length for each axis.");
  if (!entry.find("positions")) {
    RngSiteGenerator rng_sites("fixed");
    space.dimension =
        Checker(*this, rng_sites, lengths[0].origin()).check(lengths[0].expression()).dimension;
  }
  for (const auto& [axis, length] : std::views::zip(space.axes, lengths)) {
    axis.range = {0, fixed_value(length, space.dimension, false)};
    if (axis.range.high <= 0)
      length.fail(fmt::format("the length is {}", axis.range.high), "Give a positive length.");
  }
}

const Space& Scope::get_space(const std::string& population, const SourceLocation& user) {
  if (spaces_.contains(population)) return spaces_.at(population);
  const Json& entry = declarations.populations.at(population);
  const i64 size = size_of(population, user);
  const Sheet& sheet = get_sheet(population);
  enter("the positions of " + population, user);
  Space space{.is_periodic = entry.flag("periodic")};
  const auto positions = entry.find("positions");
  if (positions && !sheet.shape.empty())
    positions->fail("the shape already gives the units positions", "Keep one of the two.");
  for (const Json& text : positions ? list_axes(*positions) : std::vector<Json>{})
    space.axes.push_back(read_position(population, text, space));
  for (const i64 length : sheet.shape) space.axes.push_back({.range = {0, double(length)}});
  if (space.axes.empty() && (entry.find("extent") || space.is_periodic))
    entry.at(space.is_periodic ? "periodic" : "extent")
        .fail("the population's units have no positions", R"(Add "shape" or "positions".)");
  if (entry.find("extent") || (positions && space.is_periodic)) read_extent(entry, space);
  // Each unit of a sheet is at the center of its square.
  for (size_t axis = 0; axis < sheet.shape.size(); ++axis) {
    space.axes[axis].definition = space.axes[axis].position =
        (get_coordinate(sheet.shape, axis, size) + constant(0.5)) *
        constant(space.axes[axis].range.high / double(sheet.shape[axis]));
  }
  resolving_.pop_back();
  return spaces_[population] = std::move(space);
}

std::vector<Expr> Scope::get_displacement(const Projection& projection,
                                          const SourceLocation& user) {
  const Space& sources = get_space(projection.from, user);
  const Space& targets = get_space(projection.to, user);
  if (sources.axes.empty() || targets.axes.empty())
    user.fail(fmt::format("the units of {} have no positions",
                          sources.axes.empty() ? projection.from : projection.to),
              R"(Give that population a "shape" or "positions".)");
  const Shape shape = shape_of(projection, user);
  std::vector<Expr> displacement;
  if (projection.kernel) {
    const std::vector<i64>& kernel_shape = get_convolution(projection).kernel_shape;
    for (size_t axis = 0; axis < kernel_shape.size(); ++axis) {
      const double spacing =
          sources.axes[axis].range.high / double(get_sheet(projection.from).shape[axis]);
      const Expr offset = get_coordinate(kernel_shape, axis, shape.columns) -
                          constant(double(kernel_shape[axis] - 1) / 2);
      displacement.push_back(at_end(Kind::pre, offset * constant(spacing), shape));
    }
    return displacement;
  }
  const bool is_periodic = sources.is_periodic || targets.is_periodic;
  if (sources.axes.size() != targets.axes.size() || sources.dimension != targets.dimension ||
      sources.is_periodic != targets.is_periodic ||
      (is_periodic && !std::ranges::equal(sources.axes, targets.axes, {}, &Space::Axis::range,
                                          &Space::Axis::range)))
    user.fail(fmt::format("{} and {} lie in different spaces", projection.from, projection.to),
              R"(Give both the same axes and unit. If one is "periodic", make the other so too, )"
              R"(with the same "extent".)");
  // A shared graph is built before any agent's variables are.
  const auto read_end = [&](Kind end, const Space::Axis& axis) {
    return at_end(end, projection.shared && is_in_definition() ? axis.definition : axis.position,
                  shape);
  };
  for (const auto& [source, target] : std::views::zip(sources.axes, targets.axes)) {
    const Expr difference = read_end(Kind::pre, source) - read_end(Kind::post, target);
    const Expr length = constant(source.range.high);
    displacement.push_back(
        is_periodic
            ? difference - length * apply(Operator::floor, {difference / length + constant(0.5)})
            : difference);
  }
  return displacement;
}

Expr Scope::get_distance(const Projection& projection, const SourceLocation& user) {
  Expr sum = constant(0);
  for (const Expr& difference : get_displacement(projection, user))
    sum = simplified(Operator::add, {sum, apply(Operator::power, {difference, constant(2)})});
  return apply(Operator::sqrt, {sum});
}

}  // namespace hebbly
