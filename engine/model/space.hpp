// Where the units of a population are, and the geometry of a convolution between two populations.
#pragma once

#include "engine/model/bounds.hpp"

namespace hebbly {

// The units of a population with a "shape" are ordered by channel, and then row-major.
struct Sheet {
  std::vector<i64> shape;  // empty if the population has none
  i64 channel_count = 1;

  [[nodiscard]] i64 count_positions() const {
    return std::ranges::fold_left(shape, 1LL, std::multiplies());
  }
};

struct Space {
  struct Axis {
    Expr definition;  // of each unit's position
    Expr position;    // the same, or a load of the variable that it initialises
    Range range;
  };
  std::vector<Axis> axes;  // empty if the population has no positions
  Dimension dimension{};
  bool is_periodic = false;
};

// A kernel is a matrix with a row for each channel of the target, and a column for each entry:
// a channel of the source and an offset, in row-major order. Each entry's inputs at all positions
// form the row of another matrix, so a convolution is a matrix product.
struct Convolution {
  std::vector<i64> kernel_shape;
  Shape weights, patches, outputs;  // `patches` and `outputs` have a column for each position
  // Index tables: from the source's units to `patches`, from the target's units to `outputs`, and
  // from `outputs` to the target's units.
  VariableId patch_table, output_table, unit_table;
};

// The coordinate on `axis` of each row-major index into an array of `shape`, for `count` units.
// Higher indices wrap around.
Expr get_coordinate(const std::vector<i64>& shape, size_t axis, i64 count);

// `expr`, with `distance` replaced by a value that Bounds finds to lie in `range`.
Expr restrict_distance(const Expr& expr, const Expr& distance, Range range);

}  // namespace hebbly
