// Traces in a text table, Inscopix's among them.
#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <regex>

#include "engine/io/table.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

struct TimeHeading {
  i64 column;
  double unit;
};

// A row of units may lie below the names.
std::optional<TimeHeading> find_times(const Table& table) {
  for (const text::Cells& names : table.headings) {
    for (i64 column = 0; column < std::min<i64>(std::ssize(names), table.columns); ++column) {
      const auto unit = text::time_unit(names[column], kTimeNames);
      const std::string& below = table.names[column];
      if (unit)
        return TimeHeading{column,
                           below.empty() ? *unit : text::time_unit(below, "").value_or(*unit)};
    }
  }
  return std::nullopt;
}

bool is_frame_number(const Table& table, i64 column) {
  static const std::regex names("frames?|index|unnamed: 0", std::regex::icase);
  if (table.headings.empty() || std::ssize(table.names) != table.columns || table.columns == 1)
    return false;
  const auto fits = [&](const text::Cells& row) {
    return row[column].size() < 20 && std::regex_match(row[column], names);
  };
  return std::ranges::any_of(table.headings, fits) || (column == 0 && table.names[0].empty());
}

// A list of spikes has a column of times and one that numbers the units.
bool is_spike_list(const Table& table) {
  static const std::regex names("(unit|neuron|cluster|node)([ _]?id)?|sender|cell[ _]?id",
                                std::regex::icase);
  const auto column = std::ranges::find_if(table.names, [](const std::string& name) {
    return name.size() < 20 && std::regex_match(name, names);
  });
  return column != table.names.end() &&
         std::ranges::all_of(table.values | std::views::drop(column - table.names.begin()) |
                                 std::views::stride(table.columns),
                             [](double value) { return value == std::floor(value); });
}

}  // namespace

void read_traces_csv(const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  const auto table = std::make_shared<const Table>(read_csv(recording.file, {}, true));
  const auto times = find_times(*table);
  if (options.signal == Signal::unknown && is_spike_list(*table))
    return read_spikes("", options, descriptor);
  // Without times, leaving out a dropped frame would shift all later ones.
  if (!times && table->empty_row) fail_on_empty_row(*table->empty_row);
  for (i64 row = 0; times && row < table->rows; ++row)
    recording.times.push_back(times->unit * table->values[row * table->columns + times->column]);
  const bool has_statuses = times && boost::iends_with(table->names[times->column], "cell status");
  std::vector<i64> traces;
  for (i64 column = 0; column < table->columns; ++column) {
    if ((times && column == times->column) || is_frame_number(*table, column)) continue;
    traces.push_back(column);
    if (has_statuses)
      descriptor.accepted.push_back(!boost::iequals(table->names.at(column), "rejected"));
  }
  if (traces.empty())
    descriptor.origin().fail("there are times and no traces", "Add a column for each unit.");
  recording.format = has_statuses ? "Inscopix CSV" : "CSV";
  descriptor.has_free_layout = !times;
  const Grid::ReadRows read = [=](i64 first, i64 count, float* values) {
    for (i64 row = first; row < first + count; ++row) {
      for (const i64 column : traces)
        *values++ = float(table->values[row * table->columns + column]);
    }
  };
  descriptor.terms.push_back(
      {{table->rows, std::ssize(traces), false, [=] { return Grid::ReadRows(read); }}});
}

}  // namespace hebbly
