#include <fmt/format.h>

#include <algorithm>

#include "engine/model/limits.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

std::vector<int> declare(const Json& list, int parent, Scope& scope, std::vector<Json>& entries) {
  std::vector<int> numbers;
  for (const Json& entry : list.items()) {
    entry.allow_keys({"name", "duration", "steps", "phases", "repeat", "shuffle", "set", "before",
                      "after", "step", "until", "batch", "gradient"});
    scope.has_gradient = scope.has_gradient || entry.find("gradient");
    const Json name = entry.at("name");
    const int phase_index = static_cast<int>(entries.size());
    check_name(name.string(), name);
    if (name.string() == "end") name.fail("\"end\" means the end of the run", "Rename the phase.");
    if (!scope.phases.emplace(name.string(), phase_index).second) {
      name.fail(fmt::format("two phases have the name \"{}\"", name.string()),
                "Rename one of the two.");
    }
    // A phase that runs once has no count to speak of, so it may share a variable's name.
    if (entry.find("repeat") && scope.declares(name.string())) {
      name.fail(fmt::format("\"{}\" would be both a variable and the phase's repeat count",
                            name.string()),
                "Rename one of the two.");
    }
    if (phase_index == limits::kNames) {
      name.fail(fmt::format("the model is over the limit of {} phases", limits::kNames),
                R"(Use "repeat".)");
    }
    Phase& phase = scope.model.phases.emplace_back();
    phase.name = name.string();
    phase.parent = parent;
    phase.count = scope.add_counter(phase.name);
    phase.start = scope.add_counter("start of " + phase.name);
    entries.push_back(entry);
    numbers.push_back(phase_index);
    if (const auto children = entry.find("phases")) {
      std::vector<int> inner = declare(*children, phase_index, scope, entries);
      scope.model.phases[phase_index].children = std::move(inner);
    }
  }
  if (numbers.empty())
    list.fail("there are no phases here", R"(Add one: {"name": "run", "steps": 100}.)");
  return numbers;
}

Expr timeline_value(const Json& json, const Dimension& dimension, const Phase& phase,
                    Scope& scope) {
  RngSiteGenerator rng_sites("timeline " + json.key());
  Checker checker(scope, rng_sites, json.origin());
  checker.aim_at(phase.name, nullptr);
  Expr expr = checker.scalar(json.expression(), dimension);
  checker.require_known_to_host(expr, true);
  scope.mark(expr, &Variable::fixes_time);
  return expr;
}

void read_timing(const Json& entry, Phase& phase, Scope& scope) {
  const auto duration = entry.find("duration");
  const auto steps = entry.find("steps");
  if (int(duration.has_value()) + int(steps.has_value()) + int(!phase.children.empty()) != 1) {
    entry.at("name").fail("the phase's length is unclear",
                          R"(Give it exactly one of "duration", "steps" and "phases".)");
  }
  if (duration || steps) {
    const Json& length = duration ? *duration : *steps;
    phase.steps_origin = length.origin();
    phase.has_duration = duration.has_value();
    phase.steps = timeline_value(length, duration ? kTime : Dimension{}, phase, scope);
    if (duration) phase.steps = steps_in(phase.steps, scope.model.dt);
    if (contains(phase.steps, Node::Kind::draw)) {
      phase.steps = apply(Operator::floor, {phase.steps + constant(0.5)});
    }
  }
  const auto repeat = entry.find("repeat");
  phase.repeat = repeat ? timeline_value(*repeat, {}, phase, scope) : constant(1);
  phase.repeat_origin = repeat.value_or(entry.at("name")).origin();
  phase.shuffle = entry.flag("shuffle");
  phase.rng_site_id = RngSiteGenerator("shuffle").next(phase.name);
  if (phase.shuffle && phase.children.empty()) {
    entry.at("shuffle").fail("there are no child phases to shuffle",
                             "Remove it, or pick trials with permuted().");
  }
}

bool assigns(const Statements& statements, VariableId variable) {
  return std::ranges::any_of(
      statements, [&](const Statement& statement) { return statement.target == variable; });
}

void read_set(const Json& entry, int phase_index, Scope& scope) {
  CheckedModel& model = scope.model;
  Phase& phase = model.phases[phase_index];
  RngSiteGenerator rng_sites("set " + phase.name);
  for (const Json& setting : entry.members_of("set")) {
    const VariableId target = scope.parameter(setting.key(), setting.origin());
    Checker checker(scope, rng_sites, setting.origin());
    checker.aim_at(setting.key(), nullptr);
    phase.set.push_back(
        {.target = target,
         .value = checker.scalar(setting.expression(), model.variables[target].dimension),
         .origin = setting.origin()});
  }
  for (const Statement& definition : model.initial) {
    if (definition.target == kNoId ||
        model.variables[definition.target].role != Variable::Role::parameter)
      continue;
    bool pinned = false;
    for (int outer = phase_index; outer != kNoPhase; outer = model.phases[outer].parent) {
      pinned = pinned || assigns(model.phases[outer].set, definition.target);
    }
    bool changed = false;
    for_each_node(definition.value, [&](const Node& node) {
      changed =
          changed || assigns(phase.set, node.variable) || assigns(phase.derived, node.variable);
    });
    if (changed && !pinned) phase.derived.push_back(definition);
  }
}

}  // namespace

std::vector<Json> declare_phases(const Json& protocol, Scope& scope) {
  std::vector<Json> entries;
  scope.model.protocol = declare(protocol, kNoPhase, scope, entries);
  return entries;
}

void read_protocol(const Json& root, const std::vector<Json>& phases, Scope& scope) {
  CheckedModel& model = scope.model;
  StatementReader reader(scope);
  const auto step = root.find("step");
  model.steps.push_back(step ? reader.read(*step, "step") : Statements{});
  for (int phase_index = 0; phase_index < std::ssize(phases); ++phase_index) {
    const Json& entry = phases[phase_index];
    Phase& phase = model.phases[phase_index];
    const auto batch = entry.find("batch");
    phase.batch = batch                      ? scope.fixed_count(*batch, 1, limits::kBatch)
                  : phase.parent == kNoPhase ? 0
                                             : model.phases[phase.parent].batch;
    read_timing(entry, phase, scope);
    read_set(entry, phase_index, scope);
    if (const auto before = entry.find("before"))
      phase.before = reader.read(*before, "before " + phase.name);
    if (const auto after = entry.find("after"))
      phase.after.append_range(reader.read(*after, "after " + phase.name));
    phase.step = phase.parent == kNoPhase ? 0 : model.phases[phase.parent].step;
    if (const auto phase_step = entry.find("step")) {
      phase.step = static_cast<int>(model.steps.size());
      model.steps.push_back(reader.read(*phase_step, "step"));
    }
    if (const auto until = entry.find("until")) {
      RngSiteGenerator rng_sites("until " + phase.name);
      phase.until = read_scalar(*until, scope, rng_sites);
      phase.until_origin = until->origin();
    }
  }
  reader.check_unused();
}

void check_phase_settings(Scope& scope) {
  RngSiteGenerator rng_sites("set");
  for (bool changed = true; changed;) {
    changed = false;
    for (const Phase& phase : scope.model.phases) {
      for (const Statement& setting : phase.set) {
        const Variable& parameter = scope.model.variables[setting.target];
        if (parameter.fixes_size) {
          setting.origin.fail(
              fmt::format("{} is structural, so a phase cannot set it", parameter.name),
              "Use a second parameter for what changes, or change this one with --set.");
        }
        if (!parameter.fixes_time) continue;
        if (contains(setting.value, Node::Kind::draw)) {
          setting.origin.fail("each agent would draw its own value, but all share one timeline",
                              R"(Put the draw in the "duration" itself.)");
        }
        Checker(scope, rng_sites, setting.origin).require_known_to_host(setting.value, true);
        changed = scope.mark(setting.value, &Variable::fixes_time) || changed;
      }
    }
  }
}

}  // namespace hebbly
