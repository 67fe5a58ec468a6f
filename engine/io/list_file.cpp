#include "engine/io/list_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <regex>

namespace hebbly {
namespace {

// The columns whose headings could mean `key`. Of several, those that mean a unit's identifier are
// preferred, so that "pre_root_id" is chosen over "pre_type".
std::vector<i64> find_key_columns(const text::Cells& names, const KeyColumn& key) {
  std::vector<i64> columns;
  for (const char* suffix : {"$", ".*index$", ".*(id|name)$", ""}) {
    const std::regex form(fmt::format("^({}){}", key.pattern, suffix), std::regex::icase);
    for (i64 column = 0; column < std::ssize(names); ++column) {
      if (names[column].size() < 100 && std::regex_search(names[column], form))
        columns.push_back(column);
    }
    if (!columns.empty()) break;
  }
  return columns;
}

}  // namespace

void ListFile::fail_on_cell(i64 row, i64 column, std::string_view remedy) const {
  const SourceLocation origin =
      locate_row ? locate_row(row) : SourceLocation{path, fmt::format("row {}", row + 1), ""};
  origin.fail(
      fmt::format(
          "column {} holds \"{}\"", names.empty() ? std::to_string(column + 1) : names[column],
          get_text ? std::string(get_text(row, column)) : fmt::to_string(get_number(row, column))),
      remedy);
}

bool ListFile::is_text_column(i64 column, std::string_view expected) const {
  if (!get_text || !invalid_cells.contains(column)) return false;
  const auto all_rows = std::views::iota(i64{0}, rows);
  const auto is_number = [&](i64 row) { return !std::isnan(get_number(row, column)); };
  const auto is_filled = [&](i64 row) { return !get_text(row, column).empty(); };
  const i64 number_count = std::ranges::count_if(all_rows, is_number);
  if (number_count > 0 && 2 * number_count >= std::ranges::count_if(all_rows, is_filled))
    fail_on_cell(*std::ranges::find_if_not(all_rows, is_number), column,
                 fmt::format("Replace it with {}.", expected));
  return true;
}

ListFile read_headed_list(const std::filesystem::path& path) {
  const auto is_heading = [](const text::Cells& cells) {
    return std::ranges::none_of(
        cells, [](const std::string& cell) { return text::to_number(cell, ';').has_value(); });
  };
  ListFile list{read_csv_list(path, std::nullopt, is_heading), path, {}};
  if (list.names.empty())
    SourceLocation{path, "", ""}.fail("the table has no heading",
                                      "Name its columns in the first line.");
  return list;
}

bool is_text_list(const std::filesystem::path& path) {
  return std::ranges::contains(std::array{".csv", ".tsv", ".txt", ".dat", ".gdf"},
                               get_lower_case_extension(path));
}

ListFile read_list_file(const std::filesystem::path& path, std::optional<bool> header,
                        const std::array<KeyColumn, 2>& keys,
                        const std::vector<std::string>& names) {
  const auto is_heading = [&](const text::Cells& cells) {
    return header != false && std::ranges::none_of(keys, [&](const KeyColumn& key) {
             return find_key_columns(cells, key).empty();
           });
  };
  ListFile list{
      is_text_list(path) ? read_csv_list(path, header, is_heading) : ListTable{read_npy(path)},
      path,
      {}};
  const SourceLocation origin{path, "", ""};
  if (list.columns < 2) {
    origin.fail("the file has one column",
                fmt::format("Give it the columns {} and {}.", keys[0].name, keys[1].name));
  }
  if (!names.empty() && std::ssize(names) != list.columns)
    origin.fail(
        fmt::format("the file has {} columns, and {} are named", list.columns, names.size()),
        R"(List a name for each under "columns".)");
  if (!names.empty()) list.names = names;
  list.column_order.resize(list.columns);
  std::ranges::iota(list.column_order, 0);
  if (list.names.empty()) return list;
  for (const KeyColumn& key : {keys[1], keys[0]}) {
    const std::vector<i64> columns = find_key_columns(list.names, key);
    if (columns.size() != 1) {
      origin.fail(
          fmt::format("the heading does not show which of the columns {} is the {}",
                      fmt::join(list.names, ", "), key.name),
          fmt::format(
              R"(Name two of them "{}" and "{}". If this line is data, add "header": false.)",
              keys[0].name, keys[1].name));
    }
    std::ranges::stable_partition(list.column_order,
                                  [&](i64 column) { return column == columns[0]; });
  }
  return list;
}

}  // namespace hebbly
