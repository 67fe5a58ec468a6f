#include <fmt/format.h>

#include <algorithm>

#include "engine/model/algebra.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

int phase_named(const Json& json, const Scope& scope) {
  const auto entry = scope.phases.find(json.string());
  if (entry == scope.phases.end()) {
    json.fail(fmt::format("unknown phase \"{}\"", json.string()),
              suggest(json.string(), keys_of(scope.phases), "Name a phase of the protocol."));
  }
  return entry->second;
}

std::vector<std::pair<std::string, i64>> list_sheet_axes(const Sheet& sheet) {
  std::vector<std::pair<std::string, i64>> axes;
  if (sheet.channel_count > 1) axes.emplace_back("channel", sheet.channel_count);
  constexpr std::array kNames{"plane", "row", "column"};
  for (size_t axis = 0; axis < sheet.shape.size(); ++axis)
    axes.emplace_back(kNames.at(kNames.size() - sheet.shape.size() + axis), sheet.shape[axis]);
  if (axes.size() == 1) axes.clear();
  return axes;
}

// An expression has no population of its own, so a value per unit takes that of the variables
// that it reads, if they leave no doubt.
void find_identifiers(Record& record, Scope& scope) {
  std::set<std::string> row_populations;
  std::set<std::string> column_populations;
  for (const VariableId variable : variables_in(record.value)) {
    const std::string& name = scope.model.variables[variable].name;
    const std::string owner = name.substr(0, name.find('.'));
    if (const auto entry = scope.declarations.projections.find(owner);
        entry != scope.declarations.projections.end()) {
      row_populations.insert(entry->second.to);
      (record.shape.is_synapses() ? column_populations : row_populations)
          .insert(entry->second.from);
    } else if (record.shape.is_units() && scope.declarations.populations.contains(owner)) {
      row_populations.insert(owner);
    }
  }
  const auto get_identifiers = [&](std::set<std::string>& populations, i64 size) {
    std::erase_if(populations, [&](const std::string& name) {
      return scope.size_of(name, record.origin) != size;
    });
    return populations.size() == 1 ? scope.get_unit_identifiers(*populations.begin()) : nullptr;
  };
  record.row_identifiers = get_identifiers(row_populations, record.shape.rows);
  record.column_identifiers = get_identifiers(column_populations, record.shape.columns);
  std::set<decltype(record.sheet_axes)> layouts;
  for (const auto& [population, entry] : scope.declarations.populations) {
    // A sheet's positions read no variable.
    if (row_populations.contains(population) ||
        (variables_in(record.value).empty() &&
         scope.size_of(population, record.origin) == record.shape.rows))
      layouts.insert(list_sheet_axes(scope.get_sheet(population)));
  }
  if (record.shape.is_units() && layouts.size() == 1) record.sheet_axes = *layouts.begin();
}

// The record that tells, for each sample of `record`, which synapse each value belongs to.
Record make_synapse_codes(const Record& record, const SparseProjection& graph) {
  if (double(graph.shape.size()) * double(graph.delay_count()) >= 0x1p53)
    record.origin.fail("the rewirable projection has too many pairs and delays to be recorded",
                       "Keep the product of its sources, targets and delays below 2^53.");
  const auto read_end = [&](Node::Kind end, i64 count) {
    return at_end(end,
                  make({.kind = Node::Kind::index, .shape = Shape::of_units(count), .whole = true}),
                  graph.shape);
  };
  const Expr row =
      read_end(Node::Kind::pre, graph.shape.columns) * constant(double(graph.delay_count())) +
      (make({.kind = Node::Kind::delay_steps, .shape = graph.shape}) -
       constant(double(graph.min_delay_steps)));
  Record codes = record;
  codes.name = "synapses of " + record.name;
  codes.value = row * constant(double(graph.shape.rows)) +
                read_end(Node::Kind::post, graph.shape.rows) + constant(1);
  codes.mean = false;
  codes.where = nullptr;
  codes.is_auxiliary = true;
  return codes;
}

Record read_value(const std::string& name, const Json& of, Scope& scope) {
  Record record;
  record.name = name;
  record.origin = of.origin();
  RngSiteGenerator rng_sites("record");
  Checker checker(scope, rng_sites, record.origin);
  const Syntax syntax = parse_expression(of.expression(), record.origin);
  checker.aim_at_mentioned(name, syntax);
  const Value value = checker.check(syntax);
  if (value.expr->shape.rank != Shape::Rank::open) record.shape = value.expr->shape;
  record.value = checker.fit(value.expr, record.shape, name);
  record.dimension = value.dimension;
  record.unit_count = record.shape.rows;
  if (!record.shape.is_scalar()) find_identifiers(record, scope);
  const auto is_event = [&](VariableId variable) {
    return scope.model.variables[variable].is_event;
  };
  record.lists_events = value.is_truth && !record.shape.is_synapses() &&
                        std::ranges::any_of(variables_in(record.value), is_event);
  if (record.shape.is_sparse() && !scope.model.sparse_projections[record.shape.graph].is_full()) {
    record.lists_synapses = true;
    record.unit_count =
        std::max<i64>(1, scope.model.sparse_projections[record.shape.graph].capacity);
  }
  return record;
}

void read_times(const Json& entry, Record& record, Scope& scope) {
  const auto every = entry.find("every");
  const auto at = entry.find("at");
  if (every && at) at->fail("a record has one schedule", R"(Keep either "every" or "at".)");
  if (every) {
    record.every = whole_steps("interval", scope.fixed_value(*every, kTime, true) / scope.model.dt,
                               scope.model.dt, 1, every->origin());
  } else if (at && at->string() == "end") {
    record.when = Record::When::at_end;
  } else if (at) {
    record.when = Record::When::after_phase;
    record.at = phase_named(*at, scope);
  }
  record.mean = entry.flag("mean");
  record.lists_events = record.lists_events && !record.mean && !at && record.every == 1;
  if (const auto during = entry.find("during")) {
    record.during = phase_named(*during, scope);
    if (at && !record.mean && !scope.model.within(record.at, record.during)) {
      during->fail(fmt::format("no sample falls in the phase {}", during->string()),
                   R"(Add "mean": true, or sample "at" this phase.)");
    }
  }
  if (const auto by = entry.find("by")) {
    record.by = phase_named(*by, scope);
    const CheckedModel& model = scope.model;
    const bool apart = at ? !model.within(record.at, record.by)
                          : record.during != kNoPhase && !model.within(record.during, record.by) &&
                                !model.within(record.by, record.during);
    if (apart)
      by->fail(fmt::format("no sample falls in the phase {}", by->string()),
               "Name a phase that holds the samples.");
  }
}

void read_units(const Json& units, Record& record, Scope& scope) {
  if (record.shape.is_scalar()) units.fail("a scalar has no units to choose from", "Remove it.");
  if (record.lists_synapses) units.fail("a sparse projection is recorded whole", "Remove it.");
  const std::vector<Json> ends = units.items();
  if (ends.size() != 2)
    units.fail(fmt::format("a list of length {} is not a range", ends.size()),
               "Write [first, last].");
  record.sheet_axes.clear();
  record.first_unit = scope.fixed_count(ends[0], 0, record.shape.rows - 1, true);
  record.unit_count =
      scope.fixed_count(ends[1], record.first_unit, record.shape.rows - 1) - record.first_unit + 1;
}

// A label is a scalar record of its own, sampled at the end of each trial.
void read_labels(const Json& labels, int owner, Scope& scope) {
  const int by = scope.model.records[owner].by;
  if (by == kNoPhase) labels.fail("labels belong to trials", R"(Add "by" with the trial's phase.)");
  if (scope.model.records[owner].lists_events)
    labels.fail("a list of events has no trial axis",
                "Put the labels on another record by that phase.");
  std::set<std::string> taken{"value", "time",   "agent",  "trial",   "bin",
                              "unit",  "target", "source", "synapse", "delay"};
  for (const Json& entry : labels.is_list() ? labels.items() : labels.members()) {
    const std::string name = labels.is_list() ? entry.string() : entry.key();
    check_name(name, entry);
    if (!taken.insert(name).second) {
      entry.fail(fmt::format("the record already has a \"{}\"", name),
                 "Give the label another name.");
    }
    Record label = read_value(name, entry, scope);
    if (!label.shape.is_scalar())
      entry.fail("a label is one number", "Reduce it, or make it a record.");
    label.when = Record::When::after_phase;
    label.at = label.by = by;
    label.labels = owner;
    label.lists_events = false;
    scope.model.records.push_back(std::move(label));
  }
}

}  // namespace

void read_records(const Json& root, Scope& scope) {
  for (const Json& entry : root.members_of("record")) {
    entry.allow_keys({"of", "every", "at", "mean", "during", "where", "by", "labels", "units"});
    if (!is_identifier(entry.key()) || entry.key() == "agents") {
      entry.fail(fmt::format("\"{}\" cannot be a record's name", entry.key()),
                 R"(Use letters, digits and _. The name "agents" is taken.)");
    }
    Record record = read_value(entry.key(), entry.at("of"), scope);
    read_times(entry, record, scope);
    if (const auto where = entry.find("where")) {
      RngSiteGenerator rng_sites("where " + record.name);
      record.where = read_scalar(*where, scope, rng_sites);
    }
    if (const auto units = entry.find("units")) read_units(*units, record, scope);
    const int record_index = static_cast<int>(scope.model.records.size());
    scope.model.records.push_back(record);
    if (record.lists_synapses && scope.model.sparse_projections[record.shape.graph].is_rewirable) {
      scope.model.records.back().synapse_codes = record_index + 1;
      scope.model.records.push_back(
          make_synapse_codes(record, scope.model.sparse_projections[record.shape.graph]));
    }
    if (const auto labels = entry.find("labels")) read_labels(*labels, record_index, scope);
  }
}

}  // namespace hebbly
