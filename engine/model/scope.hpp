// Resolves the shape, unit and initial value of each declared name on first use.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/io/edge_list.hpp"
#include "engine/model/declarations.hpp"
#include "engine/model/read_model.hpp"
#include "engine/model/space.hpp"

namespace hebbly {

// A column of a population's "attributes".
struct Attribute {
  VariableId table;
  std::vector<std::string> labels;  // of a column of text, whose values are indices into this list
};

class Scope {
 public:
  Scope(const ModelDocument& source, const Declarations& declarations, CheckedModel& model);

  void set(const Setting& setting);
  void sweep(const Sweep& sweep);
  void resolve_all();
  // Puts settings, parts and full data paths into the document, which cannot be read afterwards.
  void write_resolved();

  // Resolves the variable `name` and returns its id, or nothing if it is not declared.
  std::optional<VariableId> find(const std::string& name, const SourceLocation& user);
  [[nodiscard]] const Projection* projection_of(const std::string& name) const;
  [[nodiscard]] bool declares(const std::string& name) const {
    return variable_ids_.contains(name);
  }
  [[nodiscard]] std::vector<std::string> names() const { return keys_of(variable_ids_); }
  [[nodiscard]] VariableId parameter(const std::string& name, const SourceLocation& user) const;
  VariableId add_counter(const std::string& name);
  i64 size_of(const std::string& population, const SourceLocation& user);
  Shape shape_of(const Projection& projection, const SourceLocation& user);
  double dt(const SourceLocation& user);
  // graphs.cpp
  i64 get_delay_steps(const Projection& projection);  // if all its synapses have one delay
  // The graph of a projection's "connect", or of a rewiring's "grow", without its delays.
  SparseProjection describe_graph(const Projection& projection, const SourceLocation& user);
  void read_delay(const Projection& projection, SparseProjection& graph);
  // The subgroup at the `end` of a projection, which is pre or post, or else all its units.
  UnitRange get_unit_range(const Projection& projection, Node::Kind end,
                           const SourceLocation& user);

  // space.cpp
  const Sheet& get_sheet(const std::string& population);
  const Space& get_space(const std::string& population, const SourceLocation& user);
  // The source's position minus the target's on each axis, for each synapse or entry of a kernel.
  std::vector<Expr> get_displacement(const Projection& projection, const SourceLocation& user);
  Expr get_distance(const Projection& projection, const SourceLocation& user);
  // convolution.cpp
  const Convolution& get_convolution(const Projection& projection);

  // attributes.cpp. `name` is such as "cells.type". Null if there is no such column.
  const Attribute* find_attribute(const std::string& name);
  std::vector<std::string> list_attributes(const std::string& population);

  // edge_files.cpp. Null, unless its attributes or edge lists give the population's units names or
  // identifiers.
  std::shared_ptr<const UnitIdentifiers> get_unit_identifiers(const std::string& population);

  // tables.cpp. The table with its last axis as the columns, and all the other axes as the rows.
  VariableId reshape_table(VariableId table, const SourceLocation& user);

  // A value that is fixed before the run. The parameters that it reads become structural.
  double fixed_value(const Json& json, const Dimension& dimension, bool fixes_time);
  i64 fixed_count(const Json& json, i64 min, i64 max, bool fixes_time = false);
  // As fixed_value, for a checked scalar that reads only parameters.
  double fix_value(const Expr& expr);
  // Counts terms toward the model's limit.
  void add_terms(i64 count, const SourceLocation& origin);
  // Whether an initial value or a graph is being read, as opposed to a statement or a record.
  [[nodiscard]] bool is_in_definition() const { return !resolving_.empty(); }
  // Sets `flag` on the parameters that `expr` depends on. Returns whether any flag changed.
  bool mark(const Expr& expr, bool Variable::* flag);

  const Declarations& declarations;
  CheckedModel& model;
  std::map<std::string, int> phases;
  bool has_gradient = false;
  std::map<VariableId, VariableId> gradients;  // by the variable in "wrt"
  int depth = 0;  // of the checker's recursion, over all the definitions that it is inside
  int terms = 0;
  bool in_step = false;  // delays apply only there

 private:
  struct Override {
    std::vector<std::string> values;
    SourceLocation origin;
    bool swept = false;
    bool is_column = false;
  };

  void override_parameter(const std::string& name, Override change);
  void enter(const std::string& name, const SourceLocation& user);
  void resolve(VariableId variable, const SourceLocation& user);
  void resolve_parameter(VariableId variable, const Json& value);
  void resolve_state(VariableId variable, const Json& value);
  void resolve_drawn_table(VariableId variable, const Json& definition);
  [[nodiscard]] const Declaration& declaration_of(VariableId variable) const;

  // tables.cpp
  void resolve_patches(VariableId variable, const Json& definition);
  void resolve_file_table(VariableId variable, const Json& definition);
  void resolve_written_table(VariableId variable, const Json& rows);
  void read_nested_list(const Json& list, size_t axis, Table& data);
  void give_data(VariableId variable, Table data);
  void resolve_spike_table(VariableId variable, const Json& definition);
  std::filesystem::path add_input_file(const Json& file);
  Table read_file(const Json& file, const Json& options);

  // edge_files.cpp
  const EdgeList& get_edge_list(const Projection& projection);
  void read_pairs_file(const Projection& projection, SparseProjection& graph);

  // graphs.cpp
  void resolve_graph(const Projection& projection, const SourceLocation& user);
  void read_count(const Projection& projection, SparseProjection& graph);
  void read_probability(const Projection& projection, SparseProjection& graph);
  void thin_candidates(const Expr& chance, SparseProjection& graph) const;
  Expr per_synapse(const Projection& projection, const Json& json, const Dimension& dimension);
  VariableId add_table(Table data);

  // distance_rule.cpp
  [[nodiscard]] Expr find_distance(const Projection& projection, const Expr& expr);
  void read_distance_rule(const Projection& projection, const Expr& chance,
                          SparseProjection& graph);
  GraphId add_spatial_index(const SparseProjection& graph, i64 unit_count, UnitRange units,
                            const Expr& cell);

  // space.cpp
  i64 count_units(const std::string& population);
  Space::Axis read_position(const std::string& population, const Json& text, Space& space);
  void read_extent(const Json& entry, Space& space);

  // attributes.cpp. Null if the population has no "attributes".
  const ListFile* get_attribute_file(const std::string& population);
  std::shared_ptr<const UnitIdentifiers> read_unit_identifiers(const std::string& population);

  const ModelDocument& source_;
  std::map<std::string, VariableId> variable_ids_;
  std::set<VariableId> resolved_;
  std::vector<std::string> resolving_;
  std::map<std::string, i64> sizes_;
  std::map<std::string, EdgeList> edge_lists_;                                      // by projection
  std::map<std::string, std::shared_ptr<const UnitIdentifiers>> unit_identifiers_;  // by population
  std::map<std::string, Sheet> sheets_;                                             // by population
  std::map<std::string, Space> spaces_;                                             // by population
  std::map<std::string, ListFile> attribute_files_;                                 // by population
  std::map<std::string, Attribute> attributes_;
  std::map<std::string, Convolution> convolutions_;  // by projection
  std::map<GraphId, double> max_distances_;          // of the synapses of a distance rule
  std::map<VariableId, Override> overrides_;
  std::map<VariableId, Expr> definitions_;  // of parameters
  IdVector<VariableId, double> values_;     // of parameters
  std::vector<std::pair<Json, std::string>> edits_;
};

}  // namespace hebbly
