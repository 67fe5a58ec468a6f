#include "engine/gradient/invariants.hpp"

#include "engine/gradient/statement_writer.hpp"

namespace hebbly::gradient {
namespace {

using Kind = Node::Kind;

class InvariantHoister {
 public:
  explicit InvariantHoister(Region& region)
      : region_(region), model_(region.model), changing_(region.find_changing_variables()) {}

  void hoist_all() {
    for (const Segment& segment : region_.segments) hoist(*segment.statements);
    for (const Segment& segment : region_.segments) {
      for (const VariableId variable : find_read(*segment.statements)) {
        if (region_.hoisted.contains(variable))
          model_.variables[variable].role = Variable::Role::hidden;
      }
    }
  }

 private:
  // A subscript stays where it is, since it may be out of range in a branch that is not taken.
  [[nodiscard]] bool is_invariant(const Expr& expr) const {
    constexpr std::array kFixedPosition{Kind::draw, Kind::gather, Kind::element, Kind::slot,
                                        Kind::delay_steps};
    return !changing_.contains(expr->variable) &&
           !std::ranges::contains(kFixedPosition, expr->kind) &&
           std::ranges::all_of(expr->args, [&](const Expr& arg) { return is_invariant(arg); });
  }

  // Lowering needs to see 1 - k, to keep a small k in float32, and the two ends of a rule.
  static bool is_worth_hoisting(const Expr& expr) {
    const bool is_near_one =
        (is_operator(expr, Operator::subtract) || is_operator(expr, Operator::add)) &&
        is_constant(expr->args[0], 1);
    bool reads_matrix = false;
    for_each_node(expr, [&](const Node& node) {
      reads_matrix = reads_matrix || (node.kind == Kind::load && node.shape.is_synapses());
    });
    return !expr->args.empty() && !is_near_one &&
           (!expr->shape.is_synapses() || (ends_of(expr) == Ends::both && reads_matrix));
  }

  void add_to_prologue(Statement statement) {
    region_.hoisted.insert(statement.target);
    changing_.erase(statement.target);
    region_.get_prologue().push_back(std::move(statement));
  }

  Expr hoist(const Expr& expr, const SourceLocation& origin) {
    return substitute(expr, [&](const Expr& part) -> Expr {
      if (!is_invariant(part) || !is_worth_hoisting(part)) {
        const bool is_line_sum = part->kind == Kind::row_sum || part->kind == Kind::column_sum;
        return is_line_sum ? as_product(with_args(part, {hoist(part->args[0], origin)})) : nullptr;
      }
      Expr& known = hoisted_values_[{part}];
      if (known) return known;
      const VariableId variable = model_.variables.add({.role = Variable::Role::hidden,
                                                        .shape = part->shape,
                                                        .is_f64 = reads_float64(model_, part)});
      add_to_prologue({.target = variable, .value = part, .origin = origin});
      return known = load(variable, part->shape);
    });
  }

  // Once abs(W) is a variable, abs(W) @ x is a plain product.
  [[nodiscard]] Expr as_product(const Expr& sum) const {
    const Expr& term = sum->args[0];
    const bool is_transposed = sum->kind == Kind::column_sum;
    if (sum->domain.is_sparse() || !is_operator(term, Operator::multiply) ||
        term->args[0]->kind != Kind::load || term->args[0]->shape != sum->domain ||
        ends_of(term->args[1]) != (is_transposed ? Ends::post : Ends::pre))
      return sum;
    return multiply(model_, term->args[0]->variable, is_transposed, strip_end(term->args[1]));
  }

  void hoist(Statements& statements) {
    Statements remaining;
    for (Statement& statement : statements) {
      if (statement.target != kNoId &&
          model_.variables[statement.target].role == Variable::Role::temporary &&
          is_invariant(statement.value)) {
        add_to_prologue(std::move(statement));
        continue;
      }
      if (statement.target != kNoId) statement.value = hoist(statement.value, statement.origin);
      hoist(statement.body);
      hoist(statement.otherwise);
      remaining.push_back(std::move(statement));
    }
    statements = std::move(remaining);
  }

  Region& region_;
  CheckedModel& model_;
  VariableSet changing_;
  std::map<ExprKey, Expr> hoisted_values_;
};

}  // namespace

void hoist_invariants(Region& region) { InvariantHoister(region).hoist_all(); }

}  // namespace hebbly::gradient
