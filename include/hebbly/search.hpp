// Searches for the parameter values that minimise a record. docs/search.md describes the method.
#pragma once

#include "run.hpp"

namespace hebbly {

struct SearchOptions {
  // A scalar record. A candidate's value is the mean over the record's samples and the agents.
  std::string record;
  bool maximizes = false;
  std::vector<FreeParameter> free;
  std::vector<Setting> settings;
  std::string preset;
  // A condition that stops an agent, whose candidate then ranks below all that ran to the end.
  std::string stop_when;
  i64 population = 0;   // candidates in each generation; 0 for max(16, 4 * free.size())
  i64 generations = 0;  // 0 for 15 * (free.size() + 1)
  // A file to which each generation is appended; empty for none. `run.resume` continues from it,
  // and `run.force` replaces it.
  std::filesystem::path log;
  // `run.agents` is the agent count of each candidate. If `run.progress` returns false, the search
  // returns the generations that are complete.
  RunOptions run;
};

struct SearchResult {
  std::vector<double> best;        // in SI units, in the order of SearchOptions::free
  std::vector<Setting> settings;   // the same, as text in the units of the bounds
  double value = 0;                // of the record, at `best`
  std::vector<std::string> units;  // the SI unit of each free parameter
  Array candidates;                // generation, candidate, parameter
  Array values;                    // generation, candidate; NaN if an agent stopped or failed
  bool is_interrupted = false;
  i64 resumed_generations = 0;  // that were read from the log
  // Of the generations that ran: the time that the device took to build and simulate the agents,
  // and the whole time without compilation.
  double simulation_seconds = 0, total_seconds = 0;
  std::vector<std::string> warnings;
};

HEBBLY_API SearchResult search(const Source& model, const SearchOptions& options);

}  // namespace hebbly
