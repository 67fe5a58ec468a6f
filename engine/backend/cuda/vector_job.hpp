// The pieces of a product with a matrix stored source by source, or with a table's rows.
#pragma once

#include "engine/backend/cuda/printer.hpp"

namespace hebbly::cuda {

// A call of one function in kernels/cuda/by_source.cuh or small_product.cuh.
struct VectorJob {
  enum class Kind { sum_active, sum_vectors, dot_vectors, clear_diagonal, small_product };

  Kind kind;
  VariableId target;
  VariableId vectors{};
  VariableId operand{};
  i64 length = 0;      // of a vector
  i64 max_count = 0;   // vectors
  VariableId count{};  // a scalar, unless all are used
  // Of a small product, in which `vectors` is the left matrix and `operand` the right one.
  ChunkProduct::Kind product_kind{};

  [[nodiscard]] Access access() const;
  [[nodiscard]] i64 blocks() const;
  [[nodiscard]] std::string call(const Printer& printer, const std::string& block) const;
};

// In order. It may add a table to the plan, for partial sums.
std::vector<VectorJob> jobs_of(Plan& plan, const Product& product);

// The samples of a batch, or the rows of a chunk's tables.
i64 get_vector_capacity(const Plan& plan, const ChunkProduct& product);

VectorJob make_small_product(const Plan& plan, const ChunkProduct& product);

}  // namespace hebbly::cuda
