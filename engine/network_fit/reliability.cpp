#include "engine/network_fit/reliability.hpp"

#include <boost/math/distributions/students_t.hpp>

#include <random>

#include "engine/io/npy_writer.hpp"
#include "engine/machine.hpp"
#include "hebbly/analysis.hpp"
#include "hebbly/statistics.hpp"

namespace hebbly::network_fit {
namespace {

constexpr double kFalseDiscoveryRate = 0.05;
constexpr double kShiftTestLevel = 0.001;
constexpr double kMinShiftEffect = 0.01;
constexpr i64 kShiftCount = 10;
constexpr i64 kMaxShiftTestValues = 1 << 17;  // windows times units
constexpr i64 kMaxAssessedUnits = 1024;

// The probability that Student's t is above `value`.
double get_upper_tail(double value, i64 degrees_of_freedom) {
  return cdf(complement(boost::math::students_t(double(degrees_of_freedom)), value));
}

// The lowest magnitude of t that the procedure of Benjamini and Hochberg accepts, or infinity.
double find_threshold(std::vector<double> magnitudes, i64 fit_count) {
  std::ranges::sort(magnitudes, std::greater{});
  const double level = kFalseDiscoveryRate / double(magnitudes.size());
  // p rises with the rank, so no rank above the count whose p is under the bound can be accepted.
  for (i64 rank = std::ssize(magnitudes); rank > 0;) {
    const i64 accepted =
        std::ranges::partition_point(magnitudes,
                                     [&](double magnitude) {
                                       return 2 * get_upper_tail(magnitude, fit_count - 1) <=
                                              level * double(rank);
                                     }) -
        magnitudes.begin();
    if (accepted >= rank) return magnitudes[rank - 1];
    rank = accepted;
  }
  return INFINITY;
}

// Gives each unit the windows in its own rotated order. That keeps each unit's contexts with its
// targets, and removes what the other units tell about them. Compares the unrotated error with
// the rotated ones.
NetworkReport::Reliability run_shift_test(const FittedNetwork::State& network,
                                          const ScaledRecording& data, const RunOptions& options) {
  const std::vector<i64> starts =
      data.list_windows(data.validation_end, data.frames.cols(),
                        std::clamp<i64>(kMaxShiftTestValues / network.unit_count, 32, 512));
  const i64 window_count = std::ssize(starts);
  const Frames contexts = data.get_contexts(starts);
  const Frames targets = data.get_targets(starts);
  // Inputs would stay aligned with no unit, so all runs have none.
  const Frames inputs = Frames::Zero(network.input_count, window_count * data.get_window_length());
  std::mt19937_64 generator(options.seed);
  const auto measure_error = [&](i64 max_shift) {
    Frames shifted_contexts = contexts;
    Frames shifted_targets = targets;
    for (i64 unit = 0; unit < network.unit_count; ++unit) {
      const auto shift = i64(generator() % u64(max_shift + 1));
      for (Frames* frames : {&shifted_contexts, &shifted_targets}) {
        auto row = frames->row(unit);
        std::rotate(row.begin(), row.begin() + shift * (row.size() / window_count), row.end());
      }
    }
    return score_forecasts(
               "", network.forecast(shifted_contexts, inputs, data.context, data.horizon, options),
               shifted_targets, data.horizon)
        .error;
  };
  Series errors(kShiftCount);
  for (double& error : errors) error = measure_error(window_count - 1);
  const double aligned_error = measure_error(0);
  // The floor is the rounding error of a sum in another order.
  const double deviation = std::max(std::sqrt(variance(errors) * (1 + 1.0 / kShiftCount)),
                                    1e-6 * aligned_error + DBL_MIN);
  return {
      .shift_test_p = get_upper_tail((mean(errors) - aligned_error) / deviation, kShiftCount - 1),
      .shift_test_effect = mean(errors) / aligned_error - 1};
}

}  // namespace

bool has_coupling(const NetworkReport::Reliability& reliability) {
  return reliability.shift_test_p < kShiftTestLevel &&
         reliability.shift_test_effect >= kMinShiftEffect;
}

WeightSummary summarize_weights(const FittedNetwork::State& network,
                                const std::vector<i64>& units) {
  const auto fit_count = float(network.fit_count);
  const i64 size = std::ssize(units);
  Eigen::ArrayXXf mean = Eigen::ArrayXXf::Zero(size, size);
  Eigen::ArrayXXf squared_deviations = mean;
  Eigen::ArrayXXf normalized_sum = mean;
  for (i64 fit = 0; fit < network.fit_count; ++fit) {
    Frames weights = network.get_weights(fit, units, units);
    weights.diagonal().setZero();
    const Eigen::ArrayXXf deviation = weights.array() - mean;
    mean += deviation / float(fit + 1);
    squared_deviations += deviation * (weights.array() - mean);
    weights.array() -= weights.mean();
    normalized_sum += weights.array() / std::max(weights.norm(), FLT_MIN);
  }
  const Eigen::ArrayXXf variance = squared_deviations / (fit_count - 1);
  return {mean,
          (variance > 0 && Eigen::ArrayXXf::Constant(size, size, fit_count) >= kMinResampledFits)
              .select(mean / variance.sqrt(), NAN),
          (normalized_sum.square().sum() - fit_count) / (fit_count * (fit_count - 1))};
}

NetworkReport::Reliability assess_weights(const FittedNetwork::State& network,
                                          const ScaledRecording& data, const RunOptions& options) {
  NetworkReport::Reliability reliability = run_shift_test(network, data, options);
  if (network.fit_count < kMinResampledFits) return reliability;
  const WeightSummary summary =
      summarize_weights(network, list_evenly(0, network.unit_count, kMaxAssessedUnits));
  reliability.agreement = summary.agreement;
  std::vector<double> magnitudes;
  for (const float value : summary.t_statistics.reshaped()) {
    if (!std::isnan(value)) magnitudes.push_back(std::abs(value));
  }
  if (!has_coupling(reliability) || magnitudes.empty()) return reliability;
  reliability.threshold = find_threshold(magnitudes, network.fit_count);
  const auto size = double(summary.mean.rows());
  reliability.reliable_fraction =
      double((summary.t_statistics.array().abs() >= float(reliability.threshold)).count()) /
      (size * (size - 1));
  return reliability;
}

void assess_currents(const FittedNetwork::State& network, const ScaledRecording& data,
                     const std::vector<std::string>& regions, const RunOptions& options,
                     const std::filesystem::path& path, NetworkReport& report) {
  const Levels levels = levels_of(regions);
  const i64 region_count = std::ssize(levels.names);
  const i64 pair_count = region_count * region_count;
  Frames averaging = Frames::Zero(region_count, network.unit_count);
  for (i64 unit = 0; unit < network.unit_count; ++unit) averaging(levels.of_trial[unit], unit) = 1;
  averaging.array().colwise() /= averaging.rowwise().sum().array().eval();
  // For each fit, the weights from each unit to the mean of each region.
  std::vector<Frames> weights(network.fit_count);
  for (i64 fit = 0; fit < network.fit_count; ++fit)
    weights[fit] = network.mix_targets(fit, averaging);

  require_memory(4.0 * double(pair_count * data.frames.cols()), {report.recording, "regions", ""});
  Frames means(pair_count, data.frames.cols());
  Eigen::ArrayXd squared_deviations = Eigen::ArrayXd::Zero(pair_count);
  network.follow_frames(data.frames, data.inputs, options, [&](i64 frame, const auto& read) {
    const Frames rates = read("r");
    Frames currents = Frames::Zero(pair_count, network.fit_count);
    for (i64 fit = 0; fit < network.fit_count; ++fit) {
      for (i64 unit = 0; unit < network.unit_count; ++unit)
        currents.col(fit).segment(levels.of_trial[unit] * region_count, region_count) +=
            rates(unit, fit) * weights[fit].col(unit);
    }
    means.col(frame) = currents.rowwise().mean();
    squared_deviations +=
        (currents.colwise() - means.col(frame)).rowwise().squaredNorm().array().cast<double>();
  });
  write_npy(path, {means.cols(), region_count, region_count}, {means.data(), size_t(means.size())});

  report.regions = levels.names;
  std::vector<double> magnitudes;
  for (i64 pair = 0; pair < pair_count; ++pair) {
    const double energy = means.row(pair).squaredNorm();
    const double variance = squared_deviations[pair] / double(network.fit_count - 1);
    const bool is_testable = network.fit_count >= kMinResampledFits && variance > 0;
    report.currents.push_back({levels.names[pair % region_count], levels.names[pair / region_count],
                               std::sqrt(energy / double(means.cols())),
                               is_testable ? std::sqrt(energy / variance) : NAN, false});
    if (is_testable) magnitudes.push_back(report.currents.back().t_statistic);
  }
  if (!has_coupling(report.reliability) || magnitudes.empty()) return;
  const double threshold = find_threshold(magnitudes, network.fit_count);
  for (NetworkReport::Current& current : report.currents)
    current.is_reliable = current.t_statistic >= threshold;
}

}  // namespace hebbly::network_fit
