#include "engine/model/model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/model/algebra.hpp"
#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

bool is_whole(double value, i64 min, i64 max) {
  return op::in_range(op::snap(value) - double(min), double(max - min + 1)) != 0;
}

}  // namespace

void add_derived_parameters(const CheckedModel& model, std::set<VariableId>& parameters) {
  for (const Statement& definition : model.initial) {
    if (definition.target != kNoId &&
        model.variables[definition.target].role == Variable::Role::parameter &&
        std::ranges::any_of(variables_in(definition.value),
                            [&](VariableId read) { return parameters.contains(read); }))
      parameters.insert(definition.target);
  }
}

void substitute_everywhere(CheckedModel& model, const Replace& replace) {
  const auto change = [&](std::initializer_list<Expr*> exprs) {
    for (Expr* expr : exprs) {
      if (*expr) *expr = substitute(*expr, replace);
    }
  };
  for_each_list(model, [&](Statements& list) {
    for_each_statement(list, [&](Statement& statement) {
      for_each_expr(statement, [&](Expr& expr) { change({&expr}); });
    });
  });
  for (Phase& phase : model.phases) change({&phase.until});
  for (Record& record : model.records) change({&record.value, &record.where});
  for (SparseProjection& graph : model.sparse_projections)
    change({&graph.keeps, &graph.delay_steps});
}

i64 whole_number(double value, i64 min, i64 max, const SourceLocation& origin) {
  if (!is_whole(value, min, max)) {
    const bool is_in_range = value >= double(min) && value <= double(max);
    origin.fail(fmt::format("the value {} is {}", value,
                            is_in_range ? "not a whole number" : "out of range"),
                fmt::format("Give a whole number from {} to the limit of {}.", min, max));
  }
  return static_cast<i64>(op::snap(value));
}

i64 whole_steps(std::string_view subject, double steps, double dt, i64 min_steps,
                const SourceLocation& origin) {
  if (!is_whole(steps, min_steps, limits::kSteps)) {
    const bool is_in_range = steps > double(min_steps - 1) && steps <= double(limits::kSteps);
    origin.fail(fmt::format("{} {:.12g} ms is {} dt = {:.12g} ms: it is {:.12g} steps", subject,
                            steps * dt * 1e3, is_in_range ? "not a multiple of" : "out of range at",
                            dt * 1e3, steps),
                fmt::format("Give a whole number of steps of dt, from {} to the limit of {}.",
                            min_steps, limits::kSteps));
  }
  return static_cast<i64>(op::snap(steps));
}

}  // namespace hebbly
