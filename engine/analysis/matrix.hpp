// Converts between Arrays and Eigen matrices. Only source files include this, so programs need no
// Eigen.
#pragma once

#include <Eigen/Core>

#include "hebbly/statistics.hpp"

namespace hebbly {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The last axis gives the columns, and all the others the rows.
inline Eigen::Map<const RowMatrix> matrix_of(const Array& array) {
  const i64 columns = array.shape.back();
  return {array.values.data(), columns == 0 ? 0 : std::ssize(array.values) / columns, columns};
}

inline Array array_of(const RowMatrix& matrix, const std::string& rows,
                      const std::string& columns) {
  return {{rows, columns},
          {matrix.rows(), matrix.cols()},
          {matrix.data(), matrix.data() + matrix.size()}};
}

// The Gram matrix: the dot product of each pair of rows.
Eigen::MatrixXd products_of_rows(const RowMatrix& rows);
// In ascending order.
Eigen::VectorXd eigenvalues_of(Eigen::MatrixXd symmetric);

template <class Vector>
Series series_of(const Eigen::DenseBase<Vector>& values) {
  const Eigen::VectorXd plain = values.derived().matrix().reshaped();
  return {plain.data(), size_t(plain.size())};
}

inline Eigen::Map<const Eigen::VectorXd> vector_of(const Series& values) {
  return {std::begin(values), Eigen::Index(values.size())};
}

}  // namespace hebbly
