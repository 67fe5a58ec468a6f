// Reads a text or .npy table with two key columns, for edge lists and spike lists.
#pragma once

#include <array>

#include "engine/io/table.hpp"

namespace hebbly {

struct KeyColumn {
  const char* name;
  const char* pattern;  // a regular expression for the start of the column's heading
};

struct ListFile : ListTable {
  std::filesystem::path path;
  std::vector<i64> column_order;  // the two key columns, and then the others as in the file

  [[nodiscard]] double get_number(i64 row, i64 column) const {
    return values[row * columns + column];
  }
  // Whether most cells of the column that are not empty are text. Numbers with a stray word among
  // them are more likely damaged, so then this fails, and asks for `expected` in that cell.
  [[nodiscard]] bool is_text_column(i64 column, std::string_view expected) const;
  // Fails with the row's line, the column's name and the cell.
  [[noreturn]] void fail_on_cell(i64 row, i64 column, std::string_view remedy) const;
};

bool is_text_list(const std::filesystem::path& path);

// Without headings, the key columns are the first two. `names` replaces the headings, unless it is
// empty.
ListFile read_list_file(const std::filesystem::path& path, std::optional<bool> header,
                        const std::array<KeyColumn, 2>& keys,
                        const std::vector<std::string>& names = {});

// A text table whose heading is its first line of several cells, none of them a number.
ListFile read_headed_list(const std::filesystem::path& path);

}  // namespace hebbly
