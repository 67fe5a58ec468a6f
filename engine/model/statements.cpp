#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/model/integrate.hpp"
#include "engine/model/limits.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {

Expr read_scalar(const Json& json, Scope& scope, RngSiteGenerator& rng_sites,
                 const Instance* instance) {
  Checker checker(scope, rng_sites, json.origin());
  checker.enter_part(instance);
  checker.aim_at(json.expression(), nullptr);
  return checker.scalar(json.expression());
}

Statements StatementReader::read(const Json& list, const std::string& section) {
  rng_sites_ = RngSiteGenerator(section);
  Statements statements;
  scope_.in_step = section == "step";
  append_all(list, statements);
  scope_.in_step = false;
  return statements;
}

void StatementReader::check_unused() {
  for (const auto& [name, instance] : scope_.declarations.instances) {
    if (!used_.contains(name) && !instance.part.at("step").items().empty())
      scope_.model.warnings.push_back(fmt::format(
          R"({}: the part never runs, because no statement names it. Add "{}" to a step, or to a phase's before or after)",
          instance.used_at.origin().path, name));
  }
  Statements ignored;
  for (const auto& [name, block] : scope_.declarations.blocks) {
    if (!used_.contains(name)) append_named(name, block, ignored);
  }
  for (const auto& [name, instance] : scope_.declarations.instances) {
    if (!used_.contains(name)) append_named(name, instance.used_at, ignored);
  }
}

Expr StatementReader::scalar(const Json& json) {
  return read_scalar(json, scope_, rng_sites_, instance_);
}

void StatementReader::append_all(const Json& list, Statements& into) {
  if (++depth_ > limits::kStatementDepth) {
    list.fail(fmt::format("statements nest deeper than the limit of {}", limits::kStatementDepth),
              "Join conditions with &&, and call fewer blocks from blocks.");
  }
  for (const Json& entry : list.items()) append(entry, into);
  --depth_;
}

void StatementReader::append(const Json& entry, Statements& into) {
  if (++count_ > limits::kStatements) {
    entry.fail(fmt::format("the model is over the limit of {} statements", limits::kStatements),
               R"(Use "repeat" in place of repeated statements and blocks.)");
  }
  if (!entry.is_object()) {
    const Syntax syntax = parse_statement(entry.string(), entry.origin());
    if (syntax.kind == Syntax::Kind::name) return append_named(syntax.text, entry, into);
    if (syntax.text == "'=") {
      entry.fail("a derivative needs a method",
                 R"(Put it in {"integrate": "euler", "do": [...]}.)");
    }
    into.push_back(assignment(syntax, Checker(scope_, rng_sites_, entry.origin()), entry.origin()));
    return;
  }
  if (entry.find("integrate")) return append_equations(entry, into);
  if (entry.find("every")) return into.push_back(read_periodic(entry));
  if (entry.find("rewire")) return append_rewiring(entry, into);
  Statement statement;
  if (const auto condition = entry.find("if")) {
    entry.allow_keys({"if", "do", "else"});
    statement = {.kind = Statement::Kind::branch,
                 .value = scalar(*condition),
                 .origin = condition->origin()};
    append_all(entry.at("do"), statement.body);
    if (const auto otherwise = entry.find("else")) append_all(*otherwise, statement.otherwise);
  } else {
    entry.allow_keys({"repeat", "until", "do", "if", "integrate", "every", "rewire"});
    const Json count = entry.at("repeat");
    statement = {.kind = Statement::Kind::loop, .value = scalar(count), .origin = count.origin()};
    if (statement.value->kind == Node::Kind::constant) {
      statement.value = constant(
          double(whole_number(statement.value->value, 0, limits::kIterations, count.origin())));
    }
    append_all(entry.at("do"), statement.body);
    if (const auto until = entry.find("until")) statement.until = scalar(*until);
  }
  into.push_back(std::move(statement));
}

Statement StatementReader::read_periodic(const Json& entry) {
  const Json every = entry.at("every");
  if (!scope_.in_step && running_.empty())
    every.fail("an interval applies only to the statements of a step",
               R"(Remove it, or use "if" with the phase's repeat count.)");
  Checker checker(scope_, rng_sites_, every.origin());
  checker.enter_part(instance_);
  const Expr interval = checker.scalar(every.expression(), kTime);
  checker.require_known_to_host(interval, false);
  const double dt = scope_.model.dt;
  const i64 steps = whole_steps("interval", scope_.fix_value(interval) / dt, dt, 1, every.origin());
  Statement statement{
      .kind = Statement::Kind::branch,
      .value = equals(apply(Operator::modulo, {load(kStepVariable), constant(double(steps))}),
                      constant(0)),
      .origin = every.origin()};
  if (entry.find("rewire")) {
    append_rewiring(entry, statement.body);
  } else {
    entry.allow_keys({"every", "do"});
    append_all(entry.at("do"), statement.body);
  }
  return statement;
}

void StatementReader::append_equations(const Json& entry, Statements& into) {
  entry.allow_keys({"integrate", "do", "dt"});
  const Json method = entry.at("integrate");
  // The integrator replaces this variable wherever it is read.
  const Expr stage_offset = load(VariableId(scope_.model.variables.size()));
  scope_.model.variables.push_back({.role = Variable::Role::temporary});
  Statements equations;
  std::vector<Expr> noises;
  std::map<std::string, u64> noise_sites;  // by the owner of the variable and the noise's name
  for (const Json& line : entry.at("do").items()) {
    const Syntax syntax = parse_statement(line.string(), line.origin());
    if (syntax.text != "'=" || syntax.args[0].kind != Syntax::Kind::name)
      line.fail("the statement is not an equation",
                "Write v' = ..., and put other statements outside.");
    Checker checker(scope_, rng_sites_, line.origin());
    checker.stage_offset = stage_offset;
    checker.holds_bindings = method.string() == "exact";
    std::map<std::string, VariableId> noise_terms;
    checker.noise_terms = &noise_terms;
    Statement& equation = equations.emplace_back(assignment(syntax, checker, line.origin()));
    const Variable& variable = scope_.model.variables[equation.target];
    std::map<VariableId, Expr> draws;
    for (const auto& [name, term] : noise_terms) {
      // Plain xi is independent in each equation.
      const std::string owner =
          name == "xi" ? variable.name : variable.name.substr(0, variable.name.find('.') + 1);
      const auto [site, is_new] = noise_sites.try_emplace(fmt::format("{} {}", owner, name));
      if (is_new) site->second = rng_sites_.next(site->first);
      draws[term] = make({.kind = Node::Kind::draw,
                          .shape = variable.shape,
                          .distribution = Distribution::normal,
                          .rng_site_id = site->second});
    }
    noises.push_back(extract_noise(equation, draws));
    if (std::ranges::count(equations, equations.back().target, &Statement::target) > 1)
      line.fail(fmt::format("{} already has an equation", syntax.args[0].text),
                "Add the two right sides together.");
  }
  Expr step = constant(scope_.model.dt);
  if (const auto custom_dt = entry.find("dt")) {
    Checker checker(scope_, rng_sites_, custom_dt->origin());
    checker.enter_part(instance_);
    step = checker.scalar(custom_dt->expression(), kTime);
  }
  std::ranges::move(
      integrate(method, equations, noises, step, stage_offset->variable, scope_.model),
      std::back_inserter(into));
}

void StatementReader::append_named(const std::string& name, const Json& entry, Statements& into) {
  const Declarations& declared = scope_.declarations;
  if (std::ranges::contains(running_, name)) {
    entry.fail(fmt::format("a block runs itself: {} -> {}", fmt::join(running_, " -> "), name),
               R"(Use "repeat" for a loop.)");
  }
  const auto block = declared.blocks.find(name);
  const auto part = declared.instances.find(name);
  if (block == declared.blocks.end() && part == declared.instances.end()) {
    std::vector<std::string> known = keys_of(declared.blocks);
    for (const auto& [other, instance] : declared.instances) known.push_back(other);
    entry.fail(fmt::format("unknown block or part \"{}\"", name),
               suggest(name, known, "Declare it, or write an assignment."));
  }
  const bool is_part = part != declared.instances.end();
  used_.insert(name);
  running_.push_back(name);
  const Instance* outer = std::exchange(instance_, is_part ? &part->second : nullptr);
  append_all(is_part ? part->second.part.at("step") : block->second, into);
  instance_ = outer;
  running_.pop_back();
}

Statement StatementReader::assignment(const Syntax& syntax, Checker checker,
                                      const SourceLocation& origin) {
  const Syntax& left = syntax.args[0];
  const bool has_subscript = left.kind == Syntax::Kind::subscript;
  const bool has_subgroup = left.kind == Syntax::Kind::slice;
  checker.enter_part(instance_);
  std::map<VariableId, Expr> kernel_terms;
  const VariableId target = checker.assignable(has_subscript || has_subgroup ? left.args[0] : left);
  const Variable variable = scope_.model.variables[target];
  checker.aim_at(variable.name, scope_.projection_of(variable.name));

  Statement statement{.target = target, .origin = origin};
  Value old{load(target, variable.shape), variable.dimension};
  if (has_subscript) {
    if (left.args.size() > 2)
      origin.fail("the left side has several subscripts", "Assign one unit, or a table's row.");
    if (!variable.is_table() && !variable.shape.is_units()) {
      origin.fail(fmt::format("{} cannot take a subscript", variable.name),
                  "Assign all of it, and choose with a condition: W = post(index) == k ? e : W.");
    }
    statement.subscript =
        checker.fit(checker.subscript(left.args[1], variable.shape.rows), {}, "the subscript");
    old.expr = variable.is_table()
                   ? table_row(target, variable, statement.subscript)
                   : make({.kind = Node::Kind::element, .args = {old.expr, statement.subscript}});
  } else if (variable.is_table()) {
    origin.fail("a table is written one row at a time",
                fmt::format("Write {}[k] = ...", variable.name));
  }
  if (has_subgroup && (!variable.shape.is_units() || variable.is_event)) {
    origin.fail(fmt::format("{} cannot be assigned in a subgroup", variable.name),
                "Assign all of it, and choose with a condition, such as index < 800 ? a : b.");
  }
  if (variable.shape.is_synapses()) checker.kernel_terms = &kernel_terms;
  Value value = checker.check(syntax.args[1]);
  const UnitRange range =
      has_subgroup ? checker.read_range(left, variable.shape.rows) : UnitRange{};
  if (has_subgroup) value.expr = checker.extend_subgroup(value.expr, range, variable.shape.rows);
  value.expr = checker.fit(value.expr, old.expr->shape, variable.name);
  const bool is_slope = syntax.text == "'=";
  if (syntax.text != "=" && !is_slope)
    value = checker.operate(syntax.text.substr(0, 1), old, value);
  checker.require_dimension(value, variable.dimension * kTime.pow(is_slope ? -1 : 0),
                            (is_slope ? "the derivative of " : "the value for ") + variable.name);
  if (variable.is_event && (!value.is_truth || is_slope)) {
    origin.fail(fmt::format("{} is an event, and the assigned value is a number", variable.name),
                "Assign it a comparison, such as v > threshold, or true or false.");
  }
  statement.value = kernel_terms.empty() ? value.expr : checker.average_over_positions(value.expr);
  if (has_subgroup) {
    const Expr index = unit_index(variable.shape);
    const Expr is_inside =
        both(apply(Operator::greater_equal, {index, constant(range.first)}),
             apply(Operator::less, {index, constant(range.first + range.count)}));
    statement.value = choose(is_inside, statement.value, old.expr);
  }
  return statement;
}

}  // namespace hebbly
