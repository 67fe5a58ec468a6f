// Tables that hold several arrays of one shape, each in a slot of consecutive rows. Tapes,
// snapshots and the histories of delayed values are such tables.
#pragma once

#include "engine/model/model.hpp"

namespace hebbly {

// Whether the value of `expr` has more digits than a float32 run's arrays hold.
bool reads_float64(const CheckedModel& model, const Expr& expr);

VariableId add_slot_table(CheckedModel& model, const Shape& shape, i64 slot_count, bool is_f64);
void resize_slot_table(CheckedModel& model, VariableId table, const Shape& shape, i64 slot_count);
i64 count_slot_rows(const Variable& table, const Shape& shape,
                    const IdVector<GraphId, SparseProjection>& graphs);

Expr read_slot(VariableId table, const Expr& index, const Shape& shape);
Statement write_slot(VariableId table, const Expr& index, const Shape& shape, const Expr& value);

// A loop whose body is get_body(index), for each index from 0 to count - 1.
Statements count_up(CheckedModel& model, const Expr& count,
                    const std::function<Statements(const Expr& index)>& get_body);

}  // namespace hebbly
