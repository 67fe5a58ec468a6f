// Compares a simulated population with a recorded one, and fits a model to the recording. Simulated
// units need not correspond to recorded units.
#pragma once

#include "analysis.hpp"
#include "run.hpp"

namespace hebbly {

// As read_recording, but converts raw fluorescence to dF/F with a running baseline.
HEBBLY_API Recording read_for_matching(const std::filesystem::path& path,
                                       const ReadOptions& reading);

// The statistics of the data and of each simulated condition, as `hebbly compare` prints them.
struct Comparison {
  struct OverAgents {
    double mean, sd;
  };
  struct Statistic {
    std::string name;
    double data;
    std::array<double, 2> halves;   // the statistic on each half of the data's trials
    std::vector<OverAgents> model;  // by condition
  };
  // A correlation between model and data. `ceiling` is the noise ceiling, the correlation that a
  // perfect model would reach: the square root of the split-half reliability, with the
  // Spearman-Brown correction.
  struct Match {
    std::string name;
    double ceiling;
    std::vector<OverAgents> model;
    // The curves of all classes, concatenated. `model_curves` are means over the agents of each
    // condition.
    Series data_curve;
    std::vector<Series> model_curves;
  };
  std::vector<std::string> conditions, classes;
  Series times;    // of the bins
  i64 agents = 0;  // in each condition
  std::vector<Statistic> statistics;
  std::vector<Match> matches;
  std::vector<std::string> warnings;
};

// Simulated and recorded classes are paired in order. If `model_label` is empty, it defaults to the
// result's label that has the name of the data's label, or else to the only label with as many
// classes.
HEBBLY_API Comparison compare(const std::filesystem::path& result, const Recording& data,
                              const AnalysisOptions& options, const std::string& record = "",
                              const std::string& model_label = "");
HEBBLY_API std::string to_json(const Comparison& comparison);

struct FitOptions {
  std::vector<FreeParameter> free;
  std::vector<Setting> settings;
  std::string record;  // the record to fit, if several records are of populations
  AnalysisOptions analysis;
  RunOptions run;       // `run.agents` is the agent count of each candidate
  i64 population = 8;   // candidates in each generation, raised to 5 if it is less
  i64 generations = 0;  // 0 for 15 * (free.size() + 1)
};

// The result of a fit. A loss is the squared difference between the model's response profile and
// the data's, divided by the square of the data's profile.
struct Fitted {
  std::vector<Setting> values;
  std::string model;  // JSON, with those values and the recording's trials
  double training_loss;
  // Losses on the held-out third of the trials: of the fitted model, of the model before fitting,
  // and of a control that is fitted to shuffled labels.
  double held_out_loss, unfitted_loss, shuffled_loss;
  i64 training_trials, held_out_trials;
  std::vector<std::string> warnings;
  std::vector<double> numbers{};  // the values, in SI units
};

// Fits the parameters `options.free` of `model` to `data`.
HEBBLY_API Fitted fit(const Source& model, const Recording& data, const FitOptions& options);

// Returns `model` with the size and trials of `recording`, as --like does. `label` names the column
// of classes. Replaces, where the model declares them, the parameters `units`, `frame_rate`,
// `frames` and `classes`, and the tables `trial_class` and `trial_frames`. A trial lasts until the
// next begins.
HEBBLY_API Source like(const Source& model, const Recording& recording, const std::string& label);

}  // namespace hebbly
