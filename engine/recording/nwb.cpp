// The traces and spikes of NWB 2.
#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <regex>
#include <set>

#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

namespace fs = std::filesystem;

// All of these have the same neurodata type, and only their names tell them apart.
enum class SeriesKind { dff, raw, denoised, deconvolved, neuropil };

std::string get_type(const Hdf5& file, const fs::path& path) {
  return file->text(path.empty() ? "/" : path, "neurodata_type");
}

SeriesKind classify_series(const Hdf5& file, const fs::path& series) {
  static const std::regex deconvolved("deconv|event_?detection|events?$|spks");
  static const std::regex neuropil("neuropil|fneu|background");
  static const std::regex corrected("corrected|subtracted");
  static const std::regex dff("dff|df_?over_?f|df_f|delta_?f");
  const std::string name = boost::to_lower_copy(
      (series.parent_path().filename() / series.filename()).string().substr(0, 400));
  if (std::regex_search(name, deconvolved)) return SeriesKind::deconvolved;
  if (std::regex_search(name, neuropil) && !std::regex_search(name, corrected))
    return SeriesKind::neuropil;
  if (std::regex_search(name, dff) || get_type(file, series.parent_path()) == "DfOverF")
    return SeriesKind::dff;
  return name.contains("denoised") ? SeriesKind::denoised : SeriesKind::raw;
}

// A raw series and those that are derived from it have the same path but for these words.
std::string get_pairing_key(const std::string& series) {
  static const std::regex kinds("fluorescence|roiresponseseries|neuropil|denoised|raw|_");
  return std::regex_replace(boost::to_lower_copy(series), kinds, "");
}

// The series of several planes, or of one cell each, have paths that differ only in a number.
// Returns the path with * for that number.
std::string get_family_name(const Hdf5& file, const std::string& series) {
  static const std::regex plane_number("(plane_?)[0-9]+", std::regex::icase);
  static const std::regex last_number("[0-9]+([^/0-9]*)$");
  const std::vector<i64> shape = file->shape(series + "/data");
  const bool is_one_cell = shape.size() == 1 || (shape.size() == 2 && shape[1] == 1);
  const std::string name = std::regex_replace(series, plane_number, "$1*");
  return is_one_cell ? std::regex_replace(name, last_number, "*$1") : name;
}

class SeriesReader {
 public:
  SeriesReader(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor)
      : file_(file), options_(options), descriptor_(descriptor) {
    for (const std::string& path : file->all_paths()) {
      const std::string type = get_type(file, path);
      if (type == "RoiResponseSeries") roi_series_.push_back(path);
      if (type == "TimeSeries" && file->has_numbers(path + "/data")) time_series_.push_back(path);
    }
    sort_by_number(roi_series_);
    sort_by_number(time_series_);
  }

  // The candidates that --series selects, by name, each with its planes or cells.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> find_families() const {
    const std::string& selection = options_.series;
    if (std::ranges::contains(roi_series_, selection) ||
        std::ranges::contains(time_series_, selection))
      return {{selection, {selection}}};
    auto families = group_selected(roi_series_);
    // The others are derived from the signal, and dF/F is the default where there is one.
    const auto get_rank = [&](const auto& family) {
      const SeriesKind kind = classify_series(file_, family.second.front());
      return kind > SeriesKind::raw ? 2 : int(kind == SeriesKind::raw && selection.empty());
    };
    if (!families.empty()) {
      const int best_rank = std::ranges::min(families | std::views::transform(get_rank));
      std::erase_if(families, [&](const auto& family) { return get_rank(family) > best_rank; });
      return families;
    }
    // Behaviour has the type TimeSeries too, so one series alone is taken only by name.
    families = group_selected(time_series_);
    if (selection.empty())
      std::erase_if(families, [](const auto& family) { return family.second.size() == 1; });
    return families;
  }

  [[nodiscard]] const std::vector<std::string>& get_roi_series() const { return roi_series_; }

  void read(const std::vector<std::string>& members) {
    Recording& recording = descriptor_.recording;
    const std::string& first = members.front();
    recording.signal = get_signal(first);
    is_stacked_ = members.size() > 1;
    std::vector<Grid> traces;
    std::vector<Grid> neuropil;
    for (const std::string& series : members) {
      traces.push_back(open_series(series, series));
      const auto partner = recording.signal == Signal::fluorescence
                               ? find_partner(series, SeriesKind::neuropil)
                               : "";
      if (!partner.empty()) neuropil.push_back(open_series(partner, series));
      read_rois(series, traces.back().units());
      if (is_stacked_) require_simultaneous(first, series);
    }
    descriptor_.terms.push_back({stack_units(traces, descriptor_.origin())});
    if (!neuropil.empty())
      descriptor_.add_neuropil(stack_units(neuropil, descriptor_.origin()), options_);
    if (file_->has(first + "/timestamps")) {
      recording.times = file_->numbers(first + "/timestamps");
      if (is_stacked_ && recording.frames() == traces.front().frames())
        recording.times.resize(descriptor_.terms.front().grid.frames());
    }
    descriptor_.rate = get_rate(first);
    if (file_->has(first + "/starting_time"))
      descriptor_.first_time = file_->numbers(first + "/starting_time").at(0);
    if (is_stacked_)
      recording.processing.push_back(
          fmt::format("{} series side by side, with the times of the first", members.size()));
    // Each plane may have a table of its own, whose ids begin at 0.
    if (std::set(descriptor_.identifiers.begin(), descriptor_.identifiers.end()).size() <
        descriptor_.identifiers.size())
      descriptor_.identifiers.clear();
  }

 private:
  [[nodiscard]] std::map<std::string, std::vector<std::string>> group_selected(
      const std::vector<std::string>& all) const {
    std::map<std::string, std::vector<std::string>> by_pattern;
    for (const std::string& series : all) {
      const std::string name = get_family_name(file_, series);
      if (is_path_selected(series, options_.series) || is_path_selected(name, options_.series))
        by_pattern[name].push_back(series);
    }
    std::map<std::string, std::vector<std::string>> families;
    for (const auto& [name, members] : by_pattern)
      families[members.size() > 1 ? name : members.front()] = members;
    return families;
  }

  [[nodiscard]] std::string find_partner(const std::string& series, SeriesKind kind) {
    if (series_by_key_.empty()) {
      for (const std::string& series_path : roi_series_)
        series_by_key_[{get_pairing_key(series_path), classify_series(file_, series_path)}] =
            series_path;
    }
    const auto entry = series_by_key_.find({get_pairing_key(series), kind});
    return entry != series_by_key_.end() && entry->second != series &&
                   file_->shape(entry->second + "/data") == file_->shape(series + "/data")
               ? entry->second
               : "";
  }

  // NeuroConv stores CaImAn's demixed traces as the raw series, beside a denoised one.
  Signal get_signal(const fs::path& series) {
    const SeriesKind kind = classify_series(file_, series);
    if (kind == SeriesKind::dff) return Signal::dff;
    if (kind == SeriesKind::deconvolved) return Signal::deconvolved;
    if (kind == SeriesKind::denoised || !find_partner(series, SeriesKind::denoised).empty())
      return Signal::demixed;
    return get_type(file_, series.parent_path()) == "Fluorescence" ||
                   !find_partner(series, SeriesKind::neuropil).empty()
               ? Signal::fluorescence
               : Signal::unknown;
  }

  [[nodiscard]] std::optional<double> get_rate(const std::string& series) const {
    return file_->has(series + "/starting_time") ? file_->number(series + "/starting_time", "rate")
                                                 : std::nullopt;
  }

  // The time of the first frame, and the mean interval between frames.
  [[nodiscard]] std::pair<double, double> read_timing(const std::string& series) const {
    if (file_->has(series + "/timestamps")) {
      const std::vector<double> times = file_->numbers(series + "/timestamps");
      return {times.at(0), (times.back() - times[0]) / std::max(double(times.size()) - 1, 1.0)};
    }
    const auto rate = get_rate(series);
    return rate ? std::pair(file_->numbers(series + "/starting_time").at(0), 1 / *rate)
                : std::pair(0.0, 0.0);
  }

  // Planes are scanned within one frame of each other. Numbered trials or sessions are not.
  void require_simultaneous(const std::string& first, const std::string& other) const {
    const auto [start, interval] = read_timing(first);
    const auto [other_start, other_interval] = read_timing(other);
    if (std::abs(other_start - start) > interval ||
        std::abs(other_interval - interval) > 1e-3 * interval) {
      descriptor_.origin().fail(
          fmt::format("{} and {} differ in their start or rate", first, other),
          "Choose one with --series.");
    }
  }

  // With its conversion and offset applied. `owner` is the series that lists the ROIs.
  [[nodiscard]] Grid open_series(const std::string& series, const std::string& owner) const {
    const std::string data = series + "/data";
    Grid grid = grid_of(file_, data, false);
    // Suite2p has written its arrays transposed. A single series is checked later, with a warning.
    if (is_stacked_ && file_->has_numbers(owner + "/rois")) {
      const i64 roi_count = file_->shape(owner + "/rois").at(0);
      grid.has_units_in_rows = grid.columns != roi_count && grid.rows == roi_count;
    }
    const auto conversion = float(file_->number(data, "conversion").value_or(1));
    const auto offset = float(file_->number(data, "offset").value_or(0));
    if (conversion == 1 && offset == 0) return grid;
    return map_values(grid, [=](std::span<float> values) {
      for (float& value : values) value = value * conversion + offset;
    });
  }

  void read_rois(const std::string& series, i64 column_count) {
    const bool has_rois = file_->has_numbers(series + "/rois");
    const std::vector<i64> rows =
        has_rois ? file_->read_integers(series + "/rois") : std::vector<i64>();
    if (has_rois || is_stacked_)
      descriptor_.listed_units =
          descriptor_.listed_units.value_or(0) + (has_rois ? std::ssize(rows) : column_count);
    const std::string table = has_rois ? file_->referred_path(series + "/rois", "table") : "";
    if (table.empty() || !file_->has(table + "/id")) {
      if (is_stacked_) descriptor_.accepted.resize(*descriptor_.listed_units, true);
      return;
    }
    const std::vector<i64> ids = file_->read_integers(table + "/id");
    std::vector<bool> is_cell(ids.size(), true);
    for (const std::string& column : file_->members(table)) {
      const std::string path = fmt::format("{}/{}", table, column);
      if (!is_cell_flag_name(column) || !file_->has_numbers(path)) continue;
      // Suite2p's iscell has a probability beside each flag.
      const std::vector<double> flags = file_->numbers(path);
      for (size_t row = 0;
           row < ids.size() && (flags.size() == ids.size() || flags.size() == 2 * ids.size());
           ++row)
        is_cell[row] = is_cell[row] && flags[row * (flags.size() / ids.size())] != 0;
    }
    for (const i64 row : rows) {
      if (row < 0 || row >= std::ssize(ids))
        descriptor_.origin().fail(
            fmt::format("the series' rois name row {}, and {} has {} rows", row, table, ids.size()),
            "Export the file again.");
      descriptor_.identifiers.push_back(ids[row]);
      descriptor_.accepted.push_back(is_cell[row]);
    }
  }

  const Hdf5& file_;
  const ReadOptions& options_;
  RecordingDescriptor& descriptor_;
  std::vector<std::string> roi_series_, time_series_;
  std::map<std::pair<std::string, SeriesKind>, std::string> series_by_key_;
  bool is_stacked_ = false;
};

}  // namespace

void read_nwb2(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "NWB " + file->text("/", "nwb_version");
  SeriesReader reader(file, options, descriptor);
  const auto families = options.signal == Signal::spikes ? decltype(reader.find_families())()
                                                         : reader.find_families();
  auto candidates = families | std::views::keys | std::ranges::to<std::vector>();
  if (reader.get_roi_series().empty() || families.empty())
    candidates.append_range(find_spike_lists(*file));
  // If --series selects nothing, the error lists all that it could name.
  if (families.empty() && options.signal != Signal::spikes)
    candidates.append_range(reader.get_roi_series());
  recording.series =
      choose(candidates, families.size() == 1 && candidates.size() == 1 ? "" : options.series,
             {recording.file, "--series", ""}, "RoiResponseSeries or Units table");
  families.contains(recording.series) ? reader.read(families.at(recording.series))
                                      : read_spikes(recording.series, options, descriptor);
  read_nwb_trials(file, options, descriptor);
}

}  // namespace hebbly
