// Cuts square patches from photographs into the rows of a table.
#pragma once

#include "engine/io/table.hpp"

namespace hebbly {

class Photographs {
 public:
  explicit Photographs(i64 side) : side_(side) {}

  // A grey image, one in colour, or a stack of either. Each gets a mean of 0 and a variance of 1.
  void add(const Table& file, const SourceLocation& origin);
  // Cycles through the images. The positions are pseudo-random, with a fixed seed.
  [[nodiscard]] Table cut(i64 patches) const;

 private:
  i64 side_;
  std::vector<Table> images_;
};

// Subtracts each row's mean, decorrelates the columns, and scales to a variance of 1.
void whiten(Table& patches);

}  // namespace hebbly
