#include "engine/model/history_tables.hpp"

#include "engine/model/algebra.hpp"
#include "engine/model/slots.hpp"

namespace hebbly {
namespace {

std::set<HistoryId> find_histories(const Statements& step) {
  std::set<HistoryId> histories;
  for_each_statement(step, [&](const Statement& statement) {
    for_each_node(statement.value, [&](const Node& node) {
      if (node.kind == Node::Kind::delayed) histories.insert(node.history_id);
    });
  });
  return histories;
}

// Step s is in slot s % slot_count, whose stamp is then s + 1. A step that wrote no value reads one
// further slot, which stays 0.
class HistoryRewriter {
 public:
  HistoryRewriter(CheckedModel& model, const std::set<HistoryId>& selected)
      : model_(model), selected_(selected) {}

  void rewrite(Statements& statements) {
    Statements rewritten;
    for (Statement& statement : statements) {
      statement.value = rewrite(statement.value, statement.origin, rewritten);
      rewrite(statement.body);
      rewrite(statement.otherwise);
      rewritten.push_back(std::move(statement));
    }
    statements = std::move(rewritten);
  }

 private:
  Expr rewrite(const Expr& expr, const SourceLocation& origin, Statements& preceding) {
    return substitute(expr, [&](const Expr& part) -> Expr {
      if (part->kind != Node::Kind::delayed || !selected_.contains(part->history_id))
        return nullptr;
      const Expr sent = rewrite(part->args[0], origin, preceding);
      History& history = model_.histories[part->history_id];
      const i64 slot_count = history.max_delay_steps + 1;
      if (history.values == kNoId) {
        history.values =
            add_slot_table(model_, sent->shape, slot_count + 1, reads_float64(model_, sent));
        history.stamps = add_slot_table(model_, {}, slot_count, true);
      }
      if (written_.insert(part->history_id).second) {
        const Expr now = load(kStepVariable);
        const Expr slot = apply(Operator::modulo, {now, constant(double(slot_count))});
        preceding.push_back(write_slot(history.values, slot, sent->shape, sent));
        preceding.back().origin = origin;
        preceding.back().is_unchecked = false;
        preceding.push_back(write_slot(history.stamps, slot, {}, now + constant(1)));
      }
      return read_history(*part, history, constant(double(slot_count)));
    });
  }

  [[nodiscard]] Expr read_history(const Node& delayed, const History& history,
                                  const Expr& slot_count) const {
    const Shape& shape = delayed.shape;
    const SparseProjection* graph =
        shape.is_sparse() ? &model_.sparse_projections[shape.graph] : nullptr;
    const Expr delay_steps = graph == nullptr ? constant(delayed.value)
                             : graph->delay_count() == 1
                                 ? constant(double(graph->min_delay_steps))
                                 : make({.kind = Node::Kind::delay_steps, .shape = shape});
    const Expr sent_step = load(kStepVariable) - delay_steps;
    const Expr slot = apply(Operator::modulo, {sent_step, slot_count});
    const Expr stamp = table_row(history.stamps, model_.variables[history.stamps], slot);
    const Expr row = choose(equals(stamp, sent_step + constant(1)), slot, slot_count);
    const Shape& sent_shape = delayed.args[0]->shape;
    if (graph == nullptr) return read_slot(history.values, row, sent_shape);
    if (row->shape.is_scalar())
      return at_end(Node::Kind::pre, read_slot(history.values, row, sent_shape), shape);
    return make({.kind = Node::Kind::gather,
                 .shape = shape,
                 .args = {row, at_end(Node::Kind::pre, unit_index(sent_shape), shape)},
                 .variable = history.values});
  }

  CheckedModel& model_;
  const std::set<HistoryId>& selected_;
  std::set<HistoryId> written_;  // in this step
};

}  // namespace

void add_history_tables(CheckedModel& model) {
  std::set<HistoryId> selected;
  std::vector<std::pair<int, HistoryId>> batch_histories;  // with a phase that reads each
  for (int phase = 0; phase < std::ssize(model.phases); ++phase) {
    if (model.histories.empty() || !model.phases[phase].children.empty()) continue;
    for (const HistoryId id : find_histories(model.steps[model.phases[phase].step])) {
      if (model.histories[id].is_batch) batch_histories.emplace_back(phase, id);
      if (model.histories[id].is_batch || model.find_gradient_phase(phase) != kNoPhase)
        selected.insert(id);
    }
  }
  if (selected.empty()) return;
  for (Statements& step : model.steps) HistoryRewriter(model, selected).rewrite(step);
  // Each repeat has new samples, so nothing is in flight at its start.
  for (const auto& [phase, id] : batch_histories) {
    const VariableId stamps = model.histories[id].stamps;
    model.phases[phase].before.append_range(count_up(
        model, constant(double(model.variables[stamps].shape.rows)),
        [&](const Expr& slot) { return Statements{write_slot(stamps, slot, {}, constant(0))}; }));
  }
}

}  // namespace hebbly
