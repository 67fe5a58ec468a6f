// Chooses and aligns a recording's trials.
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "engine/io/text_file.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

// Spellings that people may take for the same value, such as "1.0", "1" and "True", have one form.
std::string get_canonical_label(const std::string& label) {
  std::string lower = boost::to_lower_copy(label);
  if (lower == "true" || lower == "false") return lower == "true" ? "1" : "0";
  const auto number = text::to_number(label, ',');
  return number && std::abs(*number) < 0x1p53 ? label_of(*number) : lower;
}

// The value as the trials spell it.
std::string find_label_value(const std::string& value, const std::set<std::string>& known,
                             const SourceLocation& origin) {
  if (known.contains(value)) return value;
  std::vector<std::string> matches(known.begin(), known.end());
  std::erase_if(matches, [form = get_canonical_label(value)](const std::string& candidate) {
    return get_canonical_label(candidate) != form;
  });
  if (matches.size() != 1)
    origin.fail(fmt::format("no trial has \"{}\"", value),
                suggest(value, {known.begin(), known.end()}, ""));
  return matches.front();
}

// A cell that is empty or marks a missing value gives NaN.
std::vector<double> parse_times(const Trials::Label& column, const SourceLocation& origin) {
  const double unit = text::find_stated_time_unit(column.name).value_or(1);
  std::vector<double> times;
  for (const std::string& cell : column.values) {
    const auto number = text::to_number(cell, ',');
    if (!number && !cell.empty() && !text::marks_missing_value(cell))
      origin.fail(fmt::format("{} holds \"{}\"", column.name, cell),
                  "Name a column that has one time for each trial.");
    times.push_back(unit * number.value_or(NAN));
  }
  return times;
}

void align_trials(Recording& recording, const std::string& column) {
  Trials& trials = recording.trials;
  const bool is_label = std::ranges::any_of(trials.labels, [&](const Trials::Label& label) {
    return boost::iequals(label.name, column);
  });
  if (!is_label && text::time_unit(column, "(?:start|onset)(?:[ _]time)?|time|timestamp")) return;
  const bool is_stop = !is_label && !trials.stops.empty() &&
                       text::time_unit(column, "(?:stop|end|offset)(?:[ _]time)?");
  trials.starts = is_stop ? trials.stops
                          : parse_times(recording.label(column, "--align"),
                                        {recording.file, "--align", column});
  if (std::ranges::any_of(std::views::zip(trials.starts, trials.stops),
                          [](auto ends) { return std::get<0>(ends) >= std::get<1>(ends); }))
    trials.stops.clear();
}

}  // namespace

Trials Trials::select(const std::vector<i64>& rows) const {
  Trials chosen;
  for (const Label& label : labels) chosen.labels.push_back({label.name});
  for (const i64 row : rows) {
    chosen.starts.push_back(starts[row]);
    if (!stops.empty()) chosen.stops.push_back(stops[row]);
    for (size_t k = 0; k < labels.size(); ++k)
      chosen.labels[k].values.push_back(labels[k].values[row]);
  }
  return chosen;
}

void Trials::set_stops_from_durations() {
  const auto column = std::ranges::find_if(labels, [](const Label& label) {
    return text::time_unit(label.name, "duration").has_value();
  });
  if (column == labels.end()) return;
  std::vector<double> ends;
  for (const auto& [start, cell] : std::views::zip(starts, column->values)) {
    const double duration = text::to_number(cell, ',').value_or(NAN);
    if (!(duration > 0 && std::isfinite(duration))) return;
    ends.push_back(start + duration * text::find_stated_time_unit(column->name).value_or(1));
  }
  stops = std::move(ends);
}

const Trials::Label& Recording::label(const std::string& name, const char* option) const {
  std::vector<std::string> names;
  const Trials::Label* match = nullptr;
  for (const Trials::Label& candidate : trials.labels) {
    names.push_back(candidate.name);
    if (candidate.name == name || (match == nullptr && boost::iequals(candidate.name, name)))
      match = &candidate;
  }
  if (match == nullptr)
    SourceLocation{file, option, name}.fail(
        "the trials have no such column",
        suggest(name, names, "Give a table of them with --events."));
  return *match;
}

void choose_trials(RecordingDescriptor& descriptor, const ReadOptions& options) {
  Recording& recording = descriptor.recording;
  const Trials& trials = recording.trials;
  if (!std::ranges::all_of(trials.starts, [](double time) { return std::isfinite(time); }) ||
      (!trials.stops.empty() && trials.stops.size() != trials.starts.size()))
    SourceLocation{recording.file, "", ""}.fail("a trial has no start or no stop",
                                                "Give the trials with --events.");
  std::vector<i64> rows(trials.size());
  std::ranges::iota(rows, 0);
  for (const std::string& condition : options.where) {
    const SourceLocation origin{recording.file, "--where", condition};
    const size_t mark = condition.find('=');
    if (mark == std::string::npos) origin.fail("there are no values", "Write COLUMN=A,B.");
    const std::vector<std::string>& values =
        recording.label(condition.substr(0, mark), "--where").values;
    const std::set known(values.begin(), values.end());
    text::Cells selected = text::split(condition.substr(mark + 1), ',');
    for (std::string& value : selected) value = find_label_value(value, known, origin);
    std::erase_if(rows, [&](i64 row) { return !std::ranges::contains(selected, values[row]); });
    if (rows.empty()) origin.fail("no trial is left", "Ask for less.");
  }
  const auto drop_trials = [&](const std::string& reason, const auto& is_dropped) {
    const size_t trial_count = rows.size();
    if (const size_t count = std::erase_if(rows, is_dropped); count > 0)
      recording.warnings.push_back(
          fmt::format("{} of {} trials {}, and are left out", count, trial_count, reason));
  };
  drop_trials("overlap the file's invalid_times", [&](i64 row) {
    const double start = trials.starts[row];
    return std::ranges::any_of(descriptor.invalid_times, [&](const Window& invalid) {
      return start < invalid.end && (start >= invalid.start ||
                                     (!trials.stops.empty() && trials.stops[row] > invalid.start));
    });
  });
  if (!options.align.empty()) {
    align_trials(recording, options.align);
    drop_trials("have no " + options.align,
                [&](i64 row) { return !std::isfinite(trials.starts[row]); });
  }
  std::ranges::stable_sort(rows, {}, [&](i64 row) { return trials.starts[row]; });
  recording.trials = trials.select(rows);
}

void warn_of_trials(Recording& recording) {
  // Spikes that are kept may all be in one frame.
  const double last_time =
      recording.spike_interval.length() > 0 ? recording.spike_interval.end : recording.times.back();
  const auto outside = std::ranges::count_if(recording.trials.starts, [&](double start) {
    return start < recording.times.front() - 1 / recording.rate || start > last_time;
  });
  if (outside > 0) {
    recording.warnings.push_back(
        fmt::format("{} of {} trials start outside the frames, which run from {:.10g} to {:.10g} s",
                    outside, recording.trials.size(), recording.times.front(), last_time));
  }
  for (const auto& [name, values] : recording.trials.labels) {
    std::map<std::string, std::string> spellings;
    for (const std::string& value : values) {
      const std::string& first =
          spellings.try_emplace(get_canonical_label(value), value).first->second;
      if (first == value) continue;
      recording.warnings.push_back(
          fmt::format(R"("{}" and "{}" count as different values of {})", first, value, name));
      break;
    }
  }
}

}  // namespace hebbly
