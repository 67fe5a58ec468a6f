#include "engine/run/replaceable_tables.hpp"

#include <fmt/format.h>

#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/model/declarations.hpp"
#include "engine/run/checkpoint.hpp"

namespace hebbly {
namespace {

// The nearest power of two, with either sign, that is not below `value`; or 0.
double round_up_to_power(double value) {
  if (value == 0) return 0;
  const double exponent = std::log2(std::abs(value));
  const double power =
      value > 0 ? std::exp2(std::ceil(exponent)) : -std::exp2(std::floor(exponent));
  return std::isfinite(power) ? std::max(power, value) : value;
}

// Adds the variables that the initial values of `variables` read, directly or not.
std::set<VariableId> add_initial_inputs(const CheckedModel& model, std::set<VariableId> variables) {
  for (const Statement& statement : model.initial | std::views::reverse) {
    if (statement.target != kNoId && variables.contains(statement.target))
      for_each_node(statement.value, [&](const Node& node) { variables.insert(node.variable); });
  }
  return variables;
}

std::set<VariableId> find_shared_inputs(const CheckedModel& model) {
  std::set<VariableId> shared;
  for (const VariableId id : model.variables.ids()) {
    if (model.variables[id].shared) shared.insert(id);
  }
  return add_initial_inputs(model, std::move(shared));
}

// The variables whose values decide the size of a graph, a delay or the length of a phase.
std::set<VariableId> find_plan_inputs(const CheckedModel& model) {
  std::set<VariableId> inputs;
  const auto add = [&](const Expr& expr) {
    if (expr) for_each_node(expr, [&](const Node& node) { inputs.insert(node.variable); });
  };
  for (const SparseProjection& graph : model.sparse_projections) {
    add(graph.keeps);
    add(graph.delay_steps);
  }
  for (const Phase& phase : model.phases) {
    add(phase.repeat);
    add(phase.steps);
    for (const Statement& setting : phase.set) {
      if (model.variables[setting.target].fixes_time) add(setting.value);
    }
  }
  return add_initial_inputs(model, std::move(inputs));
}

std::vector<i64> get_table_axes(const Table& table) {
  return table.axes.empty() ? std::vector{table.rows, table.columns} : table.axes;
}

std::vector<i64> get_table_axes(std::vector<i64> shape) {
  if (shape.size() < 2) shape.resize(2, 1);
  return shape;
}

}  // namespace

bool extend_range(Range& range, std::span<const double> values) {
  const auto [low, high] = std::ranges::minmax(values);
  const Range old = range;
  if (low < range.low) range.low = 0 - round_up_to_power(-low);
  if (high > range.high) range.high = round_up_to_power(high);
  return range != old;
}

void ReplaceableTables::attach(const CheckedModel& model) {
  file_ = model.file;
  const std::set<VariableId> plan_inputs = find_plan_inputs(model);
  const std::set<VariableId> shared_inputs = find_shared_inputs(model);
  for (const VariableId id : model.variables.ids()) {
    const Variable& variable = model.variables[id];
    const bool is_reshaped = variable.reshaped_from != kNoId;
    const std::string& name = model.variables[is_reshaped ? variable.reshaped_from : id].name;
    if (!variable.data || name.empty()) continue;
    Entry& entry = entries_[name];
    if (!is_reshaped) entry.copies.clear();
    entry.copies.push_back(std::const_pointer_cast<Table>(variable.data));
    entry.shapes_plan = entry.shapes_plan || plan_inputs.contains(id);
    entry.is_read_by_shared = entry.is_read_by_shared || shared_inputs.contains(id);
  }
  is_attached_ = true;
}

ReplaceableTables::Entry& ReplaceableTables::get_entry(const std::string& name) {
  if (!entries_.contains(name))
    SourceLocation{file_, "data." + name, ""}.fail(
        fmt::format("the model has no given table \"{}\"", name),
        suggest(name, keys_of(entries_), "Give its first values when compiling."));
  return entries_.at(name);
}

bool ReplaceableTables::fits_plan(Entry& entry, bool has_same_shape,
                                  std::span<const double> values) {
  if (entry.range == kEmptyRange) extend_range(entry.range, entry.copies.front()->values);
  const bool fits = !extend_range(entry.range, values) && !entry.shapes_plan && has_same_shape;
  is_attached_ = is_attached_ && fits;
  return fits;
}

TableChange ReplaceableTables::replace(const std::map<std::string, Array>& arrays,
                                       const std::map<std::string, TableSummary>& summaries) {
  std::map<std::string, Table> tables;
  for (const auto& [name, array] : arrays) {
    const double unit = get_entry(name).copies.front()->unit;
    Table& table = tables[name] = make_table(array, {file_, "data." + name, ""});
    table.unit = unit;
    for (double& value : table.values) value *= unit;
  }
  for (const std::string& name : summaries | std::views::keys) {
    get_entry(name);
    if (arrays.contains(name))
      SourceLocation{file_, "data." + name, ""}.fail(
          "the table is given both on the host and on the GPU", "Give only one of the two.");
  }
  TableChange change = TableChange::none;
  for (auto& [name, entry] : entries_) {
    const Table& current = *entry.copies.front();
    const TableChange own_change =
        entry.is_read_by_shared ? TableChange::needs_rebuild : TableChange::needs_upload;
    entry.is_outdated = false;
    if (summaries.contains(name)) {
      const auto& [shape, range, hash] = summaries.at(name);
      entry.hash = std::to_string(hash);
      entry.is_overwritten = true;
      change = std::max(change, own_change);
      fits_plan(entry, get_table_axes(shape) == get_table_axes(current),
                std::array{range.low * current.unit, range.high * current.unit});
      continue;
    }
    const bool is_replaced = tables.contains(name);
    const bool was_overwritten = std::exchange(entry.is_overwritten, false);
    if (!is_replaced && !entry.original && !was_overwritten) continue;
    if (!entry.original) entry.original = current;
    const Table& table = is_replaced ? tables.at(name) : *entry.original;
    const bool has_same_shape = get_table_axes(table) == get_table_axes(current);
    entry.hash = is_replaced ? checksum(std::as_bytes(std::span(table.values))) : "";
    if (has_same_shape && table.values == current.values && !was_overwritten) continue;
    entry.is_outdated = true;
    change = std::max(change, own_change);
    if (!fits_plan(entry, has_same_shape, table.values)) continue;
    for (const auto& copy : entry.copies) copy->values = table.values;
  }
  return is_attached_ ? change : TableChange::needs_plan;
}

bool ReplaceableTables::is_copy_of(const std::string& name, const Table* table) const {
  return std::ranges::contains(entries_.at(name).copies, table, &std::shared_ptr<Table>::get);
}

bool ReplaceableTables::is_outdated(const Table* table) const {
  return std::ranges::any_of(entries_, [&](const auto& entry) {
    return entry.second.is_outdated && is_copy_of(entry.first, table);
  });
}

std::string ReplaceableTables::get_hashes() const {
  std::string hashes;
  for (const auto& [name, entry] : entries_) hashes += entry.hash;
  return hashes;
}

}  // namespace hebbly
