// The classes with which a study runs its conditions and reports its findings. Each study is a
// function, beside its model in models/.
#pragma once

#include "engine/model/read_model.hpp"
#include "hebbly/result.hpp"
#include "hebbly/study.hpp"

namespace hebbly {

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
  // One agent's values of `record`, without the agent axis.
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
  // As `run`, for any model. `precision` overrides the user's.
  Experiment run_model(const std::string& name, i64 agents, const CheckedModel& model,
                       std::optional<Precision> precision = {});
  // Writes NAME.csv, with a column for each entry.
  void save(const std::string& name,
            const std::vector<std::pair<std::string, Series>>& columns) const;

  // A claim holds if the whole confidence interval lies above the bound, or below it.
  void claim_above(const std::string& text, const Series& values, double bound = 0);
  void claim_below(const std::string& text, const Series& values, double bound = 0);
  void caveat(const std::string& text, const Series& values);
  void figure(const std::string& text, const Series& values);

  Findings findings;

 private:
  std::string model_;
  const StudyOptions& options_;
};

// Ignores any file of the same name in the working directory.
CheckedModel load_built_in(const std::string& name, const std::vector<Setting>& settings = {},
                           const std::vector<Sweep>& sweeps = {});

}  // namespace hebbly
