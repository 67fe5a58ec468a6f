// Sets a simulated population beside a recorded one. No unit of one need stand for a unit of the
// other.
#pragma once

#include "engine/analysis/analyse.hpp"
#include "engine/analysis/summary.hpp"

namespace hebbly {

// Over units, of each class's mean over trials, for each class and bin.
struct Profile {
  Series means, spreads;
  Series errors;  // the root mean square of the units' standard errors
};
Profile profile_of(const Aligned& trials);

// The window, baseline and bin that both sides get.
Alignment common_alignment(const Recording& data, double model_rate,
                           const AnalysisOptions& options);
// Raw fluorescence becomes dF/F by a running baseline.
Recording read_for_matching(const std::filesystem::path& path, const ReadOptions& reading);

struct Comparison {
  struct OverAgents {
    double mean, sd;
  };
  struct Statistic {
    std::string name;
    double data;
    std::array<double, 2> halves;   // of the data's trials
    std::vector<OverAgents> model;  // by condition
  };
  // A correlation between model and data. The ceiling is what the data's own noise leaves to a
  // perfect model: the root of the split-half reliability, after Spearman and Brown.
  struct Match {
    std::string name;
    double ceiling;
    std::vector<OverAgents> model;
    // One class after another. The model's are means over the agents of each condition.
    Series data_curve;
    std::vector<Series> model_curves;
  };
  std::vector<std::string> conditions, classes;
  Series times;    // of the bins
  i64 agents = 0;  // in each
  std::vector<Statistic> statistics;
  std::vector<Match> matches;
  std::vector<std::string> warnings;
};

// Classes go together by their order. Without `model_label`, the result's label is that of the same
// name, or else the only one with as many classes.
Comparison compare(const std::filesystem::path& result, const Recording& data,
                   const AnalysisOptions& options, const std::string& record = "",
                   const std::string& model_label = "");
std::string to_json(const Comparison& comparison);

}  // namespace hebbly
