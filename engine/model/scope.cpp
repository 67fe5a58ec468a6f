#include "engine/model/scope.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <utility>

#include "engine/model/checker.hpp"
#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Role = Variable::Role;
constexpr int kFirstDeclared = kSampleVariable.index() + 1;

bool uses_f64(const Json& definition) {
  const auto precision = definition.is_object() ? definition.find("precision") : std::nullopt;
  if (precision && precision->string() != "f64") {
    precision->fail("a variable can only ask for \"f64\"", "Write \"f64\", or remove the key.");
  }
  return precision.has_value();
}

Json value_in(const Json& definition) {
  if (!definition.is_object()) return definition;
  definition.allow_keys({"value", "precision", "batched"});
  return definition.at("value");
}

// Replaces the unit "SI" at the end of each value by the SI unit of `dimension`.
void resolve_si_units(std::vector<std::string>& texts, const Dimension& dimension) {
  constexpr std::string_view kSuffix = " SI";
  const std::string symbol = dimension.symbol();
  std::optional<std::string> unit;
  for (std::string& text : texts) {
    if (!text.ends_with(kSuffix)) continue;
    if (!unit) {
      unit = symbol == "1" ? ""
             : symbol.find_first_of(" ^") == std::string::npos
                 ? " " + symbol
                 : std::regex_replace(symbol, std::regex(R"( ?([A-Za-z]+))"), " * (1 $1)");
    }
    text.replace(text.size() - kSuffix.size(), kSuffix.size(), *unit);
  }
}

Statement assignment(VariableId target, const Expr& value, const SourceLocation& origin) {
  return {.target = target, .value = value, .origin = origin};
}

}  // namespace

Scope::Scope(const ModelDocument& source, const Declarations& declarations, CheckedModel& model)
    : declarations(declarations), model(model), source_(source) {
  for (const char* name : {"step", "agent", "row", "sample"}) add_counter(name);
  for (const Declaration& declaration : declarations.variables) {
    variable_ids_[declaration.name] = VariableId(model.variables.size());
    model.variables.push_back({.name = declaration.name,
                               .role = declaration.role,
                               .origin = declaration.definition.origin()});
  }
  values_.resize(model.variables.size());
  model.sparse_projections.resize(declarations.sparse_projection_count);
}

VariableId Scope::add_counter(const std::string& name) {
  model.variables.push_back({.name = name, .role = Role::counter});
  return VariableId(model.variables.size() - 1);
}

const Declaration& Scope::declaration_of(VariableId variable) const {
  return declarations.variables.at(variable.index() - kFirstDeclared);
}

const Projection* Scope::projection_of(const std::string& name) const {
  const auto entry = variable_ids_.find(name);
  return entry == variable_ids_.end() ? nullptr : declaration_of(entry->second).projection;
}

void Scope::set(const Setting& setting) {
  override_parameter(setting.name,
                     {{setting.value}, {model.file, "--set", setting.name + "=" + setting.value}});
}

void Scope::sweep(const Sweep& sweep) {
  const SourceLocation origin =
      sweep.is_column
          ? SourceLocation{model.file, "conditions", sweep.name}
          : SourceLocation{model.file, "--sweep",
                           fmt::format("{}={}", sweep.name, fmt::join(sweep.values, ","))};
  if (sweep.values.empty() && sweep.is_column)
    origin.fail("the table of conditions has no rows", "Give it a row for each condition.");
  if (sweep.values.empty()) origin.fail("the sweep has no values", "Write NAME=A,B,C.");
  override_parameter(sweep.name, {sweep.values, origin, true, sweep.is_column});
  model.swept.push_back({sweep, variable_ids_.at(sweep.name), {}, origin});
}

VariableId Scope::parameter(const std::string& name, const SourceLocation& user) const {
  std::vector<std::string> parameters;
  for (const auto& [other, variable] : variable_ids_) {
    if (model.variables[variable].role != Role::parameter) continue;
    if (other == name) return variable;
    parameters.push_back(other);
  }
  user.fail(fmt::format("unknown parameter \"{}\"", name),
            suggest(name, parameters, "Declare it under parameters."));
}

void Scope::override_parameter(const std::string& name, Override change) {
  const VariableId variable = parameter(name, change.origin);
  if (overrides_.contains(variable)) {
    change.origin.fail(fmt::format("\"{}\" is given twice", name), "Set or sweep it once.");
  }
  overrides_.emplace(variable, std::move(change));
}

void Scope::resolve_all() {
  const SourceLocation origin{model.file, "", ""};
  dt(origin);
  for (const auto& [name, size] : declarations.populations) size_of(name, origin);
  for (const auto& [name, variable] : variable_ids_) resolve(variable, origin);
  for (const auto& [name, entry] : declarations.populations) get_space(name, origin);
  for (const auto& [name, projection] : declarations.projections) {
    if (!projection.has_synapse_delays) get_delay_steps(projection);
    model.synapses += std::llround(model.synapses_of(shape_of(projection, origin)));
  }
}

void Scope::write_resolved() {
  for (const auto& [json, text] : edits_) json.replace(text);
  for (const auto& [name, instance] : declarations.instances) {
    if (instance.used_at.is_string()) instance.used_at.replace(instance.part);
  }
  model.resolved = source_.root.dump();
}

std::optional<VariableId> Scope::find(const std::string& name, const SourceLocation& user) {
  const auto entry = variable_ids_.find(name);
  if (entry == variable_ids_.end()) return std::nullopt;
  resolve(entry->second, user);
  return entry->second;
}

void Scope::enter(const std::string& name, const SourceLocation& user) {
  const auto first = std::ranges::find(resolving_, name);
  if (first != resolving_.end()) {
    user.fail(fmt::format("the definitions form a cycle: {} -> {}",
                          fmt::join(first, resolving_.end(), " -> "), name),
              "Give one of them a value that does not depend on the others.");
  }
  resolving_.push_back(name);
}

i64 Scope::size_of(const std::string& population, const SourceLocation& user) {
  if (!sizes_.contains(population)) {
    enter(fmt::format("size({})", population), user);
    const i64 size = count_units(population);
    sizes_[population] = size;
    resolving_.pop_back();
  }
  return sizes_.at(population);
}

Shape Scope::shape_of(const Projection& projection, const SourceLocation& user) {
  if (projection.kernel) return get_convolution(projection).weights;
  const Shape shape{Shape::Rank::synapses, size_of(projection.to, user),
                    size_of(projection.from, user),
                    projection.excludes_diagonal && projection.graph == kNoId, projection.graph};
  if (projection.excludes_diagonal && shape.rows != shape.columns) {
    source_.root.at("projections")
        .at(projection.name)
        .at("connect")
        .fail(
            fmt::format("there is no diagonal between {} and {} units", shape.columns, shape.rows),
            R"(Remove "self", or join populations of equal size.)");
  }
  return shape;
}

double Scope::dt(const SourceLocation& user) {
  if (model.dt == 0) {
    enter("dt", user);
    const Json json = source_.root.at("dt");
    model.dt = fixed_value(json, kTime, true);
    if (model.dt <= 0) json.fail("dt must be positive", R"(Write a time such as "1 ms".)");
    resolving_.pop_back();
  }
  return model.dt;
}

bool Scope::mark(const Expr& expr, bool Variable::* flag) {
  bool changed = false;
  for_each_node(expr, [&](const Node& node) {
    if (node.kind != Node::Kind::load || !definitions_.contains(node.variable)) return;
    if (std::exchange(model.variables[node.variable].*flag, true)) return;
    mark(definitions_.at(node.variable), flag);
    changed = true;
  });
  return changed;
}

double Scope::fixed_value(const Json& json, const Dimension& dimension, bool fixes_time) {
  RngSiteGenerator rng_sites("fixed");
  const Checker checker(*this, rng_sites, json.origin());
  const Expr expr = checker.scalar(json.expression(), dimension);
  checker.require_known_to_host(expr, false);
  if (fixes_time) mark(expr, &Variable::fixes_time);
  const double value = fix_value(expr);
  if (!std::isfinite(value))
    json.fail(fmt::format("the value is {}", value), "Give a finite value.");
  return value;
}

double Scope::fix_value(const Expr& expr) {
  mark(expr, &Variable::fixes_size);
  return evaluate(expr, {values_});
}

void Scope::add_terms(i64 count, const SourceLocation& origin) {
  if (count > limits::kTerms - terms) {
    origin.fail(fmt::format("the model is over the limit of {} terms", limits::kTerms),
                "Use repeat and populations in place of repeated text.");
  }
  terms += int(count);
}

i64 Scope::fixed_count(const Json& json, i64 min, i64 max, bool fixes_time) {
  return whole_number(fixed_value(json, {}, fixes_time), min, max, json.origin());
}

void Scope::resolve(VariableId variable, const SourceLocation& user) {
  if (resolved_.contains(variable)) return;
  const Declaration& declaration = declaration_of(variable);
  const Json& definition = declaration.definition;
  enter(declaration.name, user);
  model.variables[variable].is_f64 = uses_f64(definition);
  model.variables[variable].never_batched =
      definition.is_object() && !definition.flag("batched", true);
  const bool is_in_memory = source_.arrays.contains(declaration.name);
  const bool has_keys = !is_in_memory && definition.is_object();
  if (declaration.role == Role::parameter) {
    resolve_parameter(variable, value_in(definition));
  } else if (declaration.role == Role::state) {
    resolve_state(variable, value_in(definition));
  } else if (!is_in_memory && definition.is_list()) {
    resolve_written_table(variable, definition);
  } else if (has_keys && definition.find("images")) {
    resolve_patches(variable, definition);
  } else if (has_keys && !definition.find("file") && !definition.find("spikes")) {
    resolve_drawn_table(variable, definition);
  } else {
    resolve_file_table(variable, definition);
  }
  resolving_.pop_back();
  resolved_.insert(variable);
}

void Scope::resolve_parameter(VariableId variable, const Json& value) {
  RngSiteGenerator rng_sites("parameter");
  Value definition = Checker(*this, rng_sites, value.origin()).check(value.expression());
  const Dimension dimension = definition.dimension;
  const auto change = overrides_.find(variable);
  Override setting =
      change != overrides_.end() ? change->second : Override{{value.expression()}, value.origin()};
  resolve_si_units(setting.values, dimension);
  std::vector<double> values;
  for (const int earlier_terms = terms; const std::string& text : setting.values) {
    terms = earlier_terms;  // the model contains only one of the values
    if (setting.is_column) {
      setting.origin = {model.file, fmt::format("conditions, row {}", values.size() + 1),
                        model.variables[variable].name + "=" + text};
    }
    const Checker checker(*this, rng_sites, setting.origin);
    const Expr expr = checker.scalar(text, dimension);
    checker.require_known_to_host(expr, false);
    if (setting.swept && expr->kind != Node::Kind::constant) {
      setting.origin.fail("a swept value cannot read another parameter",
                          "Write the number itself.");
    }
    values.push_back(evaluate(expr, {values_}));
    if (!std::isfinite(values.back())) {
      setting.origin.fail(
          fmt::format("parameter {} is {}", model.variables[variable].name, values.back()),
          "Give a finite value.");
    }
    definitions_.emplace(variable, expr);
  }
  model.variables[variable].dimension = dimension;
  model.variables[variable].is_overridden = change != overrides_.end();
  model.variables[variable].value = values_[variable] = values.front();
  if (definitions_.at(variable)->kind != Node::Kind::constant) {
    model.initial.push_back(assignment(variable, definitions_.at(variable), setting.origin));
  }
  for (SweptParameter& swept : model.swept) {
    if (swept.variable != variable) continue;
    swept.values = values;
    swept.given.values = setting.values;
    if (!setting.is_column)
      swept.origin.text = fmt::format("{}={}", swept.given.name, fmt::join(setting.values, ","));
  }
  if (change != overrides_.end() && !setting.swept)
    edits_.emplace_back(value, setting.values.front());
}

void Scope::resolve_state(VariableId variable, const Json& value) {
  const SourceLocation origin = value.origin();
  const Declaration& declaration = declaration_of(variable);
  const Projection* projection = declaration.projection;
  const Shape shape = projection != nullptr ? shape_of(*projection, origin)
                      : declaration.population.empty()
                          ? Shape{}
                          : Shape::of_units(size_of(declaration.population, origin));
  if (shape.is_sparse()) resolve_graph(*projection, origin);
  if (value.is_boolean() && projection != nullptr)
    value.fail("a synapse cannot have an event", "Use a number that is 0 or 1.");
  model.variables[variable].is_event = value.is_boolean();
  RngSiteGenerator rng_sites("initial");
  Checker checker(*this, rng_sites, origin);
  checker.enter_part(declaration.instance);
  checker.aim_at(declaration.name, projection);
  checker.shared = projection != nullptr && projection->shared;
  const Value initial = checker.check(value.expression());
  const Expr expr = checker.fit(initial.expr, shape, declaration.name);
  if (checker.shared) checker.require_same_for_all_agents(expr);
  model.variables[variable].shape = shape;
  model.variables[variable].shared = checker.shared;
  model.variables[variable].dimension = initial.dimension;
  if (!is_constant(expr, 0)) model.initial.push_back(assignment(variable, expr, origin));
}

void Scope::resolve_drawn_table(VariableId variable, const Json& definition) {
  definition.allow_keys({"rows", "columns", "value", "precision", "file"});
  const i64 rows = fixed_count(definition.at("rows"), 1, limits::kTableRows);
  const i64 columns = fixed_count(definition.at("columns"), 1, limits::kUnits);
  const Json value = definition.at("value");
  const SourceLocation origin = value.origin();
  RngSiteGenerator rng_sites("initial");
  Checker checker(*this, rng_sites, origin);
  checker.aim_at(model.variables[variable].name, nullptr);
  checker.filling_table = true;
  const Value initial = checker.check(value.expression());
  Variable& table = model.variables[variable];
  table.shape = {Shape::Rank::synapses, rows, columns};
  table.is_f64 = table.is_f64 || columns == 1;
  table.dimension = initial.dimension;
  const Expr row = load(kRowVariable);
  Statement fill =
      assignment(variable, checker.fit(initial.expr, row_shape(table), "a row"), origin);
  if (is_constant(fill.value, 0)) return;
  fill.subscript = row;
  model.initial.push_back(assignment(kRowVariable, constant(0), origin));
  model.initial.push_back({.kind = Statement::Kind::loop,
                           .value = constant(double(rows)),
                           .body = {fill, assignment(kRowVariable, row + constant(1), origin)},
                           .origin = origin});
}

}  // namespace hebbly
