#include "engine/io/patches.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Eigenvalues>

#include "kernels/common/wiring.hpp"

namespace hebbly {
namespace {

// Of the mean variance. Weaker components are mostly noise, and are amplified no further.
constexpr double kWhiteningFloor = 0.02;

auto pixels_of(Table& table) {
  return Eigen::Map<Eigen::MatrixXd>(table.values.data(), table.columns, table.rows);
}

}  // namespace

void Photographs::add(const Table& file, const SourceLocation& origin) {
  std::vector<i64> axes = file.axes.empty() ? std::vector{file.rows, file.columns} : file.axes;
  const i64 channels = axes.size() > 2 && axes.back() <= 4 ? axes.back() : 1;
  if (axes.size() > 2 && axes.back() <= 4) axes.pop_back();
  const i64 height = axes[axes.size() - 2];
  const i64 width = axes.back();
  if (axes.size() > 3 || std::min(height, width) < side_) {
    origin.fail(
        fmt::format("no patch of {0} x {0} fits in images of {1}", side_, fmt::join(axes, " x ")),
        "Give larger images, as height x width or count x height x width.");
  }
  const i64 colours = channels >= 3 ? 3 : 1;  // the rest is transparency
  for (size_t first = 0; first < file.values.size(); first += height * width * channels) {
    Table image{height, width, std::vector<double>(height * width)};
    auto pixels = pixels_of(image).reshaped().array();
    pixels = Eigen::Map<const Eigen::MatrixXd>(&file.values[first], channels, height * width)
                 .topRows(colours)
                 .colwise()
                 .sum()
                 .transpose();
    if (pixels.minCoeff() == pixels.maxCoeff())
      origin.fail("an image is all one level", "Leave it out.");
    pixels -= pixels.mean();
    pixels /= std::sqrt(pixels.square().mean());
    images_.push_back(std::move(image));
  }
}

Table Photographs::cut(i64 patches) const {
  Table table{patches, side_ * side_};
  table.values.reserve(patches * side_ * side_);
  for (i64 patch = 0; patch < patches; ++patch) {
    const Table& image = images_[patch % images_.size()];
    const auto top = i64(pick(1, patch, image.rows - side_ + 1, true));
    const auto left = i64(pick(2, patch, image.columns - side_ + 1, true));
    for (i64 row = top; row < top + side_; ++row) {
      const auto first = image.values.begin() + row * image.columns + left;
      table.values.insert(table.values.end(), first, first + side_);
    }
  }
  return table;
}

void whiten(Table& patches) {
  auto pixels = pixels_of(patches);
  pixels.rowwise() -= pixels.colwise().mean().eval();
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(pixels * pixels.transpose());
  const Eigen::ArrayXd variances = solver.eigenvalues();
  if (variances.mean() <= 0) return;
  const Eigen::VectorXd gains = (variances + kWhiteningFloor * variances.mean()).rsqrt();
  const Eigen::MatrixXd filter =
      solver.eigenvectors() * gains.asDiagonal() * solver.eigenvectors().transpose();
  pixels = filter * pixels;
  pixels /= std::sqrt(pixels.array().square().mean());
}

}  // namespace hebbly
