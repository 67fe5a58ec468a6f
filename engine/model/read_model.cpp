#include "engine/model/read_model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/model/algebra.hpp"
#include "engine/model/factor.hpp"
#include "engine/model/gating.hpp"
#include "engine/model/sections.hpp"
#include "engine/model/threshold_gates.hpp"

namespace hebbly {
namespace {

// The dense projections that only events change. As graphs, they skip the silent units.
std::set<std::string> driven_by_events(const Scope& scope) {
  std::set<std::string> triggered;
  std::set<std::string> updated_every_step;
  for (const Statements& step : scope.model.steps) {
    for_each_statement(step, [&](const Statement& statement) {
      const Projection* projection =
          statement.target == kNoId
              ? nullptr
              : scope.projection_of(scope.model.variables[statement.target].name);
      if (projection == nullptr || projection->graph != kNoId) return;
      const auto gating = gating_of(statement, scope.model.variables);
      // A rule that factors is faster on a matrix, however rarely a threshold is crossed.
      const bool is_gated = gating || (!factor_rule(statement.value, statement.target) &&
                                       has_threshold_gates(statement, scope.model));
      if (!is_gated || projection->kernel) updated_every_step.insert(projection->name);
      const auto is_event = [&](VariableId read) { return scope.model.variables[read].is_event; };
      if (gating ? !gating->triggers.empty()
                 : std::ranges::any_of(variables_in(statement.value), is_event))
        triggered.insert(projection->name);
    });
  }
  std::erase_if(triggered,
                [&](const std::string& name) { return updated_every_step.contains(name); });
  return triggered;
}

// A graph is sorted by delay when it is built, so a delay cannot change afterwards.
void check_delays(const CheckedModel& model) {
  std::set<VariableId> changing{kStepVariable};
  for (const Phase& phase : model.phases) changing.insert({phase.count, phase.start});
  for_each_list(model, [&](const Statements& list) {
    if (&list == &model.initial) return;
    for_each_statement(list,
                       [&](const Statement& statement) { changing.insert(statement.target); });
  });
  for (const SparseProjection& graph : model.sparse_projections) {
    for (const VariableId variable : variables_in(graph.delay_steps)) {
      if (!changing.contains(variable)) continue;
      graph.delay_origin.fail(
          fmt::format("a delay is fixed at the start, and {} changes during the run",
                      model.variables[variable].name),
          "Read a variable that no statement assigns, or use one projection for each delay.");
    }
  }
}

CheckedModel check_document(const ModelDocument& source, const std::vector<Setting>& settings,
                            const std::vector<Sweep>& sweeps, const std::set<std::string>& listed) {
  const Declarations declarations(source, listed);
  CheckedModel model;
  model.file = source.name;
  model.inputs = declarations.part_files;
  if (!source.file.empty()) model.inputs.push_back(source.file);
  Scope scope(source, declarations, model);
  for (const Json& preset : source.root.members_of("presets")) {
    for (const Json& value : preset.members())
      std::ignore = scope.parameter(value.key(), value.origin());
  }
  for (const Setting& setting : settings) scope.set(setting);
  for (const Sweep& sweep : sweeps) scope.sweep(sweep);
  const std::vector<Json> phases = declare_phases(source.root.at("protocol"), scope);
  scope.resolve_all();
  read_gradients(phases, scope);
  read_protocol(source.root, phases, scope);
  read_records(source.root, scope);
  check_phase_settings(scope);
  check_gradients(scope);
  check_named_expressions(scope);
  check_rewirings(model);
  check_delays(model);
  if (const std::set<std::string> better_listed = driven_by_events(scope);
      listed.empty() && !better_listed.empty()) {
    try {
      return check_document(source, settings, sweeps, better_listed);
    } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
      // The model also does what only a matrix can, such as adding two projections.
    }
  }
  expand_batches(model);
  number_histories(model);
  scope.write_resolved();
  return model;
}

}  // namespace

std::vector<Setting> with_preset(const ModelDocument& source, const std::string& preset,
                                 std::vector<Setting> settings, const std::vector<Sweep>& sweeps) {
  if (preset.empty()) return settings;
  std::vector<std::string> names;
  for (const Json& entry : source.root.members_of("presets")) {
    names.push_back(entry.key());
    if (entry.key() != preset) continue;
    for (const Json& value : entry.members()) {
      if (std::ranges::count(settings, value.key(), &Setting::name) +
              std::ranges::count(sweeps, value.key(), &Sweep::name) ==
          0)
        settings.push_back({value.key(), value.expression()});
    }
    return settings;
  }
  SourceLocation{source.name, "--preset", preset}.fail("the model has no such preset",
                                                       suggest(preset, names, "Use --set."));
}

CheckedModel read_model(const std::string& path_or_name, const std::vector<Setting>& settings,
                        const std::vector<Sweep>& sweeps) {
  return read_model(open_document(path_or_name), settings, sweeps);
}

CheckedModel read_model(const ModelDocument& source, const std::vector<Setting>& settings,
                        const std::vector<Sweep>& sweeps) {
  const Json& root = source.root;
  if (const auto format = root.find("format")) check_format(*format);
  root.allow_keys({"format", "dt", "parameters", "state", "data", "populations", "projections",
                   "blocks", "step", "protocol", "record", "presets", "expressions", "$schema"});
  check_format(root.at("format"));
  return check_document(source, settings, sweeps, {});
}

}  // namespace hebbly
