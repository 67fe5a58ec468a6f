// Files that are collections of named arrays: MATLAB's, NumPy's archives, and plain HDF5 or
// netCDF-4.
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "engine/io/mat_file.hpp"
#include "engine/machine.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

struct ArrayFile {
  std::map<std::string, i64> value_counts;  // by name
  std::function<Grid(const std::string&)> open_grid;
  std::function<std::vector<double>(const std::string&)> read_numbers;
};

// The part of a name that says where the array lies, as "day1." of "day1.dff", and the rest.
std::pair<std::string, std::string> split_array_name(const std::string& name) {
  const size_t start = name.find_last_of("./") + 1;
  return {name.substr(0, start), name.substr(start)};
}

bool is_time_array(const std::string& name) {
  return text::time_unit(name, kTimeNames).has_value();
}

// Arrays beside the traces can give their times, accepted cells and identifiers, by their names.
void read_companion_arrays(const ArrayFile& file, const ReadOptions& options,
                           RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  const Grid& traces = descriptor.terms.front().grid;
  for (const auto& [path, count] : file.value_counts) {
    const auto [group, name] = split_array_name(path);
    if (group != split_array_name(recording.series).first || path == recording.series) continue;
    if (is_time_array(name) && count > 1 && options.times.empty() && !options.rate) {
      if (!recording.times.empty())
        descriptor.origin().fail(fmt::format("{} and another array could both be the times", path),
                                 "Choose with --times.");
      recording.times = file.read_numbers(path);
      for (double& time : recording.times) time *= *text::time_unit(name, kTimeNames);
    } else if (name == "unit_id") {
      descriptor.identifiers = file.read_numbers(path) | std::ranges::to<std::vector<i64>>();
      descriptor.listed_units = count;
    } else if (is_cell_flag_name(name) && !options.all_cells) {
      Grid flags = file.open_grid(path);
      if (flags.units() != traces.rows && flags.units() != traces.columns)
        flags.has_units_in_rows ^= true;
      descriptor.accepted = read_flags(flags);
      descriptor.listed_units = flags.units();
    }
  }
}

void read_array_file(const ArrayFile& file, const ReadOptions& options,
                     RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  std::vector<std::string> candidates;
  for (const auto& [path, count] : file.value_counts) {
    const std::string name = split_array_name(path).second;
    const bool is_companion =
        is_time_array(name) || is_cell_flag_name(name) || name == "unit_id" || name == "frame";
    if (count > 1 && path != options.times && (!is_companion || path == options.series))
      candidates.push_back(path);
  }
  recording.series =
      choose(candidates, options.series, {recording.file, "--series", ""}, "array of numbers");
  descriptor.terms.push_back({file.open_grid(recording.series)});
  descriptor.has_free_layout = true;
  if (file.value_counts.contains(options.times)) recording.times = file.read_numbers(options.times);
  read_companion_arrays(file, options, descriptor);
}

Grid open_mat_grid(const MatFile& file, const std::string& name, const SourceLocation& origin) {
  auto variable = std::make_shared<MatFile::Variable>(file.open(name));
  const auto [rows, columns] = rows_and_columns(variable->shape, {origin.file, name, ""});
  return {rows, columns, false,
          [variable, width = columns] {
            return [=](i64 first, i64 count, float* values) {
              variable->read(first * width, std::span(values, count * width));
            };
          },
          true};
}

}  // namespace

void read_mat(const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  const MatFile file(recording.file);
  const auto open = [&](const std::string& name) {
    return open_mat_grid(file, name, descriptor.origin());
  };
  if (file.has("Fneu") || (file.has("F") && file.has("iscell")) ||
      boost::iends_with(recording.file, "Fall.mat")) {
    recording.format = "Suite2p's Fall.mat";
    if (file.has(options.times)) recording.times = file.read(options.times).values;
    if (file.has("ops.fs")) descriptor.rate = file.read("ops.fs").values.at(0);
    if (std::filesystem::exists(
            std::filesystem::path(recording.file).replace_filename("iscell.npy")))
      recording.warnings.emplace_back(
          "later curation changes iscell.npy and not this file, so prefer its directory");
    return add_suite2p_terms(open, options, descriptor);
  }
  recording.format = "MATLAB";
  ArrayFile arrays{{}, open, [&](const std::string& name) { return file.read(name).values; }};
  for (const MatFile::Entry& entry : file.entries()) arrays.value_counts[entry.name] = entry.count;
  read_array_file(arrays, options, descriptor);
}

void read_npz(const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "NumPy archive";
  const auto members = list_npz_arrays(recording.file);
  ArrayFile arrays{{},
                   [&](const std::string& name) {
                     return grid_of_npy(members.at(name), {recording.file, name, ""});
                   },
                   [&](const std::string& name) {
                     const NpyFile array = members.at(name)();
                     require_memory(double(array.count) * sizeof(double),
                                    {recording.file, name, ""});
                     std::vector<double> values(array.count);
                     array.read(0, values);
                     return values;
                   }};
  for (const auto& [name, open] : members) {
    try {
      arrays.value_counts[name] = open().count;
    } catch (const UserError&) {
      // Texts and pickles may lie beside the traces.
      if (name == options.series || members.size() == 1) throw;
    }
  }
  read_array_file(arrays, options, descriptor);
}

void read_plain_hdf5(const Hdf5& file, const ReadOptions& options,
                     RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "HDF5";
  ArrayFile arrays{{},
                   [&](const std::string& path) { return grid_of(file, path, true); },
                   [&](const std::string& path) { return file->numbers(path); }};
  for (const std::string& path : file->all_paths()) {
    // netCDF keeps a dimension without a coordinate as a dataset of zeros.
    if (!file->has_numbers(path) ||
        file->text(path, "NAME").starts_with("This is a netCDF dimension"))
      continue;
    if (const std::vector<i64> shape = file->shape(path); shape.size() <= 2)
      arrays.value_counts[path] = std::ranges::fold_left(shape, i64{1}, std::multiplies());
  }
  read_array_file(arrays, options, descriptor);
  const std::string& series = recording.series;
  // netCDF packs values, and marks missing ones, by these attributes.
  if (std::ranges::any_of(std::array{"scale_factor", "add_offset", "_FillValue"},
                          [&](const char* name) { return file->has_attribute(series, name); })) {
    const auto scale = float(file->number(series, "scale_factor").value_or(1));
    const auto offset = float(file->number(series, "add_offset").value_or(0));
    const auto missing = float(file->number(series, "_FillValue").value_or(NAN));
    descriptor.terms.front().grid =
        map_values(descriptor.terms.front().grid, [=](std::span<float> values) {
          for (float& value : values) value = value == missing ? NAN : value * scale + offset;
        });
  }
  if (const std::string time = split_array_name(series).first + "time";
      options.times.empty() && !recording.times.empty() && file->has(time)) {
    const std::string stated = file->text(time, "units");
    const auto unit = stated.starts_with("millisecond")
                          ? 1e-3
                          : text::time_unit(stated.substr(0, stated.find(" since")), "");
    if (!unit)
      SourceLocation{recording.file, time, stated}.fail("unknown unit of time",
                                                        "Give --rate, or --times in seconds.");
    for (double& value : recording.times) value *= *unit;
  }
  // Minian's arrays have the coordinate unit_id.
  if (!descriptor.identifiers.empty() && (series == "C" || series == "S"))
    recording.signal = series == "C" ? Signal::demixed : Signal::deconvolved;
}

}  // namespace hebbly
