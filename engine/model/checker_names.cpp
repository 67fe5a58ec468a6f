// What a name means: in a part, at a projection's end, in the language, or in the model.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>

#include "engine/model/checker.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;

std::optional<Kind> end_named(const std::string& name) {
  if (name.starts_with("pre.")) return Kind::pre;
  if (name.starts_with("post.")) return Kind::post;
  return std::nullopt;
}

}  // namespace

std::optional<std::pair<Checker, Syntax>> Checker::bound(const std::string& name) const {
  if (instance_ == nullptr) return std::nullopt;
  const bool by_model = instance_->bindings.contains(name);
  if (!by_model && !instance_->defaults.contains(name)) return std::nullopt;
  const Json& text = (by_model ? instance_->bindings : instance_->defaults).at(name);
  Checker inner = *this;
  inner.origin_ = text.origin();
  if (by_model) inner.instance_ = nullptr;
  if (holds_bindings) inner.stage_offset = nullptr;
  return std::pair{inner, parse_expression(text.expression(), inner.origin_)};
}

std::string Checker::global_name(const std::string& name) const {
  if (instance_ != nullptr) {
    if (instance_->locals.contains(name)) return instance_->locals.at(name);
    const bool on_weight = instance_->projection != nullptr && name.starts_with("W.");
    std::string owned = instance_->owner + "." + name.substr(on_weight ? 2 : 0);
    if (scope_->declares(owned) || scope_->declarations.expressions.contains(owned)) return owned;
  }
  const auto end = end_named(name);
  if (!end) return name;
  if (projection_ == nullptr) {
    origin_.fail(fmt::format("{} means nothing outside a projection's statement", name),
                 "Name the population, as in dg.y.");
  }
  std::string trace = projection_->name + "." + name;
  if (scope_->declares(trace)) return trace;
  return (end == Kind::pre ? projection_->from : projection_->to) + name.substr(name.find('.'));
}

std::optional<VariableId> Checker::variable_named(const Syntax& syntax) const {
  if (syntax.kind == Syntax::Kind::call && syntax.text == "grad") return find_gradient(syntax);
  if (syntax.kind != Syntax::Kind::name) return std::nullopt;
  const Descent descent(*scope_, origin_);
  if (const auto binding = bound(syntax.text))
    return binding->first.variable_named(binding->second);
  return scope_->find(global_name(syntax.text), origin_);
}

const Projection* Checker::mentioned(const Syntax& syntax) const {
  const Descent descent(*scope_, origin_);
  if (syntax.kind == Syntax::Kind::name) {
    if (const auto binding = bound(syntax.text)) return binding->first.mentioned(binding->second);
    if (end_named(syntax.text)) return nullptr;
    const bool transposed = syntax.text.ends_with(".T");
    const std::string name =
        global_name(syntax.text.substr(0, syntax.text.size() - (transposed ? 2 : 0)));
    const auto expression = scope_->declarations.expressions.find(name);
    return expression != scope_->declarations.expressions.end() ? expression->second.projection
                                                                : scope_->projection_of(name);
  }
  if (syntax.text == "@" || (syntax.kind == Syntax::Kind::call && reduces(syntax.text)))
    return nullptr;
  for (const Syntax& arg : syntax.args) {
    if (const Projection* projection = mentioned(arg)) return projection;
  }
  return nullptr;
}

Value Checker::name(const std::string& name) const {
  if (const auto binding = bound(name)) return binding->first.check(binding->second);
  const bool is_row = filling_table && name == "row";
  const auto variable_id = is_row ? kRowVariable : scope_->find(global_name(name), origin_);
  if (!variable_id) {
    if (auto value = read_derived(global_name(name))) {
      const auto end = end_named(name);
      return end && per_synapse_ ? at_end_of_synapse(*end, *value) : *value;
    }
    if (auto value = built_in(name)) return *value;
    unknown(name);
  }
  return read_variable(*variable_id, name);
}

// A named expression or an attribute.
std::optional<Value> Checker::read_derived(const std::string& name) const {
  if (scope_->declarations.expressions.contains(name)) return expand(name);
  const Attribute* attribute = scope_->find_attribute(name);
  if (attribute == nullptr) return std::nullopt;
  Value value = per_unit().whole_table(attribute->table);
  if (!attribute->labels.empty()) value.labels = &attribute->labels;
  return value;
}

Value Checker::expand(const std::string& name) const {
  const NamedExpression& definition = scope_->declarations.expressions.at(name);
  if (const auto first = std::ranges::find(expanding_, name); first != expanding_.end())
    origin_.fail(fmt::format("the expressions form a cycle: {} -> {}",
                             fmt::join(first, expanding_.end(), " -> "), name),
                 "Make one of them a variable.");
  Checker inner = *this;
  inner.expanding_.push_back(name);
  inner.origin_ = definition.text.origin();
  inner.projection_ = nullptr;
  inner.enter_part(definition.instance);
  inner.aim_at(target_, definition.projection);
  Value value = inner.check(definition.text.expression());
  for_each_node(value.expr, [&](const Node& node) {
    if (node.kind == Kind::draw && node.distribution != Distribution::permuted)
      inner.origin_.fail(fmt::format("{} would draw a new value wherever it is read", name),
                         "Make it a variable, and assign the draw in a statement.");
  });
  if (definition.projection == nullptr && definition.population.empty()) return value;
  const Shape shape = definition.projection != nullptr
                          ? scope_->shape_of(*definition.projection, origin_)
                          : Shape::of_units(scope_->size_of(definition.population, origin_));
  value.expr = inner.fit(value.expr, shape, name);
  if (value.steps) value.steps = inner.infer_shape(value.steps, shape);
  return value;
}

void check_named_expressions(Scope& scope) {
  RngSiteGenerator rng_sites("expression");
  std::map<std::string, VariableId> noise_terms;
  std::map<VariableId, Expr> kernel_terms;
  for (const auto& [name, definition] : scope.declarations.expressions) {
    Checker checker(scope, rng_sites, definition.text.origin());
    checker.noise_terms = &noise_terms;
    checker.kernel_terms = &kernel_terms;
    std::ignore = checker.expand(name);
  }
}

// `cells.type == "KC"`, or the same with `!=`.
std::optional<Value> Checker::compare_text(const Syntax& syntax) const {
  const auto text = std::ranges::find(syntax.args, Syntax::Kind::quoted, &Syntax::kind);
  if ((syntax.text != "==" && syntax.text != "!=") || text == syntax.args.end())
    return std::nullopt;
  const Syntax& other_side = syntax.args[text == syntax.args.begin() ? 1 : 0];
  const bool is_column = other_side.kind == Syntax::Kind::call && other_side.text == "column";
  const Value attribute = is_column ? file_column(other_side, true) : check(other_side);
  if (attribute.labels == nullptr) return std::nullopt;
  const std::string label = text->text.substr(1, text->text.size() - 2);
  const auto match = std::ranges::find(*attribute.labels, label);
  if (match == attribute.labels->end())
    origin_.fail(
        fmt::format("no {} has the attribute value {}", is_column ? "edge" : "unit", text->text),
        suggest(label, *attribute.labels, "Use a value that the column holds."));
  const auto fold_case = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string& other : *attribute.labels) {
    if (other != label && std::ranges::equal(other, label, {}, fold_case, fold_case))
      origin_.fail(fmt::format(R"(the attribute has both {} and "{}")", text->text, other),
                   "Write them alike, or make them differ in more than letter case.");
  }
  return operate(syntax.text, attribute, {constant(double(match - attribute.labels->begin()))});
}

VariableId Checker::find_gradient(const Syntax& call) const {
  const auto input = call.args.size() == 1 ? variable_named(call.args[0]) : std::nullopt;
  if (!input)
    origin_.fail("grad takes the name of one variable", "Write grad(W) or grad(net.bias).");
  if (!scope_->gradients.contains(*input)) {
    origin_.fail(fmt::format("no phase computes grad({})", scope_->model.variables[*input].name),
                 R"(Add the name to "wrt" in the phase's "gradient".)");
  }
  return scope_->gradients.at(*input);
}

// `name` says at which end of a projection the variable is read, if at any.
Value Checker::read_variable(VariableId variable_id, const std::string& name) const {
  const Variable& variable = scope_->model.variables[variable_id];
  if (variable.is_table()) return whole_table(variable_id);
  const Value value{load(variable_id, variable.shape), variable.dimension, false, nullptr,
                    variable.is_event};
  const auto end = end_named(name);
  return end && per_synapse_ ? at_end_of_synapse(*end, value) : value;
}

Value Checker::at_end_of_synapse(Kind end, Value units) const {
  if (projection_->kernel) return at_end_of_kernel(end, units);
  const Shape shape = scope_->shape_of(*projection_, origin_);
  for (Expr* expr : {&units.expr, &units.steps}) {
    if (!*expr) continue;
    if (end == Kind::pre)
      *expr = as_sent(*expr, shape.is_sparse() ? shape : Shape::of_units(shape.columns));
    if (!(*expr)->shape.is_synapses()) *expr = at_end(end, *expr, shape);
  }
  return units;
}

// What never changes, such as `index`, needs no delay.
Expr Checker::as_sent(const Expr& units, const Shape& shape) const {
  if (!scope_->in_step || projection_ == nullptr || !projection_->delay) return units;
  const i64 delay_steps =
      projection_->has_synapse_delays ? 1 : scope_->get_delay_steps(*projection_);
  bool changes = false;
  for_each_node(units, [&](const Node& node) {
    const Variable* read =
        node.variable == kNoId ? nullptr : &scope_->model.variables[node.variable];
    changes = changes || node.kind == Kind::draw || (read != nullptr && !read->data);
  });
  if (delay_steps == 0 || !changes) return units;
  return make({.kind = Kind::delayed,
               .shape = shape,
               .args = {units},
               .value = shape.is_sparse() ? 0 : double(delay_steps)});
}

std::optional<Value> Checker::built_in(const std::string& name) const {
  if (name == "step") return Value{load(kStepVariable)};
  if (name == "t") return read_clock(load(kStepVariable));
  if (name == "dt") return Value{constant(scope_->dt(origin_)), kTime};
  if (name == "agent") return Value{load(kAgentVariable)};
  if (name == "index") return Value{unit_index({Shape::Rank::open})};
  if (scope_->phases.contains(name))
    return Value{load(scope_->model.phases[scope_->phases.at(name)].count)};
  if (name == "pi") return Value{constant(kPi)};
  if (name == "true" || name == "false")
    return Value{.expr = constant(name == "true" ? 1 : 0), .is_truth = true};
  if (name == "sample") return Value{load(kSampleVariable)};
  if (name == "distance") return read_distance();
  if (name == "xi" || name.starts_with("xi_")) {
    if (noise_terms == nullptr)
      origin_.fail(fmt::format("the white noise {} is outside an equation", name),
                   R"(Use it within "integrate", or write normal().)");
    const auto [entry, is_new] = noise_terms->try_emplace(name);
    if (is_new) entry->second = scope_->model.variables.add({.role = Role::temporary});
    return Value{load(entry->second), kTime.pow(-0.5)};
  }
  return std::nullopt;
}

Value Checker::time_of(const Expr& steps) const {
  return {steps * constant(scope_->dt(origin_)), kTime, false, steps};
}

Value Checker::read_clock(const Expr& steps) const {
  return time_of(stage_offset ? steps + stage_offset : steps);
}

void Checker::unknown(const std::string& name) const {
  const std::string problem = fmt::format("unknown name \"{}\"", name);
  if (name.ends_with(".T")) origin_.fail(problem, "The transpose is only for products: W.T @ v.");
  if (name.ends_with(".npy") || name.ends_with(".csv")) {
    origin_.fail(problem, R"(Name the file under "data", and use that name here.)");
  }
  std::vector<std::string> known;
  const auto end = end_named(name);
  const std::string population = end ? global_name(name.substr(0, name.find('.') + 1)) : "";
  std::vector<std::string> globals = scope_->names();
  globals.append_range(keys_of(scope_->declarations.expressions));
  for (const auto& [owner, entry] : scope_->declarations.populations)
    globals.append_range(scope_->list_attributes(owner));
  for (const std::string& global : globals) {
    if (!end) {
      known.push_back(global);
    } else if (global.starts_with(population)) {
      known.push_back(name.substr(0, name.find('.') + 1) + global.substr(population.size()));
    }
  }
  if (scope_->declarations.populations.contains(name)) {
    std::erase_if(known, [&](const std::string& other) { return !other.starts_with(name + "."); });
    origin_.fail(fmt::format("\"{}\" is a population", name),
                 suggest("", known, "Name one of its variables."));
  }
  const auto add = [&](const std::vector<std::string>& names) {
    known.insert(known.end(), names.begin(), names.end());
  };
  if (instance_ != nullptr) {
    add(keys_of(instance_->locals));
    add(keys_of(instance_->bindings));
    add(keys_of(instance_->defaults));
  }
  if (!end) {
    add(keys_of(scope_->phases));
    add({"step", "t", "dt", "index", "agent"});
  }
  origin_.fail(problem, find_unit(name) && name.size() > 1
                            ? fmt::format("A unit follows a number: 1 {}.", name)
                            : suggest(name, known, "Declare it."));
}

Value Checker::whole_table(VariableId table) const {
  const Shape synapses = per_synapse_ ? scope_->shape_of(*projection_, origin_) : Shape{};
  const Variable& variable = scope_->model.variables[table];
  const i64 rows = variable.shape.rows;
  const i64 columns = variable.shape.columns;
  const auto cells = [&](const Shape& shape, const Expr& row, const Expr& column) {
    return Value{
        make({.kind = Kind::gather, .shape = shape, .args = {row, column}, .variable = table}),
        variable.dimension};
  };
  const Expr row = unit_index(Shape::of_units(rows));
  const Expr column = unit_index(Shape::of_units(columns));
  if (per_synapse_) {
    if (rows != synapses.rows || columns != synapses.columns) {
      origin_.fail(fmt::format("size mismatch: the table {} is {} x {}, but {} has {}",
                               variable.name, rows, columns, projection_->name, describe(synapses)),
                   "Give the table a row per target and a column per source.");
    }
    return cells(synapses, at_end(Kind::post, row, synapses), at_end(Kind::pre, column, synapses));
  }
  if (columns == 1) return cells(row->shape, row, constant(0));
  if (rows == 1) return cells(column->shape, constant(0), column);
  origin_.fail(
      fmt::format("{} is a table of {} rows", variable.name, rows),
      fmt::format("Pick one, as in {}[0], or make it a projection's weight.", variable.name));
}

VariableId Checker::assignable(const Syntax& target) const {
  const auto variable_id = variable_named(target);
  if (!variable_id) {
    if (target.kind == Syntax::Kind::name) std::ignore = name(target.text);
    origin_.fail("the left side is not a variable",
                 "Assign to state, a weight, one unit or a table's row.");
  }
  const Variable& variable = scope_->model.variables[*variable_id];
  const Projection* projection = scope_->projection_of(variable.name);
  if (variable.role == Role::parameter) {
    origin_.fail(fmt::format("{} is a parameter", variable.name),
                 R"(Move it to "state", or change it with a phase's "set".)");
  }
  if (variable.is_adjoint)
    origin_.fail(fmt::format("{} cannot be assigned", variable.name), "Copy it into a variable.");
  if (variable.data) {
    origin_.fail(fmt::format("{} comes from a file, and all agents share it", variable.name),
                 "Copy it into a table of the agent's own, and write to that.");
  }
  if (projection != nullptr && projection->shared) {
    origin_.fail(fmt::format("{} is shared, so it is fixed", projection->name),
                 R"(Remove "shared".)");
  }
  return *variable_id;
}

}  // namespace hebbly
