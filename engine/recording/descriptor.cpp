#include "engine/recording/descriptor.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

namespace hebbly {

void RecordingDescriptor::add_neuropil(Grid grid, const ReadOptions& options,
                                       std::vector<double> default_gains) {
  if (options.neuropil) default_gains = {*options.neuropil};
  if (default_gains == std::vector{0.0}) return;
  recording.processing.push_back(default_gains.size() == 1
                                     ? fmt::format("less {} times the neuropil", default_gains[0])
                                     : "less each cell's own share of the neuropil");
  for (double& gain : default_gains) gain = -gain;
  terms.push_back({std::move(grid), std::move(default_gains)});
}

std::pair<i64, i64> rows_and_columns(std::vector<i64> shape, const SourceLocation& origin) {
  const std::vector<i64> whole = shape;
  if (shape.size() != 2) std::erase(shape, 1);
  if (shape.size() > 2 || std::ranges::contains(shape, 0)) {
    origin.fail(fmt::format("the array is {}", fmt::join(whole, " x ")),
                "Give traces with two axes: units and frames.");
  }
  shape.resize(2, 1);
  return {shape[0], shape[1]};
}

// A float32 gets the digits that it was written with, so 0.1 does not become 0.10000000149.
std::string label_of(double number) {
  if (number == std::floor(number) && std::abs(number) <= 0x1p53)
    return fmt::format("{:.0f}", number + 0.0);
  const std::string short_form = fmt::format("{}", float(number));
  return double(float(number)) == number && short_form.size() < 10 ? short_form
                                                                   : fmt::format("{:.15g}", number);
}

Grid grid_of(const Hdf5& file, const std::string& path, bool has_units_in_rows) {
  const SourceLocation origin{file->origin.file, path, ""};
  const std::vector<i64> shape = file->shape(path);
  if (!file->has_numbers(path) || shape.empty() || shape.size() > 2)
    origin.fail("the dataset is not an array of numbers with one or two axes",
                "Export the file again.");
  const auto [rows, columns] = rows_and_columns(shape, origin);
  return {rows, columns, has_units_in_rows, [=] {
            return [shape, dataset = std::make_shared<h5::Id>(file->dataset(path))](
                       i64 first, i64 count, float* values) {
              h5::read_rows(*dataset, shape, first, count, values);
            };
          }};
}

Grid grid_of_npy(const std::function<NpyFile()>& open, const SourceLocation& origin) {
  const NpyFile header = open();
  auto [rows, columns] = rows_and_columns(header.shape, origin);
  if (header.column_major) std::swap(rows, columns);
  return {rows, columns, !header.column_major,
          [open, width = columns] {
            return [width, file = open()](i64 first, i64 count, float* values) {
              file.read(first * width, std::span(values, count * width));
            };
          },
          header.column_major};
}

Grid grid_of_npy(const std::filesystem::path& path) {
  return grid_of_npy([path] { return NpyFile(path); }, {path, "", ""});
}

Grid stack_units(const std::vector<Grid>& parts, const SourceLocation& origin) {
  if (parts.size() == 1) return parts.front();
  const auto [shortest, longest] =
      std::ranges::minmax(parts | std::views::transform(&Grid::frames));
  if (longest > shortest + 1) {
    origin.fail(fmt::format("one plane or cell has {} frames, and another {}", longest, shortest),
                "Read one at a time: give its directory, or name it with --series.");
  }
  // A part that is stored frame by frame is held whole, since each row of the result needs all of
  // it.
  const auto open_by_unit = [frame_count = shortest](const Grid& part) -> Grid::ReadRows {
    Grid::ReadRows read = part.open();
    if (part.has_units_in_rows && part.columns == frame_count) return read;
    using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const auto whole =
        std::make_shared<Matrix>(part.has_units_in_rows ? 0 : part.rows, part.columns);
    if (!part.has_units_in_rows) read(0, part.rows, whole->data());
    return
        [=, read = part.has_units_in_rows ? read : nullptr](i64 first, i64 count, float* values) {
          auto output = Matrix::Map(values, count, frame_count);
          if (!read) {
            output = whole->block(0, first, frame_count, count).transpose();
            return;
          }
          Matrix rows(count, whole->cols());
          read(first, count, rows.data());
          output = rows.leftCols(frame_count);
        };
  };
  Grid all{0, shortest};
  for (const Grid& part : parts) all.rows += part.units();
  all.open = [=, frame_count = shortest] {
    return [=, readers = parts | std::views::transform(open_by_unit) |
                         std::ranges::to<std::vector>()](i64 first, i64 count, float* values) {
      for (size_t k = 0; k < parts.size(); first -= parts[k++].units()) {
        const i64 from = std::max<i64>(first, 0);
        const i64 rows = std::min(first + count, parts[k].units()) - from;
        if (rows > 0) readers[k](from, rows, values + (from - first) * frame_count);
      }
    };
  };
  return all;
}

Grid map_values(Grid grid, const std::function<void(std::span<float>)>& change) {
  grid.open = [change, open = grid.open, width = grid.columns] {
    return [=, read = open()](i64 first, i64 count, float* values) {
      read(first, count, values);
      change({values, size_t(count * width)});
    };
  };
  return grid;
}

std::vector<bool> read_flags(const Grid& flags) {
  std::vector<float> values(flags.rows * flags.columns);
  flags.open()(0, flags.rows, values.data());
  std::vector<bool> accepted(flags.units());
  for (i64 unit = 0; unit < flags.units(); ++unit)
    accepted[unit] = values[flags.has_units_in_rows ? unit * flags.columns : unit] != 0;
  return accepted;
}

void sort_by_number(std::vector<std::string>& names) {
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
}

bool is_cell_flag_name(const std::string& name) {
  return std::ranges::contains(
      std::array{"iscell", "is_cell", "valid_roi", "is_accepted", "accepted", "keep"},
      boost::to_lower_copy(name));
}

}  // namespace hebbly
