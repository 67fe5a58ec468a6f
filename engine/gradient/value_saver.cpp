#include "engine/gradient/value_saver.hpp"

namespace hebbly::gradient {
namespace {

using Kind = Node::Kind;

bool is_costly(const Node& node) {
  constexpr std::array kCostly{Kind::draw,    Kind::product,    Kind::reduce,
                               Kind::row_sum, Kind::column_sum, Kind::outer};
  return std::ranges::contains(kCostly, node.kind);
}

// The statement keeps its subscripts, for their checks, and its reads of the clock, which decide
// its precision.
bool can_replace(const Expr& expr) {
  bool has_costly_part = false;
  for_each_node(expr, [&](const Node& node) { has_costly_part |= is_costly(node); });
  return has_costly_part && !contains(expr, Kind::gather) && !contains(expr, Kind::element);
}

int count_nodes(const Expr& expr) {
  int count = 0;
  for_each_node(expr, [&](const Node& /*node*/) { ++count; });
  return count;
}

// The highest rank among the outermost parts that an adjoint must not compute again, if any.
std::optional<Shape::Rank> find_saved_rank(const Region& region, const Expr& expr) {
  if (is_costly(*expr) || region.implicitly_changed.contains(expr->variable))
    return expr->shape.rank;
  std::optional<Shape::Rank> rank;
  for (const Expr& arg : expr->args) rank = std::max(rank, find_saved_rank(region, arg));
  return rank;
}

}  // namespace

ValueSaver::ValueSaver(const Region& region, const Statement& statement, StatementWriter& writer)
    : region_(region),
      statement_(statement),
      writer_(writer),
      result_is_target_(!statement.subscript &&
                        statement.value->shape == region.model.variables[statement.target].shape &&
                        !variables_in(statement.value).contains(statement.target)) {}

Expr ValueSaver::read(const Expr& expr) {
  if (result_is_target_ && expr == statement_.value) {
    reads_result_ = true;
    return load(statement_.target, expr->shape);
  }
  return writer_.share(replace_saved(expr));
}

Expr ValueSaver::replace_saved(const Expr& expr) {
  return substitute(expr, [&](const Expr& part) -> Expr {
    const auto rank = find_saved_rank(region_, part);
    if (!rank) return part;
    if (*rank < part->shape.rank) return nullptr;  // the smaller operands are saved instead
    const auto [entry, is_new] = saved_.try_emplace({part});
    if (is_new) {
      entry->second = region_.model.variables.add({.role = Variable::Role::hidden,
                                                   .shape = part->shape,
                                                   .is_f64 = reads_float64(region_.model, part)});
    }
    return load(entry->second, part->shape);
  });
}

Statements ValueSaver::get_forward_statements() const {
  std::multimap<int, Statement> by_size;  // so that a value follows those that it contains
  for (const auto& [key, variable] : saved_) {
    by_size.emplace(count_nodes(key.expr), Statement{.target = variable,
                                                     .value = key.expr,
                                                     .origin = statement_.origin,
                                                     .is_unchecked = true});
  }
  auto statements = std::views::values(by_size) | std::ranges::to<Statements>();
  statements.push_back(statement_);
  for (Statement& statement : statements) {
    statement.value = substitute(statement.value, [&](const Expr& part) -> Expr {
      const auto entry = saved_.find({part});
      return entry != saved_.end() && entry->second != statement.target && can_replace(part)
                 ? load(entry->second, part->shape)
                 : nullptr;
    });
  }
  return statements;
}

}  // namespace hebbly::gradient
