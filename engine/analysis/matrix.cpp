#include "engine/analysis/matrix.hpp"

#include <Eigen/Eigenvalues>
#include <cfloat>

#include "engine/backend/cpu/product.hpp"

namespace hebbly {

// Eigen is built here for the oldest processors, and the kernels are several times as fast.
Eigen::MatrixXd products_of_rows(const RowMatrix& rows) {
  using Padded = cpu::MatrixOf<double>;
  const auto view = [](Padded& matrix) {
    return Eigen::MatrixXd::Map(matrix.values.data(), matrix.rows, matrix.columns,
                                Eigen::OuterStride<>(cpu::padded(matrix.rows)));
  };
  Padded left(rows.rows(), rows.cols());
  Padded right(rows.cols(), rows.rows());
  view(left) = rows;
  view(right) = rows.transpose();
  Padded products = cpu::symmetric_product(left, right);
  return view(products);
}

Eigen::VectorXd eigenvalues_of(Eigen::MatrixXd symmetric) {
  // The squares of the elements must not overflow or vanish.
  const double scale = std::max(symmetric.cwiseAbs().maxCoeff(), DBL_MIN);
  symmetric /= scale;
  Eigen::VectorXd diagonal(symmetric.rows());
  Eigen::VectorXd below(symmetric.rows() - 1);
  cpu::best_kernels().tridiagonalise(symmetric.data(), symmetric.rows(), diagonal.data(),
                                     below.data());
  return scale * Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>()
                     .computeFromTridiagonal(diagonal, below, Eigen::EigenvaluesOnly)
                     .eigenvalues();
}

}  // namespace hebbly
