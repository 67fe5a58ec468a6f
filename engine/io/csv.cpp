#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>
#include <regex>
#include <span>
#include <utility>

#include "engine/io/table.hpp"
#include "engine/io/text_file.hpp"
#include "engine/machine.hpp"

namespace hebbly {
namespace {

using text::Cells;
using text::Line;
using text::marks_missing_value;
using text::split;
using text::to_number;

// pandas names unnamed columns 0, 1, 2 and so on.
bool counts_up(const Cells& cells) {
  for (size_t column = 0; column < cells.size(); ++column) {
    if (cells[column] != std::to_string(column)) return false;
  }
  return true;
}

bool is_unnamed(const std::string& heading) {
  static const std::regex pandas_name("unnamed: [0-9]+", std::regex::icase);
  return heading.empty() || (heading.size() < 20 && std::regex_match(heading, pandas_name));
}

enum class Content { matrix, traces, list };

class Reader {
 public:
  Reader(const std::filesystem::path& path, Content content)
      : path_(path), lines_(text::read_lines(path)), content_(content) {
    if (lines_.empty()) fail_empty();
    separator_ = text::separator_of(lines_.back().text);
    width_ = split(lines_.back().text, separator_).size();
    // A last column may have a name and no values.
    const auto cell_count = size_t(std::ranges::count(lines_.back().text, separator_)) + 1;
    for (const Line& line : lines_ | std::views::take(text::kMaxTitleLines)) {
      if (separator_ != ' ' && width_ < cell_count &&
          split(line.text, separator_).size() == cell_count)
        width_ = cell_count;
    }
    // A dropped frame may leave the last cells empty.
    for (size_t row = lines_.size() / 2;
         is_traces() && row < std::min(lines_.size(), lines_.size() / 2 + 100); ++row)
      width_ = std::max(width_, split(lines_[row].text, separator_).size());
  }

  Table read_matrix(std::optional<bool> header) {
    read(find_first_row(header), header);
    if (table_.empty_row && !is_traces()) fail_on_empty_row(*table_.empty_row);
    return std::move(table_);
  }

  ListTable read_list(std::optional<bool> header, const HeadingTest& is_heading) {
    const auto below_heading = find_list_heading(is_heading);
    if (!below_heading && width_ == 1 && split(lines_.back().text, ' ').size() > 1)
      width_ = split(lines_.back().text, separator_ = ' ').size();
    const bool has_names =
        !to_number(std::string(text::get_cell(lines_.back().text, separator_, 0)), separator_);
    const size_t first_row = below_heading                  ? *below_heading
                             : header == false && has_names ? 0
                                                            : find_first_row(header);
    read(first_row, header);
    const auto lines = std::make_shared<const text::Lines>(std::move(lines_));
    ListTable list{std::move(table_)};
    list.get_text = [=, separator = separator_, skipped = dropped_column_count_](i64 row,
                                                                                 i64 column) {
      return text::get_cell((*lines)[first_row + row].text, separator, column + skipped);
    };
    list.locate_row = [=, path = path_](i64 row) { return (*lines)[first_row + row].origin(path); };
    std::vector<char> is_invalid(list.columns);
    for (i64 row = 0; row < list.rows; ++row) {
      for (i64 column = 0; column < list.columns; ++column) {
        if (std::isnan(list.values[row * list.columns + column]) &&
            std::exchange(is_invalid[column], 1) == 0)
          list.invalid_cells.emplace(column, list.locate_row(row));
      }
    }
    return list;
  }

 private:
  [[nodiscard]] bool is_traces() const { return content_ == Content::traces; }
  [[nodiscard]] bool is_list() const { return content_ == Content::list; }
  [[nodiscard]] SourceLocation at(const Line& line) const { return line.origin(path_); }

  void read(size_t first_row, std::optional<bool> header) {
    read_rows(std::span(lines_).subspan(first_row));
    find_empty_row(table_.names.empty() ? first_row : first_row - 1);
    if (first_row > 0) complete_short_heading(lines_[first_row - 1], lines_[first_row]);
    if (!is_traces() && table_.columns > 1 && !table_.names.empty() && is_unnamed(table_.names[0]))
      drop_index_column(lines_[first_row - 1]);
    static const std::regex one_number(" *-?[0-9]+,[0-9]+ *");
    const auto could_be_one = [](const Line& line) {
      return line.text.size() < 40 &&
             std::regex_match(line.text.begin(), line.text.end(), one_number);
    };
    if (one_name_ && !header &&
        std::all_of(lines_.end() - table_.rows, lines_.end(), could_be_one)) {
      at(lines_.back())
          .fail("the table could be two columns, or one with decimal commas",
                "Save the numbers with a decimal point, or name both columns.");
    }
    if (doubtful_comma_ && !plain_comma_) {
      doubtful_comma_->fail("the comma could mark decimals or thousands",
                            "Save the numbers with a decimal point and no thousands mark.");
    }
    if (some_comma_ && some_point_) {
      some_comma_->fail("some numbers have a comma and others a point",
                        "Save the numbers with a decimal point and no thousands mark.");
    }
  }

  [[noreturn]] void fail_empty() const {
    SourceLocation{path_, "", ""}.fail("there is no row of numbers",
                                       "Save a table of numbers, with any text above it.");
  }

  // Returns the index of the line below the heading.
  std::optional<size_t> find_list_heading(const HeadingTest& is_heading) {
    if (const Cells cells = split(lines_[0].text, separator_);
        width_ == 1 && cells.size() == 1 && is_heading(cells)) {
      table_.names = cells;
      return 1;
    }
    for (size_t row = 0; row < std::min(lines_.size() - 1, text::kMaxTitleLines); ++row) {
      for (const char separator : {';', '\t', '|', ',', ' '}) {
        const Cells cells = split(lines_[row].text, separator);
        const size_t last_width = split(lines_.back().text, separator).size();
        if (!lines_.back().text.contains(separator) || cells.size() < 2 || !is_heading(cells))
          continue;
        if (separator == ' ' && last_width != cells.size()) continue;
        separator_ = separator;
        width_ = std::max(cells.size(), split(lines_[row + 1].text, separator).size());
        if (width_ > cells.size() + 1) width_ = cells.size();
        has_fixed_width_ = true;
        if (width_ == cells.size()) table_.names = cells;
        return row + 1;
      }
    }
    return std::nullopt;
  }

  // Passes over titles and column names. A line that is partly numbers could be damaged data.
  size_t find_first_row(std::optional<bool> header) {
    bool named = false;
    for (size_t row = 0; row < lines_.size(); ++row) {
      const Cells cells = split(lines_[row].text, separator_);
      const auto numbers = size_t(std::ranges::count_if(
          cells, [&](const std::string& cell) { return to_number(cell, separator_).has_value(); }));
      const bool full_width = cells.size() == width_;
      if (cells.empty() || (full_width && std::ranges::any_of(cells, marks_missing_value)))
        return row;
      const bool starts_with_text = !to_number(cells[0], separator_);
      // Between spaces, "Session 3" is a title, and "O.5 1.5" is a mistyped row.
      const bool is_title = separator_ == ' '
                                ? !full_width || numbers + 1 < width_ ||
                                      cells[0].find_first_of("0123456789") == std::string::npos
                                : !full_width;
      const bool numbers_columns =
          !named && full_width && starts_with_text &&
          (is_unnamed(cells[0]) ? counts_up({cells.begin() + 1, cells.end()}) : is_traces());
      if (numbers == 0 || numbers_columns || (is_title && starts_with_text)) {
        one_name_ = cells.size() == 1 && !named && !lines_[row].text.contains(',');
        named = named || full_width;
        if (full_width) table_.headings.push_back(table_.names = cells);
        continue;
      }
      if (!header && !named && counts_up(cells) && lines_.size() > row + 1 &&
          (width_ > 1 || has_only_floats_below(row))) {
        at(lines_[row])
            .fail("the line could be data, or column numbers",
                  is_traces() ? "Give the columns names, or remove the line."
                              : R"(Say which: {"file": ..., "header": true} or false.)");
      }
      return header.value_or(false) && !named ? row + 1 : row;
    }
    return lines_.size();
  }

  // pandas writes every float with a point, and the name of an unnamed column as 0.
  [[nodiscard]] bool has_only_floats_below(size_t row) const {
    return std::ranges::all_of(std::span(lines_).subspan(row + 1),
                               [](const Line& line) { return line.text.contains('.'); });
  }

  // Looks at the blank lines that read_lines left out. pandas writes a row of NaN as separators
  // alone, or as "" if there is one column. Spreadsheets leave the first kind below a table too.
  void find_empty_row(size_t first_line) {
    const std::string pattern =
        table_.columns == 1 ? "\"\"" : std::string(table_.columns - 1, separator_);
    for (size_t index = first_line; index < lines_.size() && separator_ != ' '; ++index) {
      const bool is_last = index + 1 == lines_.size();
      if (is_last ? table_.columns > 1 : lines_[index + 1].number == lines_[index].number + 1)
        continue;
      const std::string_view gap(lines_[index].text.end(),
                                 is_last ? lines_.end_of_file : lines_[index + 1].text.data());
      for (size_t line_number = lines_[index].number;
           const auto part : std::views::split(gap, '\n')) {
        const std::string_view line(part);
        if (line.substr(0, line.find('\r')) == pattern) {
          table_.empty_row = at({line_number, pattern});
          return;
        }
        ++line_number;
      }
    }
  }

  [[nodiscard]] bool has_row_numbers_from(double first) const {
    return std::ranges::all_of(std::views::iota(i64{0}, table_.rows), [&](i64 row) {
      return table_.values[row * table_.columns] == first + double(row);
    });
  }

  // R gives its row names no heading, and puts them in quotes.
  void complete_short_heading(const Line& heading, const Line& first_row) {
    Cells names = split(heading.text, separator_);
    if (!table_.names.empty() || std::ssize(names) + 1 != table_.columns) return;
    const bool has_quoted_index =
        first_row.text.starts_with("\"1\"") && !first_row.text.ends_with('"');
    if (!has_fixed_width_ && (!has_row_numbers_from(1) || (!has_quoted_index && names.size() == 1)))
      return;
    if (!has_quoted_index && !(has_fixed_width_ && has_row_numbers_from(1))) {
      at(heading).fail(
          fmt::format("the heading has {} names for {} columns, so the first column could be "
                      "row numbers or data",
                      names.size(), table_.columns),
          "Name every column, or save the table without row numbers.");
    }
    names.insert(names.begin(), "");
    table_.headings.push_back(table_.names = names);
  }

  // A list is not read by position, so its index may have any values.
  void drop_index_column(const Line& heading) {
    if (!is_list() && !has_row_numbers_from(0) && !has_row_numbers_from(1)) {
      at(heading).fail("the first column has no name, so it could be row numbers or data",
                       "Save the table without them (index=False in pandas), or name it.");
    }
    const auto values = table_.values.begin();
    for (i64 row = 0, width = table_.columns - 1; row < table_.rows; ++row)
      std::copy_n(values + row * table_.columns + 1, width, values + row * width);
    table_.values.resize(table_.rows * (table_.columns - 1));
    table_.names.erase(table_.names.begin());
    --table_.columns;
    ++dropped_column_count_;
  }

  void read_rows(std::span<const Line> rows) {
    if (rows.empty()) fail_empty();
    const i64 columns = table_.columns =
        i64(is_traces() || has_fixed_width_ ? width_ : split(rows[0].text, separator_).size());
    if (columns == 0) fail_empty();
    if (!table_.names.empty() && std::ssize(table_.names) != columns) {
      at(rows[0]).fail(fmt::format("the row has {} values, and the heading has {}", columns,
                                   table_.names.size()),
                       "Give every row the same number of values.");
    }
    // A line that is too short to be a row will be refused, so the later rows need no memory.
    const auto short_one = std::ranges::find_if(
        rows, [&](const Line& line) { return std::ssize(line.text) + 1 < columns; });
    table_.rows = std::min(std::ssize(rows), short_one - rows.begin() + 1);
    require_memory(double(table_.rows * columns) * sizeof(double), {path_, "", ""});
    table_.values = large_zeros<double>(table_.rows * columns);
    std::vector<char> is_plain(table_.rows);
#pragma omp parallel for schedule(dynamic, 64) if (table_.values.size() > 1 << 14)
    for (i64 row = 0; row < table_.rows; ++row)
      is_plain[row] = char(read_plain(rows[row].text, table_.values.data() + row * columns));
    for (i64 row = 0; row < table_.rows; ++row) {
      if (is_plain[row] == 0) read_any(rows[row], table_.values.data() + row * columns);
      some_point_ = some_point_ || rows[row].text.contains('.');
    }
  }

  // The usual row has nothing but numbers, with no quotes, and one separator between them.
  bool read_plain(std::string_view text, double* values) const {
    const char* next = text.data();
    const char* const end = next + text.size();
    for (i64 column = 0; column < table_.columns; ++column) {
      if (column > 0 && (next == end || *next != separator_)) return false;
      if (column > 0) ++next;
      while (next != end && *next == ' ') ++next;
      const auto [rest, error] = std::from_chars(next, end, values[column]);
      if (error == std::errc{} && is_allowed(values[column])) {
        next = rest;
      } else if (is_list() && next != end && std::isalpha(static_cast<unsigned char>(*next)) != 0) {
        values[column] = NAN;
        next = std::find_if(next, end, [&](char c) { return c == separator_ || c == '"'; });
      } else {
        return false;
      }
    }
    return next == end;
  }

  [[nodiscard]] bool is_allowed(double value) const {
    return std::isfinite(value) || (is_traces() && std::isnan(value));
  }

  void read_any(const Line& line, double* values) {
    Cells cells = split(line.text, separator_);
    if ((is_traces() || has_fixed_width_) && cells.size() < width_ &&
        size_t(std::ranges::count(line.text, separator_)) + 1 >= width_)
      cells.resize(width_);
    if (std::ssize(cells) != table_.columns) {
      at(line).fail(
          fmt::format("the row has {} values, and the first has {}", cells.size(), table_.columns),
          "Give every row the same number of values, and remove any text below the table.");
    }
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::string& cell = cells[column];
      // In a file with commas between cells, a comma within a cell was quoted.
      auto value = to_number(cell, ';');
      if (is_traces() && !value && (cell.empty() || marks_missing_value(cell))) value = NAN;
      if (is_list() && (!value || !is_allowed(*value))) {
        values[column] = NAN;
        continue;
      }
      if (!value || !is_allowed(*value)) {
        at(line).fail(fmt::format("column {} holds \"{}\"", column + 1, cell),
                      "Replace it with a plain number.");
      }
      if (cell.contains(',') && !(plain_comma_ && some_comma_)) {
        some_comma_ = at(line);
        const bool doubtful = text::could_have_thousands_mark(cell);
        plain_comma_ = plain_comma_ || !doubtful;
        if (doubtful) doubtful_comma_ = some_comma_;
      }
      values[column] = *value;
    }
  }

  std::filesystem::path path_;
  text::Lines lines_;
  Content content_;
  char separator_ = ',';
  size_t width_ = 0;
  bool has_fixed_width_ = false;  // by the heading of a list
  i64 dropped_column_count_ = 0;
  Table table_;
  std::optional<SourceLocation> some_comma_;
  std::optional<SourceLocation> doubtful_comma_;
  bool one_name_ = false;  // the last line above the data
  bool plain_comma_ = false;
  bool some_point_ = false;
};

}  // namespace

Table read_csv(const std::filesystem::path& path, std::optional<bool> header, bool of_traces) {
  return Reader(path, of_traces ? Content::traces : Content::matrix).read_matrix(header);
}

ListTable read_csv_list(const std::filesystem::path& path, std::optional<bool> header,
                        const HeadingTest& is_heading) {
  return Reader(path, Content::list).read_list(header, is_heading);
}

void fail_on_empty_row(const SourceLocation& row) {
  row.fail("the line could be a row of missing values, or only spacing",
           "Fill in the values, or delete the line.");
}

}  // namespace hebbly
