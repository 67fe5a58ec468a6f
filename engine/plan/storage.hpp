// How a variable's logical elements map to positions in memory. A variable's Shape is logical: it
// says nothing of padding, of row or column order, or of the capacity of a sparse projection.
#pragma once

#include <functional>

#include "engine/plan/plan.hpp"

namespace hebbly {

// Element (row, column) is at row * row_stride + column * column_stride. A sparse variable is one
// column, with a row for each position in its graph's CSR arrays.
struct Storage {
  i64 rows = 1, columns = 1;
  i64 row_stride = 1, column_stride = 1;
  i64 padded_count = 1;

  [[nodiscard]] i64 count() const { return rows * columns; }
  // From the first element to just after the last.
  [[nodiscard]] i64 extent() const {
    return (rows - 1) * row_stride + (columns - 1) * column_stride + 1;
  }
};

// A back end's storage of a value per unit or of a dense matrix.
using DenseStorage = std::function<Storage(const Plan&, VariableId)>;

Storage get_storage(const Plan& plan, VariableId variable, const DenseStorage& get_dense_storage);

// What users see of a sparse variable. A projection that joins all pairs is a target x source
// matrix however it is stored. Any other is a list, ordered by source, delay and target.
class SynapseMapping {
 public:
  SynapseMapping(const Plan& plan, GraphId graph) : projection_(plan.sparse_projections[graph]) {}

  [[nodiscard]] bool is_list() const { return !projection_.is_full(); }
  [[nodiscard]] std::vector<i64> get_shape(i64 list_length) const {
    if (is_list()) return {list_length};
    return {projection_.shape.rows, projection_.shape.columns};
  }
  // The row-major index in that shape of the synapse that is stored at `position`.
  [[nodiscard]] i64 get_index(i64 position, i64 source, i64 target) const {
    return is_list() ? position : target * projection_.shape.columns + source;
  }

 private:
  const SparseProjection& projection_;
};

}  // namespace hebbly
