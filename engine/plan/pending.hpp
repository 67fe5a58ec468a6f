// The algebra of a deferred matrix, as operations of the plan. Its true value is
//
//   scale * (base * stored + the sum over k < count of posts[k] pres[k]')
//
// A decay only changes `scale`, and an update adds a row to each table, with post / scale. When
// `scale` strays too far from 1 to divide by, it is multiplied into `base` and the posts. So any
// decay will do, zero and negative ones too, and `stored` changes only at a fold.
#pragma once

#include "engine/plan/lowering.hpp"

namespace hebbly {

// A table of `count` vectors of `length` values, with rows padded for both devices' loads.
VariableId add_vector_table(Plan& plan, i64 count, i64 length, bool is_f64);
// `target` = row `row` of the table, which must be in range.
Op read_vector(const Plan& plan, VariableId target, VariableId table, VariableId row);
void store_vector(Lowering& code, VariableId table, VariableId row, const Expr& value, i64 length);

class PendingUpdates {
 public:
  PendingUpdates(Plan& plan, VariableId matrix, i64 capacity);

  void start(Lowering& code) const;
  void add(Lowering& code, const Factors& update) const;
  void apply_pending_updates(Lowering& code) const;
  // Leaves the true value in `stored`, for statements that write it directly.
  void flush_updates(Lowering& code) const;

  // `from_stored` is the product with `stored` alone.
  [[nodiscard]] Expr product(Lowering& code, VariableId operand, const Expr& from_stored) const;
  [[nodiscard]] Expr transposed_product(Lowering& code, VariableId operand) const;
  // The true value, for an element operation of a parallel loop over synapses.
  [[nodiscard]] Expr each_weight() const;

 private:
  void rescale(Lowering& code) const;
  [[nodiscard]] Expr read_scale() const { return scale_ ? scale_->read() : constant(1); }
  [[nodiscard]] Expr factor(VariableId variable) const;
  [[nodiscard]] Expr recent(Lowering& code, VariableId operand, VariableId overlapped,
                            VariableId summed, i64 units) const;

  Plan& plan_;
  VariableId matrix_;
  Shape shape_, targets_;
  bool is_f64_;
  i64 capacity_;
  VariableId posts_, pres_, count_;
  VariableId diagonal_{};  // what the tables would put on an absent diagonal
  // Only if the matrix decays. They are scalars, or have a value per target.
  std::optional<LazyScale> scale_;
  VariableId base_{};
  VariableId has_base_{};  // a scalar: `base` is not 1
};

// Emits a product of one term into a new temporary.
Expr lone_product(Plan& plan, Lowering& code, const Product::Term& term, bool transposed,
                  i64 units);

}  // namespace hebbly
