// Analyses of activity with the axes trial, time and unit, whether simulated or recorded.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "statistics.hpp"

namespace hebbly {

using Indices = std::vector<i64>;
using Classes = std::vector<int>;  // numbered from 0

// The indices at which `is_chosen` is true.
HEBBLY_API Indices where(const std::valarray<bool>& is_chosen);

// Rows are indices on the first axis, and units on the last.
HEBBLY_API Array select_rows(const Array& array, const Indices& rows);
HEBBLY_API Array select_units(const Array& array, const Indices& units);
// Each unit's mean over all axes but the last.
HEBBLY_API Series unit_means(const Array& array);

// The mean of the bins from `first` to `end` - 1, with the axes trial and unit.
HEBBLY_API Array window_means(const Array& trials, i64 first, i64 end);
// The mean of the rows of each class. The first axis of the result is the class.
HEBBLY_API Array class_means(const Array& array, const Classes& classes);

// The fraction of bins whose nearest template is that of the same or an adjacent bin (Price).
// `trial` and `templates` have the axes bin and unit.
HEBBLY_API double soft_accuracy(const Array& trial, const Array& templates);
// The soft_accuracy of each trial, with the mean of the other trials of its class as templates.
// Each unit is scaled by its noise.
HEBBLY_API Series decode_time(const Array& trials, const Classes& classes);
// As above, for trials that `fetch` returns in batches. `means` are their class_means.
HEBBLY_API Series decode_time(const std::function<Array(const Indices&)>& fetch,
                              const Classes& classes, const Array& means);

// Cross-validated linear classifiers.

// Both have an L2 penalty. The SVM's loss is the squared hinge. More than two classes are
// classified one-vs-rest.
enum class Classifier { logistic, svm };

// Each sample's fold. Every class is spread evenly over the folds, in a random order.
HEBBLY_API Classes stratified_folds(const Classes& classes, int folds, u64 seed);

class Decoder {
 public:
  // `samples` has the axes sample and unit. Each unit is standardised to a mean of 0 and a variance
  // of 1, without using the labels. `cost` weighs the loss against the penalty.
  HEBBLY_API explicit Decoder(const Array& samples, Classifier classifier = Classifier::logistic,
                              double cost = 1);

  // Each sample's class, as predicted by a classifier that was trained on the other folds.
  [[nodiscard]] HEBBLY_API Classes predict(const Classes& classes, const Classes& folds) const;
  // One such prediction for each assignment of folds in `foldings`.
  [[nodiscard]] HEBBLY_API std::vector<Classes> predict(const Classes& classes,
                                                        const std::vector<Classes>& foldings) const;

  struct Features;

 private:
  std::shared_ptr<const Features> features_;
  double cost_;
};

HEBBLY_API double accuracy(const Classes& predicted, const Classes& truth);
// The mean recall of the classes that occur in `truth`.
HEBBLY_API double balanced_accuracy(const Classes& predicted, const Classes& truth);

// Embeddings of samples in two dimensions.

constexpr i64 kMaxEmbedded = 3000;  // the maximum sample count that the measures pass to tsne

// Exact t-SNE (van der Maaten and Hinton 2008), from the first two principal components. The run
// time is quadratic in the sample count.
HEBBLY_API Array tsne(const Array& samples, double perplexity = 30);

// The fraction of the points whose nearest neighbour has the same class.
HEBBLY_API double neighbour_agreement(const Array& points, const Classes& classes);

// Model-based targeted dimensionality reduction (Aoi and Pillow 2018), as in Price's thesis. A
// unit's activity in a trial is its baseline plus, for each covariate, that covariate times a few
// time courses which all units share, each with the unit's own weight.

struct DesignedTrials {
  Array activity;    // trial, bin, unit; NaN throughout a trial in which a unit was not recorded
  Array covariates;  // trial, covariate
};

struct Mbtdr {
  Indices owners;             // each component's covariate
  Array courses;              // component, bin
  Array weights;              // component, unit: the posterior means
  Series baselines, noises;   // by unit; a noise is a variance
  double log_likelihood = 0;  // with the weights, whose prior is standard normal, integrated out
  double aic = 0;

  [[nodiscard]] HEBBLY_API Array predict(const Series& covariates) const;  // bin, unit
};

// Maximises the marginal likelihood. `ranks` has the component count of each covariate.
HEBBLY_API Mbtdr fit_mbtdr(const DesignedTrials& data, const Indices& ranks);
// Chooses the ranks greedily: increments the rank that lowers the AIC most, until none lowers it.
// `fetch` returns the trials in batches.
HEBBLY_API Mbtdr search_mbtdr(i64 trials,
                              const std::function<DesignedTrials(const Indices&)>& fetch);

// The fraction of variance that a model explains, over all units and for each.
struct Explained {
  double pooled;
  Series by_unit;
};
HEBBLY_API Explained explained_variance(const Mbtdr& model, const DesignedTrials& data);
// For each trial, the fraction of bins whose maximum-likelihood time, given the trial's covariates,
// is correct to within one bin.
HEBBLY_API Series decode_time(const Mbtdr& model, const DesignedTrials& data);
// For each trial, the likeliest row of `candidates`, which are sets of covariates.
HEBBLY_API Indices decode_covariates(const Mbtdr& model, const Array& activity,
                                     const Array& candidates);

// Beumer's analyses of evoked responses and their reactivations.

// Activity patterns, sorted by time. An event's kind is its stimulus class.
struct Events {
  Array patterns;  // event, unit
  Classes kinds;
  std::vector<double> times;
};

constexpr double kDrivenShare = 0.2;  // the thesis keeps 1,361 units of 6,878

// The indices of the fraction `share` of units with the highest mean response over all events.
HEBBLY_API Indices most_responsive(const Events& events, double share);

// The rank correlation between the first five responses and the last five, averaged over the kinds.
// It uses the fraction `share` of units with the highest early responses.
HEBBLY_API double rank_stability(const Events& responses, double share);

// Which of the other events is paired with a response: the first one that precedes the next
// response of the same kind. With `any`, kinds are ignored among the responses too.
enum class Pairing { same_kind, other_kind, any };

// The mean cosine between responses and their paired events.
HEBBLY_API double paired_similarity(const Events& responses, const Events& others, Pairing pairing);

// The predictors of predict_sign_of_change. S is a response and R its paired event. `s_and_r` is
// their difference, and `s_and_s` and `r_and_r` are differences between successive events.
enum class Feature { s, s_and_s, s_and_r, r_and_r, r };
inline constexpr std::array kFeatureNames{"S", "S and S", "S and R", "R and R", "R"};

// The balanced accuracy with which a logistic regression, pooled over units, predicts whether a
// unit's next response is larger. `lag` selects the change that many responses later. There are
// five folds of events, and the result is NaN with fewer events than that.
HEBBLY_API double predict_sign_of_change(const Events& responses, const Events& others,
                                         Feature feature, Pairing pairing = Pairing::same_kind,
                                         i64 lag = 0);

// The cross-validated balanced accuracy of predicting an event's kind from its pattern.
HEBBLY_API double decode_kind(const Events& events);

// Concatenates `evoked` and `more`, whose kinds are renumbered to follow those of `evoked`.
HEBBLY_API Events all_events(const Events& evoked, const Events& more);

// Runs the analyses of this section, with lags up to `max_lag`, and returns their results by name.
HEBBLY_API std::map<std::string, double> analyse_reactivations(const Events& evoked,
                                                               const Events& replayed, i64 max_lag);
// The name of a result of predict_sign_of_change in that map. `form` is a suffix.
HEBBLY_API std::string sign_from(Feature feature, const std::string& form = "");

}  // namespace hebbly
