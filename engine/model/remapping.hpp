// A remapping copies the elements of an array to the positions that a constant table of indices
// gives. Subgroups and convolutions are remappings. It is an `element` node whose `variable` is the
// table, and whose arguments are the array, 0 and the row-major index, which is never out of range.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

inline bool is_remapping(const Node& node) {
  return node.kind == Node::Kind::element && node.variable != kNoId;
}

// `get_index(row, column)` gives the input's index for that element of a result of `shape`, or -1
// if the element is 0.
VariableId add_index_table(CheckedModel& model, const Shape& shape,
                           const std::function<i64(i64 row, i64 column)>& get_index);

// `array` has a value per unit or is a dense matrix, and so is the result, which has `shape`.
Expr remap(const CheckedModel& model, const Expr& array, VariableId table, const Shape& shape);

// The transpose: each element of the result sums the elements of `array` that were copied from it.
// `shape` is that of the remapping's input.
Expr remap_transposed(CheckedModel& model, const Expr& array, VariableId table, const Shape& shape);

}  // namespace hebbly
