// Suite2p's directories, with a subdirectory for each plane and perhaps one that combines them.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <regex>

#include "engine/io/table.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

namespace fs = std::filesystem;

// A flyback plane has a directory and no traces.
std::vector<fs::path> find_planes(const fs::path& root, std::vector<std::string>& warnings) {
  static const std::regex plane_name("plane[0-9]+");
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(root)) {
    if (entry.is_directory() && std::regex_match(entry.path().filename().string(), plane_name))
      names.push_back(entry.path().filename());
  }
  sort_by_number(names);
  std::vector<fs::path> planes;
  for (const std::string& name : names) {
    if (fs::exists(root / name / "F.npy") || fs::exists(root / name / "spks.npy")) {
      planes.push_back(root / name);
    } else {
      warnings.push_back(
          fmt::format("{} has no traces, as for a flyback plane, and is left out", name));
    }
  }
  return planes;
}

Grid open_planes(const std::vector<fs::path>& planes, const std::string& name,
                 const fs::path& root) {
  std::vector<Grid> grids;
  for (const fs::path& plane : planes) {
    if (!fs::exists(plane / (name + ".npy"))) {
      SourceLocation{plane, "", ""}.fail(fmt::format("there is no {}.npy in this directory", name),
                                         name == "Fneu" ? "Copy it here, or use --neuropil 0."
                                         : name == "iscell"
                                             ? "Copy it here, or use --all-cells."
                                             : "Give a directory that Suite2p wrote, or a file.");
    }
    grids.push_back(grid_of_npy(plane / (name + ".npy")));
  }
  return stack_units(grids, {root, "", ""});
}

// Suite2p's classifier accepts an ROI whose probability, in the second column, is above 0.5.
bool is_curated(const fs::path& directory) {
  const Table flags = read_npy(directory / "iscell.npy");
  return flags.columns == 2 &&
         std::ranges::any_of(std::views::iota(i64{0}, flags.rows), [&](i64 row) {
           return (flags.values[2 * row] != 0) != (flags.values[2 * row + 1] > 0.5);
         });
}

// The GUI saves only the iscell.npy that it shows. File times do not survive copying, so the
// curated one is told by its departures from the classifier.
Grid open_cell_flags(const std::vector<fs::path>& planes, const fs::path& root,
                     Recording& recording) {
  Grid of_planes = open_planes(planes, "iscell", root);
  const fs::path combined = root / "combined";
  if (!fs::exists(combined / "iscell.npy")) return of_planes;
  Grid of_combined = grid_of_npy(combined / "iscell.npy");
  if (read_flags(of_combined) == read_flags(of_planes)) return of_planes;
  const bool is_combined_curated = is_curated(combined);
  if (of_combined.units() != of_planes.units() ||
      is_combined_curated == std::ranges::any_of(planes, is_curated)) {
    SourceLocation{root, "", ""}.fail(
        "combined/iscell.npy and those of the planes accept different cells, and either could be "
        "the curated one",
        "Give the directory combined to use the first, or rename that directory to use the "
        "planes.");
  }
  recording.processing.push_back(fmt::format(
      "cells as curated in {}", is_combined_curated ? "combined/iscell.npy" : "the planes"));
  return is_combined_curated ? of_combined : of_planes;
}

// `combined` is padded with zeros to the length of the longest plane.
void read_combined(const fs::path& combined, const ReadOptions& options,
                   RecordingDescriptor& descriptor) {
  std::vector<std::string> ignored_warnings;
  std::vector<i64> frame_counts;
  for (const fs::path& plane : find_planes(combined.parent_path(), ignored_warnings))
    frame_counts.push_back(open_planes({plane}, "F", plane).frames());
  add_suite2p_terms(
      [&](const std::string& name) { return open_planes({combined}, name, combined); }, options,
      descriptor);
  if (!frame_counts.empty()) descriptor.max_frames = std::ranges::min(frame_counts);
}

}  // namespace

void add_suite2p_terms(const std::function<Grid(const std::string&)>& open,
                       const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.series = choose({"F", "Fneu", "spks"}, options.series.empty() ? "F" : options.series,
                            {recording.file, "--series", ""}, "series");
  recording.signal = recording.series == "spks" ? Signal::deconvolved : Signal::fluorescence;
  descriptor.terms.push_back({open(recording.series)});
  if (recording.series == "F" && options.neuropil != 0.0)
    descriptor.add_neuropil(open("Fneu"), options);
  if (options.all_cells) return;
  descriptor.listed_units = std::ssize(descriptor.accepted = read_flags(open("iscell")));
}

void read_suite2p(const fs::path& directory, const ReadOptions& options,
                  RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "Suite2p";
  const fs::path root = fs::is_directory(directory / "suite2p") ? directory / "suite2p" : directory;
  const fs::path absolute = fs::canonical(root);
  if (absolute.filename() == "combined") return read_combined(absolute, options, descriptor);
  std::vector<fs::path> planes = find_planes(root, recording.warnings);
  if (planes.empty()) {
    planes.push_back(root);
    if (const fs::path combined = absolute.parent_path() / "combined";
        fs::exists(combined / "iscell.npy") && is_curated(combined))
      recording.warnings.emplace_back(
          "the cells were curated in the directory combined, so prefer the parent directory");
  }
  add_suite2p_terms(
      [&](const std::string& name) {
        return name == "iscell" ? open_cell_flags(planes, root, recording)
                                : open_planes(planes, name, root);
      },
      options, descriptor);
}

}  // namespace hebbly
