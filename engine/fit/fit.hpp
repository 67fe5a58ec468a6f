// Fits a model's parameters, so that its population answers the trials as a recorded one does.
#pragma once

#include "engine/analysis/analyse.hpp"
#include "engine/model/source.hpp"
#include "engine/run/run.hpp"

namespace hebbly {

struct FreeParameter {
  std::string name;
  std::string low, high;  // each a number with its unit
};

struct FitOptions {
  std::vector<FreeParameter> free;
  std::vector<Setting> settings;
  std::string record;  // if the model has several of populations
  AnalysisOptions analysis;
  RunOptions run;  // its agents are those of each candidate
  i64 population = 8;
  i64 generations = 0;  // 0 for 15 for each free parameter, and 15 more
};

// A loss is the squared difference from the data's Profile, as a share of that profile's own
// square.
struct Fitted {
  std::vector<Setting> values;
  std::string model;  // JSON, with those values and the recording's trials
  double training_loss;
  // On the third of the trials that the fit did not see. The control is fitted to shuffled labels.
  double held_out_loss, unfitted_loss, shuffled_loss;
  i64 training_trials, held_out_trials;
  std::vector<std::string> warnings;
  std::vector<double> numbers{};  // the values, in SI units
};

Fitted fit(const Source& model, const Recording& data, const FitOptions& options);

}  // namespace hebbly
