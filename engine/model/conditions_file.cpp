// Reads a table of conditions from a CSV file.
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "engine/io/table.hpp"
#include "engine/model/declarations.hpp"

namespace hebbly {
namespace {

struct ColumnHeading {
  std::string text;
  std::string parameter;  // empty if the text names none
  std::string unit;
};

// A heading is a parameter's name in any letter case, and optionally a unit in brackets.
ColumnHeading parse_heading(const std::string& text, const std::vector<std::string>& parameters) {
  ColumnHeading heading{text, "", "SI"};
  std::string name = text;
  if (const size_t open = text.find_first_of("([");
      open != std::string::npos && (text.back() == ')' || text.back() == ']')) {
    heading.unit = text.substr(open + 1, text.size() - open - 2);
    name.resize(open);
    name.erase(name.find_last_not_of(' ') + 1);
  }
  const auto matches = [&](const std::string& other) { return boost::iequals(name, other); };
  if (std::ranges::contains(parameters, name)) {
    heading.parameter = name;
  } else if (std::ranges::count_if(parameters, matches) == 1) {
    heading.parameter = *std::ranges::find_if(parameters, matches);
  }
  return heading;
}

struct HeadingLine {
  size_t index = 0;
  char separator = ';';
  std::vector<ColumnHeading> columns;
  i64 parameter_count = 0;
};

// The line and the separator that give the most parameter names. Of equal lines the last is taken,
// because a title may mention a parameter.
HeadingLine find_heading(const text::Lines& lines, const std::vector<std::string>& parameters) {
  HeadingLine best;
  for (size_t index = std::min(lines.size(), text::kMaxTitleLines); index-- > 0;) {
    for (const char separator : {';', '\t', '|', ',', ' '}) {
      HeadingLine line{index, separator};
      for (const std::string& cell : text::split(lines[index].text, separator)) {
        line.columns.push_back(parse_heading(cell, parameters));
        line.parameter_count += line.columns.back().parameter.empty() ? 0 : 1;
      }
      if (line.parameter_count > best.parameter_count) best = std::move(line);
    }
  }
  return best;
}

std::string convert_cell(const std::string& cell, const ColumnHeading& heading,
                         const SourceLocation& line) {
  if (cell.empty() || text::marks_missing_value(cell))
    line.fail(fmt::format("column {} has no value", heading.text),
              "Fill it in, or delete the row.");
  if (cell.starts_with('(') && cell.ends_with(')') &&
      text::to_number(cell.substr(1, cell.size() - 2), ';'))
    line.fail(fmt::format("the brackets in {} could mark a negative number", cell),
              "Write the number with its sign, and without brackets.");
  const auto number = text::to_number(cell, ';');
  if (!number) return cell;
  if (cell.contains(',') && text::could_have_thousands_mark(cell))
    line.fail(fmt::format("the comma in {} could mark decimals or thousands", cell),
              "Save the numbers with a decimal point and no thousands mark.");
  return fmt::format("{} {}", *number, heading.unit);
}

}  // namespace

std::vector<Sweep> read_conditions(const std::filesystem::path& path, const Source& model) {
  const SourceLocation origin{path, "--conditions", ""};
  check_input_file(path, origin);
  std::vector<std::string> parameters;
  const Declarations declarations(model.get_document(), {});
  for (const Declaration& declaration : declarations.variables) {
    if (declaration.role == Variable::Role::parameter) parameters.push_back(declaration.name);
  }
  const text::Lines lines = text::read_lines(path);
  const HeadingLine heading = find_heading(lines, parameters);
  if (heading.parameter_count == 0)
    origin.fail("no line is a heading that names the model's parameters",
                suggest("", parameters, "Declare the parameters in the model."));
  // pandas and R write row numbers under an empty heading.
  const std::string& first_text = heading.columns.front().text;
  const size_t first = first_text.empty() || first_text.starts_with("Unnamed: ") ? 1 : 0;
  std::vector<Sweep> columns;
  for (const ColumnHeading& column : heading.columns | std::views::drop(first)) {
    if (column.parameter.empty())
      lines[heading.index].origin(path).fail(
          fmt::format("unknown parameter \"{}\"", column.text),
          suggest(column.text, parameters, "Remove the column."));
    columns.push_back({column.parameter, {}, true});
  }
  for (const text::Line& line : lines | std::views::drop(heading.index + 1)) {
    text::Cells cells = text::split(line.text, heading.separator);
    if (cells.size() > heading.columns.size())
      line.origin(path).fail(fmt::format("the row has {} values, and the heading has {}",
                                         cells.size(), heading.columns.size()),
                             "Give every row a value for each heading.");
    cells.resize(heading.columns.size());
    const SourceLocation location = line.origin(path);
    for (size_t k = first; k < cells.size(); ++k)
      columns[k - first].values.push_back(convert_cell(cells[k], heading.columns[k], location));
  }
  if (columns.front().values.empty())
    origin.fail("there is no row below the heading", "Give a row for each condition.");
  return columns;
}

}  // namespace hebbly
