// Measures of patterns across units.
#include <fmt/format.h>

#include "engine/analysis/catalogue.hpp"
#include "engine/analysis/detection.hpp"
#include "engine/analysis/matrix.hpp"
#include "engine/machine.hpp"
#include "hebbly/population.hpp"

namespace hebbly::catalogue {
namespace {

constexpr i64 kLags = 5;

// Each row gets a mean of 0 and a length of 1, so that their products are correlations. A row that
// does not vary becomes NaN.
RowMatrix for_correlating(RowMatrix rows) {
  for (auto row : rows.rowwise()) {
    const double size = row.norm();
    row.array() -= row.mean();
    row /= row.norm() > 1e-12 * size ? row.norm() : NAN;
  }
  return rows;
}

Array correlations_of(const RowMatrix& rows, const std::string& axis) {
  return array_of(products_of_rows(for_correlating(rows)), axis, axis);
}

}  // namespace

// The sum over all pairs is the square of the rows' sum, so no matrix of pairs is needed.
void add_mean_correlation(const std::string& name, const RowMatrix& by_unit, bool with_pairs,
                          Analysis& out) {
  const RowMatrix scaled = for_correlating(by_unit);
  const auto count = double(scaled.col(0).array().isFinite().count());
  out.add(name,
          (scaled.array().isFinite().select(scaled, 0).colwise().sum().squaredNorm() - count) /
              (count * (count - 1)));
  if (with_pairs) out.add(name + "_by_pair", correlations_of(by_unit, "unit"));
}

void correlation(const Aligned& trials, const AnalysisOptions& options, Analysis& out) {
  const auto units = double(trials.recording->units());
  if (options.pairs) require_memory(100 * units * units, {trials.recording->file, "--pairs", ""});
  const Array responses = trials.means();
  const RowMatrix residuals =
      matrix_of(responses) -
      matrix_of(class_means(responses, trials.classes))(trials.classes, Eigen::indexing::all);
  add_mean_correlation("signal_correlation", matrix_of(trials.averages().means).transpose(),
                       options.pairs, out);
  add_mean_correlation("noise_correlation", residuals.transpose(), options.pairs, out);
}

void dimensionality(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  trials.require(1, 2);
  const Series variances = principal_components(trials.means(), 0).variances;
  const Series shares = variances / variances.sum();
  size_t needed = 0;
  for (double total = 0; total < 0.9 && needed < shares.size(); ++needed) total += shares[needed];
  out.add("dimensionality", 1 / (shares * shares).sum());
  out.add("components_for_90_percent", double(needed));
  out.add("variance_share", "component", shares);
}

void similarity(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  trials.require(2, 1);
  const Array pairs =
      correlations_of(matrix_of(class_means(trials.means(), trials.classes)), "class");
  const auto count = double(pairs.shape[0]);
  out.add("similarity", (matrix_of(pairs).sum() - count) / (count * (count - 1)));
  out.add("similarity_by_pair", pairs);
}

// A day's pattern is its mean response to each class, unit by unit.
void stability(const Aligned& trials, const AnalysisOptions& options, Analysis& out) {
  const Levels days = trials.levels(options.by.empty() ? "day" : options.by, "--by");
  if (days.names.size() < 2)
    SourceLocation{trials.recording->file, "--by", options.by}.fail("the trials are all of one day",
                                                                    "Name the column of days.");
  const Array responses = trials.means();
  RowMatrix patterns(std::ssize(days.names),
                     std::ssize(trials.class_names) * responses.shape.back());
  for (int day = 0; day < patterns.rows(); ++day) {
    const Indices rows =
        where(std::valarray<int>(days.of_trial.data(), days.of_trial.size()) == day);
    const Aligned selected_trials = trials.select(rows);
    selected_trials.require(1, 1);
    patterns.row(day) =
        vector_of(series_of(class_means(select_rows(responses, rows), selected_trials.classes)));
  }
  const Array pairs = correlations_of(patterns, "day");
  out.axis_labels["day"] = days.names;
  out.add("stability", matrix_of(pairs).diagonal(1).mean());
  out.add("stability_by_pair", pairs);
}

void tsne(const Aligned& trials, const AnalysisOptions& /*options*/, Analysis& out) {
  if (trials.size() < 10 || trials.size() > kMaxEmbedded || trials.recording->units() < 2) {
    SourceLocation{trials.recording->file, "", ""}.fail(
        fmt::format("t-SNE takes 10 to {} trials, of 2 units or more", kMaxEmbedded),
        "Choose the trials with --where.");
  }
  Array map = hebbly::tsne(trials.means());
  map.axes[0] = "trial";
  out.add("neighbours_of_the_same_class", neighbour_agreement(map, trials.classes));
  out.add("map", map);
  out.add("class_of_trial",
          {{"trial"}, {trials.size()}, {trials.classes.begin(), trials.classes.end()}});
}

void reactivations(const Aligned& trials, const AnalysisOptions& options, Analysis& out) {
  if (trials.recording->trial_baseline)
    SourceLocation{trials.recording->file, "--dff", ""}.fail(
        "frames between trials have no trial's baseline", "Use --dff running.");
  auto [replayed, threshold, seconds] = detect_reactivations(trials, options.margin, options.seed);
  out.add("reactivations", double(replayed.times.size()));
  out.add("reactivations_a_minute", 60 * double(replayed.times.size()) / seconds);
  out.add("threshold", threshold);
  out.add("event_time", {{"event"}, {std::ssize(replayed.times)}, replayed.times});
  out.add(
      "event_class",
      {{"event"}, {std::ssize(replayed.kinds)}, {replayed.kinds.begin(), replayed.kinds.end()}});
  Events evoked{trials.means(), trials.classes, trials.starts};
  const Indices driven = most_responsive(evoked, kDrivenShare);
  for (Events* events : {&evoked, &replayed})
    events->patterns = select_units(events->patterns, driven);
  for (const auto& [name, value] : analyse_reactivations(evoked, replayed, kLags))
    out.add(name, value);
}

}  // namespace hebbly::catalogue
