// Plans a rule whose probability falls with distance. Space is divided into cells, and each source
// draws candidates only in the cells around its own, at the highest probability that each can have.
#include <fmt/format.h>

#include <cmath>

#include "engine/model/algebra.hpp"
#include "engine/model/checker.hpp"
#include "engine/model/limits.hpp"
#include "engine/model/synapse_count.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Lengths = std::array<double, limits::kSpatialAxes>;

constexpr double kUnboundedDistance = 1e100;
// A pair at exactly the radius is connected, however its distance is rounded.
constexpr double kRadiusTolerance = 1e-9;
// Without a radius, the rule ends where the expected number of further synapses is below this.
constexpr double kNegligibleSynapseCount = 1e-6;
constexpr std::array kMaxCellsPerRadius{32.0, 8.0, 4.0};  // by the number of axes
constexpr double kMinUnitsPerCell = 4;

// The least distance, to within a part in 2^40 of `diagonal`, past which `is_negligible` holds.
double find_cutoff(double diagonal, const std::function<bool(double)>& is_negligible) {
  if (diagonal == 0 || !is_negligible(diagonal)) return kUnboundedDistance;
  Range range{0, diagonal};
  for (int halving = 0; halving < 40; ++halving) {
    const double middle = (range.low + range.high) / 2;
    (is_negligible(middle) ? range.high : range.low) = middle;
  }
  return range.high;
}

CellGrid choose_grid(const Lengths& lengths, double radius, double min_side, i64 unit_count,
                     bool is_periodic) {
  const auto count_cells = [](double length, double side) {
    return length > side ? std::floor(length / side) : 1;
  };
  double side = std::max(min_side, std::ranges::max(lengths) / double(unit_count));
  while (count_cells(lengths[0], side) * count_cells(lengths[1], side) *
             count_cells(lengths[2], side) >
         std::max(1.0, double(unit_count) / kMinUnitsPerCell))
    side *= 1.1;
  const auto make_axis = [&](double length) {
    const double count = count_cells(length, side);
    const double reach = count > 1 ? std::min(std::ceil(radius * count / length), count - 1) : 0;
    return GridAxis{u32(count), u32(is_periodic ? std::min(2 * reach + 1, count) : 2 * reach + 1)};
  };
  return {make_axis(lengths[0]), make_axis(lengths[1]), make_axis(lengths[2]), is_periodic};
}

// The least distance between two units whose cells are apart by entry `index` of the window.
double get_min_distance(const std::array<GridAxis, 3>& axes, const Lengths& lengths, i64 index) {
  double sum = 0;
  for (const auto [axis, length] : std::views::zip(axes, lengths) | std::views::reverse) {
    const i64 gap = std::max<i64>(std::abs(index % axis.width - axis.width / 2) - 1, 0);
    sum += op::square(double(gap) * length / axis.cell_count);
    index /= axis.width;
  }
  return std::sqrt(sum) * (1 - kRadiusTolerance);
}

}  // namespace

// The projection's distance, if `expr` reads it.
Expr Scope::find_distance(const Projection& projection, const Expr& expr) {
  const SourceLocation user{model.file, "projections." + projection.name, ""};
  Expr found;
  for (const std::string& population : {projection.from, projection.to}) {
    const Json& entry = declarations.populations.at(population);
    if (!entry.find("shape") && !entry.find("positions")) return nullptr;
  }
  substitute(expr, [&](const Expr& part) -> Expr {
    if (!found && is_operator(part, Operator::sqrt) && part->shape.is_synapses() &&
        is_structurally_equal(part, get_distance(projection, user)))
      found = part;
    return nullptr;
  });
  return found;
}

// A graph with one source, whose synapse to each unit has that unit's cell as its delay. Building
// it sorts the units by cell, on any device.
GraphId Scope::add_spatial_index(const SparseProjection& graph, i64 unit_count, UnitRange units,
                                 const Expr& cell) {
  const auto id = GraphId(model.sparse_projections.size());
  const Shape shape{Shape::Rank::synapses, unit_count, 1, false, id};
  const CellGrid& grid = graph.wiring.grid;
  model.sparse_projections.push_back(
      {.name = graph.name,
       .shape = shape,
       .wiring = {.rule = Wiring::Rule::all,
                  .sources = 1,
                  .targets = u32(unit_count),
                  .source_range = {0, 1},
                  .target_range = units},
       .keeps = constant(1),
       .delay_steps = at_end(Kind::post, cell, shape),
       .max_delay_steps = i64{grid.x.cell_count} * grid.y.cell_count * grid.z.cell_count - 1,
       .capacity = units.count,
       .expected = double(units.count),
       .shared = graph.shared,
       .origin = graph.origin,
       .delay_origin = graph.origin,
       .is_auxiliary = true});
  model.initial.push_back({.kind = Statement::Kind::connect,
                           .value = constant(0),
                           .origin = graph.origin,
                           .graph = id});
  return id;
}

void Scope::read_distance_rule(const Projection& projection, const Expr& chance,
                               SparseProjection& graph) {
  Wiring& wiring = graph.wiring;
  const Expr distance = get_distance(projection, graph.origin);
  if (graph.shared) {
    RngSiteGenerator rng_sites("connect");
    Checker(*this, rng_sites, graph.origin).require_same_for_all_agents(distance);
  }
  const Space& sources = get_space(projection.from, graph.origin);
  const Space& targets = get_space(projection.to, graph.origin);
  Lengths lows{};
  Lengths lengths{};
  for (size_t axis = 0; axis < sources.axes.size(); ++axis) {
    lows.at(axis) = std::min(sources.axes[axis].range.low, targets.axes[axis].range.low);
    lengths.at(axis) =
        std::max(sources.axes[axis].range.high, targets.axes[axis].range.high) - lows.at(axis);
  }
  const double diagonal = std::hypot(lengths[0], lengths[1], lengths[2]);
  if (!std::isfinite(diagonal))
    graph.origin.fail("the positions have no known bounds",
                      R"(Give the populations an "extent", within which most units lie.)");

  Bounds bounds(model, !projection.is_growth);
  const auto get_max_chance = [&](Range distances) {
    return std::clamp(bounds.of(restrict_distance(chance, distance, distances)).high, 0.0, 1.0);
  };
  const double pair_count = double(wiring.source_range.count) * wiring.target_range.count;
  double radius = find_cutoff(diagonal, [&](double cutoff) {
    return pair_count * get_max_chance({cutoff, kUnboundedDistance}) < kNegligibleSynapseCount;
  });
  if (projection.radius) {
    const double given = fixed_value(*projection.radius, sources.dimension, false);
    if (given <= 0)
      projection.radius->fail(fmt::format("the radius is {}", given), "Give a positive radius.");
    radius = std::min(radius, given);
  }
  radius *= 1 + kRadiusTolerance;
  max_distances_[graph.shape.graph] = radius;

  wiring.rule = Wiring::Rule::distance;
  wiring.grid = choose_grid(
      lengths, radius, std::min(radius, diagonal) / kMaxCellsPerRadius.at(sources.axes.size() - 1),
      std::max(wiring.source_range.count, wiring.target_range.count), sources.is_periodic);
  const std::array axes{wiring.grid.x, wiring.grid.y, wiring.grid.z};
  Table window{i64{axes[0].width} * axes[1].width * axes[2].width, 1};
  for (i64 index = 0; index < window.rows; ++index) {
    const double nearest = get_min_distance(axes, lengths, index);
    window.values.push_back(nearest > radius ? 0 : get_max_chance({nearest, radius}));
  }

  const auto find_cell = [&](const Space& space) {
    Expr cell = constant(0);
    for (const auto& [axis, grid_axis, low, length] :
         std::views::zip(space.axes, axes, lows, lengths)) {
      if (grid_axis.cell_count == 1) continue;
      const Expr count = constant(grid_axis.cell_count);
      const Expr position = graph.shared ? axis.definition : axis.position;
      const Expr index = apply(
          Operator::floor, {(position - constant(low)) * constant(grid_axis.cell_count / length)});
      cell = cell * count +
             (space.is_periodic ? apply(Operator::modulo, {index, count})
                                : apply(Operator::clip, {index, constant(0), count - constant(1)}));
    }
    return cell;
  };
  const Expr source_cell = find_cell(sources);
  const Expr target_cell = find_cell(targets);
  graph.source_index = add_spatial_index(graph, wiring.sources, wiring.source_range, source_cell);
  const bool is_recurrent = projection.from == projection.to && !projection.source_subgroup &&
                            !projection.target_subgroup;
  graph.target_index =
      is_recurrent ? graph.source_index
                   : add_spatial_index(graph, wiring.targets, wiring.target_range, target_cell);

  const Expr is_near = apply(Operator::less_equal, {distance, constant(radius)});
  // The probability of growth depends on the state of a later time, so all candidates must fit.
  const double max_count = pair_count * std::ranges::max(window.values);
  const SynapseCount count =
      estimate_nearby_count(model, wiring, window.values,
                            projection.is_growth ? nullptr : choose(is_near, chance, constant(0)),
                            source_cell, target_cell)
          .value_or(SynapseCount{max_count, max_count});
  set_expected_count(graph, count, max_count);
  graph.table = add_table(std::move(window));
  if (chance->kind != Kind::constant) thin_candidates(chance, graph);
  graph.keeps = is_constant(graph.keeps, 1) ? is_near : both(is_near, graph.keeps);
}

}  // namespace hebbly
