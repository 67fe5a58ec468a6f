// The functions of the expression language.
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "engine/model/algebra.hpp"
#include "engine/model/checker.hpp"
#include "engine/model/gating.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

enum class Units { plain, kept, halved, dropped };

struct Function {
  Operator op;
  size_t arity;
  Units units;
};

const std::map<std::string, Function>& functions() {
  using enum Units;
  static const std::map<std::string, Function> table{
      {"exp", {Operator::exp, 1, plain}},      {"log", {Operator::log, 1, plain}},
      {"sin", {Operator::sin, 1, plain}},      {"cos", {Operator::cos, 1, plain}},
      {"tanh", {Operator::tanh, 1, plain}},    {"sigmoid", {Operator::sigmoid, 1, plain}},
      {"floor", {Operator::floor, 1, plain}},  {"softplus", {Operator::softplus, 1, plain}},
      {"sqrt", {Operator::sqrt, 1, halved}},   {"sign", {Operator::sign, 1, dropped}},
      {"abs", {Operator::abs, 1, kept}},       {"relu", {Operator::relu, 1, kept}},
      {"min", {Operator::min, 2, kept}},       {"max", {Operator::max, 2, kept}},
      {"clip", {Operator::clip, 3, kept}},     {"exprel", {Operator::exprel, 1, plain}},
      {"tan", {Operator::tan, 1, plain}},      {"round", {Operator::round, 1, plain}},
      {"erf", {Operator::erf, 1, plain}},      {"log1p", {Operator::log1p, 1, plain}},
      {"atan2", {Operator::atan2, 2, dropped}}};
  return table;
}

const std::map<std::string, Reduction>& reductions() {
  static const std::map<std::string, Reduction> table{
      {"sum", Reduction::sum},       {"mean", Reduction::mean},     {"max_of", Reduction::max_of},
      {"min_of", Reduction::min_of}, {"argmax", Reduction::argmax}, {"norm", Reduction::norm}};
  return table;
}

constexpr std::array kRandom{"uniform",  "normal",   "bernoulli", "poisson", "randint",
                             "permuted", "binomial", "lognormal", "gamma"};
constexpr std::array kAboutNames{"size", "rows", "columns", "elapsed"};
constexpr std::array kOthers{"row_sum",       "column_sum",   "cumsum",  "pre",        "post",
                             "shared",        "since",        "column",  "batch_mean", "grad",
                             "stop_gradient", "surrogate",    "ceil",    "std",        "softmax",
                             "position",      "displacement", "distance"};

template <class Names>
bool among(const Names& names, const std::string& name) {
  return std::ranges::contains(names, name);
}

// Letter case counts only to break a tie.
i64 find_column(const Table& table, const std::string& quoted_name, const SourceLocation& origin) {
  const std::string name = quoted_name.substr(1, quoted_name.size() - 2);
  const bool has_exact_match = std::ranges::contains(table.names, name);
  const auto is_match = [&](const std::string& heading) {
    return has_exact_match ? heading == name : boost::iequals(heading, name);
  };
  const auto match_count = std::ranges::count_if(table.names, is_match);
  if (match_count != 1) {
    origin.fail(fmt::format("the file has {} columns named {}", match_count, quoted_name),
                match_count == 0
                    ? suggest(name, table.names, "Give the file a heading, or write column(2).")
                    : "Give the column's number.");
  }
  return std::ranges::find_if(table.names, is_match) - table.names.begin();
}

}  // namespace

bool Checker::reduces(const std::string& function) {
  return reductions().contains(function) || among(kAboutNames, function) || function == "std" ||
         function.ends_with("_sum") || function == "pre" || function == "post";
}

Checker::Values Checker::arguments(const Syntax& call, size_t min_count, size_t max_count) const {
  const size_t count = call.args.size();
  if (count != min_count && count != max_count) {
    const bool meant_reduction = (call.text == "min" || call.text == "max") && count == 1;
    origin_.fail(fmt::format("{} has {} argument{}", call.text, count, count == 1 ? "" : "s"),
                 meant_reduction
                     ? fmt::format("Give it 2, or reduce a population with {}_of.", call.text)
                 : min_count == max_count ? fmt::format("Give it {}.", min_count)
                                          : fmt::format("Give it {} or {}.", min_count, max_count));
  }
  Values values;
  for (const Syntax& arg : call.args) values.push_back(check(arg));
  return values;
}

Value Checker::call(const Syntax& call) const {
  const std::string& name = call.text;
  if (const auto entry = functions().find(name); entry != functions().end()) {
    const auto& [op, arity, units] = entry->second;
    const Values args = arguments(call, arity, arity);
    if (units == Units::plain) require_dimension(args[0], {}, "the argument of " + name);
    const double power = units == Units::kept ? 1 : units == Units::halved ? 0.5 : 0;
    return {combine(op, args), common_dimension(name, args).pow(power)};
  }
  if (reductions().contains(name)) return reduction(call, reductions().at(name));
  if (among(kRandom, name)) return random(call);
  if (among(kAboutNames, name)) return about_name(call);
  if (name == "row_sum" || name == "column_sum") return line_sum(call);
  if (name == "pre" || name == "post") return one_end(call);
  if (name == "shared") {
    Checker inner = *this;
    inner.shared = true;
    return inner.arguments(call, 1, 1)[0];
  }
  if (name == "cumsum") {
    const Value value = arguments(call, 1, 1)[0];
    require_dense(value.expr->shape, name);
    return {make({.kind = Kind::cumsum,
                  .shape = join(value.expr->shape, {Shape::Rank::open}),
                  .args = {value.expr}}),
            value.dimension};
  }
  if (name == "ceil") {
    const Value value = arguments(call, 1, 1)[0];
    require_dimension(value, {}, "the argument of ceil");
    return {constant(0) - apply(Operator::floor, {-value.expr})};
  }
  if (name == "std") return standard_deviation(call);
  if (name == "softmax") return softmax(call);
  if (name == "position" || name == "displacement") return read_coordinate(call);
  if (name == "distance") {
    if (call.args.size() != 1 || mentioned(call.args[0]) != projection_)
      origin_.fail("distance takes the name of the expression's projection", "Write distance(W).");
    return read_distance();
  }
  if (name == "since") return since(call);
  if (name == "surrogate") return surrogate(call);
  if (name == "grad") {
    const VariableId gradient = find_gradient(call);
    return read_variable(gradient, call.args[0].text);
  }
  if (name == "stop_gradient") {
    Value value = arguments(call, 1, 1)[0];
    if (scope_->has_gradient) value.expr = apply(Operator::stop_gradient, {value.expr});
    return value;
  }
  if (name == "column") return file_column(call);
  if (name == "batch_mean") {
    const Value value = arguments(call, 1, 1)[0];
    return {make({.kind = Kind::batch_mean, .shape = value.expr->shape, .args = {value.expr}}),
            value.dimension};
  }
  std::vector<std::string> known = keys_of(functions());
  for (const auto& [reduction, kind] : reductions()) known.push_back(reduction);
  known.insert(known.end(), kRandom.begin(), kRandom.end());
  known.insert(known.end(), kAboutNames.begin(), kAboutNames.end());
  known.insert(known.end(), kOthers.begin(), kOthers.end());
  origin_.fail(fmt::format("unknown function \"{}\"", name),
               suggest(name, known, "Use one that docs/model-format.md lists."));
}

Value Checker::reduction(const Syntax& call, Reduction kind) const {
  Checker inner = *this;
  inner.in_reduction_ = true;
  const Projection* projection = nullptr;
  for (const Syntax& arg : call.args)
    projection = projection != nullptr ? projection : mentioned(arg);
  inner.aim_at(target_, projection != nullptr ? projection : projection_);
  const Values values = inner.arguments(call, 1, 2);
  if (values.size() == 2) require_dimension(values[1], {}, "a mask");
  std::vector<Expr> args;
  int ends = 0;
  for (const Value& value : values) {
    args.push_back(value.expr);
    ends |= static_cast<int>(ends_of(value.expr));
  }
  // mean(post.y) is the mean over that population.
  if (static_cast<Ends>(ends) != Ends::both) {
    for (Expr& arg : args) arg = strip_end(arg);
  }
  const Shape domain = agree(args);
  if (domain.rank <= Shape::Rank::open) {
    origin_.fail(fmt::format("{} has nothing to run over", call.text),
                 "Give it an expression with a population's or projection's variable.");
  }
  if (kind == Reduction::argmax) require_dense(domain, call.text);
  return {reduce(kind, std::move(args), domain),
          kind == Reduction::argmax ? Dimension{} : values[0].dimension};
}

Value Checker::line_sum(const Syntax& call) const {
  Checker inner = *this;
  const Projection* projection = call.args.empty() ? nullptr : mentioned(call.args[0]);
  inner.aim_at(target_, projection != nullptr ? projection : projection_);
  const Value value = inner.arguments(call, 1, 1)[0];
  const Shape domain = value.expr->shape;
  if (!domain.is_synapses()) {
    origin_.fail(fmt::format("{} needs a value per synapse", call.text),
                 "Use sum for a population.");
  }
  const bool rows = call.text == "row_sum";
  Expr sums = make({.kind = rows ? Kind::row_sum : Kind::column_sum,
                    .shape = Shape::of_units(rows ? domain.rows : domain.columns),
                    .args = {value.expr},
                    .domain = domain});
  // In `W /= row_sum(W)` there is no doubt which end is meant.
  if (per_synapse_ && !in_reduction_ && inner.projection_ == projection_) {
    sums = at_end(rows ? Kind::post : Kind::pre, sums, domain);
  }
  return {sums, value.dimension};
}

Value Checker::one_end(const Syntax& call) const {
  if (projection_ == nullptr) {
    origin_.fail(fmt::format("{}() means nothing outside a projection's statement", call.text),
                 "Remove it.");
  }
  const Shape shape = scope_->shape_of(*projection_, origin_);
  const bool pre = call.text == "pre";
  const Value value = per_unit().arguments(call, 1, 1)[0];
  const Kind end = pre ? Kind::pre : Kind::post;
  const std::string& population = pre ? projection_->from : projection_->to;
  const Shape all_units = Shape::of_units(scope_->size_of(population, origin_));
  // Any other value on a kernel is one for each entry, or for each of the target's channels.
  if (projection_->kernel && per_synapse_ && value.expr->shape != all_units) {
    const Shape lines = Shape::of_units(pre ? shape.columns : shape.rows);
    return {at_end(end, fit(value.expr, lines, projection_->name), shape), value.dimension};
  }
  const Expr units = fit(value.expr, all_units, population);
  const Expr steps = value.steps ? infer_shape(value.steps, units->shape) : nullptr;
  const Value fitted{units, value.dimension, false, steps, value.is_truth};
  return per_synapse_ ? at_end_of_synapse(end, fitted) : fitted;
}

Value Checker::since(const Syntax& call) const {
  const Value event = arguments(call, 1, 1)[0];
  const Expr units = units_of(event.expr);
  if (units->kind != Kind::load || !scope_->model.variables[units->variable].is_event)
    origin_.fail("since takes the name of an event", "Give that variable the initial value false.");
  Value time =
      read_clock(make({.kind = Kind::since, .shape = units->shape, .variable = units->variable}));
  if (!event.expr->shape.is_synapses()) return time;
  return at_end_of_synapse(event.expr->kind == Kind::post ? Kind::post : Kind::pre, time);
}

Value Checker::surrogate(const Syntax& call) const {
  const Values args = arguments(call, 2, 2);
  std::ignore = common_dimension("surrogate", args);
  if (args[1].expr->kind == Kind::constant && args[1].expr->value <= 0)
    origin_.fail(fmt::format("the width of surrogate is {}", args[1].expr->value),
                 "Give a positive width.");
  const Expr event = combine(Operator::surrogate, args);
  return {.expr = scope_->has_gradient ? event : remove_gradient_operators(event),
          .is_truth = true};
}

Value Checker::file_column(const Syntax& call, bool allows_text) const {
  if (!per_synapse_ || projection_->rule != Wiring::Rule::pairs) {
    origin_.fail("column reads the file that lists a projection's synapses",
                 R"(Use it in a projection whose "connect" is a file.)");
  }
  if (projection_->capacity && !scope_->is_in_definition())
    origin_.fail("a rewiring separates the synapses from the rows of their file",
                 R"(Keep the column in a variable under the projection's "state".)");
  const SparseProjection graph = scope_->model.sparse_projections[projection_->graph];
  const Table& table = *scope_->model.variables[graph.table].data;
  const bool is_by_name = call.args.size() == 1 && call.args[0].kind == Syntax::Kind::quoted;
  const Expr column = is_by_name ? constant(double(find_column(table, call.args[0].text, origin_)))
                                 : arguments(call, 1, 1)[0].expr;
  if (column->kind != Kind::constant)
    origin_.fail("a column's number is a constant", R"(Write column(2) or column("weight").)");
  const i64 index = whole_number(column->value, 0, table.columns - 1, origin_);
  const bool is_text = table.labels.contains(index);
  if (table.invalid_cells.contains(index) && !(is_text && allows_text)) {
    add_origin_to_errors(origin_, [&] {
      table.invalid_cells.at(index).fail(
          fmt::format("column {} has no number here",
                      table.names.empty() ? std::to_string(index) : table.names[index]),
          is_text ? "Compare it with a text, as in column('type') == 'chemical', or read another "
                    "column."
                  : "Fill in a plain number, or read another column.");
    });
  }
  return {.expr = make({.kind = Kind::gather,
                        .shape = graph.shape,
                        .args = {make({.kind = Kind::number, .shape = graph.shape}), column},
                        .variable = graph.table}),
          .labels = is_text ? &table.labels.at(index) : nullptr};
}

void Checker::require_dense(const Shape& shape, const std::string& function) const {
  if (shape.is_sparse())
    origin_.fail(fmt::format("{} cannot run over a sparse projection", function),
                 "Use it on row_sum(...).");
}

Value Checker::about_name(const Syntax& call) const {
  if (call.args.size() != 1 || call.args[0].kind != Syntax::Kind::name) {
    origin_.fail(fmt::format("{} takes one name", call.text),
                 "Write size(dg), rows(table) or elapsed(phase).");
  }
  std::string name = call.args[0].text;
  if (call.text == "elapsed") {
    const auto phase = scope_->phases.find(name);
    if (phase == scope_->phases.end()) {
      origin_.fail(fmt::format("unknown phase \"{}\"", name),
                   suggest(name, keys_of(scope_->phases), "Name a phase."));
    }
    return read_clock(load(kStepVariable) - load(scope_->model.phases[phase->second].start));
  }
  if (projection_ != nullptr && (name == "pre" || name == "post")) {
    name = name == "pre" ? projection_->from : projection_->to;
  }
  const auto& populations = scope_->declarations.populations;
  if (call.text == "size" && populations.contains(name)) {
    return {constant(double(scope_->size_of(name, origin_)))};
  }
  const auto variable_id = variable_named(call.args[0]);
  if (!variable_id) {
    origin_.fail(
        fmt::format("unknown name \"{}\"", name),
        suggest(name, call.text == "size" ? keys_of(populations) : scope_->names(), "Declare it."));
  }
  const Variable& variable = scope_->model.variables[*variable_id];
  if (call.text == "size" && variable.is_table()) {
    origin_.fail("a table has two sizes", fmt::format("Write rows({0}) or columns({0}).", name));
  }
  const Shape& shape = variable.shape;
  if (call.text == "size" && shape.is_sparse()) {
    const SparseProjection& graph = scope_->model.sparse_projections[shape.graph];
    return {graph.fills_capacity() ? constant(graph.expected)
                                   : reduce(Reduction::sum, {constant(1)}, shape)};
  }
  return {constant(double(call.text == "size"   ? shape.present()
                          : call.text == "rows" ? shape.rows
                                                : shape.columns))};
}

}  // namespace hebbly
