// Beumer's analyses of evoked responses and their reactivations.
#pragma once

#include <array>
#include <map>

#include "engine/analysis/trials.hpp"

namespace hebbly {

// In order of time.
struct Events {
  Array patterns;  // event, unit
  Classes kinds;
  std::vector<double> times;
};

constexpr double kDrivenShare = 0.2;  // the thesis keeps 1,361 units of 6,878

// The share of the units that respond most, over all events.
Indices most_responsive(const Events& events, double share);

// Between the first five responses and the last five, among the share of units that begin highest.
// It is the mean over the kinds.
double rank_stability(const Events& responses, double share);

// Which of the other events goes with a response: the first that comes before the next response of
// its kind. With `any`, kinds are ignored among the responses too.
enum class Pairing { same_kind, other_kind, any };

// The mean cosine between responses and the events that go with them.
double paired_similarity(const Events& responses, const Events& others, Pairing pairing);

// S is a response and R the event that goes with it. Two of a letter are a difference in time.
enum class Feature { s, s_and_s, s_and_r, r_and_r, r };
inline constexpr std::array kFeatureNames{"S", "S and S", "S and R", "R and R", "R"};

// The balanced accuracy with which a logistic regression, pooled over units, tells whether a unit's
// next response is larger. A lag asks about the change so many responses later. There are five
// folds of events, and the result is NaN with fewer events than that.
double predict_sign_of_change(const Events& responses, const Events& others, Feature feature,
                              Pairing pairing = Pairing::same_kind, i64 lag = 0);

// The cross-validated balanced accuracy of telling an event's kind from its pattern.
double decode_kind(const Events& events);

// The responses, and then the others as further kinds.
Events all_events(const Events& evoked, const Events& more);

// All of the above, by name.
std::map<std::string, double> analyse_reactivations(const Events& evoked, const Events& replayed,
                                                    i64 most_lag);
std::string sign_from(Feature feature, const std::string& form = "");

}  // namespace hebbly
