// Measures of spike trains.
#include <fmt/format.h>

#include <numbers>
#include <unsupported/Eigen/FFT>

#include "engine/analysis/catalogue.hpp"
#include "engine/analysis/factor_analysis.hpp"
#include "engine/analysis/spike_trains.hpp"
#include "engine/machine.hpp"

namespace hebbly::catalogue {
namespace {

constexpr double kDefaultPsthBin = 0.01;
constexpr double kDefaultSpectrumBin = 0.001;
constexpr i64 kMaxFactors = 50;
constexpr double kExplainedSharedVariance = 0.95;

// Subtracts from each count its unit's mean over the samples of that class.
RowMatrix compute_residuals(SpikeTrains::Counts counts) {
  const Array means =
      class_means(array_of(counts.values.transpose(), "trial", "unit"), counts.classes);
  for (i64 sample = 0; sample < counts.values.cols(); ++sample)
    counts.values.col(sample) -= matrix_of(means).row(counts.classes[sample]).transpose();
  return std::move(counts.values);
}

// The mean of each class's Fano factor, over the classes in which the unit fires.
double compute_fano_factor(std::span<const double> counts, const Classes& classes,
                           size_t class_count) {
  Series sizes(class_count);
  Series sums(class_count);
  Series squares(class_count);
  for (const auto [count, class_index] : std::views::zip(counts, classes)) {
    sizes[class_index] += 1;
    sums[class_index] += count;
    squares[class_index] += count * count;
  }
  Series factors = squares / sums - sums / sizes;
  factors[sizes < 2.0] = NAN;
  return mean_of_present(factors);
}

// Averages over the units that have a value.
void add_by_unit(const std::string& name, const Series& values, Analysis& out) {
  out.add("mean_" + name, mean_of_present(values));
  out.add(name, "unit", values);
}

}  // namespace

void spikes(const Recording& recording, const AnalysisOptions& options, Analysis& out) {
  const SpikeTrains trains(recording, options.alignment, out);
  const SpikeTrains::Counts counts = trains.count_samples(options.alignment.bin, 0);
  Series rates(trains.get_unit_count());
  Series cvs(rates.size());
  Series fano_factors(rates.size());
  for (i64 unit = 0; unit < trains.get_unit_count(); ++unit) {
    std::vector<double> intervals;
    for (i64 trial = 0; trial < trains.get_trial_count(); ++trial) {
      const std::span<const double> times = trains.get_spikes(unit, trial);
      rates[unit] +=
          double(times.size()) / (trains.window.length() * double(trains.get_trial_count()));
      for (size_t k = 1; k < times.size(); ++k) intervals.push_back(times[k] - times[k - 1]);
    }
    const auto [interval, standard_error, count] = estimate_mean(intervals);
    cvs[unit] = standard_error * std::sqrt(double(count - 1)) / interval;
    fano_factors[unit] =
        compute_fano_factor({counts.values.row(unit).data(), counts.classes.size()}, counts.classes,
                            trains.class_names.size());
  }
  add_by_unit("rate", rates, out);
  add_by_unit("isi_cv", cvs, out);
  add_by_unit("fano", fano_factors, out);
}

void psth(const Recording& recording, const AnalysisOptions& options, Analysis& out) {
  const SpikeTrains trains(recording, options.alignment, out);
  const double width = options.alignment.bin.value_or(kDefaultPsthBin);
  const i64 bin_count = trains.count_bins(width, 1);
  const i64 unit_count = trains.get_unit_count();
  const i64 class_count = std::ssize(trains.class_names);
  require_memory(3.0 * double(class_count * bin_count) * double(unit_count) * sizeof(double),
                 {recording.file, "--bin", ""});
  Array rates{{"class", "bin", "unit"},
              {class_count, bin_count, unit_count},
              std::vector<double>(class_count * bin_count * unit_count)};
  for (i64 trial = 0; trial < trains.get_trial_count(); ++trial) {
    const int class_index = trains.classes[trial];
    const double weight = 1 / (width * double(std::ranges::count(trains.classes, class_index)));
    for (i64 unit = 0; unit < unit_count; ++unit)
      trains.add_counts(unit, trial, width, bin_count, weight,
                        &rates.values[class_index * bin_count * unit_count + unit], unit_count);
  }
  Series starts(bin_count);
  for (i64 bin = 0; bin < bin_count; ++bin) starts[bin] = trains.window.start + double(bin) * width;
  const Eigen::VectorXd population = matrix_of(rates).rowwise().mean();
  out.add("time", "bin", starts);
  out.add("population",
          {{"class", "bin"}, {class_count, bin_count}, {population.begin(), population.end()}});
  out.add("psth", rates);
}

void count_correlation(const Recording& recording, const AnalysisOptions& options, Analysis& out) {
  const SpikeTrains trains(recording, options.alignment, out);
  const auto unit_count = double(trains.get_unit_count());
  if (options.pairs) require_memory(100 * unit_count * unit_count, {recording.file, "--pairs", ""});
  add_mean_correlation("correlation",
                       compute_residuals(trains.count_samples(options.alignment.bin, 2)),
                       options.pairs, out);
}

// Welch's method, with Hann windows that overlap by half.
void spectrum(const Recording& recording, const AnalysisOptions& options, Analysis& out) {
  const SpikeTrains trains(recording, options.alignment, out);
  const double width = options.alignment.bin.value_or(kDefaultSpectrumBin);
  const i64 bin_count = trains.count_bins(width, 2);
  if (!(options.segment >= 2 * width))
    SourceLocation{recording.file, "--segment", ""}.fail(
        fmt::format("a segment of {:g} s has fewer than two bins of {:g} s", options.segment,
                    width),
        "Give a longer segment, or a shorter --bin.");
  require_memory(8.0 * double(bin_count) * sizeof(double), {recording.file, "--bin", ""});
  const auto length = i64(std::min(std::round(options.segment / width), double(bin_count)));
  Series taper(length);
  for (i64 k = 0; k < length; ++k)
    taper[k] = std::pow(std::sin(std::numbers::pi * double(k) / double(length)), 2);

  Eigen::FFT<double> transform;
  std::vector<std::complex<double>> coefficients(length);
  Series power(length / 2 + 1);
  double segment_count = 0;
  for (i64 trial = 0; trial < trains.get_trial_count(); ++trial) {
    Series rates(bin_count);
    for (i64 unit = 0; unit < trains.get_unit_count(); ++unit)
      trains.add_counts(unit, trial, width, bin_count,
                        1 / (width * double(trains.get_unit_count())), &rates[0], 1);
    for (i64 first = 0; first + length <= bin_count; first += length - length / 2) {
      Series segment = rates[std::slice(first, length, 1)];
      segment -= mean(segment);
      segment *= taper;
      transform.fwd(coefficients.data(), &segment[0], length);
      // Each frequency between 0 and Nyquist's also stands for its negative.
      for (i64 k = 0; k < std::ssize(power); ++k)
        power[k] += std::norm(coefficients[k]) * (k == 0 || 2 * k == length ? 1 : 2);
      ++segment_count;
    }
  }
  power *= width / (segment_count * (taper * taper).sum());
  Series frequencies(power.size());
  for (size_t k = 0; k < power.size(); ++k) frequencies[k] = double(k) / (double(length) * width);
  const auto* peak = std::max_element(std::begin(power) + 1, std::end(power));
  out.add("peak_frequency", *peak > 0 ? frequencies[peak - std::begin(power)] : NAN);
  out.add("frequency", "frequency", frequencies);
  out.add("power", "frequency", power);
}

void factors(const Recording& recording, const AnalysisOptions& options, Analysis& out) {
  const SpikeTrains trains(recording, options.alignment, out);
  const RowMatrix residuals =
      compute_residuals(trains.count_samples(options.alignment.bin, 2 * kFactorFolds));
  Indices varying;
  for (i64 unit = 0; unit < residuals.rows(); ++unit) {
    if (residuals.row(unit).squaredNorm() > 1e-12) varying.push_back(unit);
  }
  const RowMatrix samples = residuals(varying, Eigen::indexing::all);
  const i64 max_count = std::min<i64>({kMaxFactors, samples.rows() - 1, samples.cols() / 2});
  if (max_count < std::max<i64>(options.factors, 1) || options.factors < 0)
    SourceLocation{recording.file, "--factors", ""}.fail(
        fmt::format("{} units whose counts vary, and {} samples, allow at most {} factors",
                    samples.rows(), samples.cols(), std::max<i64>(max_count, 0)),
        "Ask for fewer factors, or give more data.");
  require_memory(16.0 * double(samples.size()) * sizeof(double), {recording.file, "--bin", ""});
  const i64 count = options.factors > 0 ? options.factors : choose_factor_count(samples, max_count);
  const FactorModel model = fit_factors(samples, count);

  Series shared(NAN, residuals.rows());
  Series private_variances = shared;
  RowMatrix loadings = RowMatrix::Constant(residuals.rows(), count, NAN);
  for (const auto [row, unit] : std::views::enumerate(varying)) {
    const double variance = model.loadings.row(row).squaredNorm();
    private_variances[unit] = model.private_variances[row];
    shared[unit] = variance / (variance + private_variances[unit]);
    loadings.row(unit) = model.loadings.row(row);
  }
  Series eigenvalues(count);
  for (i64 k = 0; k < count; ++k) eigenvalues[k] = model.loadings.col(k).squaredNorm();
  i64 dimensionality = 0;
  for (double sum = 0;
       dimensionality < count && sum < kExplainedSharedVariance * eigenvalues.sum();)
    sum += eigenvalues[dimensionality++];
  out.add("factors", double(count));
  out.add("shared_variance", mean_of_present(shared));
  out.add("dimensionality", double(dimensionality));
  out.add("log_likelihood", model.log_likelihood);
  out.add("eigenvalues", "component", eigenvalues);
  out.add("shared_variance_by_unit", "unit", shared);
  out.add("private_variance", "unit", private_variances);
  out.add("loadings", array_of(loadings, "unit", "component"));
}

}  // namespace hebbly::catalogue
