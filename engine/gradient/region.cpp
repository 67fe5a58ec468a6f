#include "engine/gradient/region.hpp"

#include "engine/gradient/statement_writer.hpp"
#include "engine/model/algebra.hpp"

namespace hebbly::gradient {
namespace {

using Role = Variable::Role;

void remove_constant_branches(Statements& statements) {
  Statements flat;
  for (Statement& statement : statements) {
    remove_constant_branches(statement.body);
    remove_constant_branches(statement.otherwise);
    if (statement.kind == Statement::Kind::branch && statement.value->kind == Node::Kind::constant)
      flat.append_range(statement.value->value != 0 ? statement.body : statement.otherwise);
    else
      flat.push_back(std::move(statement));
  }
  statements = std::move(flat);
}

VariableSet find_set_parameters(const Phase& phase) {
  VariableSet parameters = find_assigned(phase.set);
  parameters.merge(find_assigned(phase.derived));
  return parameters;
}

}  // namespace

VariableId add_variable_like(CheckedModel& model, VariableId original) {
  const Variable& variable = model.variables[original];
  const bool keeps_role = variable.is_table() || variable.role == Role::temporary;
  return model.variables.add({.role = keeps_role ? variable.role : Role::hidden,
                              .shape = variable.shape,
                              .is_f64 = variable.is_f64,
                              .is_transposed = variable.is_transposed});
}

Expr rename(const Expr& expr, const VariableMap& names) {
  return substitute(expr, [&](const Expr& part) -> Expr {
    if (!names.contains(part->variable)) return nullptr;
    Node node = *part;
    node.variable = names.at(node.variable);
    for (Expr& arg : node.args) arg = rename(arg, names);
    return make(std::move(node));
  });
}

void rename(Statements& statements, const VariableMap& names) {
  for_each_statement(statements, [&](Statement& statement) {
    if (names.contains(statement.target)) statement.target = names.at(statement.target);
    for_each_expr(statement, [&](Expr& expr) { expr = rename(expr, names); });
  });
}

VariableSet find_assigned(const Statements& statements) {
  VariableSet assigned;
  for_each_statement(statements,
                     [&](const Statement& statement) { assigned.insert(statement.target); });
  assigned.erase(kNoId);
  return assigned;
}

VariableSet find_read(const Statements& statements) {
  VariableSet read;
  for_each_statement(statements, [&](const Statement& statement) {
    for_each_expr(statement, [&](const Expr& expr) { read.merge(variables_in(expr)); });
  });
  return read;
}

Region::Region(CheckedModel& checked_model, int phase_index, Precision run_precision)
    : model(checked_model),
      phase(phase_index),
      precision(run_precision),
      loss(model.phases[phase].after.front()) {
  model.phases[phase].after.erase(model.phases[phase].after.begin());
  std::vector<int> members;  // the phase, and then its descendants
  for (int other = phase; other < std::ssize(model.phases); ++other) {
    if (model.within(other, phase)) members.push_back(other);
  }
  copy_steps(members);
  const std::vector descendants(members.begin() + 1, members.end());
  for (const int index : descendants) {
    Phase& descendant = model.phases[index];
    counters.insert({descendant.count, descendant.start});
    const i64 repeats = descendant.differentiated_repeats;
    segments.push_back({&descendant.before, false, repeats, repeats});
    segments.push_back({&descendant.after, false, repeats, repeats});
  }
  implicitly_changed = counters;
  implicitly_changed.insert(kStepVariable);
  implicitly_changed.insert_range(model.ages);
  expand_settings(descendants);
  link_derived_parameters();
  for (const Segment& segment : segments) remove_constant_branches(*segment.statements);
}

void Region::copy_steps(const std::vector<int>& members) {
  std::map<int, int> copies;  // by original list
  for (const int index : members) {
    Phase& member = model.phases[index];
    if (!member.children.empty()) continue;
    const auto [entry, is_new] = copies.try_emplace(member.step, model.steps.size());
    if (is_new) model.steps.push_back(Statements(model.steps[member.step]));
    member.step = entry->second;
  }
  for (const auto& [original, copy] : copies) {
    Segment step{&model.steps[copy], true, 0, 0};
    bool is_original_used = false;
    for (const Phase& other : model.phases) {
      if (!other.children.empty()) continue;
      is_original_used = is_original_used || other.step == original;
      if (other.step != copy) continue;
      step.max_executions += other.differentiated_steps;
      step.max_runs += other.differentiated_repeats;
    }
    if (!is_original_used) model.steps[original].clear();
    // The tape may lengthen the life of a temporary, which must not affect the other phases.
    VariableMap temporaries;
    for (const VariableId variable : find_assigned(*step.statements)) {
      if (model.variables[variable].role == Role::temporary)
        temporaries[variable] = add_variable_like(model, variable);
    }
    rename(*step.statements, temporaries);
    segments.push_back(step);
  }
}

// The timeline and the records keep reading the parameter itself, and the region reads a proxy.
void Region::expand_settings(const std::vector<int>& descendants) {
  VariableMap proxies;
  std::map<int, VariableSet> changed_within;
  for (const int index : descendants) {
    for (const VariableId parameter : find_set_parameters(model.phases[index])) {
      if (!proxies.contains(parameter)) proxies[parameter] = add_variable_like(model, parameter);
      // An `until` skips the `after` of the phases within, so each outer one restores the value.
      for (int outer = index; outer != phase; outer = model.phases[outer].parent)
        changed_within[outer].insert(parameter);
    }
  }
  for (const auto& [index, parameters] : changed_within) {
    Phase& descendant = model.phases[index];
    Statements entry;
    const auto copy_to_scalar = [&](const Expr& value, const SourceLocation& origin) {
      const VariableId scalar = model.variables.add({.role = Role::hidden});
      entry.push_back({.target = scalar, .value = value, .origin = origin});
      return load(scalar);
    };
    for (const VariableId parameter : parameters)
      descendant.after.push_back(
          {.target = parameter, .value = copy_to_scalar(load(parameter), {})});
    Statements settings = descendant.set;
    for (Statement& setting : settings)
      setting.value = copy_to_scalar(setting.value, setting.origin);
    entry.append_range(settings);
    entry.append_range(descendant.derived);
    descendant.before.insert_range(descendant.before.begin(), entry);
  }
  for (const Segment& segment : segments) rename(*segment.statements, proxies);
  for (const auto& [parameter, proxy] : proxies)
    get_prologue().push_back({.target = proxy, .value = load(parameter)});
}

// For a parameter q that is defined as f(p), q += f(p) - stop_gradient(f(p)) changes no value, and
// passes the gradient on to p.
void Region::link_derived_parameters() {
  struct Definition {
    const Statement* statement;
    VariableSet reassigned{};  // operands that have been set since
  };
  std::map<VariableId, Definition> definitions;
  const auto define = [&](const Statements& statements) {
    for (const Statement& statement : statements) {
      if (statement.target != kNoId && model.variables[statement.target].role == Role::parameter)
        definitions[statement.target] = {&statement};
    }
  };
  define(model.initial);
  std::vector<int> enclosing;
  for (int outer = phase; outer != kNoPhase; outer = model.phases[outer].parent)
    enclosing.insert(enclosing.begin(), outer);
  for (const int outer : enclosing) {
    define(model.phases[outer].set);
    for (auto& [parameter, definition] : definitions)
      definition.reassigned.merge(find_set_parameters(model.phases[outer]));
    define(model.phases[outer].derived);
  }

  VariableSet dependent;
  for (const Gradient::Input& input : get_request().inputs) dependent.insert(input.variable);
  Statements links;
  VariableSet visited;
  const std::function<void(VariableId)> link = [&](VariableId parameter) {
    if (!definitions.contains(parameter) || !visited.insert(parameter).second) return;
    const Definition& definition = definitions.at(parameter);
    const Expr& value = definition.statement->value;
    bool has_path = false;
    bool is_reproducible = !contains(value, Node::Kind::draw);
    for (const VariableId operand : variables_in(value)) {
      if (!definition.reassigned.contains(operand)) link(operand);
      is_reproducible = is_reproducible && !definition.reassigned.contains(operand) &&
                        model.variables[operand].role != Role::state;
      has_path =
          has_path || (dependent.contains(operand) && !definition.reassigned.contains(operand));
    }
    if (!has_path) return;
    if (!is_reproducible) {
      definition.statement->origin.fail(
          R"(the value depends on a name in "wrt", and on a draw, on state or on a value that "set" replaces)",
          R"(Move this "set" to a child of the phase that has the gradient.)");
    }
    dependent.insert(parameter);
    links.push_back({.target = parameter,
                     .value = load(parameter) + (value - apply(Operator::stop_gradient, {value})),
                     .origin = definition.statement->origin});
  };
  for (const VariableId parameter : std::views::keys(definitions)) link(parameter);
  get_prologue().insert_range(get_prologue().begin(), links);
}

VariableSet Region::find_changing_variables() const {
  VariableSet changing = implicitly_changed;
  for (const Segment& segment : segments) changing.merge(find_assigned(*segment.statements));
  return changing;
}

i64 Region::count_bytes(VariableId variable) const {
  const Variable& array = model.variables[variable];
  const bool is_f64 = array.is_f64 || array.shape.is_scalar() || precision == Precision::f64;
  return (is_f64 ? 8 : 4) * (array.shape.is_sparse()
                                 ? model.sparse_projections[array.shape.graph].capacity
                                 : array.shape.size());
}

void Region::finish(Statements statements) const {
  for (const auto& [variable, gradient, origin] : get_request().inputs) {
    statements.append_range(for_each_part(model, gradient, [&](const Part& part) -> Statement {
      return {.kind = Statement::Kind::check_gradient,
              .value = part.read(gradient),
              .origin = origin,
              .is_unchecked = true};
    }));
  }
  model.phases[phase].after.insert_range(model.phases[phase].after.begin(), statements);
}

}  // namespace hebbly::gradient
