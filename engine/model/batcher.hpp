// Rewrites expressions for a batch. A value per unit becomes a matrix with a column for each
// sample, and a scalar becomes a value per sample. A value that is equal in all samples is
// unchanged.
#pragma once

#include <map>

#include "engine/model/model.hpp"

namespace hebbly {

class Batcher {
 public:
  // `copies` gives the batched form of each variable that has one.
  Batcher(const std::map<VariableId, VariableId>& copies, i64 samples, SourceLocation origin)
      : copies_(copies), samples_(samples), origin_(std::move(origin)) {}

  // Whether `expr` differs between samples. Draws do if `draws_per_sample`, and always within
  // batch_mean.
  [[nodiscard]] bool varies(const Expr& expr, bool draws_per_sample) const;
  // The batched form of `expr`. If `expr` does not vary, only its batch means are rewritten.
  [[nodiscard]] Expr rewritten(const Expr& expr, bool draws_per_sample) const;
  // `expr` as an operand of a batched operation whose unbatched shape was `shape`.
  [[nodiscard]] Expr lifted(const Expr& expr, const Shape& shape, bool draws_per_sample) const;
  [[nodiscard]] Expr mean_of(const Expr& expr) const;
  [[nodiscard]] Shape batched(const Shape& shape) const;

 private:
  [[nodiscard]] Expr mean_over_synapses(const Expr& expr) const;

  const std::map<VariableId, VariableId>& copies_;
  i64 samples_;
  SourceLocation origin_;
};

}  // namespace hebbly
