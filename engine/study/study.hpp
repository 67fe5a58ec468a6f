// A paper's conditions and claims. Each study is a function, beside its model in models/.
#pragma once

#include <map>

#include "engine/analysis/measures.hpp"
#include "engine/run/run.hpp"

namespace hebbly {

struct StudyOptions {
  bool quick = false;
  i64 agents = 0;             // in each condition; 0 for the study's own choice
  std::filesystem::path out;  // a directory
  RunOptions run;             // but for its `agents` and `out`
  std::function<void(const std::string& name, const Forecast&)> starting{};
};

struct Finding {
  std::string text;
  double value;  // the mean over agents
  Interval interval;
  bool holds = true;
};

struct Findings {
  std::vector<Finding> claims;
  std::vector<Finding> caveats;  // what does not hold, or holds only under a condition
  std::vector<Finding> figures;  // that compare conditions, and claim nothing
};

// The result of one run, in which conditions count through the grid of its sweeps.
class Experiment {
 public:
  Experiment(Result result, i64 agents, double seconds)
      : result_(std::move(result)), agents_(agents), seconds_(seconds) {}

  [[nodiscard]] i64 agents() const { return agents_; }       // in each condition
  [[nodiscard]] double seconds() const { return seconds_; }  // of simulating them all
  // A scalar record's value in each agent. A negative sample counts from the end.
  [[nodiscard]] Series at(const std::string& record, i64 condition = 0, i64 sample = -1) const;
  // `measure` gets each agent's row in the result.
  [[nodiscard]] Series each(i64 condition, const std::function<double(i64 row)>& measure) const;
  // Without the agent axis.
  [[nodiscard]] Array of_agent(const std::string& record, i64 row) const;

 private:
  Result result_;
  i64 agents_;
  double seconds_;
};

class Study {
 public:
  Study(std::string model, const StudyOptions& options)
      : model_(std::move(model)), options_(options) {}

  [[nodiscard]] bool is_quick() const { return options_.quick; }
  // Writes NAME.h5, and its scalar records as NAME.csv.
  Experiment run(const std::string& name, i64 agents, const std::vector<Setting>& settings,
                 const std::vector<Sweep>& sweeps = {});
  // The same for any model. `precision` overrides the user's.
  Experiment run_model(const std::string& name, i64 agents, const Model& model,
                       std::optional<Precision> precision = {});
  // Writes NAME.csv, with a column for each entry.
  void save(const std::string& name,
            const std::vector<std::pair<std::string, Series>>& columns) const;

  // It holds if the whole confidence interval lies above the bound, or below it.
  void claim_above(const std::string& text, const Series& values, double bound = 0);
  void claim_below(const std::string& text, const Series& values, double bound = 0);
  void caveat(const std::string& text, const Series& values);
  void figure(const std::string& text, const Series& values);

  Findings findings;

 private:
  std::string model_;
  const StudyOptions& options_;
};

// Whatever files lie in the working directory.
Model load_built_in(const std::string& name, const std::vector<Setting>& settings = {},
                    const std::vector<Sweep>& sweeps = {});

struct StudyEntry {
  void (*run)(Study&);
  std::string model;  // the main one
  std::string about;
};
const std::map<std::string, StudyEntry>& studies();

inline std::filesystem::path get_default_directory(const std::string& study) {
  return study + "-results";
}

// Also writes the findings, as claims.csv.
Findings reproduce(const std::string& name, StudyOptions options);

}  // namespace hebbly
