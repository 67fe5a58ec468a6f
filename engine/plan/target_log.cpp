#include "engine/plan/target_log.hpp"

#include <algorithm>
#include <ranges>

#include "engine/plan/lowering.hpp"
#include "kernels/common/target_log.hpp"

namespace hebbly {
namespace {

// A full log has so many events for each target, which repay the sweep that empties it.
constexpr i64 kLoggedEventsPerTarget = 8;

bool is_target_rule(const ParallelLoop& loop) {
  return loop.traversal.kind == SparseTraversal::Kind::to_targets;
}

std::multimap<GraphId, ParallelLoop> list_target_rules(const Plan& plan) {
  std::multimap<GraphId, ParallelLoop> rules;
  for (const Routine& routine : plan.routines) {
    for_each_op(routine.body, [&](const Op& op) {
      const auto* loop = std::get_if<ParallelLoop>(&op);
      if (loop != nullptr && is_target_rule(*loop)) rules.emplace(loop->domain.graph, *loop);
    });
  }
  return rules;
}

// Finds the operands of a rule that may have changed by the time of a replay.
class ChangingOperands {
 public:
  explicit ChangingOperands(const Plan& plan) : changing_(get_running_access(plan).writes) {
    changing_.insert(kStepVariable);
    for (const VariableId variable : plan.variables.ids()) {
      if (plan.variables[variable].is_host_writable) changing_.insert(variable);
    }
  }

  // Returns the end at which `expr` is logged, or nothing if it is not logged as a whole.
  [[nodiscard]] std::optional<Ends> classify(const Expr& expr) const {
    if (expr->shape.is_scalar()) {
      bool changes = false;
      for_each_node(expr, [&](const Node& node) {
        changes = changes || changing_.contains(node.variable) || node.kind == Node::Kind::draw;
      });
      return changes ? std::optional(Ends::neither) : std::nullopt;
    }
    if (!is_table_at_end(expr) || !changing_.contains(expr->variable)) return std::nullopt;
    return expr->args[1]->transposed ? Ends::pre : Ends::post;
  }

  [[nodiscard]] bool can_replay(const Expr& expr) const {
    if (classify(expr)) return true;
    return expr->kind != Node::Kind::draw &&
           (expr->kind != Node::Kind::gather || !changing_.contains(expr->variable)) &&
           std::ranges::all_of(expr->args, [&](const Expr& arg) { return can_replay(arg); });
  }

 private:
  std::set<VariableId> changing_;
};

class TargetLogBuilder {
 public:
  TargetLogBuilder(Plan& plan, const ParallelLoop& rule, const TargetLogConfig& config)
      : plan_(plan),
        operands_(plan),
        rule_(rule),
        graph_(rule.domain.graph),
        log_(plan.target_logs[graph_]),
        replay_(rule) {
    const i64 max_events = std::min(kLoggedEventsPerTarget * rule.domain.rows, kMaxLogEvents);
    const i64 row_count = rule.domain.columns * plan.sparse_projections[graph_].delay_count();
    log_ = {rule.traversal.events,
            plan.add_integer_table(
                TargetLogView::count_words(rule.domain.rows, row_count, max_events), 1, 4),
            add_scalar(),
            add_scalar(),
            config.max_entries.at(graph_),
            max_events,
            config.is_adaptive};
    log_arrays_ = {log_.words, log_.is_eager, log_.is_full};
    for (ElementOp& element_op : replay_.element_ops)
      element_op.value = replace_operands(element_op.value);
    guarded_ = access_of(Op(rule));
    std::erase_if(guarded_.reads, [&](VariableId variable) {
      return !plan.variables[variable].shape.is_sparse() &&
             !rule.traversal.arrays.contains(variable);
    });
  }

  void rewrite(const Op& op, Ops& output) const {
    const auto* loop = std::get_if<ParallelLoop>(&op);
    const bool is_on_graph = loop != nullptr && loop->domain.graph == graph_;
    if (is_on_graph && is_target_rule(*loop)) {
      output.append_range(scalar_operands_);
      TargetLogStep append{TargetLogStep::Kind::append, graph_, log_arrays_};
      append.arrays.insert(log_.events);
      for (const TargetLog::Operand& operand : log_.operands)
        append.arrays.insert({operand.variable, operand.row});
      output.emplace_back(append);
      output.emplace_back(Branch{log_.is_eager, {rule_}, {}});
      output.emplace_back(Branch{log_.is_full, make_flush(), {}});
      return;
    }
    if (!access_of(op).conflicts(guarded_).empty()) {
      if (is_on_graph && loop->traversal.kind == SparseTraversal::Kind::from_sources) {
        if (!is_replayed(loop->traversal, output))
          output.emplace_back(make_replay(loop->traversal));
      } else {
        output.append_range(make_flush());
      }
    }
    output.push_back(op);
  }

 private:
  VariableId add_scalar() { return plan_.add_variable("", Variable::Role::hidden); }

  VariableId add_log_table(i64 rows, i64 columns, VariableId like) {
    const VariableId table =
        plan_.add_variable("", Variable::Role::table, {Shape::Rank::synapses, rows, columns},
                           plan_.variables[like].is_f64);
    log_arrays_.insert(table);
    return table;
  }

  VariableId hold_scalar(const Expr& value) {
    const VariableId scalar = add_scalar();
    scalar_operands_.push_back(scalar_assignment(scalar, value));
    return scalar;
  }

  Expr add_operand(const Expr& expr, Ends end) {
    TargetLog::Operand operand{end, expr->variable};
    if (end == Ends::neither) operand.variable = hold_scalar(expr);
    operand.row = hold_scalar(end == Ends::neither ? constant(0) : expr->args[0]);
    operand.values = add_log_table(1, end == Ends::post ? log_.max_events + 1 : log_.max_entries,
                                   operand.variable);
    if (end == Ends::pre)
      operand.history = add_log_table(log_.max_entries + kLogBlockEntries, rule_.domain.columns,
                                      operand.variable);
    log_.operands.push_back(operand);
    const Expr index =
        make({.kind = end == Ends::post ? Node::Kind::log_event : Node::Kind::log_entry,
              .shape = rule_.domain});
    return make_gather(operand.values, constant(0), index, rule_.domain);
  }

  Expr replace_operands(const Expr& expr) {
    return substitute(expr, [&](const Expr& part) -> Expr {
      const auto end = operands_.classify(part);
      if (!end) return part->shape.is_scalar() ? part : nullptr;
      Expr& replacement = replacements_[{part}];
      if (!replacement) replacement = add_operand(part, *end);
      return replacement;
    });
  }

  [[nodiscard]] ParallelLoop make_replay(const SparseTraversal& rows) const {
    ParallelLoop replay = replay_;
    replay.traversal = rows;
    replay.traversal.replays_log = true;
    replay.traversal.arrays.insert_range(log_arrays_);
    return replay;
  }

  // Whether `earlier` replays these rows, and changes neither them nor the log afterwards.
  [[nodiscard]] bool is_replayed(const SparseTraversal& rows, const Ops& earlier) const {
    const SparseTraversal replay = make_replay(rows).traversal;
    for (const Op& op : earlier | std::views::reverse) {
      const auto* loop = std::get_if<ParallelLoop>(&op);
      if (loop != nullptr && loop->traversal == replay) return true;
      const std::set<VariableId> writes = access_of(op).writes;
      if (writes.contains(rows.events) || writes.contains(rows.clock) ||
          writes.contains(log_.words))
        break;
    }
    return false;
  }

  [[nodiscard]] Ops make_flush() const {
    return {make_replay({.arrays = rule_.traversal.arrays}),
            TargetLogStep{TargetLogStep::Kind::clear, graph_, log_arrays_}};
  }

  Plan& plan_;
  ChangingOperands operands_;
  ParallelLoop rule_;
  GraphId graph_;
  TargetLog& log_;
  ParallelLoop replay_;
  Access guarded_;  // the rule's use of its graph and of values per synapse
  std::set<VariableId> log_arrays_;
  Ops scalar_operands_;
  std::map<ExprKey, Expr> replacements_;
};

}  // namespace

std::set<GraphId> find_loggable_graphs(const Plan& plan) {
  std::set<GraphId> graphs;
  const auto rules = list_target_rules(plan);
  if (rules.empty()) return graphs;
  const ChangingOperands operands(plan);
  for (const auto& [graph, rule] : rules) {
    const bool can_replay = std::ranges::all_of(rule.element_ops, [&](const ElementOp& element_op) {
      return element_op.kind == ElementOp::Kind::assign && operands.can_replay(element_op.value);
    });
    if (can_replay && rules.count(graph) == 1 && 2 * rule.domain.rows <= kMaxLogEvents)
      graphs.insert(graph);
  }
  return graphs;
}

void add_target_logs(Plan& plan, const TargetLogConfig& config) {
  // Passes since the choice of the schedule may have changed a rule.
  const std::set<GraphId> loggable = find_loggable_graphs(plan);
  for (const auto& [graph, rule] : list_target_rules(plan)) {
    if (!config.max_entries.contains(graph) || !loggable.contains(graph)) continue;
    const TargetLogBuilder builder(plan, rule, config);
    const std::array initializations{plan.routines[kSharedInitRoutine],
                                     plan.routines[kAgentInitRoutine]};
    rewrite_ops(plan, std::bind_front(&TargetLogBuilder::rewrite, &builder));
    std::ranges::copy(initializations, plan.routines.begin());
  }
}

}  // namespace hebbly
