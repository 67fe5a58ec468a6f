#include "models/studies.hpp"

namespace hebbly {

const std::map<std::string, StudyEntry>& studies() {
  static const std::map<std::string, StudyEntry> all{
      {"credit-assignment",
       {credit_assignment, "backpropagation", "Beumer: eight ways to train a layered network"}},
      {"l5-conditioning",
       {l5_conditioning, "l5-conditioning",
        "Moberg et al.: what IT and ET cells give to learning"}},
      {"pattern-separation",
       {pattern_separation, "pattern-separation", "Wang et al.: which rule pulls two codes apart"}},
      {"reactivation",
       {reactivation, "reactivation",
        "Beumer: which analyses of reactivations tell learners apart"}},
      {"replay-priors",
       {replay_priors, "replay-priors", "Asabuki and Fukai: spontaneous activity replays a prior"}},
      {"sequence-learning",
       {sequence_learning, "sequence-learning",
        "Price: prediction errors in V1 after training on ABCD"}},
      {"unsupervised",
       {unsupervised, "sparse-coder",
        "Price: predictive coders, PCA, receptive fields, VAE and Barlow twins"}}};
  return all;
}

}  // namespace hebbly
