// Reads "connect" and "delay", and computes the capacity of a sparse projection.
#include <fmt/format.h>

#include <cmath>

#include "engine/model/bounds.hpp"
#include "engine/model/checker.hpp"
#include "engine/model/limits.hpp"
#include "engine/model/synapse_count.hpp"

namespace hebbly {
namespace {

using Rule = Wiring::Rule;
constexpr i64 kMaxBoxes = 128;  // along each side of a probability's grid

}  // namespace

i64 Scope::get_delay_steps(const Projection& projection) {
  if (!projection.delay) return 0;
  const Json& delay = *projection.delay;
  const double seconds = fixed_value(delay, kTime, false);
  const double step_seconds = dt(delay.origin());
  const i64 delay_steps =
      whole_steps("delay", seconds / step_seconds, step_seconds, 0, delay.origin());
  if (delay_steps > limits::kDelaySteps) {
    delay.fail(fmt::format("the delay is {} steps", delay_steps),
               fmt::format("Keep to the limit of {}.", limits::kDelaySteps));
  }
  return delay_steps;
}

UnitRange Scope::get_unit_range(const Projection& projection, Node::Kind end,
                                const SourceLocation& user) {
  const bool is_source = end == Node::Kind::pre;
  const i64 size = size_of(is_source ? projection.from : projection.to, user);
  const auto& subgroup = is_source ? projection.source_subgroup : projection.target_subgroup;
  if (!subgroup) return {0, u32(size)};
  const Syntax slice = parse_expression(subgroup->string(), subgroup->origin());
  if (slice.kind != Syntax::Kind::slice || !declarations.populations.contains(slice.args[0].text))
    subgroup->fail("the text is not a subgroup", "Write a range of units, as in cells[0:800].");
  RngSiteGenerator rng_sites("fixed");
  return Checker(*this, rng_sites, subgroup->origin()).read_range(slice, size);
}

SparseProjection Scope::describe_graph(const Projection& projection, const SourceLocation& user) {
  SparseProjection graph{.name = projection.name,
                         .shape = shape_of(projection, user),
                         .keeps = constant(1),
                         .shared = projection.shared,
                         .origin = projection.argument ? projection.argument->origin() : user};
  graph.wiring = {
      .rule = projection.rule,
      .sources = u32(graph.shape.columns),
      .targets = u32(graph.shape.rows),
      .multiple = projection.multiple,
      .excludes_diagonal = projection.excludes_diagonal,
      .rng_site_id =
          RngSiteGenerator(projection.is_growth ? "grow" : "connect").next(projection.name),
      .source_range = get_unit_range(projection, Node::Kind::pre, user),
      .target_range = get_unit_range(projection, Node::Kind::post, user)};
  if (projection.rule == Rule::probability) {
    read_probability(projection, graph);
  } else {
    projection.rule == Rule::pairs ? read_pairs_file(projection, graph)
                                   : read_count(projection, graph);
    graph.capacity = i64(graph.expected);
  }
  if (graph.capacity > limits::kListedSynapses) {
    graph.origin.fail(
        fmt::format("the projection has {:.3g} synapses", graph.expected),
        fmt::format("Keep each projection to the limit of {}.", limits::kListedSynapses));
  }
  return graph;
}

void Scope::resolve_graph(const Projection& projection, const SourceLocation& user) {
  if (model.sparse_projections[projection.graph].delay_steps) return;
  enter("the synapses of " + projection.name, user);
  SparseProjection graph = describe_graph(projection, user);
  if (const auto& capacity = projection.capacity) {
    graph.is_rewirable = true;
    graph.capacity = fixed_count(*capacity, 1, limits::kListedSynapses);
    if (double(graph.capacity) < graph.expected)
      capacity->fail(fmt::format("the capacity is {}, and the projection starts with about {:.0f} "
                                 "synapses",
                                 graph.capacity, graph.expected),
                     "Raise the capacity.");
  }
  model.sparse_projections[projection.graph] = graph;  // a delay may read the columns of its file
  read_delay(projection, graph);
  model.initial.push_back({.kind = Statement::Kind::connect,
                           .value = constant(0),
                           .origin = graph.origin,
                           .graph = projection.graph});
  model.sparse_projections[projection.graph] = std::move(graph);
  resolving_.pop_back();
}

void Scope::read_count(const Projection& projection, SparseProjection& graph) {
  Wiring& wiring = graph.wiring;
  const auto [first_source, sources] = wiring.source_range;
  const auto [first_target, targets] = wiring.target_range;
  const i64 overlap = std::max<i64>(i64{std::min(first_source + sources, first_target + targets)} -
                                        std::max(first_source, first_target),
                                    0);
  const i64 self_count = projection.excludes_diagonal ? overlap : 0;
  wiring.excludes_diagonal = self_count > 0;
  if (projection.rule != Rule::all && self_count > 0 && self_count != std::max(sources, targets))
    graph.origin.fail(R"(the rule cannot exclude "self" between subgroups that partly overlap)",
                      R"(Use "probability", or one projection for each part.)");
  const i64 absent = wiring.excludes_diagonal ? 1 : 0;
  const i64 pairs = i64{sources} * targets - self_count;
  if (projection.rule == Rule::one_to_one && (sources != targets || wiring.excludes_diagonal)) {
    graph.origin.fail(fmt::format("one_to_one cannot join {} units to {}{}", sources, targets,
                                  wiring.excludes_diagonal ? " without the diagonal" : ""),
                      R"(Give both the same size, and leave "self" out.)");
  }
  if (projection.rule != Rule::all && projection.rule != Rule::one_to_one) {
    const i64 count = fixed_count(*projection.argument, 0, limits::kListedSynapses);
    const i64 choices = projection.rule == Rule::total       ? pairs
                        : projection.rule == Rule::in_degree ? sources - absent
                                                             : targets - absent;
    if (count > choices && (!projection.multiple || choices == 0)) {
      graph.origin.fail(fmt::format("{} is {}, and there are only {} to choose from",
                                    projection.argument->key(), count, choices),
                        R"(Lower it, or add "multiple": true.)");
    }
    wiring.count = u32(count);
  }
  graph.expected = projection.rule == Rule::all ? double(pairs) : double(wiring.tasks());
}

// Candidates are drawn at the most that the probability can be in their box, and then thinned.
void Scope::read_probability(const Projection& projection, SparseProjection& graph) {
  const Json& json = *projection.argument;
  const Expr chance = json.key() == "radius" ? constant(1) : per_synapse(projection, json, {});
  Bounds bounds(model, !projection.is_growth);
  if (const Range all = bounds.of(chance); all.low > 1 || all.high < 0)
    json.fail(fmt::format("the value {} is not a probability", json.expression()),
              "Give a number from 0 to 1.");
  if (projection.radius || find_distance(projection, chance))
    return read_distance_rule(projection, chance, graph);
  const auto boxes = [&](UnitRange units, Node::Kind end) {
    return u32(contains(chance, end) ? divide_up(units.count, divide_up(units.count, kMaxBoxes))
                                     : 1);
  };
  Wiring& wiring = graph.wiring;
  wiring.rows = boxes(wiring.target_range, Node::Kind::post);
  wiring.columns = boxes(wiring.source_range, Node::Kind::pre);
  const auto side = [](UnitRange units, u32 count, u32 box) {
    const u32 size = box_size(units.count, count);
    return Range{double(units.first + box * size),
                 double(units.first + std::min(units.count, (box + 1) * size) - 1)};
  };
  Table grid{i64{wiring.rows} * wiring.columns, 1};
  bool is_even = true;
  double max_count = 0;
  for (u32 box = 0; box < grid.rows; ++box) {
    const Range targets = side(wiring.target_range, wiring.rows, box / wiring.columns);
    const Range sources = side(wiring.source_range, wiring.columns, box % wiring.columns);
    const Range range = bounds.of(chance, targets, sources);
    is_even = is_even && range.low == range.high;
    grid.values.push_back(std::clamp(range.high, 0.0, 1.0));
    max_count +=
        grid.values.back() * (targets.high - targets.low + 1) * (sources.high - sources.low + 1);
  }
  const auto estimate =
      is_even || projection.is_growth
          ? std::nullopt
          : estimate_synapse_count(model, wiring, chance, std::ranges::max(grid.values));
  set_expected_count(graph, estimate.value_or(SynapseCount{max_count, max_count}), max_count);
  graph.table = add_table(std::move(grid));
  if (!is_even) thin_candidates(chance, graph);
}

// A candidate's number is the row of the graph's table that has the probability it was drawn with.
void Scope::thin_candidates(const Expr& chance, SparseProjection& graph) const {
  const Expr row = make({.kind = Node::Kind::number, .shape = graph.shape});
  const Expr draw = make({.kind = Node::Kind::draw,
                          .shape = graph.shape,
                          .rng_site_id = graph.wiring.rng_site_id,
                          .shared = graph.shared,
                          .whole = true});
  graph.keeps = apply(Operator::less,
                      {draw * table_row(graph.table, model.variables[graph.table], row), chance});
}

void Scope::read_delay(const Projection& projection, SparseProjection& graph) {
  if (!projection.has_synapse_delays) {
    graph.min_delay_steps = graph.max_delay_steps = get_delay_steps(projection);
    graph.delay_steps = constant(double(graph.min_delay_steps));
    return;
  }
  const Json& delay = *projection.delay;
  graph.delay_origin = delay.origin();
  const Expr steps = per_synapse(projection, delay, kTime) / constant(dt(delay.origin()));
  graph.delay_steps = apply(Operator::floor, {steps + constant(0.5)});
  // A rewiring may grow longer synapses than the projection starts with.
  const Expr distance = find_distance(projection, graph.delay_steps);
  const bool has_radius =
      distance && !projection.capacity && max_distances_.contains(projection.graph);
  Bounds bounds(model, true);
  const Range range = bounds.of(
      has_radius ? restrict_distance(
                       graph.delay_steps, distance,
                       {0, std::min(max_distances_.at(projection.graph), bounds.of(distance).high)})
                 : graph.delay_steps);
  if (range.high < 0 || range.high > limits::kDelaySteps ||
      (range.high + 1 - std::max(range.low, 0.0)) * double(graph.shape.columns) >
          limits::kListedSynapses) {
    delay.fail(fmt::format("the delay could be as much as {} steps", range.high),
               fmt::format("Bound it, as in min(..., 20 ms), from 0 to the limit of {} steps.",
                           limits::kDelaySteps));
  }
  graph.min_delay_steps = i64(std::max(range.low, 0.0));
  graph.max_delay_steps = i64(range.high);
}

Expr Scope::per_synapse(const Projection& projection, const Json& json,
                        const Dimension& dimension) {
  RngSiteGenerator rng_sites(json.key());
  Checker checker(*this, rng_sites, json.origin());
  checker.enter_part(projection.instance);
  checker.aim_at(projection.name, &projection);
  checker.shared = projection.shared;
  const Value value = checker.check(json.expression());
  checker.require_dimension(value, dimension, "the value");
  Expr expr = checker.fit(value.expr, shape_of(projection, json.origin()), projection.name);
  if (projection.shared) checker.require_same_for_all_agents(expr);
  mark(expr, &Variable::fixes_size);
  return expr;
}

VariableId Scope::add_table(Table data) {
  model.variables.push_back({.role = Variable::Role::table, .is_f64 = true});
  give_data(VariableId(model.variables.size() - 1), std::move(data));
  return VariableId(model.variables.size() - 1);
}

}  // namespace hebbly
