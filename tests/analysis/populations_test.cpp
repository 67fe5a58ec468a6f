// Analyses of trials and events, on data whose answer is known.
#include <random>

#include "hebbly/population.hpp"
#include "hebbly/statistics.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

Array noisy(const std::vector<i64>& shape, const std::function<double(i64)>& signal, u64 seed = 0) {
  std::mt19937_64 bits(seed);
  std::normal_distribution<double> normal;
  Array array{std::vector<std::string>(shape.size()), shape, {}};
  const i64 size = std::reduce(shape.begin(), shape.end(), i64{1}, std::multiplies{});
  for (i64 k = 0; k < size; ++k) array.values.push_back(signal(k) + normal(bits));
  return array;
}

TEST(Statistics, APermutationTestFindsTheShareOfSplitsThatAreAsExtreme) {
  EXPECT_NEAR(permutation_test({1, 2, 3}, {4, 5, 6, 7}, 100'000), 2.0 / 35, 0.003);
  EXPECT_EQ(permutation_test({0.1, 0.1}, {0.1, 0.1, 0.1}), 1);
  EXPECT_DOUBLE_EQ(rank_correlation({1, 2, 2, 9}, {1, 10, 100, 1000}), std::sqrt(0.9));
}

TEST(Measures, EntropyAndLikelihoodAreThoseOfAGaussian) {
  const Array samples = noisy({20'000, 5}, [](i64 /*k*/) { return 3; });
  const double nats = std::log(2 * kPi * std::numbers::e) / 2;
  EXPECT_NEAR(entropy(series_of(samples), 0.1), nats / std::log(2), 0.01);
  EXPECT_NEAR(probabilistic_pca_likelihood(samples, principal_components(samples, 2).directions),
              -5 * nats, 0.03);
}

TEST(Measures, AGaborIsOrientedAtAnyAngleAndABlobIsNot) {
  for (const double angle : {0.0, 0.4, kPi / 4, 2.0}) {
    Series blob(225);
    Series gabor(225);
    for (int k = 0; k < 225; ++k) {
      const int x = k % 15 - 7;
      const int y = k / 15 - 7;
      blob[k] = std::exp(-(x * x + y * y) / 18.0);
      gabor[k] = blob[k] * std::sin(1.5 * (x * std::cos(angle) + y * std::sin(angle)));
    }
    EXPECT_NEAR(orientation_selectivity(gabor), 0.95, 0.02);
    EXPECT_NEAR(orientation_selectivity(blob), 0, 1e-9);
  }
}

TEST(Trials, TimeIsDecodedFromAClockAndAtChanceFromNoise) {
  const Classes classes(200);
  const Array clock =
      noisy({200, 30, 30}, [](i64 k) { return 20.0 * double(k / 30 % 30 == k % 30); });
  EXPECT_NEAR(mean(decode_time(clock, classes)), 1, 1e-12);
  EXPECT_NEAR(mean(decode_time(noisy({200, 30, 30}, [](i64 /*k*/) { return 0; }), classes)), 0.0977,
              0.02);
}

TEST(Embedding, ClustersStayApartAndRandomLabelsDoNot) {
  const Array map =
      tsne(noisy({90, 40}, [](i64 k) { return 2.5 * double(k / 40 % 3 == k % 40 % 3); }));
  Classes clusters(90);
  Classes unrelated(90);
  for (int k = 0; k < 90; ++k) clusters[k] = k % 3, unrelated[k] = k / 45;
  EXPECT_EQ(neighbour_agreement(map, clusters), 1);
  EXPECT_NEAR(neighbour_agreement(map, unrelated), 0.5, 0.2);
}

// Each reactivation is the next response of its own kind, with no noise of its own.
TEST(Reactivations, OnlyAForetasteOfTheNextResponseBeatsRegressionToTheMean) {
  Events evoked{noisy({62, 300}, [](i64 /*k*/) { return 0; })};
  Events replayed;
  Indices next;
  for (int trial = 0; trial < 62; ++trial) {
    evoked.kinds.push_back(trial % 2);
    evoked.times.push_back(trial);
    if (trial >= 60) continue;
    replayed.kinds.push_back(trial % 2);
    replayed.times.push_back(trial + 0.5);
    next.push_back(trial + 2);
  }
  replayed.patterns = select_rows(evoked.patterns, next);
  EXPECT_GT(predict_sign_of_change(evoked, replayed, Feature::s_and_r), 0.995);
  EXPECT_NEAR(predict_sign_of_change(evoked, replayed, Feature::s_and_s), 2.0 / 3, 0.015);
  EXPECT_NEAR(predict_sign_of_change(evoked, replayed, Feature::r), 0.75, 0.015);
  EXPECT_NEAR(predict_sign_of_change(evoked, replayed, Feature::s_and_r, Pairing::other_kind),
              2.0 / 3, 0.015);
  EXPECT_NEAR(predict_sign_of_change(evoked, replayed, Feature::s_and_r, Pairing::same_kind, 2),
              0.5, 0.015);
}

}  // namespace
}  // namespace hebbly::testing
