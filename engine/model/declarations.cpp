#include "engine/model/declarations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Role = Variable::Role;
constexpr size_t kMaxNameLength = 100;

bool mentions_a_name(const Syntax& syntax) {
  return syntax.kind == Syntax::Kind::name || syntax.kind == Syntax::Kind::call ||
         std::ranges::any_of(syntax.args, mentions_a_name);
}

}  // namespace

void read_connect(const Json& connect, Projection& projection) {
  using Rule = Wiring::Rule;
  static const std::map<std::string, Rule> rules{{"all", Rule::all},
                                                 {"one_to_one", Rule::one_to_one},
                                                 {"probability", Rule::probability},
                                                 {"in_degree", Rule::in_degree},
                                                 {"out_degree", Rule::out_degree},
                                                 {"total", Rule::total},
                                                 {"file", Rule::pairs}};
  projection.connect = connect;
  if (!connect.is_object()) {
    const std::string name = connect.string();
    if (name != "all" && name != "one_to_one" && !name.contains('.')) {
      connect.fail(
          fmt::format("unknown way to connect \"{}\"", name),
          R"(Write "all", "one_to_one", a file's name, or an object such as {"probability": 0.1}.)");
    }
    projection.rule = rules.contains(name) ? rules.at(name) : Rule::pairs;
    projection.argument = connect;
    return;
  }
  if (projection.is_growth) {
    connect.allow_keys(
        {"probability", "radius", "in_degree", "out_degree", "total", "self", "where"});
  } else if ((projection.kernel = connect.find("kernel"))) {
    connect.allow_keys({"kernel", "stride"});
    return;
  } else {
    connect.allow_keys({"all", "one_to_one", "probability", "in_degree", "out_degree", "total",
                        "file", "header", "series", "self", "multiple", "radius", "kernel",
                        "columns", "shape"});
  }
  for (const Json& member : connect.members()) {
    if (!rules.contains(member.key())) continue;
    if (projection.argument)
      member.fail(fmt::format(R"(there are two ways to connect: "{}" and "{}")",
                              projection.argument->key(), member.key()),
                  "Keep one.");
    projection.rule = rules.at(member.key());
    projection.argument = member;
    if (projection.rule <= Rule::one_to_one && !connect.flag(member.key()))
      member.fail(fmt::format(R"("{}": false does not say how to connect)", member.key()),
                  R"(Write true, or use a key such as "probability".)");
  }
  projection.radius = connect.find("radius");
  if (projection.radius && !projection.argument) {
    projection.rule = Rule::probability;
    projection.argument = projection.radius;
  }
  if (projection.radius && projection.rule != Rule::probability)
    projection.radius->fail(
        fmt::format(R"(a radius cannot be combined with "{}")", projection.argument->key()),
        R"(Use it alone, or with "probability".)");
  for (const char* key : {"columns", "shape"}) {
    if (connect.find(key) && projection.rule != Rule::pairs)
      connect.at(key).fail(fmt::format(R"("{}" describes an edge list)", key), "Remove it.");
  }
  projection.excludes_diagonal = !connect.flag("self", true);
  projection.multiple = connect.flag("multiple");
  if (projection.multiple && (projection.rule < Rule::in_degree || projection.rule > Rule::total)) {
    connect.at("multiple")
        .fail("only a fixed number of synapses can be drawn with replacement",
              R"(Use it with "in_degree", "out_degree" or "total".)");
  }
}

void check_name(const std::string& name, const Json& where) {
  static const std::set<std::string> reserved{"step", "t",    "dt",     "index", "agent",
                                              "pre",  "post", "sample", "true",  "false"};
  if (!is_identifier(name) || name.size() > kMaxNameLength) {
    where.fail(
        fmt::format("\"{}\" cannot be a name", name),
        fmt::format("Use up to {} letters, digits and _, with no digit first.", kMaxNameLength));
  }
  if (reserved.contains(name)) {
    where.fail(fmt::format("\"{}\" already has a meaning in expressions", name), "Rename it.");
  }
}

void check_format(const Json& format) {
  if (format.expression() != "1" && format.expression() != "1.0") {
    format.fail(fmt::format("the model has format {}, and Hebbly {} reads format 1",
                            format.expression(), version()),
                R"(Write "format": 1, or upgrade Hebbly.)");
  }
}

Declarations::Declarations(const ModelDocument& source, const std::set<std::string>& listed)
    : source_(source) {
  const Json& root = source.root;
  for (const auto& [section, role] :
       {std::pair{"parameters", Role::parameter}, {"state", Role::state}, {"data", Role::table}}) {
    for (const Json& entry : root.members_of(section)) {
      check_name(entry.key(), entry);
      declare({entry.key(), role, entry});
    }
  }
  declare_expressions(root, "", {root});
  for (const Json& entry : root.members_of("populations")) {
    entry.allow_keys({"size", "state", "use", "with", "expressions", "attributes", "shape",
                      "channels", "positions", "extent", "periodic"});
    check_name(entry.key(), entry);
    claim(entry.key(), entry);
    populations.emplace(entry.key(), entry);
    declare_expressions(entry, entry.key() + ".", {entry, entry.key()});
    for (const Json& state : entry.members_of("state")) {
      check_name(state.key(), state);
      declare({entry.key() + "." + state.key(), Role::state, state, entry.key()});
    }
    use_parts(entry);
  }
  for (const Json& entry : root.members_of("projections"))
    declare_projection(entry, listed.contains(entry.key()));
  for (const Json& entry : root.members_of("blocks")) {
    check_name(entry.key(), entry);
    if (instances.contains(entry.key())) claim(entry.key(), entry);
    blocks.emplace(entry.key(), entry);
  }
}

void Declarations::claim(const std::string& name, const Json& where) {
  const auto [earlier, is_new] = claimed_.emplace(name, where.origin());
  if (!is_new) {
    where.fail(fmt::format("\"{}\" is already declared at {}", name, earlier->second.path),
               "Rename one of the two.");
  }
  if (claimed_.size() > limits::kNames) {
    where.fail(fmt::format("the model is over the limit of {} names", limits::kNames),
               "Keep many values in one population or table.");
  }
}

void Declarations::declare(Declaration declaration) {
  claim(declaration.name, declaration.definition);
  variables.push_back(std::move(declaration));
}

void Declarations::declare_expressions(const Json& host, const std::string& prefix,
                                       NamedExpression owner) {
  for (const Json& entry : host.members_of("expressions")) {
    check_name(entry.key(), entry);
    claim(prefix + entry.key(), entry);
    owner.text = entry;
    expressions.emplace(prefix + entry.key(), owner);
  }
}

bool Declarations::reads_only_parameters(const Syntax& syntax) const {
  static const std::set<std::string> varying{"uniform", "normal",      "bernoulli", "poisson",
                                             "randint", "binomial",    "lognormal", "gamma",
                                             "column",  "displacement"};
  if (syntax.kind == Syntax::Kind::call && varying.contains(syntax.text)) return false;
  if (syntax.kind == Syntax::Kind::name && syntax.text != "dt") {
    const auto declaration = std::ranges::find(variables, syntax.text, &Declaration::name);
    return declaration != variables.end() && declaration->role == Role::parameter;
  }
  return std::ranges::all_of(syntax.args,
                             [&](const Syntax& arg) { return reads_only_parameters(arg); });
}

void Declarations::declare_projection(const Json& entry, bool is_listed) {
  entry.allow_keys({"from", "to", "weight", "connect", "delay", "state", "shared", "use", "with",
                    "expressions", "capacity"});
  check_name(entry.key(), entry);
  const auto end = [&](const char* key) {
    std::string name = entry.at(key).string();
    name = name.substr(0, name.find('['));
    if (!populations.contains(name)) {
      entry.at(key).fail(fmt::format("unknown population \"{}\"", name),
                         suggest(name, keys_of(populations), "Declare it under populations."));
    }
    return name;
  };
  Projection* projection = &(projections[entry.key()] = {entry.key(), end("from"), end("to")});
  const auto find_subgroup = [&](const char* key) {
    return entry.at(key).string().contains('[') ? entry.find(key) : std::nullopt;
  };
  projection->source_subgroup = find_subgroup("from");
  projection->target_subgroup = find_subgroup("to");
  projection->capacity = entry.find("capacity");
  projection->shared = entry.flag("shared");
  if (const auto connect = entry.find("connect")) read_connect(*connect, *projection);
  if (const auto& delay = projection->delay = entry.find("delay"))
    projection->has_synapse_delays =
        !reads_only_parameters(parse_expression(delay->expression(), delay->origin()));
  const bool has_subgroup = projection->source_subgroup || projection->target_subgroup;
  const bool needs_graph = has_subgroup || projection->capacity || projection->has_synapse_delays;
  if (projection->kernel && needs_graph)
    projection->kernel->fail(
        "a kernel cannot have a subgroup, a capacity or a delay for each synapse",
        R"(Remove those, or connect by "radius".)");
  if (has_subgroup && projection->rule == Wiring::Rule::pairs)
    projection->argument->fail("an edge list cannot connect a subgroup",
                               "Name the whole population, and list the units by its indices.");
  if (is_listed || needs_graph || projection->rule != Wiring::Rule::all)
    projection->graph = GraphId(sparse_projection_count++);
  declare_expressions(entry, entry.key() + ".", {entry, "", projection});
  declare({entry.key(), Role::state, entry.at("weight"), "", projection});
  for (const Json& state : entry.members_of("state")) {
    check_name(state.key(), state);
    if (state.key() == "T") state.fail("\"T\" already means the transpose", "Rename it.");
    declare({entry.key() + "." + state.key(), Role::state, state, "", projection});
  }
  use_parts(entry);
}

void Declarations::use_parts(const Json& host) {
  const auto use = host.find("use");
  const auto with = host.find("with");
  if (with && (!use || use->is_list())) {
    with->fail("\"with\" has no part to bind",
               R"(Put it beside a "use" or "part" that names one.)");
  }
  if (!use) return;
  if (!use->is_list()) return use_part(host, *use, host.key(), host);
  for (const Json& entry : use->items()) {
    entry.allow_keys({"part", "as", "with"});
    const auto as = entry.find("as");
    if (as) {
      check_name(as->string(), *as);
      claim(as->string(), *as);
    }
    use_part(entry, entry.at("part"), as ? as->string() : host.key(), host);
  }
}

void Declarations::use_part(const Json& entry, const Json& part, const std::string& name,
                            const Json& host) {
  if (instances.contains(name)) {
    entry.fail(fmt::format("two parts would run as \"{}\"", name), R"(Give each its own "as".)");
  }
  const ModelDocument source =
      part.is_object() ? with_base({part, "", {}}) : open_part(part, source_);
  if (!source.file.empty()) part_files.push_back(source.file);
  source.root.allow_keys({"format", "parameters", "state", "expressions", "pre", "post", "step"});
  if (const auto format = source.root.find("format")) check_format(*format);
  const auto host_projection = projections.find(host.key());
  const Projection* projection =
      host_projection == projections.end() ? nullptr : &host_projection->second;
  Instance& instance =
      instances.emplace(name, Instance{host.key(), projection, source.root, part}).first->second;
  bind_parameters(entry, name, instance);
  merge_state(name, instance);
  declare_expressions(instance.part, name + ".",
                      {part, projection != nullptr ? "" : instance.owner, projection, &instance});
  for (const Json& expression : instance.part.members_of("expressions"))
    instance.locals[expression.key()] = name + "." + expression.key();
}

void Declarations::bind_parameters(const Json& entry, const std::string& name, Instance& instance) {
  std::map<std::string, Json> parameters;
  for (const Json& parameter : instance.part.members_of("parameters")) {
    check_name(parameter.key(), parameter);
    parameters.emplace(parameter.key(), parameter);
  }
  for (const Json& binding : entry.members_of("with")) {
    if (!parameters.contains(binding.key())) {
      binding.fail(fmt::format("the part has no parameter \"{}\"", binding.key()),
                   suggest(binding.key(), keys_of(parameters), "Remove it."));
    }
    instance.bindings.emplace(binding.key(), binding);
  }
  for (const auto& [local, parameter] : parameters) {
    if (instance.bindings.contains(local)) continue;
    if (parameter.is_object()) parameter.allow_keys({"value"});
    const Json value = parameter.is_object() ? parameter.at("value") : parameter;
    if (value.is_null()) {
      instance.used_at.fail(fmt::format("the part's parameter \"{}\" has no default", local),
                            R"(Bind it under "with".)");
    }
    if (mentions_a_name(parse_expression(value.expression(), value.origin()))) {
      instance.defaults.emplace(local, value);
    } else {
      declare({instance.locals[local] = fmt::format("{}.{}", name, local), Role::parameter, value});
    }
  }
}

void Declarations::merge_state(const std::string& name, Instance& instance) {
  const Projection* projection = instance.projection;
  if (projection != nullptr) instance.locals["W"] = instance.owner;
  for (const Json& state : instance.part.members_of("state")) {
    check_name(state.key(), state);
    if (instance.bindings.contains(state.key()) || instance.defaults.contains(state.key())) {
      state.fail(
          fmt::format("the state variable {} is also one of the part's parameters", state.key()),
          "Rename one of the two.");
    }
    const std::string global = name + "." + state.key();
    instance.locals[state.key()] = global;
    if (projection != nullptr) instance.locals["W." + state.key()] = global;
    declare({global, Role::state, state, projection != nullptr ? "" : instance.owner, projection,
             &instance});
  }
  for (const std::string end : {"pre", "post"}) {
    for (const Json& state : instance.part.members_of(end)) {
      if (projection == nullptr) {
        state.fail(fmt::format("a population has no \"{}\" end", end),
                   "Use this part on a projection.");
      }
      check_name(state.key(), state);
      const std::string local = end + "." + state.key();
      declare({instance.locals[local] = fmt::format("{}.{}", name, local), Role::state, state,
               end == "pre" ? projection->from : projection->to, nullptr, &instance});
    }
  }
}

}  // namespace hebbly
