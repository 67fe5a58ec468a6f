#include "engine/plan/storage.hpp"

namespace hebbly {

Storage get_storage(const Plan& plan, VariableId variable, const DenseStorage& get_dense_storage) {
  const Shape& shape = plan.variables[variable].shape;
  if (shape.is_scalar() || plan.variables[variable].is_table())
    return {shape.rows, shape.columns, shape.columns, 1, shape.size()};
  if (!shape.is_sparse()) return get_dense_storage(plan, variable);
  const i64 capacity = plan.sparse_projections[shape.graph].capacity;
  return {.rows = capacity, .padded_count = capacity};
}

}  // namespace hebbly
