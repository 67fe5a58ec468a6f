// A plain float64 interpreter of a Model, written from the format's manual. It uses no Plan, no
// operator table and no timeline of the engine's. Only the definition of the draws is shared.
#pragma once

#include <map>
#include <vector>

#include "engine/model/model.hpp"

namespace hebbly::testing {

using Values = std::vector<double>;

struct Sample {
  i64 step, trial, bin;
  Values values;
};

// One agent's samples, by record. A gradient's statements are the engine's own, so other tests
// compare gradients with finite differences and with JAX.
std::vector<std::vector<Sample>> run_reference(const CheckedModel& model, u64 seed, i64 agent);

// An agent's variables, and what statements do to them.
class ReferenceAgent {
 public:
  ReferenceAgent(const CheckedModel& model, u64 seed, i64 agent);

  // A value for each element of `shape`, row by row.
  [[nodiscard]] Values evaluate(const Expr& expr, const Shape& shape) const;
  [[nodiscard]] double scalar(const Expr& expr) const { return evaluate(expr, {})[0]; }
  void run(const Statements& statements);

  IdVector<VariableId, Values> variables;
  u64 key;
  double iteration = 0;
  double first_step_of_repeat = 0;  // of the innermost phase
  bool is_starting = true;          // an event's initial value is no assignment

  struct Edge {
    i64 source, delay_steps, target, number;
    auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  IdVector<GraphId, std::vector<Edge>> edges;
  [[nodiscard]] i64 count_of(const Shape& shape) const;
  // The target and the source of element `k`.
  [[nodiscard]] std::pair<i64, i64> get_target_and_source(const Shape& shape, i64 k) const;

 private:
  [[nodiscard]] Values own_values(const Node& node) const;
  [[nodiscard]] double element(const Node& node, const std::vector<Values>& args, i64 k) const;
  // reference_graphs.cpp
  [[nodiscard]] u64 get_rule_key(const SparseProjection& graph) const;
  [[nodiscard]] std::vector<Edge> list_candidates(const SparseProjection& graph) const;
  void connect(const SparseProjection& graph);
  void rewire(const Statement& statement);

  [[nodiscard]] Values reduce(const Node& node) const;
  [[nodiscard]] Values multiply_batch(const Node& node) const;
  [[nodiscard]] Values sums(const Node& node) const;
  [[nodiscard]] i64 get_slot_size(VariableId table, const Shape& shape) const;
  void assign(const Statement& statement);

  const CheckedModel& model_;
  u64 shared_key_;
  std::map<VariableId, Values> last_fired_;                      // by event
  mutable std::map<std::pair<HistoryId, double>, Values> sent_;  // by history and step
};

inline bool is_absent(const Shape& shape, i64 position) {
  return shape.excludes_diagonal && position / shape.columns == position % shape.columns;
}

}  // namespace hebbly::testing
