// Breaks statements into the plan's operations, one routine at a time.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "engine/model/algebra.hpp"
#include "engine/model/factor.hpp"
#include "engine/model/gating.hpp"
#include "engine/plan/plan.hpp"

namespace hebbly {

inline Expr make_gather(VariableId table, const Expr& row, const Expr& column, const Shape& shape) {
  return make(
      {.kind = Node::Kind::gather, .shape = shape, .args = {row, column}, .variable = table});
}

class Lowering {
 public:
  using Code = std::function<void()>;

  // `iteration` tells apart the executions of this routine that fall on the same step.
  Lowering(Plan& plan, bool is_step, Expr iteration);

  // lower_statements.cpp
  void run(const Statements& statements);
  void assign(VariableId target, const Expr& value);
  void store(VariableId table, const Expr& row, const Expr& value, const Shape& domain, i64 first,
             i64 count);
  void mark(VariableId table, const Expr& row, const Expr& value, const Shape& domain, i64 first,
            i64 count);
  void branch(const Expr& condition, const Code& then, const Code& otherwise = {});
  void branch_to_sample(const Expr& condition, const Code& then);
  void loop(VariableId condition, std::optional<i64> trip_count, const Code& body);
  // Runs `body` while the scalar `counter`, which goes up by 1 each time, is less than `end`.
  void count_up(VariableId counter, const Expr& end, const Code& body);
  void update(VariableId weight, const FactoredRule& rule, const std::optional<Clamp>& clamp = {});
  // Adds the faults for the subscripts in `expr`, which must come before it is used.
  void check_subscripts(const Expr& expr, const SourceLocation& origin);
  void check_finite(VariableId variable);
  // Checks the state that statements have assigned since the last call.
  void check_assigned(bool weights_too);
  Ops finish() { return std::move(ops_); }

  // lower_expressions.cpp
  void emit(Op op);
  // A variable that holds the value. It has the precision `is_f64`, if that is given.
  VariableId materialize_temporary(const Expr& expr, const Shape& shape,
                                   std::optional<bool> is_f64 = {}, bool computes_in_f64 = false);

 private:
  // A common subexpression: the kind of operation, its parameters, and the value that it takes.
  struct CseKey {
    std::string_view operation;
    std::vector<i64> parameters;
    ExprKey value{constant(0)};
    auto operator<=>(const CseKey&) const = default;
  };
  struct CseEntry {
    VariableId variable;
    std::set<VariableId> reads;
  };

  void run_assignment(const Statement& statement);
  void note_assigned(VariableId target);
  void run_loop(const Statement& statement);
  void note_synapse_reads(const Expr& expr, const Statement& statement, bool in_update = true);
  void check(const Expr& bad, const Shape& domain, Plan::FaultSite site);
  Ops nested(const Code& code);
  // A GPU takes a matrix product for all agents, whichever way their conditions go.
  [[nodiscard]] bool is_unconditional() const { return conditions_ == 0; }

  // lower_expressions.cpp
  void emit(const Shape& domain, ElementOp element_op);
  VariableId cse_cache(const CseKey& key, const std::function<Op()>& compute);
  Expr operand(const Expr& expr, const Shape& domain);
  Expr flatten(const Expr& expr);
  Expr flatten_operator(const Expr& expr);
  Expr merge_products(const Expr& sum);
  Expr product(const std::vector<std::pair<Expr, bool>>& terms);
  Expr batch_product(const Expr& expr);
  static Expr as_one_outer(const Expr& expr);
  bool add_batch_in_place(VariableId target, const Expr& value);
  Expr gather(VariableId table, const Expr& row, const Expr& column, const Shape& shape);
  VariableId to_table(const Expr& value, const Shape& domain);

  // lower_reductions.cpp
  Expr reduction(const Expr& expr);
  Expr reduced(ElementOp::Kind kind, Operator combiner, const Expr& value, const Shape& domain);
  Expr total(Operator combiner, const Expr& value, const Shape& domain, const Expr& mask);
  Expr first_maximum(const Expr& value, const Shape& domain, const Expr& mask);

  // lower_slots.cpp
  Expr get_first_row(VariableId table, const Expr& index, const Shape& shape);
  Expr read_slot(const Expr& expr);
  void write_slot(const Statement& statement);

  // lower_graphs.cpp
  void connect(GraphId graph_id, const Expr& is_kept);
  Expr at_end_of(Node::Kind end, const Expr& units, const Shape& domain);
  VariableId end_table(Node::Kind end, const Expr& units);
  [[nodiscard]] Expr slot_of(const Expr& delayed, const Expr& step) const;
  Plan::HistoryTables& keep_history(const Expr& delayed, bool as_events);
  ParallelLoop listing(VariableId list, const Expr& flat, VariableId clock, i64 units);
  Expr delayed(const Expr& expr);
  SparseTraversal make_traversal(const Expr& end, const Shape& domain);
  ParallelLoop make_parallel_loop(const Shape& domain, ElementOp element_op,
                                  SparseTraversal traversal = {});
  ParallelLoop graph_reduction(ElementOp element_op, const Expr& value, const Shape& domain);
  bool add_in_place(VariableId target, const Expr& value);
  bool is_first_use(const Expr& delayed, VariableId table);
  void note_use(const Shape& domain, bool by_events);

  // lower_rewiring.cpp
  void rewire(const Statement& statement);

  // lower_gated.cpp
  size_t run_gated(std::span<const Statement> statements);
  void update_by_events(std::span<const Statement> statements, std::span<const Gating> gatings,
                        std::span<const Expr> scales);
  void keep_histories(const Expr& expr);
  void note_written(VariableId target, const Expr& value, bool everywhere);

  [[nodiscard]] bool needs_float64(const Expr& flat) const;
  [[nodiscard]] bool follows_clock(const Expr& expr) const;

  Plan& plan_;
  bool is_step_;
  Expr iteration_;
  Ops ops_;
  int statements_ = 0;  // that are being lowered, one inside another
  int conditions_ = 0;  // branches and loops around them
  int open_loops_ = 0;  // those among them whose number of parallel loops is not known
  std::map<CseKey, CseEntry> cse_entries_;  // temporaries that still hold their expression's value
  std::map<VariableId, VariableId> event_clocks_;  // by event list
  std::set<VariableId> clocks_{kStepVariable};
  std::vector<VariableId> assigned_;
  SourceLocation origin_;      // of the statement that is being lowered
  std::set<VariableId> kept_;  // the histories' tables that this step has written
  std::map<VariableId, Expr>
      scales_;  // of lazy variables, where the plan's scalar is not yet current
};

// Adds the routine that `write` emits. Returns its id, or kNoId if it has nothing to do.
RoutineId add_routine(Plan& plan, const std::string& name, bool is_step, const Expr& iteration,
                      const std::function<void(Lowering&)>& write);

// Adds the tables of the model's graphs, and the scalars that their event-driven rules keep.
void add_graph_variables(Plan& plan, const CheckedModel& model);

// Adds the steps that index each graph by target, where it is built and where it is rewired. Only
// the finished routines show which graphs need that index.
void add_target_indices(Plan& plan);

bool is_safe_subscript(const Expr& subscript, i64 count);
// The subscript if it is in range, and 0 if not.
Expr clamped(const Expr& subscript, i64 count);

// `value` on the synapses that exist, and `otherwise` on an absent diagonal.
Expr where_present(const Shape& domain, const Expr& value, const Expr& otherwise);

}  // namespace hebbly
