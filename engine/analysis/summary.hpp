// A result's scalar records as means and standard errors over agents.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/io/result.hpp"

namespace hebbly {

struct Estimate {
  double mean;
  double standard_error;  // NaN with fewer than two values
  i64 count = 0;          // of the values that are not missing
};

// Leaves out NaN, which stands for a value that is missing.
Estimate estimate_mean(std::span<const double> values);

// Records with the same sample times share a table.
struct SummaryTable {
  struct Column {
    std::string record, unit;
    std::vector<Estimate> estimates;  // by row
  };
  std::string condition;  // the swept values, if any
  std::string axis;       // a phase whose repeats tell the samples apart, or "time (s)"
  std::vector<double> positions;
  i64 samples = 0;  // in the record, of which the rows are an even choice
  std::vector<Column> columns;
};

// Each condition's swept values, as text.
std::vector<std::string> name_conditions(const Result& result, i64 agents_each);

std::vector<SummaryTable> summarise(const Result& result, i64 most_rows = 20);

}  // namespace hebbly
