// The declarations of a model file, by name, including those of its library parts. Expressions are
// not yet parsed.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/model/model.hpp"
#include "engine/model/source.hpp"
#include "engine/model/syntax.hpp"

namespace hebbly {

struct Instance;

struct Projection {
  std::string name, from, to;
  std::optional<Json> source_subgroup{}, target_subgroup{};  // such as "cells[0:800]"
  bool excludes_diagonal = false;
  bool shared = false;
  GraphId graph{};  // if its synapses are listed
  Wiring::Rule rule = Wiring::Rule::all;
  bool multiple = false;
  bool has_synapse_delays = false;  // delays may differ between synapses
  std::optional<Json> connect{}, delay{};
  std::optional<Json> argument{};  // of the rule
  std::optional<Json> radius{}, kernel{}, capacity{};

  // The synapses that a rewiring grows are described by a copy, which has the rule of "grow".
  bool is_growth = false;
  const Instance* instance = nullptr;  // whose statement that rewiring is
};

// One use of a library part.
struct Instance {
  std::string owner;
  const Projection* projection = nullptr;
  Json part;
  Json used_at;
  std::map<std::string, Json> bindings{};       // expressions in the model's scope
  std::map<std::string, Json> defaults{};       // expressions in the part's scope
  std::map<std::string, std::string> locals{};  // from a name in the part to its global name
};

struct Declaration {
  std::string name;
  Variable::Role role;
  Json definition;
  std::string population{};
  const Projection* projection = nullptr;
  const Instance* instance = nullptr;
};

// An entry of "expressions", which stands for its text wherever it is read.
struct NamedExpression {
  Json text;
  std::string population{};
  const Projection* projection = nullptr;
  const Instance* instance = nullptr;
};

class Declarations {
 public:
  // The projections named in `listed` get a graph, even if they join all pairs.
  Declarations(const ModelDocument& source, const std::set<std::string>& listed);
  Declarations(const Declarations&) = delete;
  Declarations& operator=(const Declarations&) = delete;

  std::vector<Declaration> variables;
  std::map<std::string, Json> populations;
  std::map<std::string, Projection> projections;
  std::map<std::string, NamedExpression> expressions;
  std::map<std::string, Instance> instances;
  std::map<std::string, Json> blocks;
  std::vector<std::string> part_files;
  int sparse_projection_count = 0;

 private:
  void claim(const std::string& name, const Json& where);
  void declare(Declaration declaration);
  // `owner` says whose they are. Each name gets `prefix`.
  void declare_expressions(const Json& host, const std::string& prefix, NamedExpression owner);
  void declare_projection(const Json& entry, bool is_listed);
  [[nodiscard]] bool reads_only_parameters(const Syntax& syntax) const;
  void use_parts(const Json& host);
  void use_part(const Json& entry, const Json& part, const std::string& name, const Json& host);
  void bind_parameters(const Json& entry, const std::string& name, Instance& instance);
  void merge_state(const std::string& name, Instance& instance);

  const ModelDocument& source_;
  std::map<std::string, SourceLocation> claimed_;
};

// Sets the fields of `projection` that its "connect", or a rewiring's "grow", determines.
void read_connect(const Json& connect, Projection& projection);

// Fails unless `name` is a valid identifier and is not reserved.
void check_name(const std::string& name, const Json& where);
void check_format(const Json& format);

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

}  // namespace hebbly
