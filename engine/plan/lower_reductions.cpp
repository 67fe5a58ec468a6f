// Lowers the reductions to a scalar, and the sums of rows and columns.
#include "engine/plan/lowering.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;
using Role = Variable::Role;

// `value` where `mask` holds or is null, and otherwise the neutral element of `combiner`.
Expr masked(Operator combiner, const Expr& value, const Expr& mask) {
  return mask ? simplified(Operator::select, {mask, value, constant(neutral<double>(combiner))})
              : value;
}

}  // namespace

Expr Lowering::reduced(ElementOp::Kind kind, Operator combiner, const Expr& value,
                       const Shape& domain) {
  const Shape shape =
      kind == ElementOp::Kind::reduce
          ? Shape{}
          : Shape::of_units(kind == ElementOp::Kind::reduce_rows ? domain.rows : domain.columns);
  // As a product with ones, a sum of weights can be deferred like any other.
  if (is_step_ && combiner == Operator::add && value->kind == Kind::load &&
      plan_.is_matrix(value->variable)) {
    return flatten(make({.kind = Kind::product,
                         .shape = shape,
                         .args = {constant(1)},
                         .variable = value->variable,
                         .transposed = kind == ElementOp::Kind::reduce_columns}));
  }
  if (domain.is_sparse()) {
    ParallelLoop parallel_loop =
        graph_reduction({.kind = kind, .combiner = combiner}, value, domain);
    ElementOp& element_op = parallel_loop.element_ops[0];
    return plan_.read(cse_cache(
        {"sparse reduce",
         {domain.graph.index(), i64(kind), i64(combiner), parallel_loop.traversal.events.index()},
         {element_op.value}},
        [&] {
          element_op.target = plan_.add_variable("", Role::temporary, shape, element_op.is_f64);
          return parallel_loop;
        }));
  }
  const Expr flat =
      where_present(domain, operand(value, domain), constant(neutral<double>(combiner)));
  return plan_.read(
      cse_cache({"reduce", {i64(kind), i64(combiner), domain.rows, domain.columns}, {flat}}, [&] {
        const bool is_f64 = needs_float64(flat);
        const VariableId target = plan_.add_variable("", Role::temporary, shape, is_f64);
        return ParallelLoop{domain,
                            {{.kind = kind,
                              .target = target,
                              .value = flat,
                              .is_f64 = is_f64,
                              .combiner = combiner}}};
      }));
}

Expr Lowering::total(Operator combiner, const Expr& value, const Shape& domain, const Expr& mask) {
  const Expr counted = masked(combiner, value, mask);
  if (domain.is_units()) return reduced(ElementOp::Kind::reduce, combiner, counted, domain);
  const Expr rows =
      reduced(domain.is_sparse() ? ElementOp::Kind::reduce_columns : ElementOp::Kind::reduce_rows,
              combiner, counted, domain);
  return reduced(ElementOp::Kind::reduce, combiner,
                 plan_.read(materialize_temporary(rows, rows->shape, true)), rows->shape);
}

Expr Lowering::first_maximum(const Expr& value, const Shape& domain, const Expr& mask) {
  const Expr infinity = constant(neutral<double>(Operator::min));
  const Expr counted = mask ? choose(mask, value, -infinity) : value;
  const Shape units = Shape::of_units(domain.rows);
  const Expr best = domain.is_units()
                        ? plan_.read(materialize_temporary(counted, units))
                        : reduced(ElementOp::Kind::reduce_rows, Operator::max, counted, domain);
  const Expr greatest = total(Operator::max, best, units, nullptr);
  const auto hit = [&](const Expr& candidate) {
    return both(mask ? mask : constant(1), equals(candidate, greatest));
  };
  if (domain.is_units()) return total(Operator::min, unit_index(units), units, hit(best));
  const Expr source = at_end(Kind::pre, unit_index(Shape::of_units(domain.columns)), domain);
  const Expr columns = reduced(ElementOp::Kind::reduce_rows, Operator::min,
                               choose(hit(counted), source, infinity), domain);
  const Expr f64_columns = plan_.read(materialize_temporary(columns, units, true));
  return total(Operator::min, unit_index(units) * constant(double(domain.columns)) + f64_columns,
               units, nullptr);
}

// A transposed reduction gives a value for each sample of a batch, and any other a scalar.
Expr Lowering::reduction(const Expr& expr) {
  const Expr& value = expr->args[0];
  const Expr mask = expr->args.size() == 2 ? expr->args[1] : nullptr;
  const Shape& domain = expr->domain;
  const bool is_by_column = expr->transposed;
  const auto combine = [&](Operator combiner, const Expr& term, const Expr& term_mask) {
    if (!is_by_column) return total(combiner, term, domain, term_mask);
    return reduced(ElementOp::Kind::reduce_columns, combiner, masked(combiner, term, term_mask),
                   domain);
  };
  switch (expr->reduction) {
    case Reduction::sum:
      return combine(Operator::add, value, mask);
    case Reduction::max_of:
      return combine(Operator::max, value, mask);
    case Reduction::min_of:
      return combine(Operator::min, value, mask);
    case Reduction::norm:
      return apply(Operator::sqrt,
                   {combine(Operator::add, apply(Operator::square, {value}), mask)});
    case Reduction::argmax: {
      if (!is_by_column) return first_maximum(value, domain, mask);
      const Expr values = plan_.read(materialize_temporary(value, domain));
      const Expr maximum = at_end(Kind::pre, combine(Operator::max, values, mask), domain);
      return combine(Operator::min, unit_index(domain),
                     both(mask ? mask : constant(1), equals(values, maximum)));
    }
    default: {
      const Expr sum = combine(Operator::add, value, mask);
      return sum / (mask || domain.is_sparse()
                        ? combine(Operator::add, constant(1), mask)
                        : constant(double(is_by_column ? domain.rows : domain.present())));
    }
  }
}

}  // namespace hebbly
