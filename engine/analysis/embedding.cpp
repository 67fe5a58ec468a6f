#include "engine/analysis/matrix.hpp"
#include "hebbly/population.hpp"
#include "kernels/common/random.hpp"

namespace hebbly {
namespace {

constexpr int kExaggeratedSteps = 250;
constexpr int kEmbeddingSteps = 750;

// From the points' products. It is infinite from a point to itself.
Eigen::ArrayXXd squared_distances(const Eigen::MatrixXd& products) {
  Eigen::MatrixXd distances = -2 * products;
  distances.colwise() += products.diagonal();
  distances.rowwise() += products.diagonal().transpose();
  distances.diagonal().setConstant(HUGE_VAL);
  return distances;
}

// Each point's Gaussian is as wide as gives its neighbours this perplexity.
Eigen::ArrayXXf affinities_of(const Eigen::ArrayXXd& squares, double perplexity) {
  Eigen::ArrayXXf affinities(squares.rows(), squares.cols());
#pragma omp parallel for
  for (Eigen::Index point = 0; point < squares.cols(); ++point) {
    const Eigen::ArrayXd distances = squares.col(point) - squares.col(point).minCoeff();
    auto column = affinities.col(point);
    double log_precision = 0;
    for (int halving = 0; halving < 22; ++halving) {
      const Eigen::ArrayXf energies = (std::exp(log_precision) * distances).min(40).cast<float>();
      const float total = (column = (-energies).exp()).sum();
      column /= total;
      const bool is_wide = std::log(total) + (column * energies).sum() > std::log(perplexity);
      log_precision += std::ldexp(is_wide ? 32 : -32, -halving);
    }
  }
  return (affinities + affinities.transpose()) / float(2 * squares.rows());
}

// Nearly the scores of the first two principal components, by subspace iteration, and very small.
Eigen::ArrayX2f first_map(const Eigen::MatrixXd& products) {
  Eigen::MatrixX2d scores(products.rows(), 2);
  for (Eigen::Index k = 0; k < scores.size(); ++k) scores(k) = uniform_at<double>({}, k, 0);
  for (int iteration = 0; iteration < 50; ++iteration) {
    scores.col(0) = (products * scores.col(0)).normalized();
    scores.col(1) = products * scores.col(1);
    scores.col(1) = (scores.col(1) - scores.col(1).dot(scores.col(0)) * scores.col(0)).normalized();
  }
  return (1e-4 * std::sqrt(scores.rows()) * scores).cast<float>();
}

}  // namespace

Array tsne(const Array& samples, double perplexity) {
  const i64 count = samples.shape.at(0);
  const Eigen::MatrixXd products =
      products_of_rows(matrix_of(samples).rowwise() - matrix_of(samples).colwise().mean());
  const Eigen::ArrayXXf affinities =
      affinities_of(squared_distances(products), std::min(perplexity, double(count - 1) / 3));
  Eigen::ArrayX2f points = first_map(products);
  Eigen::ArrayX2f velocity = 0 * points;
  Eigen::ArrayX2f pulls = velocity;
  Eigen::ArrayX2f pushes = velocity;
  Eigen::ArrayXf totals(count);
  for (int step = 0; step < kEmbeddingSteps; ++step) {
    const float* xs = &points(0, 0);
    const float* ys = &points(0, 1);
#pragma omp parallel for if (count > 256)
    for (i64 point_index = 0; point_index < count; ++point_index) {
      const float* ties = &affinities(0, point_index);
      float total = -1;  // for the point itself
      float pull_x = 0;
      float pull_y = 0;
      float push_x = 0;
      float push_y = 0;
#pragma omp simd reduction(+ : total, pull_x, pull_y, push_x, push_y)
      for (i64 other = 0; other < count; ++other) {
        const float x = xs[point_index] - xs[other];
        const float y = ys[point_index] - ys[other];
        const float nearness = 1 / (1 + x * x + y * y);
        total += nearness;
        pull_x += ties[other] * nearness * x;
        pull_y += ties[other] * nearness * y;
        push_x += nearness * nearness * x;
        push_y += nearness * nearness * y;
      }
      totals[point_index] = total;
      pulls.row(point_index) << pull_x, pull_y;
      pushes.row(point_index) << push_x, push_y;
    }
    const bool is_early = step < kExaggeratedSteps;
    const float exaggeration = is_early ? 12 : 1;
    velocity = (is_early ? 0.5F : 0.8F) * velocity -
               float(count) * (pulls - pushes / (exaggeration * totals.sum()));
    points += velocity;
  }
  return array_of(points.cast<double>(), "sample", "axis");
}

double neighbour_agreement(const Array& points, const Classes& classes) {
  const Eigen::ArrayXXd distances = squared_distances(products_of_rows(matrix_of(points)));
  double agreeing = 0;
  for (Eigen::Index point = 0, nearest = 0; point < distances.cols(); ++point) {
    distances.col(point).minCoeff(&nearest);
    agreeing += double(classes[nearest] == classes[point]);
  }
  return agreeing / double(classes.size());
}

}  // namespace hebbly
