#include "kernels/common/random.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <functional>
#include <map>
#include <set>

namespace hebbly {
namespace {

constexpr int kDraws = 100000;

// Pearson's statistic, in standard deviations from what it should be.
double misfit(const std::function<i64(int)>& draw, const std::function<double(i64)>& probability) {
  std::map<i64, double> counts;
  for (int k = 0; k < kDraws; ++k) ++counts[draw(k)];
  double statistic = 0;
  double cells = 0;
  for (i64 cell = counts.begin()->first; cell <= counts.rbegin()->first; ++cell) {
    const double expected = kDraws * probability(cell);
    if (expected < 10) continue;
    statistic += std::pow(counts[cell] - expected, 2) / expected;
    ++cells;
  }
  return cells < 2 ? INFINITY : std::abs(statistic - cells) / std::sqrt(2 * cells);
}

double normal_cdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

// The known answers of Salmon et al.'s Random123.
TEST(Random, PhiloxGivesThePublishedBits) {
  const auto words = [](Quad<u32> quad) { return std::vector{quad.a, quad.b, quad.c, quad.d}; };
  EXPECT_EQ(words(philox(0, {0, 0, 0, 0})),
            words({0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words(philox(0x299f31d0a4093822, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344})),
            words({0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, UniformsNeverReachZeroOrOne) {
  EXPECT_GT(unit_interval<float>(0), 0);
  EXPECT_LT(unit_interval<float>(~0U), 1);
  EXPECT_LT(unit_interval<double>(~0U), 1);
}

TEST(Random, NormalsFollowTheirDistribution) {
  EXPECT_LT(
      misfit(
          [](int k) { return i64(std::floor(10 * normal_at<float>({1, u64(k / 8)}, k % 8, 0))); },
          [](i64 cell) {
            return normal_cdf(double(cell + 1) / 10) - normal_cdf(double(cell) / 10);
          }),
      4);
}

TEST(Random, PoissonCountsFollowTheirDistribution) {
  for (const double mean : {0.05, 3.0, 9.99, 10.0, 57.0, 4000.0}) {
    EXPECT_LT(
        misfit([&](int k) { return i64(poisson_at({2, 0}, k, 0, mean)); },
               [&](i64 count) {
                 return std::exp(double(count) * std::log(mean) - mean - std::lgamma(count + 1));
               }),
        4)
        << mean;
  }
  EXPECT_LT(
      misfit([](int k) { return i64(std::floor((poisson_at({3, 0}, k, 0, 1e14) - 1e14) / 1e6)); },
             [](i64 cell) {
               return normal_cdf(double(cell + 1) / 10) - normal_cdf(double(cell) / 10);
             }),
      4);
  EXPECT_EQ(poisson_at({2, 0}, 0, 0, 0), 0);
  EXPECT_TRUE(std::isnan(poisson_at({2, 0}, 0, 0, -1)));
}

TEST(Random, StepsPastThirtyTwoBitsHaveTheirOwnDraws) {
  EXPECT_NE(uniform_at<double>(stream_of(1, 2, 5, 0), 0, 0),
            uniform_at<double>(stream_of(1, 2, 0x1p32 + 5, 0), 0, 0));
}

TEST(Random, EachEpochIsAPermutation) {
  EXPECT_TRUE(rc::check([](u64 key) {
    const int size = *rc::gen::inRange(1, 300);
    const int epoch = *rc::gen::inRange(0, 1000);
    std::set<double> seen;
    for (int k = 0; k < size; ++k) seen.insert(permuted_at(key, epoch * size + k, size));
    RC_ASSERT(std::ssize(seen) == size && *seen.begin() == 0 && *seen.rbegin() == size - 1);
  }));
}

TEST(Random, AllOrdersOfFourAreEquallyLikely) {
  const auto order = [](int epoch) {
    const auto at = [&](int k) { return i64(permuted_at(9, 4 * epoch + k, 4)); };
    return at(0) * 6 + (at(1) - i64(at(1) > at(0))) * 2 + i64(at(2) > at(3));
  };
  EXPECT_LT(misfit(order, [](i64 /*order*/) { return 1.0 / 24; }), 4);
}

}  // namespace
}  // namespace hebbly
