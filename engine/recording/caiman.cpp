// CaImAn's HDF5 files.
#include <fmt/format.h>

#include "engine/recording/descriptor.hpp"

namespace hebbly {

// An absent value is the text "NoneType", and "nr" need not be the number of components.
void read_caiman(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "CaImAn";
  const auto has = [&](const std::string& name, size_t rank) {
    return file->has_numbers("estimates/" + name) &&
           file->shape("estimates/" + name).size() == rank;
  };
  std::vector<std::string> all;
  for (const std::string name : {"F_dff", "C+YrA", "C", "S"}) {
    if (has(name == "C+YrA" ? "YrA" : name, 2)) all.push_back(name);
  }
  const std::string series = recording.series =
      choose(all, options.series.empty() && !all.empty() ? all.front() : options.series,
             {recording.file, "--series", ""}, "series");
  if (options.series.empty() && series != "F_dff")
    recording.warnings.push_back(
        fmt::format("CaImAn computed no F_dff, so the series is {}, which is not dF/F", series));
  // Without a background b, as in one-photon data, CaImAn only detrends the traces that it calls
  // F_dff.
  const bool is_detrended = series == "F_dff" && file->has("estimates/b") &&
                            (!has("b", 2) || file->shape("estimates/b")[1] == 0);
  if (is_detrended)
    recording.warnings.emplace_back(
        "CaImAn had no background, so its F_dff is detrended and is not dF/F");
  recording.signal = series == "F_dff" && !is_detrended ? Signal::dff
                     : series == "S"                    ? Signal::deconvolved
                                                        : Signal::demixed;
  descriptor.terms.push_back(
      {grid_of(file, "estimates/" + (series == "C+YrA" ? "C" : series), true)});
  if (series == "C+YrA") descriptor.terms.push_back({grid_of(file, "estimates/YrA", true)});
  if (file->has_numbers("params/data/fr")) descriptor.rate = file->numbers("params/data/fr").at(0);
  const i64 components = *(descriptor.listed_units = grid_of(file, "estimates/C", true).rows);
  // CaImAn's GUI saves the user's choice as accepted_list, and leaves idx_components as it was.
  const bool is_curated = has("accepted_list", 1) && file->shape("estimates/accepted_list")[0] > 0;
  const std::string accepted = is_curated ? "accepted_list" : "idx_components";
  if (!has(accepted, 1) || options.all_cells) return;
  descriptor.accepted.resize(components);
  for (const double row : file->numbers("estimates/" + accepted)) {
    if (!(row >= 0 && row < double(components)))
      descriptor.origin().fail(
          fmt::format("{} names row {}, and C has {} rows", accepted, row, components),
          "Use --all-cells.");
    descriptor.accepted[size_t(row)] = true;
  }
}

}  // namespace hebbly
