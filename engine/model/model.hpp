// A checked model: one agent's arrays, its statements, and its protocol.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "engine/error.hpp"
#include "engine/io/table.hpp"
#include "engine/model/dimension.hpp"
#include "engine/model/expr.hpp"
#include "hebbly/model.hpp"
#include "kernels/common/wiring.hpp"

namespace hebbly {

struct Variable {
  enum class Role {
    parameter,
    state,
    table,      // `shape` has its rows and columns
    counter,    // a scalar that the engine keeps: the step, the agent, a phase's count or start
    hidden,     // state that the plan adds
    temporary,  // assigned in one place, and read only further on in the same block
    output,     // a record's samples, in one column whose capacity the host chooses
  };

  std::string name;
  Role role = Role::state;
  Shape shape{};
  bool is_f64 = false;  // float64 at any precision, as every scalar is
  Dimension dimension{};
  SourceLocation origin{};
  std::shared_ptr<const Table> data{};  // a table from a file, which all agents share
  VariableId reshaped_from{};           // the table whose values this one has, in shorter rows
  bool shared = false;                  // a fixed projection that is the same in all agents

  bool is_event = false;
  bool never_batched = false;
  bool is_batch =
      false;  // a column for each sample of a batch, or a value for each if it was a scalar
  bool is_adjoint = false;     // it accumulates a gradient
  int integer_bytes = 0;       // in a plan's table of unsigned integers
  bool is_transposed = false;  // a table whose slots hold matrices column by column
  bool is_scratch = false;     // a plan's table that holds nothing, or zeros, between two steps

  bool is_host_writable = false;  // by a saved state or a Simulation, so it needs its own storage

  // Of a parameter.
  double value = 0;
  bool fixes_size = false;
  bool fixes_time = false;
  bool is_overridden = false;  // by a setting or a sweep of this run

  [[nodiscard]] bool is_own_state() const {
    return (role == Role::state || role == Role::table) && !name.empty() && !is_stored_once();
  }
  [[nodiscard]] bool is_table() const { return role == Role::table || role == Role::output; }
  [[nodiscard]] bool is_weight() const {
    return role == Role::state && shape.is_synapses() && !name.contains('.');
  }
  [[nodiscard]] bool is_stored_once() const { return data || (shared && !shape.is_scalar()); }
};

// What `table[k]` gives.
inline Shape row_shape(const Variable& table) {
  return table.shape.columns == 1 ? Shape{} : Shape::of_units(table.shape.columns);
}

inline Expr table_row(VariableId variable, const Variable& table, const Expr& row) {
  const Shape shape = row_shape(table);
  return make({.kind = Node::Kind::gather,
               .shape = join(shape, row->shape),
               .args = {row, shape.is_scalar() ? constant(0) : unit_index(shape)},
               .variable = variable});
}

constexpr VariableId kStepVariable{0};
constexpr VariableId kAgentVariable{1};
constexpr VariableId kRowVariable{2};  // the row of a table that is getting its initial values
constexpr VariableId kSampleVariable{3};

struct Statement;
using Statements = std::vector<Statement>;

struct Statement {
  enum class Kind {
    assign,
    branch,
    loop,
    connect,
    rewire,          // removes the synapses where `value` holds, and builds the merge `graph`
    check_gradient,  // a fault if `value` is not finite
  };

  Kind kind = Kind::assign;
  VariableId target{};
  Expr subscript{};  // the one unit or row that is assigned, if any
  Expr value{};      // the new value, a branch's condition, or a loop's count
  Expr until{};
  Statements body{};
  Statements otherwise{};
  SourceLocation origin{};
  GraphId graph{};  // that `connect` or `rewire` builds

  // Only in statements that the compiler writes:
  std::optional<Shape> slot_shape{};  // `subscript` then selects a slot of that shape, not a row
  Expr iteration{};                   // that the draws in a branch use
  Expr since{};               // of an event that enters or leaves a batch: its new time since
  bool is_unchecked = false;  // it repeats another's subscripts, so it reports no fault of its own
};

// A projection whose synapses are listed: by source, then by delay, then by target.
struct SparseProjection {
  std::string name;
  Shape shape;
  Wiring wiring{};
  VariableId table{};  // the variable that the wiring reads
  Expr keeps;          // whether a candidate becomes a synapse
  Expr delay_steps;    // a synapse's delay, in whole steps
  i64 min_delay_steps = 0, max_delay_steps = 0;
  i64 capacity = 0;
  double expected = 0;  // synapses
  bool shared = false;
  SourceLocation origin, delay_origin;
  bool is_rewirable = false;  // its synapses may change during the run

  // An auxiliary graph is no projection of the model: it is a spatial index, or a stage of a
  // rewiring. The ids are those of the graphs that the wiring reads, as in GraphLayout.
  bool is_auxiliary = false;
  GraphId source_index{}, target_index{}, kept{}, grown{};
  GraphId replaced{};           // the projection whose arrays a merge overwrites
  VariableId rewiring_count{};  // a table with one cell

  // Whether the projection joins all pairs, and so is recorded as a matrix.
  [[nodiscard]] bool is_full() const {
    return wiring.rule == Wiring::Rule::all && !is_rewirable && i64(wiring.tasks()) == shape.size();
  }
  [[nodiscard]] bool fills_capacity() const {
    return wiring.rule < Wiring::Rule::probability && !is_rewirable;
  }
  // Whether two synapses can join the same pair. A synapse's draws are then keyed by its index, and
  // not by its two ends. A rewiring changes the indices, so its draws always go by the ends.
  [[nodiscard]] bool repeats_pairs() const {
    return !is_rewirable && (wiring.multiple || wiring.rule == Wiring::Rule::pairs);
  }
  [[nodiscard]] i64 delay_count() const { return max_delay_steps - min_delay_steps + 1; }
};

// How long ago a delayed value is read.
struct History {
  i64 min_delay_steps, max_delay_steps;
  i64 unit_count = 0;
  std::string name{};             // in saved states, so it must stay the same in later versions
  bool is_batch = false;          // it has a value for each sample
  VariableId values{}, stamps{};  // its tables, if statements of the model maintain them
};

// A phase's request for the derivatives of a scalar.
struct Gradient {
  struct Input {
    VariableId variable;
    VariableId gradient;  // what grad(variable) reads
    SourceLocation origin;
  };

  // The first statement of the phase's `after` assigns this.
  VariableId loss{};
  std::vector<Input> inputs{};
  std::optional<GradientMode> mode{};  // by default the compiler chooses
  SourceLocation origin{}, mode_origin{};
};

struct Phase {
  std::string name;
  int parent = -1;
  std::vector<int> children;
  VariableId count{};  // the variable that holds the repeat count
  VariableId start{};  // the variable that holds the step at which this repeat began
  Expr repeat;
  Expr steps;  // if it has no children
  SourceLocation repeat_origin;
  SourceLocation steps_origin;
  bool has_duration = false;  // the file gives `steps` as a time
  bool shuffle = false;
  u64 rng_site_id = 0;  // of the shuffle's draws
  Statements set;       // all at once
  Statements derived;   // then, in order, the parameters that are defined by those
  Statements before;
  Statements after;
  int step = 0;  // in CheckedModel::steps
  i64 batch = 0;
  Expr until;
  SourceLocation until_origin;
  std::optional<Gradient> gradient;
  // The maximum totals in one repeat of the phase with a gradient that this phase is or lies in.
  i64 differentiated_repeats = 1, differentiated_steps = 1;
};

constexpr int kNoPhase = -1;

struct Record {
  enum class When { periodic, after_phase, at_end };

  std::string name;
  Expr value;
  Shape shape;
  Dimension dimension;
  When when = When::periodic;
  i64 every = 1;  // steps
  int at = kNoPhase;
  int during = kNoPhase;
  int by = kNoPhase;
  bool mean = false;
  Expr where;
  i64 first_unit = 0;
  i64 unit_count = 1;
  // Of the units or targets, and of the sources, if an edge list gives them any.
  std::shared_ptr<const UnitIdentifiers> row_identifiers, column_identifiers;
  int labels = -1;  // for a label, the record that it belongs to
  SourceLocation origin;

  bool lists_events = false;
  bool lists_synapses = false;  // `unit_count` is then the graph's capacity
  // Of a rewirable projection: the auxiliary record that identifies each sample's synapses. That
  // one holds 1 + CSR row * targets + target, and has no group of its own in the result.
  int synapse_codes = -1;
  bool is_auxiliary = false;
  std::vector<std::pair<std::string, i64>> sheet_axes{};  // of a population with a shape

  // The width of one sample. Events take a bit each, in words of 32.
  [[nodiscard]] i64 width() const {
    return lists_events ? divide_up(unit_count, 32) : unit_count * columns();
  }
  [[nodiscard]] i64 columns() const { return lists_synapses ? 1 : shape.columns; }

  // The rules for when a sample is taken. The plan stores samples by them, and the host's
  // SampleClock places those in the result by them.
  // A step counts toward the interval and the mean while all of these phases are running.
  [[nodiscard]] auto get_required_phases() const {
    return std::array{during, by} | std::views::filter([](int phase) { return phase != kNoPhase; });
  }
  [[nodiscard]] bool samples_on_steps() const { return when == When::periodic; }
  [[nodiscard]] bool skips_steps() const { return every > 1; }
  [[nodiscard]] bool samples_after(int phase) const { return phase == at; }
  [[nodiscard]] bool samples_at_end() const { return when == When::at_end; }
  // Whether the interval and the mean begin anew with each repeat of this phase.
  [[nodiscard]] bool restarts_at(int phase) const {
    return phase == by || (phase == during && when == When::periodic);
  }
};

struct SweptParameter {
  Sweep given;
  VariableId variable{};
  std::vector<double> values;
  SourceLocation origin;
};

// These fail, naming `origin`, unless the value is whole to a relative 1e-9 and in range.
HEBBLY_API i64 whole_number(double value, i64 min, i64 max, const SourceLocation& origin);
// `steps` is a time divided by `dt`. `subject` names that time in the message, such as "delay".
i64 whole_steps(std::string_view subject, double steps, double dt, i64 min_steps,
                const SourceLocation& origin);

struct CheckedModel {
  std::string file;
  std::string resolved;  // JSON with the settings applied, the parts inside and full data paths
  std::vector<std::string> inputs;  // every file that was read
  double dt = 0;
  i64 synapses = 0;
  IdVector<VariableId, Variable> variables;
  IdVector<GraphId, SparseProjection> sparse_projections;
  IdVector<HistoryId, History> histories;
  Statements initial;  // each after those that it reads, derived parameters among them
  std::vector<Statements> steps;
  std::vector<Phase> phases;
  std::vector<int> protocol;
  std::vector<int> skipped_phases;  // the top-level ones before the first that runs
  std::vector<Record> records;
  std::vector<SweptParameter> swept;
  std::vector<VariableId> ages;  // the counters of `since`, which grow by 1 after each step
  i64 lifetime_steps = 0;        // of an agent, over all runs that a saved state joins
  std::vector<std::string> warnings;
  i64 first_step = 0;          // the step index at the start of the run
  bool exposes_state = false;  // the host will read or write the agents' variables

  // Dividing by a whole rate gives 0.3 where multiplying by 0.1 gives 0.30000000000000004.
  [[nodiscard]] double time_of(i64 step) const { return double(step) / op::snap(1 / dt); }

  // For a random graph, as many as are expected.
  [[nodiscard]] double synapses_of(const Shape& shape) const {
    return shape.is_sparse() ? sparse_projections[shape.graph].expected : double(shape.present());
  }

  [[nodiscard]] bool has_gradient() const {
    return std::ranges::any_of(phases,
                               [](const Phase& phase) { return phase.gradient.has_value(); });
  }

  // The phase with a gradient that `phase` is or lies in, or kNoPhase.
  [[nodiscard]] int find_gradient_phase(int phase) const {
    while (phase != kNoPhase && !phases[phase].gradient) phase = phases[phase].parent;
    return phase;
  }

  // Whether `phase` is `outer` or lies within it.
  [[nodiscard]] bool within(int phase, int outer) const {
    while (phase != kNoPhase && phase != outer) phase = phases[phase].parent;
    return phase == outer;
  }
};

// Visits the statements in pre-order: each before those nested in it.
template <class List, class Visit>
void for_each_statement(List& statements, const Visit& visit) {
  for (auto& statement : statements) {
    visit(statement);
    for_each_statement(statement.body, visit);
    for_each_statement(statement.otherwise, visit);
  }
}

// Calls visit(expr) for each of the statement's own expressions, and not for nested statements'.
template <class AnyStatement, class Visit>
void for_each_expr(AnyStatement& statement, const Visit& visit) {
  for (auto* expr : {&statement.value, &statement.subscript, &statement.until}) {
    if (*expr) visit(*expr);
  }
}

// Adds to `parameters` every parameter whose definition reads one of them, directly or not.
void add_derived_parameters(const CheckedModel& model, std::set<VariableId>& parameters);

void substitute_everywhere(CheckedModel& model, const std::function<Expr(const Expr&)>& replace);

// Calls visit(list) for every list of statements, and for none that lies within another.
template <class AnyModel, class Visit>
void for_each_list(AnyModel& model, const Visit& visit) {
  visit(model.initial);
  for (auto& step : model.steps) visit(step);
  for (auto& phase : model.phases) {
    for (auto* list : {&phase.set, &phase.derived, &phase.before, &phase.after}) visit(*list);
  }
}

}  // namespace hebbly
