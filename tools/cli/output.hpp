// Formats the command's output: progress, tables and reports.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <string>

#include "hebbly/hebbly.hpp"

namespace hebbly::cli {

// Draws on standard error: in place on a terminal, and a line now and then in a log.
class ProgressBar {
 public:
  void show(double done);
  void finish();

  std::string status;  // shown after the bar

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
  int tenths_shown_ = 0;
  size_t open_line_length_ = 0;
};

using Cells = std::vector<std::vector<std::string>>;  // row by row
void print_cells(const Cells& rows);
void print_warnings(const std::vector<std::string>& warnings);
// Formats `value` to four digits, followed by a plus-minus sign and `deviation` unless that is NaN.
std::string rounded(double value, double deviation = NAN);

void print_heading(std::FILE* stream, const Model& model, const RunOptions& options,
                   const Forecast& forecast);
void print_forecast(const Forecast& forecast);
void print_problems(const Report& report, const RunOptions& options);
void print_summary(const Report& report, const RunOptions& options);

std::string dump(const nlohmann::ordered_json& object);
std::string forecast_json(const Forecast& forecast, const RunOptions& options);
std::string report_json(const Report& report, const RunOptions& options);

}  // namespace hebbly::cli
