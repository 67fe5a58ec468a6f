// Where each variable lies in an agent's memory, and so how much memory a run needs.
//
// An agent is its AgentHeader, its scalars, its arrays, a back end's scratch space, and last the
// samples of the current time segment. Tables from files and shared projections lie apart, once for
// all agents.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "engine/plan/storage.hpp"
#include "kernels/common/graph.hpp"

namespace hebbly {

constexpr i64 kNoOffset = -1;
constexpr i64 kAlignment = 128;
// More than any machine has, and far enough from overflow to add an array to.
constexpr i64 kSaturatedBytes = 1LL << 60;

using TableFilter = std::function<bool(const Table*)>;

struct Layout {
  IdVector<VariableId, i64> offsets;  // kNoOffset if the plan never uses it
  IdVector<VariableId, Storage> storage;
  i64 scalar_end = 0;
  i64 agent_bytes = 0;  // without samples
  i64 shared_bytes = 0;
  VariableId largest = kStepVariable;  // the variable to blame if memory is short

  // `access` is what the back end uses beyond the plan's routines.
  Layout(const Plan& plan, const DenseStorage& get_dense_storage, Access access = {});

  i64 reserve(i64 bytes);
  // Ends the scratch space. All output tables begin here, and their cursors keep them apart.
  void close(const Plan& plan);
  [[nodiscard]] bool has(VariableId variable) const { return offsets[variable] != kNoOffset; }
  [[nodiscard]] GraphLayout of_graph(const Plan& plan, GraphId graph_id) const;
  // Gives `put` the offset and the bytes of each table from a file, from several threads at once if
  // it takes that. An empty `filter` selects all tables.
  void fill_shared(const Plan& plan, const TableFilter& filter, bool takes_threads,
                   const std::function<void(i64, std::span<const std::byte>)>& put) const;
};

}  // namespace hebbly
