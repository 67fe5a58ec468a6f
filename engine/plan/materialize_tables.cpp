#include "engine/plan/materialize_tables.hpp"

#include "engine/plan/lowering.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

Expr tabulate(Plan& plan, const Expr& expr, const Shape& domain, bool is_f64, Ops& before) {
  if (!contains(expr, Kind::cumsum)) return expr;
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) args.push_back(tabulate(plan, arg, domain, is_f64, before));
  if (expr->kind != Kind::cumsum) return with_args(expr, std::move(args));
  const VariableId table = plan.add_variable(
      "", Variable::Role::table, {Shape::Rank::synapses, domain.rows, domain.columns}, is_f64);
  before.emplace_back(ParallelLoop{domain,
                                   {{.kind = ElementOp::Kind::store,
                                     .target = table,
                                     .value = args[0],
                                     .is_f64 = is_f64,
                                     .row = constant(0),
                                     .count = domain.rows}}});
  before.emplace_back(Scan{table});
  const Expr source = domain.is_units()
                          ? constant(0)
                          : make({.kind = Kind::index, .shape = domain, .transposed = true});
  return make_gather(table, unit_index(domain), source, domain);
}

// Row sums are integers: counts if all terms are equal, and fixed point if not.
void add_accumulator(Plan& plan, ElementOp& element_op) {
  const i64 units = plan.variables[element_op.target].shape.rows;
  element_op.accumulator =
      element_op.kind == ElementOp::Kind::reduce_rows
          ? plan.add_integer_table(units, 1, element_op.value->shape.is_scalar() ? 4 : 8)
          : plan.add_variable("", Variable::Role::table, {Shape::Rank::synapses, units, 1},
                              element_op.is_f64);
  plan.variables[element_op.accumulator].is_scratch =
      element_op.kind == ElementOp::Kind::reduce_rows;
  plan.by_target.insert(element_op.accumulator);
}

}  // namespace

void materialize_tables(Plan& plan) {
  rewrite_ops(plan, [&](const Op& op, Ops& output) {
    const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
    if (parallel_loop == nullptr) return output.push_back(op);
    const Shape& domain = parallel_loop->domain;
    for (ElementOp element_op : parallel_loop->element_ops) {
      element_op.value = tabulate(plan, element_op.value, domain, element_op.is_f64, output);
      if (domain.is_sparse() && element_op.is_reduction()) add_accumulator(plan, element_op);
      output.emplace_back(ParallelLoop{domain, {element_op}, parallel_loop->traversal});
    }
  });
}

}  // namespace hebbly
