// Reads a population's "attributes": a text table with a row for each unit.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>

#include "engine/io/identifier_codes.hpp"
#include "engine/model/scope.hpp"

namespace hebbly {
namespace {

// The name by which expressions read the column with this heading.
std::string to_attribute_name(const std::string& heading) {
  static const std::regex separators("[^A-Za-z0-9_]+");
  return std::regex_replace(heading, separators, "_");
}

}  // namespace

const ListFile* Scope::get_attribute_file(const std::string& population) {
  const auto definition = declarations.populations.at(population).find("attributes");
  if (!definition) return nullptr;
  if (attribute_files_.contains(population)) return &attribute_files_.at(population);
  if (definition->is_object()) definition->allow_keys({"file", "id"});
  const Json file = definition->is_object() ? definition->at("file") : *definition;
  const std::filesystem::path path = add_input_file(file);
  if (!is_text_list(path))
    file.fail(fmt::format("{} is not a text table", path.filename().string()),
              "Save it as .csv, with a heading and a row for each unit.");
  add_origin_to_errors(file.origin(), [&] {
    const ListFile& table = attribute_files_[population] = read_headed_list(path);
    // Without identifiers, a row's position says which unit it describes.
    if (table.empty_row && definition->get_text("id").empty()) fail_on_empty_row(*table.empty_row);
  });
  return &attribute_files_.at(population);
}

std::vector<std::string> Scope::list_attributes(const std::string& population) {
  const ListFile* file = get_attribute_file(population);
  if (file == nullptr) return {};
  return file->names | std::views::transform([&](const std::string& heading) {
           return population + "." + to_attribute_name(heading);
         }) |
         std::ranges::to<std::vector>();
}

const Attribute* Scope::find_attribute(const std::string& name) {
  if (attributes_.contains(name)) return &attributes_.at(name);
  const std::string population = name.substr(0, name.find('.'));
  if (!declarations.populations.contains(population)) return nullptr;
  const std::vector<std::string> names = list_attributes(population);
  const i64 column = std::ranges::find(names, name) - names.begin();
  if (column == std::ssize(names)) return nullptr;
  const ListFile& file = *get_attribute_file(population);
  const SourceLocation origin = declarations.populations.at(population).at("attributes").origin();
  if (std::ranges::count(names, name) > 1)
    origin.fail(fmt::format("several columns of {} are read as {}", file.path.string(), name),
                "Rename all but one.");
  Attribute attribute;
  Table values{file.rows, 1};
  if (add_origin_to_errors(origin, [&] { return file.is_text_column(column, "a number"); })) {
    const auto [labels, codes] = encode_identifiers<std::string, u32>(
        file.rows, [&](i64 row) { return file.get_text(row, column); });
    attribute.labels = labels;
    values.values.assign(codes.begin(), codes.end());
  } else {
    for (i64 row = 0; row < file.rows; ++row) values.values.push_back(file.get_number(row, column));
  }
  attribute.table = add_table(std::move(values));
  model.variables[attribute.table].name = name;
  return &(attributes_[name] = std::move(attribute));
}

// In the order of the rows, if the attributes name a column as "id".
std::shared_ptr<const UnitIdentifiers> Scope::read_unit_identifiers(const std::string& population) {
  const auto definition = declarations.populations.at(population).find("attributes");
  const auto id = definition && definition->is_object() ? definition->find("id") : std::nullopt;
  if (!id) return nullptr;
  const ListFile& file = *get_attribute_file(population);
  const i64 column = std::ranges::find(file.names, id->string()) - file.names.begin();
  if (column == file.columns)
    id->fail(fmt::format("{} has no column \"{}\"", file.path.string(), id->string()),
             suggest(id->string(), file.names, "Name one of its columns."));
  return add_origin_to_errors(id->origin(), [&] {
    const IdentifierColumn encoded = read_identifier_column(file, column);
    std::vector<bool> is_used(file.rows);
    for (i64 row = 0; row < file.rows; ++row) {
      if (is_used[encoded.codes[row]])
        file.fail_on_cell(row, column, "An earlier row has the same identifier. Keep one of them.");
      is_used[encoded.codes[row]] = true;
    }
    return std::make_shared<const UnitIdentifiers>(std::visit(
        [&]<class List>(const List& sorted) -> UnitIdentifiers {
          return encoded.codes | std::views::transform([&](u32 code) { return sorted[code]; }) |
                 std::ranges::to<List>();
        },
        encoded.identifiers));
  });
}

}  // namespace hebbly
