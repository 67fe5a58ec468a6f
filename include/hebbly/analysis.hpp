// The measures of `hebbly analyze`, by name, which work alike on a recording and on a result.
#pragma once

#include "population.hpp"
#include "recording.hpp"
#include "result.hpp"

namespace hebbly {

class Aligned;

// How a recording is cut into trials, and the trials are grouped into classes.
struct Alignment {
  std::string label;             // the trials' column that gives the classes; empty for one class
  std::optional<Window> window;  // by default as long as the median trial, or the shortest interval
  std::optional<Window> baseline;  // its mean is subtracted from each trial
  std::optional<double> bin;       // in seconds; by default a frame
};

// The values of a column as classes, in the order of their numbers, or else of their text.
struct Levels {
  std::vector<std::string> names;
  Classes of_trial;
  std::vector<double> numbers;  // of the classes, if all are numbers
};
HEBBLY_API Levels levels_of(const std::vector<std::string>& values);

// The command's options of the same names.
struct AnalysisOptions {
  Alignment alignment;
  // Subtract no baseline, even in a measure whose default is kUsualBaseline.
  bool has_no_baseline = false;
  std::string by;
  std::vector<std::string> covariates;
  Classifier classifier = Classifier::logistic;
  double cost = 1;
  int folds = 5;
  i64 resamples = 1;
  double alpha = 0.01;
  double least_response = 0.05;
  double margin = 0;
  bool pairs = false;
  u64 seed = 0;
  i64 factors = 0;     // 0 to choose their number by cross-validation
  double segment = 1;  // seconds
};

// The output of a measure: named arrays, and labels for their axes.
struct Analysis {
  // A scalar is an array with no axes.
  std::vector<std::pair<std::string, Array>> values;
  std::map<std::string, std::vector<std::string>> axis_labels;
  std::vector<std::string> warnings;

  void add(const std::string& name, double value) { values.push_back({name, {{}, {}, {value}}}); }
  HEBBLY_API void add(const std::string& name, const std::string& axis, const Series& series);
  void add(const std::string& name, const Array& array) { values.emplace_back(name, array); }
  [[nodiscard]] HEBBLY_API const Array& at(const std::string& name) const;
};

struct Measure {
  std::string about;
  void (*run)(const Aligned&, const AnalysisOptions&, Analysis&);
  bool needs_trials = true;
  // If set, it replaces `run`, and the recording must be read with ReadOptions::keeps_spikes.
  void (*run_on_spikes)(const Recording&, const AnalysisOptions&, Analysis&) = nullptr;
};
// The available measures, by name.
HEBBLY_API const std::map<std::string, Measure>& measures();

HEBBLY_API Analysis analyse(const std::string& measure, const Recording& recording,
                            const AnalysisOptions& options);

// Reads and analyses a file. Returns one Analysis for each agent of a result, computed in parallel,
// or only that of `reading.agent` if `is_one_agent`.
HEBBLY_API std::vector<Analysis> analyse_file(const std::string& measure,
                                              const std::filesystem::path& path,
                                              const ReadOptions& reading,
                                              const AnalysisOptions& options,
                                              bool is_one_agent = false);

// The default baseline: the second before a trial starts.
constexpr Window kUsualBaseline{-1, 0};

// A result's scalar records as means and standard errors over agents.

struct Estimate {
  double mean;
  double standard_error;  // NaN with fewer than two values
  i64 count = 0;          // of the values that are not missing
};

// Ignores NaN, which marks a missing value.
HEBBLY_API Estimate estimate_mean(std::span<const double> values);

// Records with the same sample times share a table.
struct SummaryTable {
  struct Column {
    std::string record, unit;
    std::vector<Estimate> estimates;  // by row
  };
  std::string condition;          // the swept values, if any
  std::string axis;               // a phase whose repeats index the samples, or "time (s)"
  std::vector<double> positions;  // of the rows on `axis`
  i64 samples = 0;                // in the record; the rows are an evenly spaced subset
  std::vector<Column> columns;
};

// Each condition's swept values, as text.
HEBBLY_API std::vector<std::string> name_conditions(const Result& result, i64 agents_per_condition);

// Returns the tables of every condition, each with at most `max_rows` rows.
HEBBLY_API std::vector<SummaryTable> summarise(const Result& result, i64 max_rows = 20);

}  // namespace hebbly
