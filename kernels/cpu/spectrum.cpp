// The costly half of finding eigenvalues, for the analyses.
#include "kernels/cpu/packets.hpp"

// It must follow packets.hpp.
#include <Eigen/Eigenvalues>

namespace hebbly::cpu {

void add_spectrum_kernels(Kernels& kernels) {
  kernels.tridiagonalise = [](const double* symmetric, i64 size, double* diagonal, double* below) {
    const Eigen::Tridiagonalization<Eigen::MatrixXd> reduced(
        Eigen::MatrixXd::Map(symmetric, size, size));
    Eigen::VectorXd::Map(diagonal, size) = reduced.diagonal();
    Eigen::VectorXd::Map(below, size - 1) = reduced.subDiagonal();
  };
}

}  // namespace hebbly::cpu
