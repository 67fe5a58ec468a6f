#include "engine/io/edge_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/io/hdf5_reader.hpp"
#include "engine/io/identifier_codes.hpp"
#include "engine/memory.hpp"
#include "engine/parallel.hpp"

namespace hebbly {
namespace {

constexpr double kMaxExactInteger = 0x1p53;
constexpr i64 kMinParallelRows = 1 << 14;

// The attributes of a population's edge groups become columns, in order of their names.
ListFile read_sonata_edges(const h5::Reader& file, const std::string& series) {
  const SourceLocation origin{file.origin.file, "series", ""};
  const std::string root =
      "edges/" + choose(file.members("edges"), series, origin, "SONATA edge population") + "/";
  std::vector<std::pair<std::string, std::vector<double>>> columns;
  for (const auto& [name, dataset] :
       {std::pair{"source", "source_node_id"}, {"target", "target_node_id"}})
    columns.emplace_back(name, file.numbers(root + dataset));
  const size_t row_count = columns[0].second.size();
  const auto read_column = [&](const std::string& name) {
    std::vector<double> values = file.numbers(root + name);
    if (values.size() != row_count)
      SourceLocation{origin.file, root + name, ""}.fail(
          fmt::format("the dataset has {} entries, and there are {} edges", values.size(),
                      row_count),
          "Export the file again.");
    return values;
  };
  columns[1].second = read_column("target_node_id");
  const bool has_groups = file.has(root + "edge_group_id");
  const auto group_ids = has_groups ? read_column("edge_group_id") : std::vector<double>(row_count);
  const auto indices = has_groups ? read_column("edge_group_index") : std::vector<double>();
  std::map<std::string, std::vector<double>> attributes;
  for (const std::string& group : file.members(root)) {
    const auto group_id = text::to_number(group, ',');
    for (const std::string& name : group_id ? file.members(root + group) : text::Cells()) {
      const std::string path = fmt::format("{}{}/{}", root, group, name);
      if (!file.has_numbers(path) || file.shape(path).size() != 1) continue;
      const std::vector<double> stored = file.numbers(path);
      std::vector<double>& values = attributes.try_emplace(name, row_count, NAN).first->second;
      for (size_t row = 0; row < row_count; ++row) {
        const double index = has_groups ? indices[row] : double(row);
        if (group_ids[row] == *group_id && index >= 0 && index < double(stored.size()))
          values[row] = stored[size_t(index)];
      }
    }
  }
  if (file.has(root + "edge_type_id")) attributes["edge_type_id"] = read_column("edge_type_id");
  columns.append_range(attributes | std::views::as_rvalue);

  ListFile list{
      {{i64(row_count), std::ssize(columns), large_zeros<double>(row_count * columns.size())}},
      origin.file,
      {}};
  for (const auto& [column, entry] : std::views::enumerate(columns)) {
    const auto& [name, values] = entry;
    list.names.push_back(name);
    list.column_order.push_back(column);
    for (size_t row = 0; row < row_count; ++row) {
      list.values[row * columns.size() + column] = std::isfinite(values[row]) ? values[row] : NAN;
      if (!std::isfinite(values[row]) && !list.invalid_cells.contains(column))
        list.invalid_cells[column] = {origin.file, fmt::format("edge {}", row), ""};
    }
  }
  return list;
}

// A float64 cannot hold a 64-bit identifier, so a large one is parsed from its text.
i64 get_integer_identifier(const ListFile& file, i64 row, i64 column) {
  const double number = file.get_number(row, column);
  if (!(number >= 0) || number != std::floor(number))
    file.fail_on_cell(row, column, "Identify each unit by a whole number from 0 on, or by a name.");
  if (number < kMaxExactInteger) return i64(number);
  const std::string_view cell = file.get_text ? file.get_text(row, column) : "";
  i64 identifier = 0;
  if (std::from_chars(cell.begin(), cell.end(), identifier) !=
      std::from_chars_result{cell.end(), {}})
    file.fail_on_cell(row, column,
                      "Save the list as CSV with every digit, and identifiers below 2^63.");
  return identifier;
}

}  // namespace

IdentifierColumn read_identifier_column(const ListFile& file, i64 column) {
  IdentifierColumn encoded;
  auto& [identifiers, codes] = encoded;
  if (!file.is_text_column(column, "a unit's number")) {
    std::tie(identifiers, codes) = encode_identifiers<i64, u32>(
        file.rows, [&](i64 row) { return get_integer_identifier(file, row, column); });
    return encoded;
  }
  std::tie(identifiers, codes) = encode_identifiers<std::string, u32>(file.rows, [&](i64 row) {
    const std::string_view name = file.get_text(row, column);
    if (name.empty() || name == "NA" || name == "nan" || name == "NaN")
      file.fail_on_cell(row, column, "Name the unit, or delete the row.");
    return name;
  });
  return encoded;
}

EdgeList read_edge_list(const std::filesystem::path& path, std::optional<bool> header,
                        const std::string& series, const std::vector<std::string>& names) {
  EdgeList edges;
  ListFile& file = edges.file;
  if (is_text_list(path) || get_lower_case_extension(path) == ".npy") {
    file = read_list_file(path, header,
                          {{{"source", "source|src|pre|from$|i$|bodyid_pre$"},
                            {"target", "target|tgt|dst|dest|post|to$|j$|bodyid_post$"}}},
                          names);
  } else if (const auto hdf5 = h5::Reader::open(path)) {
    file = h5::report_damage(hdf5->origin, [&] { return read_sonata_edges(*hdf5, series); });
  } else {
    SourceLocation{path, "", ""}.fail("the file's format cannot be read as an edge list",
                                      "Save it as .csv, .tsv, .txt, .npy or SONATA's HDF5.");
  }
  in_parallel(2, file.rows > kMinParallelRows, [&](i64 end) {
    edges.ends[end] = read_identifier_column(file, file.column_order[end]);
  });
  return edges;
}

Table arrange_edges(const EdgeList& edges, const std::array<std::vector<u32>, 2>& units,
                    bool excludes_diagonal) {
  const ListFile& file = edges.file;
  const auto& [sources, targets] = edges.ends;
  const auto get_source = [&](i64 row) { return units[0][sources.codes[row]]; };
  const auto get_target = [&](i64 row) { return units[1][targets.codes[row]]; };
  const auto is_kept = [&](i64 row) {
    return !excludes_diagonal || get_source(row) != get_target(row);
  };
  // A counting sort by source. A key is a target and its row.
  const size_t source_count = units[0].empty() ? 0 : std::ranges::max(units[0]) + 1;
  std::vector<i64> starts(source_count + 1);
  for (i64 row = 0; row < file.rows; ++row) starts[get_source(row) + 1] += i64(is_kept(row));
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Buffer<u64> keys(starts.back());
  std::vector<i64> positions = starts;
  for (i64 row = 0; row < file.rows; ++row) {
    if (is_kept(row)) keys[positions[get_source(row)]++] = u64{get_target(row)} << 32 | u64(row);
  }

  Table table{starts.back(), file.columns, large_zeros<double>(starts.back() * file.columns)};
  std::vector<std::vector<u32>> label_codes(file.columns);
  for (i64 column = 2; column < file.columns && file.get_text; ++column) {
    const i64 original = file.column_order[column];
    const auto is_text = [&](i64 row) { return std::isnan(file.get_number(row, original)); };
    if (!std::ranges::all_of(std::views::iota(i64{0}, file.rows), is_text)) continue;
    std::tie(table.labels[column], label_codes[column]) = encode_identifiers<std::string, u32>(
        file.rows, [&](i64 row) { return file.get_text(row, original); });
  }
#pragma omp parallel for schedule(dynamic, 256) if (file.rows > kMinParallelRows)
  for (size_t source = 0; source < source_count; ++source) {
    std::sort(keys.begin() + starts[source], keys.begin() + starts[source + 1]);
    for (i64 index = starts[source]; index < starts[source + 1]; ++index) {
      double* const values = &table.values[index * table.columns];
      values[0] = double(source);
      values[1] = double(keys[index] >> 32);
      for (i64 column = 2; column < table.columns; ++column) {
        const auto row = u32(keys[index]);
        const double value = label_codes[column].empty()
                                 ? file.get_number(row, file.column_order[column])
                                 : label_codes[column][row];
        values[column] = std::isnan(value) ? 0 : value;
      }
    }
  }
  for (const auto [column, original] : std::views::enumerate(file.column_order)) {
    if (!file.names.empty()) table.names.push_back(file.names[original]);
    if (column >= 2 && file.invalid_cells.contains(original))
      table.invalid_cells[column] = file.invalid_cells.at(original);
  }
  return table;
}

}  // namespace hebbly
