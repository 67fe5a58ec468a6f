#include "engine/network_fit/cell_table.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "engine/io/table.hpp"

namespace hebbly::network_fit {
namespace {

constexpr size_t kMaxRegions = 100;

std::optional<size_t> find_column(const text::Cells& heading, const std::set<std::string>& names) {
  for (size_t column = 0; column < heading.size(); ++column) {
    if (names.contains(boost::to_lower_copy(heading[column]))) return column;
  }
  return std::nullopt;
}

float get_sign(const std::string& cell_type, const SourceLocation& origin) {
  static const std::map<std::string, float> signs{{"excitatory", 1},  {"exc", 1},  {"e", 1},
                                                  {"inhibitory", -1}, {"inh", -1}, {"i", -1},
                                                  {"unknown", 0},     {"", 0}};
  const auto entry = signs.find(boost::to_lower_copy(cell_type));
  if (entry == signs.end())
    origin.fail(fmt::format("unknown cell type \"{}\"", cell_type),
                "Write excitatory, inhibitory or unknown.");
  return entry->second;
}

// If the file has a column of identifiers, its rows may be in any order, and may include rejected
// cells. Otherwise row k is unit k.
std::vector<text::Line> select_rows(const std::filesystem::path& path,
                                    std::span<const text::Line> rows, char separator,
                                    std::optional<size_t> identifier_column,
                                    const Recording& recording) {
  if (!identifier_column) return {rows.begin(), rows.end()};
  std::map<double, text::Line> rows_by_identifier;
  for (const text::Line& row : rows) {
    const std::string cell(text::get_cell(row.text, separator, *identifier_column));
    const auto identifier = text::to_number(cell, separator);
    if (!identifier || !(*identifier == std::floor(*identifier)) ||
        !rows_by_identifier.emplace(*identifier, row).second)
      row.origin(path).fail(fmt::format("the unit \"{}\" is repeated, or is no integer", cell),
                            "Give each unit's identifier in the recording once.");
  }
  std::vector<text::Line> selected;
  for (const i64 roi : recording.rois) {
    if (!rows_by_identifier.contains(double(roi)))
      SourceLocation{path, "--cells", ""}.fail(
          fmt::format("no row has unit {} of {}", roi, recording.file),
          "Add it. Units that the recording does not name are numbered from 0.");
    selected.push_back(rows_by_identifier.at(double(roi)));
  }
  return selected;
}

CellTable read_cell_file(const std::filesystem::path& path, const Recording& recording) {
  const SourceLocation origin{path, "--cells", ""};
  check_input_file(path, origin);
  const text::Lines lines = text::read_lines(path);
  for (size_t index = 0; index < std::min(lines.size(), text::kMaxTitleLines); ++index) {
    const char separator = text::get_heading_separator(lines[index].text);
    const text::Cells heading = text::split(lines[index].text, separator);
    const auto type_column = find_column(heading, {"type", "cell_type", "cell type"});
    const auto region_column = find_column(heading, {"region", "area"});
    if (!type_column && !region_column) continue;
    CellTable table;
    for (const text::Line& row :
         select_rows(path, std::span(lines).subspan(index + 1), separator,
                     find_column(heading, {"unit", "roi", "id", "cell"}), recording)) {
      text::Cells cells = text::split(row.text, separator);
      if (cells.size() > heading.size())
        row.origin(path).fail(fmt::format("the row has {} values, and the heading has {}",
                                          cells.size(), heading.size()),
                              "Name every column, and quote a name that has a separator.");
      cells.resize(heading.size());
      if (type_column) table.signs.push_back(get_sign(cells[*type_column], row.origin(path)));
      if (region_column) table.regions.push_back(cells[*region_column]);
    }
    if (table.signs.empty() && table.regions.empty())
      origin.fail("the file has no row after its heading", "Add a row for each unit.");
    return table;
  }
  origin.fail("no column is named type or region",
              R"(Begin with a heading such as "type,region".)");
}

}  // namespace

CellTable read_cell_table(const Recording& recording, const NetworkFitOptions& options) {
  const bool has_file = !options.cells.empty();
  CellTable table = has_file ? read_cell_file(options.cells, recording) : CellTable{};
  const SourceLocation origin{has_file ? options.cells.string() : recording.file, "", ""};
  if ((!table.signs.empty() && !options.cell_types.empty()) ||
      (!table.regions.empty() && !options.regions.empty()))
    origin.fail("the file and the options both give cell types or regions", "Keep one of them.");
  for (const std::string& cell_type : options.cell_types)
    table.signs.push_back(get_sign(cell_type, {recording.file, "cell_types", ""}));
  if (!options.regions.empty()) table.regions = options.regions;
  for (const auto& [noun, count] :
       {std::pair{"cell types", table.signs.size()}, {"regions", table.regions.size()}}) {
    if (count != 0 && i64(count) != recording.units())
      origin.fail(fmt::format("{} {} are given for {} units", count, noun, recording.units()),
                  "Give one for each unit of the recording, in its order.");
  }
  if (const std::set<std::string> names(std::from_range, table.regions); names.size() > kMaxRegions)
    origin.fail(fmt::format("there are {} regions, and the limit is {}", names.size(), kMaxRegions),
                "Merge some of them.");
  return table;
}

}  // namespace hebbly::network_fit
