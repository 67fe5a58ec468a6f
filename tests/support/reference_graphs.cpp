// The reference interpreter's graphs, which are sorted lists of edges.
#include <algorithm>
#include <numeric>
#include <set>

#include "kernels/common/derived_wiring.hpp"
#include "tests/support/reference.hpp"

namespace hebbly::testing {

u64 ReferenceAgent::get_rule_key(const SparseProjection& graph) const {
  if (graph.rewiring_count != kNoId)
    return get_rewiring_key(key, variables[graph.rewiring_count][0]);
  return graph.shared ? shared_key_ : key;
}

std::vector<ReferenceAgent::Edge> ReferenceAgent::list_candidates(
    const SparseProjection& graph) const {
  std::vector<Edge> candidates;
  const auto add = [&](u32 number, u32 target, u32 source) {
    candidates.push_back({source, 0, target, number});
  };
  const double* table = graph.table == kNoId ? nullptr : variables[graph.table].data();
  if (graph.wiring.rule != Wiring::Rule::distance) {
    for (u64 task = 0; task < graph.wiring.tasks(); ++task)
      for_each_candidate(graph.wiring, get_rule_key(graph), table, task, add,
                         PickInTurn{graph.wiring.multiple});
    return candidates;
  }
  std::array<std::vector<u32>, 2> offsets;
  std::array<std::vector<u32>, 2> units;
  const auto view_index = [&](size_t end, GraphId index) {
    offsets.at(end).resize(model_.sparse_projections[index].delay_count() + 1);
    for (const Edge& edge : edges[index]) {
      ++offsets.at(end)[edge.delay_steps + 1];
      units.at(end).push_back(u32(edge.target));
    }
    std::partial_sum(offsets.at(end).begin(), offsets.at(end).end(), offsets.at(end).begin());
    return CsrView{offsets.at(end).data(), units.at(end).data(), nullptr, false};
  };
  const CsrView sources = view_index(0, graph.source_index);
  const CsrView targets = view_index(1, graph.target_index);
  for (u32 task = 0; task < graph.wiring.tasks(); ++task)
    for_each_nearby_pair(graph.wiring, get_rule_key(graph), table, sources, targets, task, add);
  return candidates;
}

void ReferenceAgent::connect(const SparseProjection& graph) {
  std::vector<Edge>& own = edges[graph.shape.graph] = list_candidates(graph);
  const Values keeps = evaluate(graph.keeps, graph.shape);
  const Values delay_count = evaluate(graph.delay_steps, graph.shape);
  for (size_t k = 0; k < own.size(); ++k)
    own[k].delay_steps = keeps[k] != 0 ? i64(delay_count[k]) : -1;
  std::erase_if(own, [](const Edge& edge) { return edge.delay_steps < 0; });
  std::ranges::sort(own);
  for (size_t k = 0; k < own.size() && graph.wiring.rule != Wiring::Rule::pairs; ++k)
    own[k].number = i64(k);
  for (const VariableId variable : variables.ids()) {
    if (model_.variables[variable].shape == graph.shape) variables[variable].resize(own.size());
  }
}

void ReferenceAgent::rewire(const Statement& statement) {
  const SparseProjection& merge = model_.sparse_projections[statement.graph];
  const Shape& shape = model_.sparse_projections[merge.replaced].shape;
  const Values is_pruned = evaluate(statement.value, shape);
  std::vector<Edge> next;
  std::set<std::pair<i64, i64>> pairs;
  for (const auto [position, edge] : std::views::enumerate(edges[merge.replaced])) {
    if (is_pruned[position] != 0) continue;
    next.push_back({edge.source, edge.delay_steps, edge.target, position});
    pairs.emplace(edge.source, edge.target);
  }
  if (merge.grown != kNoId) {
    connect(model_.sparse_projections[merge.grown]);
    std::vector<Edge>& grown = edges[merge.grown];
    std::erase_if(grown,
                  [&](const Edge& edge) { return pairs.contains({edge.source, edge.target}); });
    const u64 free_count = merge.capacity - next.size();
    const u64 subset_key = combine(get_rule_key(merge), merge.wiring.rng_site_id);
    for (const auto [position, edge] : std::views::enumerate(grown)) {
      if (hebbly::pick(subset_key, position, grown.size(), false) < free_count)
        next.push_back({edge.source, edge.delay_steps, edge.target, merge.capacity});
    }
  }
  std::ranges::sort(next);
  for (const VariableId variable : variables.ids()) {
    if (model_.variables[variable].shape != shape) continue;
    Values moved;
    for (const Edge& edge : next)
      moved.push_back(
          edge.number < std::ssize(variables[variable]) ? variables[variable][edge.number] : 0);
    variables[variable] = std::move(moved);
  }
  edges[merge.replaced] = std::move(next);
  run(statement.body);
}

}  // namespace hebbly::testing
