// Computes lower and upper bounds of an expression by interval arithmetic.
#pragma once

#include <map>

#include "engine/model/model.hpp"

namespace hebbly {

struct Range {
  double low, high;
  auto operator<=>(const Range&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Bounds {
 public:
  // If `before_run`, state variables have their initial values. Otherwise they are unbounded.
  Bounds(const CheckedModel& model, bool before_run) : model_(model), before_run_(before_run) {}

  // The range of `expr` over the synapses between the unit indices `targets` and `sources`.
  Range of(const Expr& expr, Range targets = {0, 0x1p24}, Range sources = {0, 0x1p24});

 private:
  Range of_variable(VariableId variable, Range units, Range sources);
  Range of_cells(VariableId table, Range rows, Range columns);

  const CheckedModel& model_;
  bool before_run_;
  std::map<std::tuple<VariableId, Range, Range>, Range> known_;
};

}  // namespace hebbly
