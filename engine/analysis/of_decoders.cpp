// Measures that are tested on trials which they were not fitted to.
#include <fmt/format.h>

#include <set>

#include "engine/analysis/catalogue.hpp"
#include "engine/analysis/matrix.hpp"
#include "engine/error.hpp"
#include "engine/io/text_file.hpp"
#include "hebbly/population.hpp"
#include "kernels/common/math.hpp"

namespace hebbly::catalogue {
namespace {

constexpr i64 kMaxResamples = 100'000;
constexpr size_t kMaxCovariates = 200;

struct Covariate {
  std::string name;
  Series values;
};

// Numbers are centred and scaled. Text gives an indicator for each value but the first.
std::vector<Covariate> covariates_of(const Aligned& trials, const std::string& column) {
  const Levels levels = trials.levels(column, "--covariates");
  if (levels.names.size() < 2)
    SourceLocation{trials.recording->file, "--covariates", column}.fail(
        fmt::format("the covariate {} is the same in every trial", column), "Leave it out.");
  const auto by_trial = [&](const std::function<double(int)>& of_level) {
    Series values(levels.of_trial.size());
    std::ranges::transform(levels.of_trial, std::begin(values), of_level);
    return values;
  };
  if (!levels.numbers.empty()) {
    const Series values = by_trial([&](int level) { return levels.numbers[level]; });
    return {{column, (values - mean(values)) / std::sqrt(variance(values))}};
  }
  std::vector<Covariate> indicators;
  for (int level_index = 1; level_index < std::ssize(levels.names); ++level_index)
    indicators.push_back({column + "=" + levels.names[level_index],
                          by_trial([&](int level) { return double(level == level_index); })});
  return indicators;
}

// A constant, and then each term, which may be a product such as "angle*day".
std::vector<Covariate> design_of(const Aligned& trials, const std::vector<std::string>& terms) {
  std::vector<Covariate> design{{"constant", Series(1, trials.size())}};
  for (const std::string& term : terms) {
    std::vector<Covariate> products{{"", design.front().values}};
    for (const std::string& column : text::split(term, '*')) {
      std::vector<Covariate> longer;
      for (const Covariate& factor : covariates_of(trials, column)) {
        for (const auto& [name, values] : products)
          longer.push_back(
              {name + (name.empty() ? "" : "*") + factor.name, values * factor.values});
        if (design.size() + longer.size() > kMaxCovariates)
          SourceLocation{trials.recording->file, "--covariates", term}.fail(
              fmt::format("the term {} takes the design over the limit of {} covariates", term,
                          kMaxCovariates),
              "Name fewer.");
      }
      products = longer;
    }
    design.insert(design.end(), products.begin(), products.end());
  }
  return design;
}

void require_bins(const Aligned& trials) {
  if (trials.bins.size() < 4)
    SourceLocation{trials.recording->file, "--window", ""}.fail(
        fmt::format("the window has fewer than 4 bins: it has {}", trials.bins.size()),
        "Give a longer window, or a shorter --bin.");
}

}  // namespace

void decode(const Aligned& trials, const AnalysisOptions& options, Analysis& out) {
  trials.require(2, 2);
  if (options.folds < 2 || options.resamples < 1 || options.resamples > kMaxResamples ||
      !(options.cost >= 1e-6 && options.cost <= 1e3)) {
    SourceLocation{trials.recording->file, "", ""}.fail(
        "the decoder's options are out of range",
        fmt::format("Give 2 --folds or more, 1 to {} --resamples, and a --cost from 1e-6 to 1000.",
                    kMaxResamples));
  }
  std::vector<Classes> foldings;
  foldings.reserve(options.resamples);
  for (i64 k = 0; k < options.resamples; ++k)
    foldings.push_back(stratified_folds(trials.classes,
                                        int(std::min<i64>(options.folds, trials.size())),
                                        combine(options.seed, k)));
  const auto predict = [&](const Window& part) {
    return Decoder(trials.means(part), options.classifier, options.cost)
        .predict(trials.classes, foldings);
  };
  const auto score = [&](const std::vector<Classes>& predicted, const auto& by) {
    Series scores(predicted.size());
    for (size_t k = 0; k < scores.size(); ++k) scores[k] = by(predicted[k], trials.classes);
    return scores;
  };
  const std::vector<Classes> predicted = predict(trials.window);
  RowMatrix confusion =
      RowMatrix::Zero(std::ssize(trials.class_names), std::ssize(trials.class_names));
  for (const Classes& prediction : predicted) {
    for (size_t trial = 0; trial < prediction.size(); ++trial)
      confusion(trials.classes[trial], prediction[trial]) += 1 / double(predicted.size());
  }
  out.add("accuracy", mean(score(predicted, accuracy)));
  if (options.resamples > 1)
    out.add("accuracy_sd", std::sqrt(variance(score(predicted, accuracy))));
  out.add("balanced_accuracy", mean(score(predicted, balanced_accuracy)));
  out.add("chance", confusion.rowwise().sum().maxCoeff() / double(trials.size()));
  out.add("confusion", array_of(confusion, "class", "class"));
  if (!options.alignment.bin) return;
  Series course(trials.bins.size());
  for (size_t bin = 0; bin < course.size(); ++bin)
    course[bin] = mean(score(predict(trials.bins[bin]), accuracy));
  out.add("time", "bin", bin_starts(trials));
  out.add("accuracy_over_time", "bin", course);
}

void time(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  trials.require(1, 2);
  require_bins(trials);
  const auto bins = double(trials.bins.size());
  const auto fetch = [&](const Indices& rows) { return trials.select(rows).binned(); };
  out.add("soft_accuracy", mean(decode_time(fetch, trials.classes, trials.averages().means)));
  out.add("chance", (3 * bins - 2) / (bins * bins));
}

void mbtdr(const Aligned& trials, const AnalysisOptions& options, Analysis& out) {
  trials.require(1, 5);
  require_bins(trials);
  const bool takes_label = options.covariates.empty() && !options.alignment.label.empty();
  const std::vector<Covariate> design =
      design_of(trials, takes_label ? std::vector{options.alignment.label} : options.covariates);
  RowMatrix values(trials.size(), std::ssize(design));
  for (size_t k = 0; k < design.size(); ++k) {
    values.col(i64(k)) = vector_of(design[k].values);
    out.axis_labels["covariate"].push_back(design[k].name);
  }
  const Array covariates = array_of(values, "trial", "covariate");
  const Classes folds = stratified_folds(trials.classes, 5, options.seed);
  const std::valarray<bool> is_held_out = std::valarray<int>(folds.data(), folds.size()) == 0;
  const auto part = [&](const Indices& rows) {
    return DesignedTrials{trials.select(rows).binned(), select_rows(covariates, rows)};
  };
  const Indices training = where(!is_held_out);
  const Mbtdr model = search_mbtdr(std::ssize(training), [&](Indices rows) {
    for (i64& row : rows) row = training[row];
    return part(rows);
  });
  const DesignedTrials held_out = part(where(is_held_out));

  Indices distinct;
  std::set<std::vector<double>> seen;
  for (i64 trial = 0; trial < values.rows(); ++trial) {
    if (seen.emplace(values.row(trial).begin(), values.row(trial).end()).second)
      distinct.push_back(trial);
  }
  const Array candidates = select_rows(covariates, distinct);
  const Array decoded =
      select_rows(candidates, decode_covariates(model, held_out.activity, candidates));
  Series ranks(design.size());
  Series decoding(design.size());
  for (i64 k = 0; k < std::ssize(design); ++k) {
    ranks[k] = double(std::ranges::count(model.owners, k));
    decoding[k] = hebbly::correlation(series_of(select_units(decoded, {k})),
                                      series_of(select_units(held_out.covariates, {k})));
  }
  const Explained explained = explained_variance(model, held_out);
  out.add("explained_variance", explained.pooled);
  out.add("soft_accuracy_of_time", mean(decode_time(model, held_out)));
  out.add("aic", model.aic);
  out.add("rank", "covariate", ranks);
  out.add("decoding_correlation", "covariate", decoding);
  out.add("explained_variance_by_unit", "unit", explained.by_unit);
  out.add("covariate_of_component",
          {{"component"}, {std::ssize(model.owners)}, {model.owners.begin(), model.owners.end()}});
  out.add("time_courses", model.courses);
  out.add("weights", model.weights);
}

}  // namespace hebbly::catalogue
