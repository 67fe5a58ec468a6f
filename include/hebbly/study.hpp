// Runs a built-in study: a paper's conditions, and a test of each of its claims.
#pragma once

#include <map>

#include "run.hpp"
#include "statistics.hpp"

namespace hebbly {

class Study;

struct StudyOptions {
  bool quick = false;         // run the reduced study of --quick
  i64 agents = 0;             // in each condition; 0 for the study's default
  std::filesystem::path out;  // a directory
  RunOptions run;             // its `agents` and `out` are ignored
  // Called before each of the study's runs executes.
  std::function<void(const std::string& name, const Forecast&)> starting{};
};

// A quantity that a study has measured, with its confidence interval.
struct Finding {
  std::string text;
  double value;  // the mean over agents
  Interval interval;
  bool holds = true;  // for a claim: the whole interval is on the claimed side of the bound
};

struct Findings {
  std::vector<Finding> claims;
  std::vector<Finding> caveats;  // results that fail, or hold only under a condition
  std::vector<Finding> figures;  // comparisons of conditions that test no claim
};

struct StudyEntry {
  void (*run)(Study&);
  std::string model;  // the name of the study's main model
  std::string about;
};
// The built-in studies, by name.
HEBBLY_API const std::map<std::string, StudyEntry>& studies();

inline std::filesystem::path get_default_directory(const std::string& study) {
  return study + "-results";
}

// Runs the study `name`, and writes its results and claims.csv to the directory `options.out`.
HEBBLY_API Findings reproduce(const std::string& name, StudyOptions options);

}  // namespace hebbly
