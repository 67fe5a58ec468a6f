// Splits a delimited text file into lines and cells, and parses numbers and time units.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/error.hpp"

namespace hebbly::text {

using Cells = std::vector<std::string>;

constexpr size_t kMaxTitleLines = 20;  // above a heading

struct Line {
  size_t number;
  std::string_view text;

  [[nodiscard]] SourceLocation origin(const std::filesystem::path& file) const;
};

struct Lines : std::vector<Line> {
  std::shared_ptr<const void> bytes;  // owns the text that the lines view
  const char* end_of_file = nullptr;
};

// Without blank lines and comments.
Lines read_lines(const std::filesystem::path& path);
char separator_of(std::string_view text);
// For a heading whose names may contain spaces: its first semicolon, tab or bar, or else a comma.
char get_heading_separator(std::string_view heading);
// Trimmed, and without the empty ones at the end.
Cells split(std::string_view text, char separator);
// The same cell as `split` gives, with no copy. It is empty if the line is shorter.
std::string_view get_cell(std::string_view text, char separator, size_t column);
// A comma marks decimals, unless it is the separator.
std::optional<double> to_number(std::string cell, char separator);
bool marks_missing_value(const std::string& cell);
bool could_have_thousands_mark(const std::string& cell);

// The seconds in one unit of a column of times, which a heading such as "Time (ms)" gives.
std::optional<double> time_unit(const std::string& heading, const std::string& names);
// As time_unit for a heading with any name. Returns nothing unless the heading states a unit.
std::optional<double> find_stated_time_unit(const std::string& heading);

}  // namespace hebbly::text
