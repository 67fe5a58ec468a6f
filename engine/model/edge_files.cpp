// Reads the edge lists that "connect" names, and maps their endpoints to the units of populations.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "engine/model/limits.hpp"
#include "engine/model/scope.hpp"

namespace hebbly {
namespace {

// The sources or the targets of one projection's edge list.
struct EndReference {
  const IdentifierColumn* end;
  const char* role;
  SourceLocation origin;
};

UnitIdentifiers merge_identifiers(const UnitIdentifiers& known, const UnitIdentifiers& added) {
  return std::visit(
      [&]<class List>(const List& list) -> UnitIdentifiers {
        List merged;
        std::ranges::set_union(list, std::get<List>(added), std::back_inserter(merged));
        return merged;
      },
      known);
}

// The unit of each of `used`: its position among `all`, or itself if it is an index already.
// Numbers are indices unless one of them is an identifier.
std::vector<u32> find_units(const UnitIdentifiers& used, const UnitIdentifiers* all,
                            const std::string& population, const SourceLocation& origin) {
  const auto* numbers = std::get_if<std::vector<i64>>(&used);
  if (all == nullptr) return *numbers | std::ranges::to<std::vector<u32>>();
  return std::visit(
      [&]<class List>(const List& list) {
        std::map<std::ranges::range_value_t<List>, u32> units_by_identifier;
        if (const List* identifiers = std::get_if<List>(all)) {
          for (const auto [unit, identifier] : std::views::enumerate(*identifiers))
            units_by_identifier.emplace(identifier, u32(unit));
        }
        const auto is_known = [&](const auto& identifier) {
          return units_by_identifier.contains(identifier);
        };
        if (numbers != nullptr && std::ranges::none_of(list, is_known) &&
            (numbers->empty() || numbers->back() < std::visit(std::ranges::ssize, *all)))
          return *numbers | std::ranges::to<std::vector<u32>>();
        std::vector<u32> units;
        for (const auto& identifier : list) {
          if (!is_known(identifier))
            origin.fail(fmt::format("the edges name the unit {}, which the attributes of {} lack",
                                    identifier, population),
                        "Add a row for it to the attributes, or remove its edges.");
          units.push_back(units_by_identifier.at(identifier));
        }
        return units;
      },
      used);
}

}  // namespace

const EdgeList& Scope::get_edge_list(const Projection& projection) {
  if (!edge_lists_.contains(projection.name)) {
    const Json& file = *projection.argument;
    const Json& options = *projection.connect;
    const std::filesystem::path path = add_input_file(file);
    const auto header = options.find_flag("header");
    const std::string series = options.get_text("series");
    std::vector<std::string> names;
    if (const auto columns = options.is_object() ? options.find("columns") : std::nullopt) {
      for (const Json& name : columns->items()) names.push_back(name.string());
    }
    edge_lists_[projection.name] = add_origin_to_errors(
        file.origin(), [&] { return read_edge_list(path, header, series, names); });
  }
  return edge_lists_.at(projection.name);
}

// All edge lists on a population share one numbering of its units.
std::shared_ptr<const UnitIdentifiers> Scope::get_unit_identifiers(const std::string& population) {
  if (unit_identifiers_.contains(population)) return unit_identifiers_.at(population);
  if (auto identifiers = read_unit_identifiers(population))
    return unit_identifiers_[population] = std::move(identifiers);
  std::vector<EndReference> ends;
  for (const Projection& projection : declarations.projections | std::views::values) {
    if (projection.rule != Wiring::Rule::pairs) continue;
    if (projection.from == population)
      ends.push_back(
          {get_edge_list(projection).ends.data(), "source", projection.argument->origin()});
    if (projection.to == population)
      ends.push_back({&get_edge_list(projection).ends[1], "target", projection.argument->origin()});
  }
  if (ends.empty()) return unit_identifiers_[population];
  UnitIdentifiers all = ends.front().end->identifiers;
  for (const EndReference& reference : ends) {
    if (all.index() != reference.end->identifiers.index()) {
      reference.origin.fail(
          fmt::format("the units of {} have names in one column and numbers in another",
                      population),
          "Refer to them in one way in all edge lists.");
    }
    all = merge_identifiers(all, reference.end->identifiers);
  }
  const SourceLocation& origin = ends.back().origin;
  const i64 size = size_of(population, origin);
  const i64 count = std::visit(std::ranges::ssize, all);
  if (const auto* numbers = std::get_if<std::vector<i64>>(&all)) {
    if (count == 0 || numbers->back() < size) return unit_identifiers_[population];
    // Small numbers with some missing could be indices from 1, whose gaps must not be closed.
    if (numbers->back() < limits::kUnits && count != size) {
      const auto owner =
          std::ranges::find(ends, numbers->back(), [](const EndReference& reference) {
            const auto& end_identifiers = std::get<std::vector<i64>>(reference.end->identifiers);
            return end_identifiers.empty() ? -1 : end_identifiers.back();
          });
      const std::vector<u32>& codes = owner->end->codes;
      owner->origin.fail(fmt::format("row {} of the numbers has the {} {}, and {} has {} units",
                                     std::ranges::max_element(codes) - codes.begin() + 1,
                                     owner->role, numbers->back(), population, size),
                         fmt::format("Number the units from 0 to {}. If the numbers are "
                                     "identifiers, set the size to their count, {}.",
                                     size - 1, count));
    }
  }
  if (get_attribute_file(population) != nullptr)
    origin.fail(
        fmt::format("the edges have identifiers, and the attributes of {} have none", population),
        R"(Name their column: "attributes": {"file": ..., "id": "root_id"}.)");
  if (count > size) {
    origin.fail(
        fmt::format("the edges name {} units of {}, whose size is {}", count, population, size),
        fmt::format("Set its size to {}.", count));
  }
  return unit_identifiers_[population] = std::make_shared<const UnitIdentifiers>(std::move(all));
}

void Scope::read_pairs_file(const Projection& projection, SparseProjection& graph) {
  const EdgeList& edges = get_edge_list(projection);
  // The edges of a matrix are its indices.
  const Json& options = *projection.connect;
  const auto shape = options.is_object() ? options.find("shape") : std::nullopt;
  std::vector<i64> sizes;
  for (const Json& size : shape ? shape->items() : std::vector<Json>{})
    sizes.push_back(fixed_count(size, 0, limits::kTableRows));
  if (shape && sizes != std::vector{graph.shape.rows, graph.shape.columns})
    shape->fail(fmt::format("the matrix is {}, and {} has {} targets and {} sources",
                            fmt::join(sizes, " x "), projection.name, graph.shape.rows,
                            graph.shape.columns),
                "Give the matrix a row for each target and a column for each source.");
  const auto find_end = [&](size_t end, const std::string& population) {
    const auto identifiers = get_unit_identifiers(population);
    const UnitIdentifiers& used = edges.ends.at(end).identifiers;
    const auto* indices = std::get_if<std::vector<i64>>(&used);
    const bool has_indices = shape && indices != nullptr && indices->back() < sizes.at(1 - end);
    return find_units(used, has_indices ? nullptr : identifiers.get(), population, graph.origin);
  };
  Table pairs = arrange_edges(edges, {find_end(0, projection.from), find_end(1, projection.to)},
                              projection.excludes_diagonal);
  edge_lists_.at(projection.name) = {};  // the identifiers of both ends are known by now
  graph.wiring.count = u32(pairs.rows);
  graph.wiring.columns = u32(pairs.columns);
  graph.expected = double(pairs.rows);
  graph.table = add_table(std::move(pairs));
}

}  // namespace hebbly
