// The tables that all agents share: written in the model, read from a file, or cut from images.
#include <fmt/format.h>

#include <algorithm>

#include "engine/io/patches.hpp"
#include "engine/io/spike_list.hpp"
#include "engine/machine.hpp"
#include "engine/model/limits.hpp"
#include "engine/model/scope.hpp"

namespace hebbly {
namespace {

Syntax read_unit(const Json& name) {
  Syntax unit = parse_expression("1 " + name.string(), name.origin());
  if (unit.kind != Syntax::Kind::number)
    name.fail(fmt::format("\"{}\" is not a unit", name.string()), R"(Write one such as "mV".)");
  return unit;
}

}  // namespace

// The first list on each axis sets that axis's length.
void Scope::read_nested_list(const Json& list, size_t axis, Table& data) {
  const std::vector<Json> items = list.is_list() ? list.items() : std::vector{list};
  if (axis == data.axes.size()) data.axes.push_back(std::ssize(items));
  if (std::ssize(items) != data.axes[axis])
    list.fail(
        fmt::format("the row is not as long as the first: it has {} values, and the first has {}",
                    items.size(), data.axes[axis]),
        "Give every row the same number of values.");
  for (const Json& item : items) {
    const bool adds_axis = data.values.empty() && item.is_list();
    if (axis == 0 || axis + 1 < data.axes.size() || adds_axis) {
      read_nested_list(item, axis + 1, data);
    } else {
      data.values.push_back(fixed_value(item, {}, false));
    }
  }
}

void Scope::resolve_written_table(VariableId variable, const Json& rows) {
  Table data;
  read_nested_list(rows, 0, data);
  if (data.values.empty())
    rows.fail("the table is empty", "Write its rows, as in [[1, 2], [3, 4]].");
  data.rows = data.axes.front();
  data.columns = std::ssize(data.values) / data.rows;
  if (data.axes.size() <= 2) data.axes.clear();
  give_data(variable, std::move(data));
}

// The Table object is not const, so that a CompiledRun may replace its values.
void Scope::give_data(VariableId variable, Table data) {
  Variable& table = model.variables[variable];
  table.shape = {Shape::Rank::synapses, data.rows, data.columns};
  table.is_f64 = table.is_f64 || data.columns == 1;
  table.data = std::make_shared<Table>(std::move(data));
}

VariableId Scope::reshape_table(VariableId table, const SourceLocation& user) {
  const Variable original = model.variables[table];
  if (gradients.contains(table))
    user.fail(fmt::format("{} has a gradient, so it takes only one subscript", original.name),
              "Give it two axes, and compute the number of the row.");
  for (const VariableId variable : model.variables.ids()) {
    if (model.variables[variable].reshaped_from == table) return variable;
  }
  const i64 columns = original.data->axes.back();
  const i64 rows = std::ssize(original.data->values) / columns;
  if (rows > limits::kTableRows)
    user.fail(fmt::format("the axes of {} before its last have {} entries", original.name, rows),
              fmt::format("Keep to the limit of {}.", limits::kTableRows));
  require_memory(double(rows * columns) * sizeof(double), user);
  const VariableId view = model.variables.add({.role = Variable::Role::table,
                                               .is_f64 = original.is_f64,
                                               .dimension = original.dimension,
                                               .origin = original.origin,
                                               .reshaped_from = table});
  give_data(view, {rows, columns, original.data->values});
  return view;
}

std::filesystem::path Scope::add_input_file(const Json& file) {
  std::filesystem::path path = source_.find_data(file.string(), file.origin());
  check_input_file(path, file.origin());
  model.inputs.push_back(path);
  edits_.emplace_back(file, std::filesystem::absolute(path));
  return path;
}

Table Scope::read_file(const Json& file, const Json& options) {
  const std::filesystem::path path = add_input_file(file);
  const auto rows = options.is_object() ? options.find("rows") : std::nullopt;
  const i64 max_rows = rows ? fixed_count(*rows, 1, limits::kTableRows) : kAllRows;
  Table table = read_table(path, options.find_flag("header"), file.origin(), max_rows);
  if (rows && table.rows < max_rows)
    rows->fail(fmt::format("the file has only {} rows", table.rows), "Ask for no more than that.");
  return table;
}

void Scope::resolve_patches(VariableId variable, const Json& definition) {
  definition.allow_keys({"images", "patch", "rows", "whiten", "precision"});
  const i64 side = fixed_count(definition.at("patch"), 1, limits::kPatchSide);
  const i64 rows = fixed_count(definition.at("rows"), 1, limits::kTableRows);
  require_memory(2.0 * double(rows * side * side) * sizeof(double), definition.origin());
  const Json images = definition.at("images");
  const std::vector<Json> files = images.is_list() ? images.items() : std::vector{images};
  if (files.empty()) images.fail("there is no image", "List their files.");
  Photographs photographs(side);
  for (const Json& file : files) photographs.add(read_file(file, file), file.origin());
  Table patches = photographs.cut(rows);
  if (definition.flag("whiten")) whiten(patches);
  give_data(variable, std::move(patches));
}

void Scope::resolve_spike_table(VariableId variable, const Json& definition) {
  definition.allow_keys(
      {"spikes", "population", "unit", "header", "series", "agent", "first_unit"});
  const Json file = definition.at("spikes");
  const Json population = definition.at("population");
  if (!declarations.populations.contains(population.string())) {
    population.fail("unknown population",
                    suggest(population.string(), keys_of(declarations.populations), "Declare it."));
  }
  const auto read_count = [&](const char* key) {
    const auto count = definition.find(key);
    return count ? fixed_count(*count, 0, limits::kTableRows) : 0;
  };
  const SpikeListOptions options{definition.find_flag("header"),
                                 {"", "series", definition.get_text("series")},
                                 read_count("agent")};
  const std::filesystem::path path = add_input_file(file);
  const SpikeList spikes =
      add_origin_to_errors(file.origin(), [&] { return read_spike_list(path, options); });
  double time_unit = spikes.time_unit.value_or(0);
  if (definition.find("unit") || !spikes.time_unit) {
    const Json name = definition.at("unit");
    const Syntax unit = read_unit(name);
    if (unit.dimension != kTime)
      name.fail(fmt::format("\"{}\" is not a unit of time", name.string()),
                R"(Write "s" or "ms".)");
    if (spikes.time_unit && unit.value != time_unit) {
      name.fail(fmt::format("{} states its times in units of {:g} s", path.string(), time_unit),
                R"(Leave "unit" out, or correct the file.)");
    }
    time_unit = unit.value;
  }
  give_data(variable, arrange_spikes(spikes, read_count("first_unit"),
                                     size_of(population.string(), file.origin()),
                                     time_unit / dt(file.origin()), file.origin()));
}

void Scope::resolve_file_table(VariableId variable, const Json& definition) {
  const bool has_options = definition.is_object();
  const auto array = source_.arrays.find(model.variables[variable].name);
  const bool is_in_memory = array != source_.arrays.end();
  if (has_options && definition.find("spikes")) return resolve_spike_table(variable, definition);
  if (has_options && !is_in_memory)
    definition.allow_keys({"file", "unit", "header", "rows", "precision"});
  const Json file = has_options && !is_in_memory ? definition.at("file") : definition;
  const auto unit_name = has_options ? definition.find("unit") : std::nullopt;
  const Syntax unit = unit_name ? read_unit(*unit_name) : Syntax{.value = 1};
  Table data =
      is_in_memory ? make_table(*array->second, definition.origin()) : read_file(file, definition);
  if (is_in_memory) edits_.emplace_back(definition, "an array in memory");
  data.unit = unit.value;
  if (unit.value != 1)
    std::ranges::for_each(data.values, [&](double& value) { value *= unit.value; });
  if (data.rows > limits::kTableRows || data.columns > limits::kUnits) {
    file.fail(fmt::format("the table is {} x {}", data.rows, data.columns),
              fmt::format("Keep to the limit of {} x {}.", limits::kTableRows, limits::kUnits));
  }
  model.variables[variable].dimension = unit.dimension;
  give_data(variable, std::move(data));
}

}  // namespace hebbly
