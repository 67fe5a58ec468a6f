// Reads the statement "rewire". It builds three auxiliary graphs: the synapses that are kept, those
// that grow, and the merge of the two, which replaces the projection's own.
#include <fmt/format.h>

#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

Expr read_over_synapses(const Json& json, const Projection& projection, const Dimension& dimension,
                        Scope& scope, RngSiteGenerator& rng_sites, const Instance* instance) {
  Checker checker(scope, rng_sites, json.origin());
  checker.enter_part(instance);
  checker.aim_at(projection.name, &projection);
  const Value value = checker.check(json.expression());
  checker.require_dimension(value, dimension, "the value");
  return checker.fit(value.expr, scope.shape_of(projection, json.origin()), projection.name);
}

// A table, so that a saved state has it. All rewirings of a projection share it.
VariableId get_rewiring_count(CheckedModel& model, const std::string& projection) {
  const std::string name = "rewirings of " + projection;
  const auto match = std::ranges::find(model.variables, name, &Variable::name);
  if (match != model.variables.end()) return VariableId(match - model.variables.begin());
  return model.variables.add({.name = name,
                              .role = Variable::Role::table,
                              .shape = {Shape::Rank::synapses, 1, 1},
                              .is_f64 = true});
}

// A graph that merges the rows of `kept` with those of `grown`, if there is one.
GraphId add_merge(CheckedModel& model, GraphId kept, GraphId grown, const SourceLocation& origin) {
  const SparseProjection& input = model.sparse_projections[kept];
  SparseProjection merge{.name = input.name,
                         .shape = input.shape,
                         .wiring = input.wiring,
                         .keeps = constant(1),
                         .min_delay_steps = input.min_delay_steps,
                         .max_delay_steps = input.max_delay_steps,
                         .capacity = input.capacity,
                         .expected = double(input.capacity),
                         .origin = origin,
                         .is_auxiliary = true,
                         .kept = kept,
                         .grown = grown};
  merge.shape.graph = GraphId(model.sparse_projections.size());
  merge.wiring.rule = Wiring::Rule::merge;
  merge.wiring.count = u32(merge.shape.columns * merge.delay_count());
  merge.delay_steps = make({.kind = Node::Kind::delay_steps, .shape = merge.shape});
  return model.sparse_projections.add(std::move(merge));
}

GraphId add_growth(const Json& rule, const Projection& projection, Scope& scope,
                   RngSiteGenerator& rng_sites, const Instance* instance) {
  Projection growth = projection;
  growth.argument.reset();
  growth.is_growth = true;
  growth.instance = instance;
  if (rule.is_object()) read_connect(rule, growth);
  if (!growth.argument)
    rule.fail(
        "there is no rule of growth",
        R"(Write an object with "probability", "radius", "in_degree", "out_degree" or "total".)");
  if (!rule.find("self")) growth.excludes_diagonal = projection.excludes_diagonal;
  growth.graph = scope.model.sparse_projections.add({});
  SparseProjection graph = scope.describe_graph(growth, rule.origin());
  graph.is_auxiliary = true;
  if (const auto where = rule.find("where"))
    graph.keeps =
        both(graph.keeps, read_over_synapses(*where, growth, {}, scope, rng_sites, instance));
  growth.instance = nullptr;
  scope.read_delay(growth, graph);
  scope.model.sparse_projections[growth.graph] = std::move(graph);
  return growth.graph;
}

// The statements that give grown synapses their values, in the order of the initial values.
Statements initialize_grown(const CheckedModel& model, VariableId weight, const Expr& grown_weight,
                            bool has_growth, const SourceLocation& origin) {
  const Shape& shape = model.variables[weight].shape;
  const Expr is_grown = apply(Operator::greater_equal,
                              {make({.kind = Node::Kind::number, .shape = shape, .whole = true}),
                               constant(double(model.sparse_projections[shape.graph].capacity))});
  Statements definitions;
  for (const VariableId variable : model.variables.ids()) {
    if (model.variables[variable].role == Variable::Role::state &&
        model.variables[variable].shape == shape &&
        !std::ranges::contains(model.initial, variable, &Statement::target))
      definitions.push_back({.target = variable, .value = constant(0)});
  }
  std::ranges::copy_if(
      model.initial, std::back_inserter(definitions), [&](const Statement& initial) {
        return initial.target != kNoId && model.variables[initial.target].shape == shape;
      });
  for (Statement& definition : definitions) {
    if (definition.target == weight && grown_weight) definition.value = grown_weight;
    if (!has_growth) definition.value = constant(0);
    if (contains(definition.value, Node::Kind::number))
      origin.fail(fmt::format("the initial value of {} reads the edge list, which has no row for a "
                              "grown synapse",
                              model.variables[definition.target].name),
                  R"(Give the statement a "weight", and read the file only into the weight.)");
    definition.value = choose(is_grown, definition.value, load(definition.target, shape));
    definition.origin = origin;
  }
  return definitions;
}

}  // namespace

void StatementReader::append_rewiring(const Json& entry, Statements& into) {
  entry.allow_keys({"rewire", "prune", "grow", "weight", "every"});
  CheckedModel& model = scope_.model;
  const Json name = entry.at("rewire");
  const SourceLocation origin = name.origin();
  Checker checker(scope_, rng_sites_, origin);
  checker.enter_part(instance_);
  const VariableId weight = checker.assignable(parse_expression(name.string(), origin));
  const Variable variable = model.variables[weight];
  const Projection* projection = scope_.projection_of(variable.name);
  if (projection == nullptr || !variable.is_weight() || !projection->capacity)
    name.fail(fmt::format("{} is not a projection with a capacity", variable.name),
              R"(Give the projection "capacity", the most synapses that it can have.)");
  if (projection->multiple)
    name.fail(fmt::format("{} can join a pair several times", variable.name),
              R"(Remove "multiple" from its "connect".)");
  const auto prune = entry.find("prune");
  const auto grow = entry.find("grow");
  const auto grown_weight = entry.find("weight");
  if (!grow && (!prune || grown_weight))
    name.fail("the statement grows no synapses", R"(Add "grow", or give it only "prune".)");

  // The expressions read present values, whatever the projection's delay.
  const bool in_step = std::exchange(scope_.in_step, false);
  const auto read = [&](const std::optional<Json>& json, const Dimension& dimension) {
    return json ? read_over_synapses(*json, *projection, dimension, scope_, rng_sites_, instance_)
                : nullptr;
  };
  const VariableId count = get_rewiring_count(model, projection->name);
  const GraphId kept = add_merge(model, projection->graph, kNoId, origin);
  const GraphId grown =
      grow ? add_growth(*grow, *projection, scope_, rng_sites_, instance_) : kNoId;
  const GraphId merged = add_merge(model, kept, grown, origin);
  model.sparse_projections[merged].replaced = projection->graph;
  if (grow) {
    model.sparse_projections[grown].kept = kept;
    model.sparse_projections[grown].rewiring_count = count;
    model.sparse_projections[merged].rewiring_count = count;
  }
  into.push_back({.target = count,
                  .subscript = constant(0),
                  .value = table_row(count, model.variables[count], constant(0)) + constant(1),
                  .origin = origin});
  Statement rewiring{.kind = Statement::Kind::rewire,
                     .value = prune ? read(prune, {}) : constant(0),
                     .origin = origin,
                     .graph = merged};
  const Expr weight_value = read(grown_weight, variable.dimension);
  rewiring.body = initialize_grown(model, weight, weight_value, grow.has_value(), origin);
  into.push_back(std::move(rewiring));
  scope_.in_step = in_step;
}

void check_rewirings(const CheckedModel& model) {
  for (int index = 0; index < std::ssize(model.phases); ++index) {
    const int outer = model.find_gradient_phase(index);
    if (outer == kNoPhase) continue;
    const auto refuse = [&](const Statement& statement) {
      if (statement.kind == Statement::Kind::rewire)
        statement.origin.fail(
            fmt::format("the gradient of the phase {} cannot pass through a rewiring",
                        model.phases[outer].name),
            R"(Rewire in that phase's "after", or in another phase.)");
    };
    const Phase& phase = model.phases[index];
    for_each_statement(phase.before, refuse);
    if (phase.children.empty()) for_each_statement(model.steps[phase.step], refuse);
    if (index != outer) for_each_statement(phase.after, refuse);
  }
}

}  // namespace hebbly
