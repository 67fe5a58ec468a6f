// The tables of intervals and of events in NWB 2.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

constexpr const char* kInvalidTimes = "intervals/invalid_times";

// None, if the column holds neither numbers nor text.
std::vector<std::string> read_label_column(const Hdf5& file, const std::string& path) {
  if (!file->has(path) || file->is_group(path) || file->shape(path).size() != 1) return {};
  if (!file->has_numbers(path)) return file->texts(path);
  std::vector<std::string> texts;
  if (file->has_integers(path)) {
    for (const i64 number : file->read_integers(path)) texts.push_back(std::to_string(number));
  } else {
    for (const double number : file->numbers(path)) texts.push_back(label_of(number));
  }
  return texts;
}

// The index of a ragged column holds each row's end.
std::vector<std::string> joined_rows(const std::vector<std::string>& entries,
                                     const std::vector<double>& ends) {
  std::vector<std::string> rows;
  double first = 0;
  for (const double end : ends) {
    if (!(first <= end && end <= double(entries.size()))) return {};
    rows.push_back(fmt::format(
        "{}", fmt::join(entries.begin() + i64(first), entries.begin() + i64(end), "|")));
    first = end;
  }
  return rows;
}

// Early files call the times of an interval start and stop.
Trials read_trial_table(const Hdf5& file, const std::string& table) {
  const bool is_events = table.starts_with("events/");
  const std::string suffix = file->has(table + "start_time") ? "_time" : "";
  const std::string start = is_events ? "timestamp" : "start" + suffix;
  const std::string stop = is_events ? "" : "stop" + suffix;
  Trials trials{.starts = file->numbers(table + start)};
  if (!is_events) trials.stops = file->numbers(table + stop);
  const auto is_index = [&](const std::string& name) {
    return file->has_attribute(table + name, "target") ||
           file->text(table + name, "neurodata_type") == "VectorIndex";
  };
  for (const std::string& name : file->members(table)) {
    if (is_index(name) || name == "id" || name == start || name == stop) continue;
    std::vector<std::string> values = read_label_column(file, table + name);
    if (is_index(name + "_index"))
      values = joined_rows(values, file->numbers(table + name + "_index"));
    if (values.size() == trials.starts.size()) trials.labels.push_back({name, values});
  }
  if (is_events) trials.set_stops_from_durations();
  return trials;
}

}  // namespace

void read_nwb_trials(const Hdf5& file, const ReadOptions& options,
                     RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  if (file->has(kInvalidTimes)) {
    const Trials invalid = read_trial_table(file, fmt::format("{}/", kInvalidTimes));
    for (const auto [start, stop] : std::views::zip(invalid.starts, invalid.stops))
      descriptor.invalid_times.push_back({start, stop});
  }
  if (!options.events.empty()) return;
  std::vector<std::string> tables;
  for (const std::string group : {"intervals", "events"}) {
    for (const std::string& name : file->members(group))
      tables.push_back(fmt::format("{}/{}", group, name));
  }
  std::erase(tables, kInvalidTimes);
  if (file->has("trials")) tables.emplace_back("trials");
  std::string selection = options.trials;
  if (selection.empty()) {
    const bool has_trials = file->has("intervals/trials") || file->has("trials");
    if (!has_trials && file->members("events").size() != 1) {
      if (!tables.empty())
        recording.warnings.push_back(fmt::format(
            "there is no table of trials, but --trials can take {}", fmt::join(tables, ", ")));
      return;
    }
    selection = has_trials ? "trials" : "events";
  }
  recording.trials = read_trial_table(
      file,
      choose(tables, selection, {recording.file, "--trials", ""}, "table of intervals or events") +
          "/");
}

}  // namespace hebbly
