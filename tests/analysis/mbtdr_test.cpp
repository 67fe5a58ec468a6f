// MbTDR against the multivariate normal that it stands for, and against Price's own fit.
#include <fmt/format.h>

#include <random>

#include "engine/io/mat_file.hpp"
#include "hebbly/population.hpp"
#include "tests/support/harness.hpp"

namespace hebbly::testing {
namespace {

// With one component, a unit's values are normal with the covariance noise * I + v v'.
double marginal_likelihood(const Mbtdr& model, const DesignedTrials& data) {
  const auto [trials, bins, units] =
      std::tie(data.activity.shape[0], data.activity.shape[1], data.activity.shape[2]);
  double total = 0;
  for (i64 unit = 0; unit < units; ++unit) {
    Series y(trials * bins);
    Series v(trials * bins);
    for (i64 k = 0; k < trials * bins; ++k) {
      y[k] = data.activity.values[k * units + unit] - model.baselines[unit];
      v[k] = data.covariates.values[k / bins] * model.courses.values[k % bins];
    }
    const double noise = model.noises[unit];
    const double along = noise + (v * v).sum();
    total -= (double(y.size()) * std::log(2 * kPi * noise) + std::log(along / noise) +
              ((y * y).sum() - std::pow((v * y).sum(), 2) / along) / noise) /
             2;
  }
  return total;
}

TEST(Mbtdr, TheFitIsAMaximumOfTheMarginalLikelihood) {
  std::mt19937_64 bits(1);
  std::normal_distribution<double> normal;
  DesignedTrials data{{{}, {30, 4, 25}, {}}, {{}, {30, 1}, {}}};
  for (int trial = 0; trial < 30; ++trial) {
    const double x = data.covariates.values.emplace_back(1 + normal(bits));
    for (int k = 0; k < 100; ++k)
      data.activity.values.push_back(2 + x * std::floor(k / 25.0) * std::sin(k % 25) +
                                     normal(bits));
  }
  const Mbtdr model = fit_mbtdr(data, {1});
  const double best = marginal_likelihood(model, data);
  EXPECT_NEAR(model.log_likelihood, best, 0.01);
  for (const double factor : {0.95, 1.05}) {
    std::array<Mbtdr, 4> moved{model, model, model, model};
    for (double& value : moved[0].courses.values) value *= factor;
    moved[1].courses.values[2] *= factor;
    moved[2].baselines *= factor;
    moved[3].noises *= factor;
    for (const Mbtdr& other : moved) EXPECT_LT(marginal_likelihood(other, data), best);
  }
}

struct PriceData {
  Mbtdr model;
  DesignedTrials held_out;
};

// The authors leave out the bins before a covariate's element is shown, where it is 0.
PriceData read_price(const std::filesystem::path& directory) {
  constexpr i64 kBins = 30;
  constexpr i64 kTrials = 240;
  constexpr i64 kCovariates = 33;
  const MatFile fit(directory / "SeqRFExp_ModelFitAIC-140Neurons-25msBins.mat");
  const MatFile data(directory / "SeqRFExp_DataForMbTDRDecoder-140Neurons-25msBins.mat");
  PriceData price{{{},
                   {{}, {0, kBins}, {}},
                   {{}, {0, 140}, {}},
                   series_of(fit.read("B")),
                   series_of(fit.read("D"))},
                  {data.read("Zdecode"),
                   {{}, {kTrials, kCovariates}, std::vector<double>(kTrials * kCovariates)}}};
  Array& activity = price.held_out.activity;
  activity.shape = {kTrials, kBins, 140};
  const Array is_recorded = data.read("decodeTrials");
  for (size_t k = 0; k < activity.values.size(); ++k)
    activity.values[k] = is_recorded.values[k] != 0 ? activity.values[k] : NAN;
  for (i64 covariate = 0; covariate < kCovariates; ++covariate) {
    const auto own = [&](const char* name) { return fmt::format("{}{{{}}}", name, covariate + 1); };
    if (!fit.has(own("S"))) continue;
    const Array design = data.read(own("Xdecode"));
    for (i64 trial = 0; trial < kTrials; ++trial)
      price.held_out.covariates.values[trial * kCovariates + covariate] =
          design.at({design.shape[0] - 1, (trial + 1) * kBins - 1});
    const Array courses = fit.read(own("S"));
    Mbtdr& model = price.model;
    model.weights.values.append_range(fit.read(own("W")).values);
    for (i64 component = 0; component < courses.shape[0]; ++component) {
      model.owners.push_back(covariate);
      model.courses.values.resize(model.courses.values.size() + kBins - courses.shape[1]);
      for (const double value : row_of(courses, component)) model.courses.values.push_back(value);
    }
  }
  return price;
}

TEST(Mbtdr, TheAuthorsFitGivesTheFiguresOfTheThesis) {
  const auto directory = source_file("../shared/data/price-v1");
  if (!std::filesystem::exists(directory)) GTEST_SKIP() << directory << " is not here";
  const auto [model, held_out] = read_price(directory);
  const auto [pooled, by_unit] = explained_variance(model, held_out);
  EXPECT_NEAR(pooled, 0.062, 0.0005);
  EXPECT_EQ(where(by_unit > 0.0).size(), 125);
  EXPECT_EQ(where(by_unit > 0.05).size(), 48);

  const Series accuracy = decode_time(model, held_out);
  const Series log_days = series_of(select_units(held_out.covariates, {1}));
  std::vector<double> by_day;
  for (const double day : {1, 2, 3, 4})
    by_day.push_back(mean(accuracy[std::abs(log_days - std::log(day)) < 0.01]));
  // As in its supplemental table 2. Its text has 24.9% for day 2.
  EXPECT_THAT(by_day,
              ::testing::Pointwise(::testing::DoubleNear(0.0005), {0.260, 0.245, 0.298, 0.326}));
}

}  // namespace
}  // namespace hebbly::testing
