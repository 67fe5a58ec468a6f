// Asabuki and Fukai: spontaneous activity replays the probabilities of past stimuli.
#include <fmt/format.h>

#include "models/replay-priors/assemblies.hpp"
#include "models/studies.hpp"

namespace hebbly {
namespace {

constexpr i64 kAgents = 8;

Series measure(const Experiment& experiment, i64 condition,
               const std::function<double(const Assemblies&)>& of) {
  return experiment.each(condition, [&](i64 row) { return of(Assemblies(experiment, row)); });
}

double activity(const Assemblies& assemblies) { return assemblies.activity_ratio(); }
double coherence(const Assemblies& assemblies) { return assemblies.coherence(); }
double spontaneous_share(const Assemblies& assemblies) {
  return 1 / (1 + 1 / assemblies.activity_ratio());
}
double cue_effect(const Assemblies& assemblies) {
  return assemblies.cued_share(1) - assemblies.cued_share(0);
}

void at_small_size(Study& study) {
  const i64 agents = study.is_quick() ? 4 : kAgents;
  const Sweep ratios{"rho", study.is_quick() ? std::vector<std::string>{"1"}
                                             : std::vector<std::string>{"1", "2", "4", "5"}};
  const Experiment prior = study.run("prior", agents, {}, {ratios});
  const Experiment idle = study.run("stability", agents, {{"idle_learning", "300 s"}});
  study.claim_above("Assemblies form: over 0.9 of neurons are tuned to one stimulus",
                    measure(prior, 0, &Assemblies::tuned), 0.9);
  study.claim_above(
      "They replay by themselves: correlation within assemblies, less that between, is over 0.2",
      measure(prior, 0, coherence), 0.2);
  study.claim_above(
      "A stimulus that was 3 times as probable is replayed more: the rise of its activity ratio",
      measure(idle, 0, activity) - measure(prior, 0, activity));
  study.caveat(
      "Exact proportion to probability is not established: the activity ratio at odds of 3",
      measure(idle, 0, activity));
  study.claim_above(
      "The prior outlasts 300 s of plasticity with no input: the activity ratio stays over 1",
      measure(idle, 0, [](const Assemblies& assemblies) { return assemblies.activity_ratio(1); }),
      1);
  study.caveat(
      "Assemblies weaken meanwhile: the change of correlation within them, less that between",
      measure(idle, 0, [](const Assemblies& assemblies) {
        return assemblies.coherence(1) - assemblies.coherence();
      }));

  const Experiment decision = study.run("decision", agents, {{"task", "1"}}, {{"rho", {"1", "4"}}});
  study.claim_above(
      "An 80:20 prior biases a decision: its share of choices at zero coherence, less that after "
      "50:50",
      measure(decision, 1, &Assemblies::undecided_choice) -
          measure(decision, 0, &Assemblies::undecided_choice));
  study.claim_above("It shows in spontaneous activity too: that assembly's share is over 0.7",
                    measure(decision, 1, spontaneous_share), 0.7);

  const Experiment cued = study.run("conditional", agents, {{"task", "2"}});
  study.claim_above(
      "A cue evokes its likelier partner, if the two halves do not inhibit each other: the "
      "difference of shares, ideally 1/3",
      measure(cued, 0, cue_effect));
  if (study.is_quick()) return;
  const Experiment plain =
      study.run("conditional-all-to-all", agents, {{"task", "2"}, {"halves", "0"}});
  study.caveat(
      "With all-to-all wiring, the plain reading of the paper, it does not: the same difference",
      measure(plain, 0, cue_effect));
}

// The authors' code has the faster rate, and their text in effect the slower.
void at_full_size(Study& study) {
  const std::vector<Setting> size{{"units", "500"}, {"group", "100"}};
  const auto full = [&](std::vector<Setting> settings) {
    settings.insert(settings.end(), size.begin(), size.end());
    return settings;
  };
  const Sweep rates{"eta", {"1e-4", "2e-5"}};
  const Experiment prior = study.run("full-prior", kAgents, size, {rates, {"rho", {"3", "5"}}});
  const Experiment decision =
      study.run("full-decision", kAgents, full({{"task", "1"}, {"rho", "4"}}), {rates});
  for (i64 rate = 0; rate < 2; ++rate) {
    const std::string at = fmt::format("Full size, eta = {}", rates.values[rate]);
    study.claim_above(at + ": over 0.9 of neurons are tuned",
                      measure(prior, 2 * rate, &Assemblies::tuned), 0.9);
    study.claim_above(at + ": the activity ratio at odds of 3 is over 1",
                      measure(prior, 2 * rate, activity), 1);
    study.caveat(at + ": the activity ratio at odds of 5", measure(prior, 2 * rate + 1, activity));
    study.caveat(at + ": the size ratio at odds of 5",
                 measure(prior, 2 * rate + 1, &Assemblies::size_ratio));
    study.claim_above(at + ": an 80:20 prior takes over half of the choices at zero coherence",
                      measure(decision, rate, &Assemblies::undecided_choice), 0.5);
    study.caveat(at + ": its spontaneous share, ideally 0.8",
                 measure(decision, rate, spontaneous_share));
  }
  const Experiment cued =
      study.run("full-conditional", kAgents, full({{"task", "2"}, {"eta", "1e-4"}}),
                {{"halves", {"1", "0"}}});
  study.caveat("Full size, in halves: the cue's difference of shares, ideally 1/3",
               measure(cued, 0, cue_effect));
  study.caveat("Full size, in halves: the share of neurons that are tuned",
               measure(cued, 0, &Assemblies::tuned));
  study.caveat("Full size, all-to-all: the cue's difference of shares",
               measure(cued, 1, cue_effect));
}

}  // namespace

void replay_priors(Study& study) {
  at_small_size(study);
  if (!study.is_quick()) at_full_size(study);
}

}  // namespace hebbly
