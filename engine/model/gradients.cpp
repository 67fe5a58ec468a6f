// Reads the "gradient" of each phase. engine/gradient generates the statements that compute it.
#include <fmt/format.h>

#include "engine/model/algebra.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

constexpr std::array kGradientModeNames{"forward", "reverse", "snapshots"};

GradientMode read_gradient_mode(const Json& mode) {
  const auto* const name = std::ranges::find(kGradientModeNames, mode.string());
  if (name == kGradientModeNames.end()) {
    mode.fail(fmt::format("unknown mode \"{}\"", mode.string()),
              suggest(mode.string(), {kGradientModeNames.begin(), kGradientModeNames.end()}, ""));
  }
  return GradientMode(name - kGradientModeNames.begin());
}

Gradient::Input read_gradient_input(const Json& name, const Dimension& loss_dimension,
                                    Scope& scope) {
  const auto input_id = scope.find(name.string(), name.origin());
  if (!input_id) {
    name.fail(fmt::format("unknown name \"{}\"", name.string()),
              suggest(name.string(), scope.names(), "Name a variable, a table or a parameter."));
  }
  const Variable input = scope.model.variables[*input_id];
  if (input.is_event)
    name.fail(fmt::format("{} is an event, which has no derivative", input.name),
              "Name a variable that holds numbers.");
  const Dimension dimension = loss_dimension * input.dimension.pow(-1);
  const auto [entry, is_new] = scope.gradients.try_emplace(*input_id);
  if (is_new) {
    entry->second = scope.model.variables.add(
        {.name = fmt::format("grad({})", input.name),
         .role = input.is_table() ? Variable::Role::table : Variable::Role::hidden,
         .shape = input.shape,
         .is_f64 = input.is_f64,
         .dimension = dimension,
         .origin = name.origin(),
         .is_adjoint = true});
  }
  if (scope.model.variables[entry->second].dimension != dimension)
    name.fail(fmt::format("grad({}) would have another unit than in an earlier phase", input.name),
              "Give both losses the same unit.");
  return {*input_id, entry->second, name.origin()};
}

void read_gradient(const Json& json, Phase& phase, Scope& scope) {
  json.allow_keys({"of", "wrt", "mode"});
  if (const int outer = scope.model.find_gradient_phase(phase.parent); outer != kNoPhase) {
    json.fail(fmt::format("the phase lies in {}, which has a gradient too",
                          scope.model.phases[outer].name),
              "Remove one of the two. A gradient of a gradient is not supported.");
  }
  const Json of = json.at("of");
  RngSiteGenerator rng_sites("gradient " + phase.name);
  const Checker checker(scope, rng_sites, of.origin());
  const Value loss = checker.check(of.expression());
  Gradient gradient{.loss = scope.model.variables.add({.name = "loss of " + phase.name,
                                                       .role = Variable::Role::hidden,
                                                       .dimension = loss.dimension}),
                    .origin = of.origin()};
  phase.after = {{.target = gradient.loss,
                  .value = checker.fit(loss.expr, {}, "the loss"),
                  .origin = of.origin()}};
  const Json names = json.at("wrt");
  for (const Json& name : names.items()) {
    const Gradient::Input input = read_gradient_input(name, loss.dimension, scope);
    if (std::ranges::contains(gradient.inputs, input.variable, &Gradient::Input::variable))
      name.fail(fmt::format("{} is listed twice", name.string()), "Remove one.");
    gradient.inputs.push_back(input);
  }
  if (gradient.inputs.empty()) names.fail("the list is empty", R"(Name a variable: ["W"].)");
  if (const auto mode = json.find("mode")) {
    gradient.mode = read_gradient_mode(*mode);
    gradient.mode_origin = mode->origin();
  }
  phase.gradient = std::move(gradient);
}

// `phase` is the one whose gradient has just been computed, if any.
void check_gradient_reads(const CheckedModel& model, const Expr& expr, const Phase* phase,
                          const SourceLocation& origin) {
  if (!expr) return;
  for (const VariableId read : variables_in(expr)) {
    if (!model.variables[read].is_adjoint ||
        (phase != nullptr && phase->gradient &&
         std::ranges::contains(phase->gradient->inputs, read, &Gradient::Input::gradient)))
      continue;
    origin.fail(fmt::format("{} has no value here", model.variables[read].name),
                R"(Read it in "after" of the phase that computes it, or in a record "at" that )"
                R"(phase, without "mean".)");
  }
}

}  // namespace

const char* name_of(GradientMode mode) { return kGradientModeNames.at(size_t(mode)); }

void read_gradients(const std::vector<Json>& phases, Scope& scope) {
  for (const auto [entry, phase] : std::views::zip(phases, scope.model.phases)) {
    if (const auto gradient = entry.find("gradient")) read_gradient(*gradient, phase, scope);
  }
}

void check_gradients(const Scope& scope) {
  if (!scope.has_gradient) return;
  const CheckedModel& model = scope.model;
  for_each_list(model, [&](const Statements& list) {
    const auto owner =
        std::ranges::find(model.phases, &list, [](auto& phase) { return &phase.after; });
    for_each_statement(list, [&](const Statement& statement) {
      const bool has_value = owner != model.phases.end() && &statement != list.data();
      for_each_expr(statement, [&](const Expr& expr) {
        check_gradient_reads(model, expr, has_value ? &*owner : nullptr, statement.origin);
      });
    });
  });
  for (const Record& record : model.records) {
    const Phase* phase = record.at == kNoPhase || record.mean ? nullptr : &model.phases[record.at];
    for (const Expr& expr : {record.value, record.where})
      check_gradient_reads(model, expr, phase, record.origin);
  }
  for (const Phase& phase : model.phases) {
    check_gradient_reads(model, phase.until, nullptr, phase.until_origin);
    if (!phase.gradient) continue;
    for (const auto& [variable, gradient, origin] : phase.gradient->inputs) {
      if (model.variables[variable].fixes_size)
        origin.fail(fmt::format("parameter {} sets a size, a graph, a delay or dt",
                                model.variables[variable].name),
                    "Use a second parameter for what is to be differentiated.");
    }
  }
}

}  // namespace hebbly
