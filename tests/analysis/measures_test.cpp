#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "hebbly/statistics.hpp"

namespace hebbly {
namespace {

TEST(Measures, HaveTheirClosedForms) {
  EXPECT_DOUBLE_EQ(cosine_similarity({3, 4}, {4, 3}), 0.96);
  EXPECT_DOUBLE_EQ(correlation({1, 2, 3}, {11, 13, 12}), 0.5);
  EXPECT_DOUBLE_EQ(sparseness({0, 0, 7, 0}), 1);
  EXPECT_DOUBLE_EQ(sparseness({2, 2, 2}), 0);
  EXPECT_DOUBLE_EQ(auroc({1, 3}, {0, 1, 2, 5}), 4.5 / 8);
}

TEST(Measures, TheBootstrapIntervalCoversTheMean19TimesIn20) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  int covered = 0;
  for (int trial = 0; trial < 400; ++trial) {
    Series values(60);
    for (double& value : values) value = normal(random);
    const auto [low, high] = bootstrap_interval(values);
    covered += int(low < 0 && high > 0);
  }
  EXPECT_NEAR(covered, 380, 14);
}

TEST(Measures, PrincipalComponentsFindAnEllipsesAxes) {
  Array points{{}, {100, 2}, {}};
  for (int k = 0; k < 100; ++k) {
    const double along = 3 * std::cos(0.02 * M_PI * k);
    const double across = std::sin(0.02 * M_PI * k);
    points.values.insert(points.values.end(),
                         {5 + 0.6 * along - 0.8 * across, 0.8 * along + 0.6 * across});
  }
  const Components found = principal_components(points, 2);
  EXPECT_NEAR(found.shares[0], 0.9, 1e-12);
  EXPECT_NEAR(std::abs(found.scores.at({0, 0})), 3, 1e-12);
  EXPECT_NEAR(found.scores.at({0, 1}), 0, 1e-12);
}

}  // namespace
}  // namespace hebbly
