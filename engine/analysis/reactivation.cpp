#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "hebbly/population.hpp"
#include "hebbly/statistics.hpp"

namespace hebbly {
namespace {

constexpr int kEventFolds = 5;
constexpr i64 kEndTrials = 5;

Indices of_kind(const Events& events, int kind, bool is_requested = true) {
  Indices chosen;
  for (i64 event = 0; event < std::ssize(events.kinds); ++event) {
    if ((events.kinds[event] == kind) == is_requested) chosen.push_back(event);
  }
  return chosen;
}

Indices highest(const Series& values, double share) {
  return where(ranks_of(values) > (1 - share) * double(values.size()));
}

// Response `index` of a series of one kind, and the other event that goes with it.
struct Pair {
  const Indices& series;
  i64 index;
  i64 other, other_before;  // which may be -1
};

void for_each_pair(const Events& responses, const Events& others, Pairing pairing,
                   const std::function<void(const Pair&)>& visit) {
  const bool is_any = pairing == Pairing::any;
  for (const int kind :
       is_any ? std::set{-1} : std::set(responses.kinds.begin(), responses.kinds.end())) {
    const Indices series = of_kind(responses, kind, !is_any);
    const Indices partners = of_kind(others, kind, pairing == Pairing::same_kind);
    const auto time_of = [&](i64 other) { return others.times[other]; };
    for (i64 index = 0; index < std::ssize(series); ++index) {
      const auto partner =
          std::ranges::upper_bound(partners, responses.times[series[index]], {}, time_of);
      const double end =
          index + 1 < std::ssize(series) ? responses.times[series[index + 1]] : HUGE_VAL;
      if (partner != partners.end() && time_of(*partner) < end)
        visit({series, index, *partner, partner == partners.begin() ? -1 : *(partner - 1)});
    }
  }
}

}  // namespace

Indices most_responsive(const Events& events, double share) {
  return highest(unit_means(events.patterns), share);
}

double rank_stability(const Events& responses, double share) {
  std::vector<double> correlations;
  for (const int kind : std::set(responses.kinds.begin(), responses.kinds.end())) {
    const Indices series = of_kind(responses, kind);
    if (std::ssize(series) < 2 * kEndTrials) return NAN;
    const Array early =
        select_rows(responses.patterns, {series.begin(), series.begin() + kEndTrials});
    const Array late = select_rows(responses.patterns, {series.end() - kEndTrials, series.end()});
    const Indices units = highest(unit_means(early), share);
    correlations.push_back(rank_correlation(unit_means(select_units(early, units)),
                                            unit_means(select_units(late, units))));
  }
  return mean({correlations.data(), correlations.size()});
}

double paired_similarity(const Events& responses, const Events& others, Pairing pairing) {
  std::vector<double> cosines;
  for_each_pair(responses, others, pairing, [&](const Pair& pair) {
    cosines.push_back(cosine_similarity(row_of(responses.patterns, pair.series[pair.index]),
                                        row_of(others.patterns, pair.other)));
  });
  return mean({cosines.data(), cosines.size()});
}

double predict_sign_of_change(const Events& responses, const Events& others, Feature feature,
                              Pairing pairing, i64 lag) {
  std::vector<double> values;
  Classes rises;
  Classes folds;
  int events = 0;
  for_each_pair(responses, others, pairing, [&](const Pair& pair) {
    // Every feature gets the same events.
    if (pair.index == 0 || pair.other_before < 0 || pair.index + lag + 1 >= std::ssize(pair.series))
      return;
    const auto s = [&](i64 later) {
      return row_of(responses.patterns, pair.series[pair.index + later]);
    };
    const Series r = row_of(others.patterns, pair.other);
    Series feature_values = feature <= Feature::s_and_r ? s(0) : r;
    if (feature == Feature::s_and_s) feature_values -= s(-1);
    if (feature == Feature::s_and_r) feature_values -= r;
    if (feature == Feature::r_and_r) feature_values -= row_of(others.patterns, pair.other_before);
    const Series change = s(lag + 1) - s(lag);
    for (size_t unit = 0; unit < feature_values.size(); ++unit) {
      if (change[unit] == 0) continue;
      values.push_back(feature_values[unit]);
      rises.push_back(int(change[unit] > 0));
      folds.push_back(events % kEventFolds);
    }
    ++events;
  });
  if (events < kEventFolds || rises.empty()) return NAN;
  const Decoder decoder({{"sample", "unit"}, {std::ssize(rises), 1}, std::move(values)});
  return balanced_accuracy(decoder.predict(rises, folds), rises);
}

double decode_kind(const Events& events) {
  if (events.kinds.size() < kEventFolds) return NAN;
  return balanced_accuracy(
      Decoder(events.patterns)
          .predict(events.kinds, stratified_folds(events.kinds, kEventFolds, 0)),
      events.kinds);
}

Events all_events(const Events& evoked, const Events& more) {
  Events all = evoked;
  all.patterns.shape[0] += more.patterns.shape[0];
  all.patterns.values.insert(all.patterns.values.end(), more.patterns.values.begin(),
                             more.patterns.values.end());
  for (const int kind : more.kinds) all.kinds.push_back(kind + std::ranges::max(evoked.kinds) + 1);
  return all;
}

std::string sign_from(Feature feature, const std::string& form) {
  return fmt::format("sign of change from {}{}", kFeatureNames.at(size_t(feature)), form);
}

std::map<std::string, double> analyse_reactivations(const Events& evoked, const Events& replayed,
                                                    i64 max_lag) {
  const Events all = all_events(evoked, replayed);
  std::map<std::string, double> results{
      {"rank correlation of early and late", rank_stability(evoked, 1)},
      {"rank correlation of the top fifth", rank_stability(evoked, 0.2)},
      {"cosine of a response and its reactivation",
       paired_similarity(evoked, replayed, Pairing::same_kind)},
      {"cosine of a response and the other reactivation",
       paired_similarity(evoked, replayed, Pairing::other_kind)},
      {"decoding of a reactivation's type", decode_kind(replayed)},
      {"t-SNE neighbours of the same kind",
       all.patterns.shape[0] > kMaxEmbedded || std::ranges::min(all.patterns.shape) < 4
           ? NAN
           : neighbour_agreement(tsne(all.patterns), all.kinds)}};
  using enum Feature;
  for (const Feature feature : {s, s_and_s, s_and_r, r_and_r, r}) {
    results[sign_from(feature)] = predict_sign_of_change(evoked, replayed, feature);
    results[sign_from(feature, ", with S and R exchanged")] =
        predict_sign_of_change(replayed, evoked, feature);
  }
  results[sign_from(s_and_r, ", across categories")] =
      predict_sign_of_change(evoked, replayed, s_and_r, Pairing::other_kind);
  results[sign_from(s_and_r, ", ignoring categories")] =
      predict_sign_of_change(evoked, replayed, s_and_r, Pairing::any);
  for (i64 lag = 1; lag <= max_lag; ++lag) {
    for (const Feature feature : {s_and_s, s_and_r})
      results[sign_from(feature, fmt::format(", at lag {}", lag))] =
          predict_sign_of_change(evoked, replayed, feature, Pairing::same_kind, lag);
  }
  return results;
}

}  // namespace hebbly
