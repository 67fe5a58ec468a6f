#include "engine/io/text_file.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <regex>

#include "engine/error.hpp"
#include "engine/memory.hpp"

namespace hebbly::text {
namespace {

// Calls visit(cell) until that returns false. A cell has no blanks or quotes at its ends.
template <class Visit>
void visit_cells(std::string_view text, char separator, Visit visit) {
  const auto is_padding = [](char c) { return c == ' ' || c == '\t' || c == '"'; };
  bool is_quoted = false;
  for (size_t first = 0, end = 0; first <= text.size(); first = ++end) {
    for (; end < text.size() && (is_quoted || text[end] != separator); ++end)
      is_quoted = is_quoted != (text[end] == '"');
    std::string_view cell = text.substr(first, end - first);
    while (!cell.empty() && is_padding(cell.front())) cell.remove_prefix(1);
    while (!cell.empty() && is_padding(cell.back())) cell.remove_suffix(1);
    if ((separator != ' ' || !cell.empty()) && !visit(cell)) return;
  }
}

}  // namespace

SourceLocation Line::origin(const std::filesystem::path& file) const {
  return {file, "line " + std::to_string(number), std::string(text)};
}

Lines read_lines(const std::filesystem::path& path) {
  using namespace boost::interprocess;
  if (!std::ifstream(path))
    SourceLocation{path, "", ""}.fail("the file cannot be read", "Check its permissions.");
  if (std::filesystem::is_empty(path)) return {};
  const auto bytes =
      std::make_shared<mapped_region>(file_mapping(path.c_str(), read_only), read_only);
  std::string_view rest(static_cast<const char*>(bytes->get_address()), bytes->get_size());
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  Lines lines{{}, bytes, rest.end()};
  // Blank lines are not stored, so a mostly blank file must not reserve capacity for them.
  lines.reserve(std::min<size_t>(std::ranges::count(rest, '\n'), rest.size() / 4) + 1);
  prefer_huge_pages(lines.data(), lines.capacity() * sizeof(Line));
  if (rest.contains('\0'))
    SourceLocation{path, "", ""}.fail("the file is not UTF-8 text", "Save it as CSV in UTF-8.");
  // A carriage return ends a line too, alone or before the line feed.
  for (size_t line_number = 1, feed = 0, start = 0; start < rest.size(); ++line_number) {
    if (feed <= start) feed = std::min(rest.find('\n', start), rest.size());
    const std::string_view to_feed = rest.substr(start, feed - start);
    const std::string_view text = to_feed.substr(0, to_feed.find('\r'));
    const bool is_blank = text.find_first_not_of(" \t,;|\"") == std::string::npos;
    if (!is_blank && !text.starts_with("# ")) lines.push_back({line_number, text});
    start = text.size() + 1 >= to_feed.size() ? feed + 1 : start + text.size() + 1;
  }
  return lines;
}

Cells split(std::string_view text, char separator) {
  Cells cells;
  visit_cells(text, separator, [&](std::string_view cell) {
    std::erase(cells.emplace_back(cell), '"');
    return true;
  });
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::string_view get_cell(std::string_view text, char separator, size_t column) {
  std::string_view selected_cell;
  visit_cells(text, separator, [&, index = size_t{0}](std::string_view cell) mutable {
    if (index == column) selected_cell = cell;
    return index++ < column;
  });
  return selected_cell;
}

std::optional<double> to_number(std::string cell, char separator) {
  if (separator != ',') std::ranges::replace(cell, ',', '.');
  if (cell.starts_with("−")) cell.replace(0, std::string("−").size(), "-");
  const char* last = cell.data() + cell.size();
  double value = 0;
  const auto [end, error] =
      std::from_chars(cell.data() + (cell.starts_with('+') ? 1 : 0), last, value);
  return error == std::errc{} && end == last ? std::optional(value) : std::nullopt;
}

// The last line is data, where the first may be a title.
char get_heading_separator(std::string_view heading) {
  const size_t position = heading.find_first_of(";\t|");
  return position == std::string::npos ? ',' : heading[position];
}

char separator_of(std::string_view text) {
  for (const char separator : {';', '\t', '|'}) {
    if (boost::trim_copy(std::string(text)).contains(separator)) return separator;
  }
  const Cells by_space = split(text, ' ');
  const bool spaced =
      by_space.size() > 1 && std::ranges::all_of(by_space, [](const std::string& cell) {
        return to_number(cell, ' ') && !cell.starts_with(',') && !cell.ends_with(',');
      });
  return spaced ? ' ' : ',';
}

bool marks_missing_value(const std::string& cell) {
  static const std::regex marks("#?n/?a|null|none|#[a-z/0]+[!?]", std::regex::icase);
  return cell.size() < 10 && std::regex_match(cell, marks);
}

bool could_have_thousands_mark(const std::string& cell) {
  static const std::regex thousands("[-+]?[1-9][0-9]{0,2},[0-9]{3}");
  return cell.size() < 9 && std::regex_match(cell, thousands);
}

std::optional<double> time_unit(const std::string& heading, const std::string& names) {
  thread_local std::map<std::string, std::regex> forms;
  const std::regex& form =
      forms
          .try_emplace(
              names,
              "(?:" + names + R"()[ _.-]*[(\[]?(|s|secs?|seconds?|ms|min)[)\]]?(/cell status)?)")
          .first->second;
  const std::string lower = boost::to_lower_copy(heading.substr(0, 100));
  std::smatch match;
  if (!std::regex_match(lower, match, form)) return std::nullopt;
  return match[1] == "ms" ? 1e-3 : match[1] == "min" ? 60 : 1;
}

std::optional<double> find_stated_time_unit(const std::string& heading) {
  // A unit stands apart from the name, so the last letter of "spikes" is none.
  const std::string names = R"(.*[ _.(\[-](?=(?:s|secs?|seconds?|ms|min)[)\]]?$))";
  return time_unit(heading, names);
}

}  // namespace hebbly::text
