// Beumer, chapters 3 to 7: which of the thesis's analyses tell simulated learners apart.
#include <fmt/format.h>

#include "hebbly/population.hpp"
#include "models/studies.hpp"

namespace hebbly {
namespace {

constexpr std::array kLearners{"backpropagation", "target learning", "Hebbian change",
                               "no learning"};
enum Learner { kBackpropagation, kTarget, kHebbian, kNone };

struct Session {
  Events evoked, replayed;
};

// The stimulus-driven units alone.
Session session_of(const Experiment& experiment, i64 row) {
  const Array activity = experiment.of_agent("activity", row);
  const auto events_in = [&](i64 bin, const std::string& label) {
    const Series kinds = series_of(experiment.of_agent("activity/" + label, row));
    const Indices trials = where(kinds >= 0.0);
    Events events{select_rows(window_means(activity, bin, bin + 1), trials)};
    for (const i64 trial : trials) {
      events.kinds.push_back(int(kinds[trial]));
      events.times.push_back(double(2 * trial + bin));
    }
    return events;
  };
  Session session{events_in(0, "shown"), events_in(1, "replayed")};
  const Indices driven = most_responsive(session.evoked, kDrivenShare);
  for (Events* events : {&session.evoked, &session.replayed})
    events->patterns = select_units(events->patterns, driven);
  return session;
}

// By measure, and then by learner.
using ByLearner = std::map<std::string, std::array<Series, kLearners.size()>>;

ByLearner compare_learners(Study& study, const Experiment& experiment) {
  ByLearner table;
  for (size_t learner = 0; learner < kLearners.size(); ++learner) {
    for (i64 agent = 0; agent < experiment.agents(); ++agent) {
      const Session session = session_of(experiment, i64(learner) * experiment.agents() + agent);
      for (const auto& [name, value] :
           analyse_reactivations(session.evoked, session.replayed, study.is_quick() ? 1 : 5)) {
        Series& values = table[name][learner];
        if (agent == 0) values.resize(experiment.agents());
        values[agent] = value;
      }
      if (agent > 0) continue;
      const Events all = all_events(session.evoked, session.replayed);
      const Array map = tsne(all.patterns);
      Series kinds(all.kinds.size());
      std::ranges::copy(all.kinds, std::begin(kinds));
      study.save(fmt::format("tsne-{}", learner), {{"kind", kinds},
                                                   {"x", series_of(select_units(map, {0}))},
                                                   {"y", series_of(select_units(map, {1}))}});
    }
  }
  for (const auto& [name, by_learner] : table) {
    for (size_t learner = 0; learner < kLearners.size(); ++learner)
      study.figure(fmt::format("{}: {}", name, kLearners.at(learner)), by_learner[learner]);
  }
  return table;
}

Series sign_accuracy(const Experiment& experiment, i64 condition, Feature feature) {
  return experiment.each(condition, [&](i64 row) {
    const Session session = session_of(experiment, row);
    return predict_sign_of_change(session.evoked, session.replayed, feature);
  });
}

}  // namespace

void reactivation(Study& study) {
  const i64 agents = study.is_quick() ? 3 : 8;
  const Setting trials{"trials", study.is_quick() ? "100" : "150"};
  const Experiment run =
      study.run("learners", agents, {trials}, {{"learner", {"0", "1", "2", "3"}}});
  ByLearner table = compare_learners(study, run);
  const auto less = [&](const std::string& name, Learner one, Learner other) -> Series {
    return table.at(name)[one] - table.at(name)[other];
  };
  for (const Learner learner : {kBackpropagation, kTarget}) {
    study.claim_above(
        fmt::format("The readout learns by {}: its gain over no learning", kLearners.at(learner)),
        run.at("separation", learner) - run.at("separation", kNone), 0.2);
  }
  study.claim_below(
      "Cosines tell target learning from backpropagation: a response is less like its reactivation",
      less("cosine of a response and its reactivation", kTarget, kBackpropagation));
  study.claim_below(
      "Ranks tell coordinated learning from Hebbian change: backpropagation's rank correlation is "
      "lower",
      less("rank correlation of early and late", kBackpropagation, kHebbian));
  study.caveat("Ranks hardly tell target learning from backpropagation: the difference",
               less("rank correlation of early and late", kTarget, kBackpropagation));
  study.caveat(
      "At this noise, S and R predict worse under target learning than with no learning: the "
      "difference",
      less(sign_from(Feature::s_and_r), kTarget, kNone));
  study.caveat("t-SNE sets reactivations apart with no learning at all, by their lower noise",
               table.at("t-SNE neighbours of the same kind")[kNone]);
  study.caveat("No learner reproduces the thesis's 0.78 across categories: target learning",
               table.at(sign_from(Feature::s_and_r, ", across categories"))[kTarget]);
  study.caveat("Unlike the thesis's, these reactivations give away their type: target learning",
               table.at("decoding of a reactivation's type")[kTarget]);

  // Two differences that share one noisy term have the same sign with a chance of 1/2 + asin(r) /
  // pi.
  const Experiment control =
      study.run("no-learning", agents, {trials, {"learner", "3"}, {"replay_noise", "0"}});
  study.claim_below(
      "Noise alone gives the thesis's 0.66 for S and S: the distance from 2/3 is under 0.01",
      std::abs(sign_accuracy(control, 0, Feature::s_and_s) - 2.0 / 3), 0.01);
  study.claim_below(
      "Noise alone gives its 0.75 for S and R, if reactivations have none: the distance is under "
      "0.01",
      std::abs(sign_accuracy(control, 0, Feature::s_and_r) - 0.75), 0.01);
  const Experiment clean =
      study.run("low-noise", agents, {trials, {"noise", "0.003"}}, {{"learner", {"0", "1"}}});
  study.claim_above(
      "With a hundredth of the noise, S and R do predict better under target learning than under "
      "backpropagation",
      sign_accuracy(clean, kTarget, Feature::s_and_r) -
          sign_accuracy(clean, kBackpropagation, Feature::s_and_r));
}

}  // namespace hebbly
