#include "engine/gradient/adjoint.hpp"

#include "engine/gradient/dependence.hpp"
#include "engine/gradient/partials.hpp"
#include "engine/gradient/value_saver.hpp"
#include "engine/model/remapping.hpp"

namespace hebbly::gradient {
namespace {

using Kind = Node::Kind;

// The derivative of the loss with respect to an expression, at each element of `domain`.
struct Seed {
  Expr value;
  Shape domain;
  Expr mask{};  // outside which it is 0

  [[nodiscard]] Expr get_masked() const { return apply_mask(mask, value); }
  [[nodiscard]] Seed restrict_to(const Expr& condition) const {
    return {value, domain, mask && condition ? both(mask, condition) : mask ? mask : condition};
  }
};

bool is_index_at(Kind end, const Expr& expr) {
  return expr->kind == end && expr->args[0]->kind == Kind::index;
}

Expr sum_elements(const Expr& value, const Shape& domain) {
  return domain.is_scalar() ? value : reduce(Reduction::sum, {value}, domain);
}

class AdjointWriter {
 public:
  AdjointWriter(const Region& region, const VariableMap& adjoints, const Statement& statement)
      : region_(region),
        model_(region.model),
        adjoints_(adjoints),
        statement_(statement),
        writer_(model_, statement.origin),
        saver_(region, statement, writer_) {}

  Adjoint write() {
    const VariableId target = statement_.target;
    const VariableId adjoint = adjoints_.at(target);
    Part part = get_assigned_part(model_, statement_);
    if (part.index) part.index = saver_.read(part.index);
    Seed seed{part.read(adjoint), part.shape};
    if (part.index) {
      seed.value = writer_.materialize(seed.value, part.shape);
      writer_.add(part.write(adjoint, constant(0)));
    }
    if (region_.hoisted.contains(target)) seed.mask = seed.value;
    propagate(get_assigned_value(model_, statement_), seed);
    // The seeds read the target's adjoint, so it changes last.
    const Expr own_sum = sums_.contains(target) ? sums_.extract(target).mapped() : constant(0);
    for (const auto& [variable, sum] : sums_) add_to_part(variable, {get_shape(variable)}, sum);
    if (!part.index && !is_structurally_equal(own_sum, seed.value))
      writer_.add(part.write(adjoint, own_sum));
    return {saver_.get_forward_statements(), std::move(writer_.statements), saver_.reads_result()};
  }

 private:
  [[nodiscard]] Shape get_shape(VariableId variable) const {
    return model_.variables[variable].shape;
  }
  [[nodiscard]] bool is_active(const Expr& expr) const { return depends_on(expr, region_.active); }

  Statement get_addition(VariableId variable, const Part& part, const Expr& term) const {
    const VariableId adjoint = adjoints_.at(variable);
    return part.write(adjoint, part.read(adjoint) + term);
  }
  void add_to_part(VariableId variable, const Part& part, const Expr& term) {
    writer_.add(get_addition(variable, part, term));
  }
  void accumulate(VariableId variable, const Expr& term) {
    Expr& sum = sums_[variable];
    sum = sum ? sum + term : term;
  }

  void propagate(const Expr& expr, Seed seed) {
    if (!is_active(expr)) return;
    // The adjoint of a broadcast is a sum.
    const Shape domain = seed.domain;
    if (expr->shape.is_scalar() && !domain.is_scalar())
      return propagate(expr, {sum_elements(seed.get_masked(), domain), {}});
    if (const Ends ends = ends_of(expr); ends == Ends::pre || ends == Ends::post) {
      const Expr sums = sum_lines(ends == Ends::pre ? Kind::column_sum : Kind::row_sum,
                                  seed.get_masked(), domain);
      return propagate(strip_end(expr), {sums, sums->shape});
    }
    if (expr->kind == Kind::apply) return propagate_operator(expr, seed);
    if (domain.excludes_diagonal && !expr->shape.excludes_diagonal) {
      const Expr index = unit_index(Shape::of_units(domain.rows));
      seed = seed.restrict_to(apply(Operator::not_equal, {at_end(Kind::post, index, expr->shape),
                                                          at_end(Kind::pre, index, expr->shape)}));
    }
    if (expr->kind == Kind::load) return accumulate(expr->variable, seed.get_masked());
    propagate_through_array(expr, writer_.share(seed.get_masked()));
  }

  void propagate_operator(const Expr& expr, Seed seed) {
    const ValueReader read = [&](const Expr& part) { return saver_.read(part); };
    std::vector<size_t> active_args;
    for (size_t k = 0; k < expr->args.size(); ++k) {
      if (is_differentiable(*expr, k) && is_active(expr->args[k])) active_args.push_back(k);
    }
    constexpr std::array kReadsSeedTwice{Operator::log, Operator::sqrt, Operator::power,
                                         Operator::log1p, Operator::atan2};
    if (active_args.size() > 1 || std::ranges::contains(kReadsSeedTwice, expr->op))
      seed.value = writer_.share(seed.value);
    for (const size_t k : active_args) {
      Seed inner = seed.restrict_to(get_condition(expr, k, read));
      inner.value = multiply_by_partial(expr, k, seed.value, read);
      propagate(expr->args[k], inner);
    }
  }

  // `seed` has the shape of `expr`, or is a scalar.
  void propagate_through_array(const Expr& expr, const Expr& seed) {
    const Shape& shape = expr->shape;
    switch (expr->kind) {
      case Kind::product:
        return propagate_product(expr, seed);
      case Kind::outer:
        return propagate_outer(expr, seed);
      case Kind::reduce:
        return propagate_reduction(expr, seed);
      case Kind::row_sum:
      case Kind::column_sum: {
        const Kind end = expr->kind == Kind::row_sum ? Kind::post : Kind::pre;
        return propagate(expr->args[0], {at_end(end, seed, expr->domain), expr->domain});
      }
      case Kind::cumsum: {
        const Expr total = shape.is_units()
                               ? sum_elements(seed, shape)
                               : at_end(Kind::pre, sum_lines(Kind::column_sum, seed, shape), shape);
        const Expr suffix_sums = total - with_args(expr, {seed}) + seed;
        return propagate(expr->args[0], {writer_.materialize(suffix_sums, shape), shape});
      }
      case Kind::element:
        return propagate_element(expr, seed);
      case Kind::slot:
        return add_to_part(expr->variable, {shape, saver_.read(expr->args[0])}, seed);
      default:
        return propagate_gather(expr, seed);
    }
  }

  void propagate_product(const Expr& expr, Expr seed) {
    const Shape weights = get_shape(expr->variable);
    const bool is_batch = expr->shape.is_synapses();
    const Expr& operand = expr->args[0];
    if (is_batch)
      seed = seed->kind == Kind::load && seed->shape == expr->shape
                 ? seed
                 : writer_.materialize(seed, expr->shape);
    if (region_.active.contains(expr->variable)) {
      std::vector<Expr> ends{seed, saver_.read(operand)};  // by target, and by source
      if (expr->transposed) std::swap(ends[0], ends[1]);
      accumulate(expr->variable,
                 is_batch
                     ? make({.kind = Kind::outer, .shape = weights, .args = ends})
                     : at_end(Kind::post, ends[0], weights) * at_end(Kind::pre, ends[1], weights));
    }
    const Expr product = multiply(model_, expr->variable, !expr->transposed, seed);
    propagate(operand, {product, product->shape});
  }

  void propagate_outer(const Expr& expr, const Expr& seed) {
    const VariableId matrix = writer_.materialize(seed, expr->shape)->variable;
    for (const size_t k : {0, 1}) {
      if (!is_active(expr->args[k])) continue;
      const Expr product = multiply(model_, matrix, k == 1, saver_.read(expr->args[1 - k]));
      propagate(expr->args[k], {product, product->shape});
    }
  }

  void propagate_reduction(const Expr& expr, const Expr& seed) {
    const Shape& domain = expr->domain;
    const auto reduce_alike = [&](Reduction reduction, const Expr& value, const Expr& mask) {
      Node node = *expr;
      node.reduction = reduction;
      node.args = mask ? std::vector{value, mask} : std::vector{value};
      return writer_.share(make(std::move(node)));
    };
    const auto broadcast = [&](const Expr& value) { return at_end(Kind::pre, value, domain); };
    Seed inner{broadcast(seed), domain,
               expr->args.size() == 2 ? saver_.read(expr->args[1]) : nullptr};
    if (expr->reduction == Reduction::norm) {
      const Expr norm = saver_.read(expr);
      inner.value = broadcast(choose(norm, seed / norm, constant(0))) * saver_.read(expr->args[0]);
    } else if (expr->reduction != Reduction::sum) {
      if (expr->reduction != Reduction::mean) {
        // The extreme is found again among the same stored values, so that one of them equals it.
        const Expr values = writer_.materialize(saver_.read(expr->args[0]), domain);
        inner = inner.restrict_to(
            equals(values, broadcast(reduce_alike(expr->reduction, values, inner.mask))));
      }
      const Expr count = inner.mask || domain.is_sparse()
                             ? reduce_alike(Reduction::sum, constant(1), inner.mask)
                             : constant(double(expr->transposed ? domain.rows : domain.present()));
      inner.value = broadcast(seed / count);
    }
    propagate(expr->args[0], inner);
  }

  void propagate_element(const Expr& expr, const Expr& seed) {
    const Expr& array = expr->args[0];
    const Shape& shape = array->shape;
    if (is_remapping(*expr)) {
      const Expr sums =
          remap_transposed(model_, writer_.materialize(seed, expr->shape), expr->variable, shape);
      return propagate(array, {sums, shape});
    }
    const Expr subscript = saver_.read(expr->args[1]);
    if (expr->shape.rank < shape.rank) {  // one subscript, or one for each sample
      return propagate(array, {at_end(Kind::pre, seed, shape), shape,
                               equals(unit_index(shape), at_end(Kind::pre, subscript, shape))});
    }
    // A scatter would need atomic additions, whose order changes the rounding.
    const VariableId sums = model_.variables.add(
        {.role = Variable::Role::hidden, .shape = shape, .is_f64 = reads_float64(model_, seed)});
    add_row_loop(shape.rows, [&](const Expr& row) {
      const Expr term = apply_mask(equals(subscript, row), seed);
      const Expr sum =
          shape.is_units()
              ? sum_elements(term, expr->shape)
              : at_end(Kind::pre, sum_lines(Kind::column_sum, term, expr->shape), shape);
      return Part{shape}.write(sums,
                               choose(equals(unit_index(shape), row), sum, load(sums, shape)));
    });
    propagate(array, {load(sums, shape), shape});
  }

  void propagate_gather(const Expr& expr, const Expr& seed) {
    const VariableId table = expr->variable;
    const Variable definition = model_.variables[table];
    const Shape& shape = expr->shape;
    const Expr row = saver_.read(expr->args[0]);
    const Expr& column = expr->args[1];
    if (row->shape.is_scalar() && !shape.is_synapses())
      return add_to_part(table, {shape, row}, seed);
    const bool is_whole_table =
        shape.size() == definition.shape.size() && !shape.is_sparse() &&
        (shape.is_units() ? row->kind == Kind::index
                          : is_index_at(Kind::post, row) && is_index_at(Kind::pre, column));
    if (is_whole_table) return add_to_part(table, {shape, constant(0)}, seed);
    add_row_loop(definition.shape.rows, [&](const Expr& index) {
      const Expr term = apply_mask(equals(row, index), seed);
      const Expr sum = definition.shape.columns == 1
                           ? sum_elements(term, shape)
                           : sum_lines(column->kind == Kind::pre ? Kind::column_sum : Kind::row_sum,
                                       term, shape);
      return get_addition(table, {row_shape(definition), index}, sum);
    });
  }

  void add_row_loop(i64 row_count, const std::function<Statement(const Expr&)>& get_statement) {
    for (Statement& statement : count_up(model_, constant(double(row_count)), [&](const Expr& row) {
           return Statements{get_statement(row)};
         }))
      writer_.add(std::move(statement));
  }

  const Region& region_;
  CheckedModel& model_;
  const VariableMap& adjoints_;
  const Statement& statement_;
  StatementWriter writer_;
  ValueSaver saver_;
  std::map<VariableId, Expr> sums_;  // by operand: what its adjoint gains
};

}  // namespace

Adjoint make_adjoint(const Region& region, const VariableMap& adjoints,
                     const Statement& statement) {
  return AdjointWriter(region, adjoints, statement).write();
}

}  // namespace hebbly::gradient
