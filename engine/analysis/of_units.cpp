// Measures that take one unit at a time.
#include <fmt/format.h>

#include "engine/analysis/catalogue.hpp"
#include "engine/analysis/matrix.hpp"
#include "engine/error.hpp"
#include "hebbly/statistics.hpp"

namespace hebbly::catalogue {
namespace {

std::valarray<bool> is_of_class(const Aligned& trials, i64 class_index) {
  return std::valarray<int>(trials.classes.data(), trials.classes.size()) == int(class_index);
}

// Class, unit. `of` gets a unit's response in each trial, and which of those are of the class.
Array by_class_and_unit(
    const Aligned& trials, const Array& responses,
    const std::function<double(const Series&, const std::valarray<bool>&)>& of) {
  RowMatrix values(std::ssize(trials.class_names), responses.shape.back());
  for (i64 class_index = 0; class_index < values.rows(); ++class_index) {
    const std::valarray<bool> is_in_class = is_of_class(trials, class_index);
#pragma omp parallel for
    for (i64 unit = 0; unit < values.cols(); ++unit)
      values(class_index, unit) = of(series_of(matrix_of(responses).col(unit)), is_in_class);
  }
  return array_of(values, "class", "unit");
}

}  // namespace

void average(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  const auto [means, errors] = trials.averages();
  const RowMatrix population =
      matrix_of(means).rowwise().mean().reshaped<Eigen::RowMajor>(means.shape[0], means.shape[1]);
  out.add("response", "class", series_of(population.rowwise().mean()));
  out.add("time", "bin", bin_starts(trials));
  out.add("population", array_of(population, "class", "bin"));
  out.add("average", means);
  out.add("standard_error", errors);
}

void responsive(const Aligned& trials, const AnalysisOptions& options, Analysis& out) {
  if (trials.recording->signal == Signal::fluorescence)
    SourceLocation{trials.recording->file, "", ""}.fail("the signal is raw fluorescence",
                                                        "Read it with --dff trial.");
  const Array responses = trials.means();
  const Array p = by_class_and_unit(
      trials, responses, [](const Series& values, const std::valarray<bool>& is_in_class) {
        return signed_rank_test(values[is_in_class]);
      });
  const Array sizes = class_means(responses, trials.classes);
  const RowMatrix passes =
      (matrix_of(p).array() < options.alpha && matrix_of(sizes).array() > options.least_response)
          .cast<double>();
  out.add("responsive", passes.colwise().maxCoeff().mean());
  out.add("responsive_by_class", "class", series_of(passes.rowwise().mean()));
  out.add("is_responsive", array_of(passes, "class", "unit"));
  out.add("response", sizes);
  out.add("p", p);
}

void selectivity(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  trials.require(2, 1);
  const Array areas = by_class_and_unit(
      trials, trials.means(), [](const Series& values, const std::valarray<bool>& is_in_class) {
        return auroc(values[is_in_class], values[!is_in_class]);
      });
  const Series unit_selectivities =
      series_of(2 * matrix_of(areas).colwise().maxCoeff().array() - 1);
  out.add("selectivity", mean(unit_selectivities));
  out.add("selectivity_by_unit", "unit", unit_selectivities);
  out.add("auroc", areas);
}

void sparseness(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  const RowMatrix rates = matrix_of(trials.means()).cwiseMax(0);
  Series by_trial(rates.rows());
  Series by_unit(rates.cols());
  for (i64 trial = 0; trial < rates.rows(); ++trial)
    by_trial[trial] = hebbly::sparseness(series_of(rates.row(trial)));
  for (i64 unit = 0; unit < rates.cols(); ++unit)
    by_unit[unit] = hebbly::sparseness(series_of(rates.col(unit)));
  out.add("population_sparseness", mean_of_present(by_trial));
  out.add("lifetime_sparseness", mean_of_present(by_unit));
  out.add("lifetime_sparseness_by_unit", "unit", by_unit);
}

void difference(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  trials.require(2, 1);
  if (trials.class_names.size() > 2)
    SourceLocation{trials.recording->file, "--label", ""}.fail(
        fmt::format("the trials have more than two classes: they have {}",
                    trials.class_names.size()),
        "Choose two with --where.");
  const Series responses = series_of(matrix_of(trials.means()).rowwise().mean());
  const Series first = responses[is_of_class(trials, 0)];
  const Series second = responses[is_of_class(trials, 1)];
  out.add("difference", mean(second) - mean(first));
  out.add("p", permutation_test(first, second, 100'000));
}

}  // namespace hebbly::catalogue
