// Reads tables of numbers from the user's files.
#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "engine/error.hpp"
#include "engine/io/text_file.hpp"
#include "kernels/common/base.hpp"

namespace hebbly {

struct Table {
  i64 rows = 0;
  i64 columns = 0;
  std::vector<double> values;                        // row by row, all finite
  std::vector<std::string> names{};                  // of the columns, if the file has them
  std::vector<std::vector<std::string>> headings{};  // those, and any such rows above them
  std::vector<i64> axes{};  // as the file had them, if there were more than two
  // A row of nothing but separators among the data, which may stand for missing values.
  std::optional<SourceLocation> empty_row{};
  // Of a list: for each column that is not all numbers, its first other cell. Such cells are NaN.
  std::map<i64, SourceLocation> invalid_cells{};
  // Of arranged edges: for each column with no number, the texts that its values are indices of.
  std::map<i64, std::vector<std::string>> labels{};
  double unit = 1;  // the factor that converted the file's values to SI units
};

// A table whose rows are edges or spikes. Their order has no meaning, and cells may hold text.
struct ListTable : Table {
  // These are set for a text file only. Several threads may call them at once.
  std::function<std::string_view(i64 row, i64 column)> get_text{};
  std::function<SourceLocation(i64 row)> locate_row{};
};

// Distinct numbers or names of units.
using UnitIdentifiers = std::variant<std::vector<i64>, std::vector<std::string>>;

using HeadingTest = std::function<bool(const text::Cells&)>;

constexpr i64 kAllRows = std::numeric_limits<i64>::max();

// Chooses the reader by the file's name. An error names `user`, where the file was asked for.
Table read_table(const std::filesystem::path& path, std::optional<bool> header,
                 const SourceLocation& user, i64 max_rows = kAllRows);

// As read_npy, for an array in memory.
Table make_table(Array array, const SourceLocation& user);

// Fails with the format's name if it is a known one that must be converted first.
void check_format_is_supported(const std::filesystem::path& path, const SourceLocation& user);
// Checks the format, and also fails unless `path` is a readable file.
void check_input_file(const std::filesystem::path& path, const SourceLocation& user);
std::string get_lower_case_extension(const std::filesystem::path& path);

// The format of MNIST, compressed with gzip or not.
Table read_idx(const std::filesystem::path& path, i64 max_rows);

// Grey levels from 0 to 255.
Table read_png(const std::filesystem::path& path);

// One axis gives one column. Axes after the second are flattened into the columns.
Table read_npy(const std::filesystem::path& path);

// `header` says whether the first row of numbers names the columns, if the user has specified that.
// Traces may have a first column with no name, and missing values, which become NaN.
Table read_csv(const std::filesystem::path& path, std::optional<bool> header,
               bool of_traces = false);

// The first line that `is_heading` accepts names the columns, whatever the rows below it hold.
ListTable read_csv_list(const std::filesystem::path& path, std::optional<bool> header,
                        const HeadingTest& is_heading);

[[noreturn]] void fail_on_empty_row(const SourceLocation& row);

}  // namespace hebbly
