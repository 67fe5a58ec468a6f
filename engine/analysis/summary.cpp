#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "hebbly/analysis.hpp"

namespace hebbly {
namespace {

// One record's chosen samples, for all agents.
struct Rows {
  std::string axis = "time (s)";
  std::vector<double> positions;
  std::vector<std::vector<double>> values;  // by row, then agent
  i64 samples = 0;
};

Rows read_rows(const Result& result, const std::string& record, const std::vector<i64>& shape,
               i64 max_rows) {
  const bool by_trial = shape.size() == 3;
  const i64 bins = shape.back();
  Rows rows;
  rows.samples = bins * (by_trial ? shape[1] : 1);
  const i64 count = std::min(rows.samples, max_rows);
  const std::string phase = by_trial ? "" : result.text("at", record);
  std::vector<double> repeats;
  for (i64 row = 0; row < count; ++row) {
    const i64 sample = count == 1 ? rows.samples - 1 : row * (rows.samples - 1) / (count - 1);
    std::vector<i64> start =
        by_trial ? std::vector{sample / bins, sample % bins} : std::vector{sample};
    std::vector<i64> size(start.size(), 1);
    const double time = result.read(record + "/time", start, size).values[0];
    if (std::isnan(time)) continue;  // padding, or the run stopped before it
    rows.positions.push_back(time);
    if (!phase.empty())
      repeats.push_back(result.read(fmt::format("{}/{}", record, phase), start, size).values[0]);
    start.insert(start.begin(), 0);
    size.insert(size.begin(), shape[0]);
    rows.values.push_back(result.read(record, start, size).values);
  }
  if (repeats.size() > 1 &&
      repeats.back() ==
          double(repeats.size() == size_t(count) ? rows.samples - 1 : i64(repeats.size()) - 1)) {
    rows.axis = phase;
    rows.positions = repeats;
  }
  return rows;
}

}  // namespace

std::vector<std::string> name_conditions(const Result& result, i64 agents_per_condition) {
  std::vector<std::string> names(result.describe("agents/number").shape[0] / agents_per_condition);
  std::istringstream swept(result.text("swept", "agents"));
  for (std::string name; swept >> name;) {
    const std::vector<double> values = result.read("agents/" + name).values;
    const std::string unit = result.text("units", "agents/" + name);
    for (size_t k = 0; k < names.size(); ++k) {
      names[k] += fmt::format("{}{} = {}{}", names[k].empty() ? "" : ", ", name,
                              values[k * agents_per_condition], unit == "1" ? "" : " " + unit);
    }
  }
  return names;
}

Estimate estimate_mean(std::span<const double> values) {
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    const double deviation = value - mean;
    mean += deviation / ++count;
    squares += deviation * (value - mean);
  }
  return {count > 0 ? mean : NAN, count > 1 ? std::sqrt(squares / (count - 1) / count) : NAN,
          i64(count)};
}

std::vector<SummaryTable> summarise(const Result& result, i64 max_rows) {
  const auto agents_per_condition = i64(result.number("agents"));
  const std::vector<std::string> conditions = name_conditions(result, agents_per_condition);
  std::vector<std::vector<SummaryTable>> by_condition(conditions.size());
  for (const std::string& record : result.records()) {
    if (!result.has(record + "/value")) continue;
    const Array array = result.describe(record);
    if (array.axes.back() != "time" && array.axes.back() != "bin") continue;
    const Rows rows = read_rows(result, record, array.shape, max_rows);
    if (rows.positions.empty()) continue;
    const std::string unit = result.text("units", record + "/value");
    for (size_t k = 0; k < conditions.size(); ++k) {
      std::vector<SummaryTable>& tables = by_condition[k];
      auto table = std::ranges::find_if(tables, [&](const SummaryTable& other) {
        return other.axis == rows.axis && other.positions == rows.positions;
      });
      if (table == tables.end())
        table = tables.insert(table, {conditions[k], rows.axis, rows.positions, rows.samples, {}});
      table->columns.push_back({record, unit, {}});
      for (const std::vector<double>& row : rows.values) {
        table->columns.back().estimates.push_back(
            estimate_mean(std::span(row).subspan(k * agents_per_condition, agents_per_condition)));
      }
    }
  }
  std::vector<SummaryTable> all;
  for (std::vector<SummaryTable>& tables : by_condition) all.append_range(tables);
  return all;
}

}  // namespace hebbly
