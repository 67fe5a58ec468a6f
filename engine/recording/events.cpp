// A table of events as text: a column of times, and any others as labels.
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/io/text_file.hpp"
#include "engine/machine.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

struct TimeColumn {
  size_t index;
  double unit;
};

// Of several, that with the earliest name.
std::optional<TimeColumn> find_column(const text::Cells& heading,
                                      std::initializer_list<const char*> names) {
  for (const char* name : names) {
    for (size_t index = 0; index < heading.size(); ++index) {
      if (const auto unit = text::time_unit(heading[index], name)) return TimeColumn{index, *unit};
    }
  }
  return std::nullopt;
}

class EventReader {
 public:
  explicit EventReader(const std::filesystem::path& path) : path_(path) {}

  // Whether this line names the columns.
  bool take_heading(const text::Line& line, char separator) {
    separator_ = separator;
    heading_ = text::split(line.text, separator);
    start_ = find_column(
        heading_, {"(?:start|onset)(?:[ _.-]?time)?", "t|time|times|timestamps?|event[ _.-]?time"});
    stop_ = find_column(heading_, {"(?:stop|end|offset)(?:[ _.-]?time)?"});
    for (size_t index = 0; start_ && index < heading_.size(); ++index) {
      if (is_label(index)) trials_.labels.push_back({heading_[index]});
    }
    return start_.has_value();
  }

  void take_row(const text::Line& line) {
    const SourceLocation origin = line.origin(path_);
    text::Cells cells = text::split(line.text, separator_);
    if (cells.size() > heading_.size()) {
      origin.fail(fmt::format("the row has {} values, and the heading has {}", cells.size(),
                              heading_.size()),
                  "Name every column. With decimal commas, separate the columns by semicolons.");
    }
    cells.resize(heading_.size());
    trials_.starts.push_back(time_in(cells, *start_, origin));
    if (stop_) trials_.stops.push_back(time_in(cells, *stop_, origin));
    auto label = trials_.labels.begin();
    for (size_t index = 0; index < cells.size(); ++index) {
      // A label stays as it is written, but for a decimal comma.
      if (text::to_number(cells[index], ';')) std::ranges::replace(cells[index], ',', '.');
      if (is_label(index)) label++->values.push_back(cells[index]);
    }
  }

  Trials finish() {
    if (doubtful_comma_ && !plain_comma_)
      doubtful_comma_->fail("the comma could mark decimals or thousands",
                            "Save the times with a decimal point and no thousands mark.");
    if (trials_.starts.empty())
      SourceLocation{path_, "", ""}.fail("there is no event", "Add a row for each.");
    // BIDS has the columns onset and duration.
    if (!stop_ && boost::istarts_with(heading_[start_->index], "onset"))
      trials_.set_stops_from_durations();
    return std::move(trials_);
  }

 private:
  [[nodiscard]] bool is_label(size_t index) const {
    return index != start_->index && !(stop_ && index == stop_->index) && !heading_[index].empty();
  }

  double time_in(const text::Cells& cells, const TimeColumn& column, const SourceLocation& origin) {
    const std::string& cell = cells[column.index];
    const auto value = text::to_number(cell, ';');
    if (!value || !std::isfinite(*value))
      origin.fail(fmt::format("{} holds \"{}\"", heading_[column.index], cell),
                  "Replace it with a plain number.");
    if (cell.contains(','))
      text::could_have_thousands_mark(cell) ? void(doubtful_comma_ = origin)
                                            : void(plain_comma_ = true);
    return *value * column.unit;
  }

  std::filesystem::path path_;
  char separator_ = ',';
  text::Cells heading_;
  std::optional<TimeColumn> start_, stop_;
  std::optional<SourceLocation> doubtful_comma_;
  bool plain_comma_ = false;
  Trials trials_;
};

}  // namespace

Trials read_events(const std::filesystem::path& path) {
  const SourceLocation origin{path, "", ""};
  if (!std::filesystem::is_regular_file(path))
    origin.fail("there is no such file", "Give --events a CSV file.");
  check_input_file(path, origin);
  require_memory(20 * double(std::filesystem::file_size(path)), origin);
  const text::Lines lines = text::read_lines(path);
  EventReader reader(path);
  for (size_t row = 0; row < std::min(lines.size(), text::kMaxTitleLines); ++row) {
    if (!reader.take_heading(lines[row], text::get_heading_separator(lines[row].text))) continue;
    while (++row < lines.size()) reader.take_row(lines[row]);
    return reader.finish();
  }
  origin.fail(
      "no column of times is named",
      R"(Begin with a heading such as "time,label". Times are in seconds, on the traces' clock.)");
}

}  // namespace hebbly
