// Gives each delayed value a history. Statements that see the same value share one, even if they
// are in the steps of different phases, so spikes on their way arrive after the phase has changed.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/model/algebra.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

class Historian {
 public:
  explicit Historian(CheckedModel& model) : model_(model) {}

  void assign_all_ids() {
    for (Statements& step : model_.steps) {
      assignments_.clear();
      assign_ids(step, "", false);
    }
  }

 private:
  // `branch` names the conditions around the statements.
  void assign_ids(Statements& statements, const std::string& branch, bool in_loop) {
    for (Statement& statement : statements) {
      const bool is_loop = in_loop || statement.kind == Statement::Kind::loop;
      for (Expr* expr : {&statement.value, &statement.until}) {
        if (!*expr || !contains(*expr, Node::Kind::delayed)) continue;
        if (is_loop) {
          statement.origin.fail("a delay counts steps, so it cannot be used within a repeat",
                                "Take the delayed value before the loop, into a variable.");
        }
        *expr = numbered(*expr, branch);
      }
      ++assignments_[statement.target];
      assign_ids(statement.body, branch + " if " + statement.origin.path, is_loop);
      assign_ids(statement.otherwise, branch + " else " + statement.origin.path, is_loop);
    }
  }

  Expr numbered(const Expr& expr, const std::string& branch) {
    return substitute(expr, [&](const Expr& part) -> Expr {
      if (part->kind != Node::Kind::delayed) return nullptr;
      Node node = *part;
      node.args[0] = numbered(node.args[0], branch);
      Key key{branch, {node.args[0]}, {}};
      std::set<std::string> operands;
      for (const VariableId read : variables_in(node.args[0])) {
        key.assignment_counts.push_back(assignments_[read]);
        operands.insert(fmt::format("{} after {} assignments", model_.variables[read].name,
                                    assignments_[read]));
      }
      const SparseProjection* graph =
          node.shape.is_sparse() ? &model_.sparse_projections[node.shape.graph] : nullptr;
      const History delays = graph != nullptr
                                 ? History{graph->min_delay_steps, graph->max_delay_steps}
                                 : History{i64(node.value), i64(node.value)};
      const auto [entry, is_new] = history_ids_.try_emplace(key, model_.histories.size());
      if (is_new) {
        std::string name = fmt::format("{}{}", fmt::join(operands, ", "), branch);
        if (const int rank = ++name_counts_[name]; rank > 1) name += fmt::format(" ({})", rank);
        model_.histories.push_back({delays.min_delay_steps, delays.max_delay_steps,
                                    node.args[0]->shape.rows, name,
                                    node.args[0]->shape.is_synapses()});
      }
      History& history = model_.histories[node.history_id = entry->second];
      history.min_delay_steps = std::min(history.min_delay_steps, delays.min_delay_steps);
      history.max_delay_steps = std::max(history.max_delay_steps, delays.max_delay_steps);
      return make(std::move(node));
    });
  }

  // Reads share a history if they delay the same expression, in the same branch, after the same
  // number of assignments to each of its operands.
  struct Key {
    std::string branch;
    ExprKey value;
    std::vector<int> assignment_counts;
    auto operator<=>(const Key&) const = default;
  };

  CheckedModel& model_;
  std::map<VariableId, int> assignments_;  // so far in this step, by variable
  std::map<Key, HistoryId> history_ids_;
  std::map<std::string, int> name_counts_;
};

}  // namespace

void number_histories(CheckedModel& model) { Historian(model).assign_all_ids(); }

}  // namespace hebbly
