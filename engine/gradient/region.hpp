// The statements of one repeat of a phase that has a gradient, in a form that can be
// differentiated.
#pragma once

#include <map>

#include "engine/model/model.hpp"
#include "hebbly/run.hpp"

namespace hebbly::gradient {

using VariableSet = std::set<VariableId>;
using VariableMap = std::map<VariableId, VariableId>;

// A list of statements that the timeline runs between the phase's `before` and its `after`: a step,
// or the `before` or `after` of a descendant.
struct Segment {
  Statements* statements;
  bool is_step;
  i64 max_executions;  // in one repeat
  i64 max_runs;        // of consecutive executions
};

// Refers to the model's own lists, which the passes edit in place.
class Region {
 public:
  // Gives the phase and its descendants their own steps, and turns each `set` into statements.
  Region(CheckedModel& checked_model, int phase_index, Precision run_precision);

  [[nodiscard]] const Gradient& get_request() const { return model.phases[phase].gradient.value(); }
  [[nodiscard]] Statements& get_prologue() const { return model.phases[phase].before; }
  // What the segments assign, and the variables in `implicitly_changed`.
  [[nodiscard]] VariableSet find_changing_variables() const;
  // The memory of a variable.
  [[nodiscard]] i64 count_bytes(VariableId variable) const;
  // Inserts `statements`, and the checks of the gradients, at the start of the phase's `after`.
  void finish(Statements statements) const;

  CheckedModel& model;
  int phase;
  Precision precision;
  std::vector<Segment> segments;
  Statement loss;                  // which has been removed from the phase's `after`
  VariableSet counters;            // of the descendants, which the host sets
  VariableSet implicitly_changed;  // by no statement: those counters, the step and the ages
  VariableSet hoisted;             // assigned in the prologue, even if no step reads them
  VariableSet active;              // those on a differentiable path from an input to the loss

 private:
  void copy_steps(const std::vector<int>& members);
  void expand_settings(const std::vector<int>& descendants);
  void link_derived_parameters();
};

// An unnamed variable of the agent's own, with the shape and precision of `original`.
VariableId add_variable_like(CheckedModel& model, VariableId original);

Expr rename(const Expr& expr, const VariableMap& names);
void rename(Statements& statements, const VariableMap& names);
VariableSet find_assigned(const Statements& statements);
VariableSet find_read(const Statements& statements);

}  // namespace hebbly::gradient
