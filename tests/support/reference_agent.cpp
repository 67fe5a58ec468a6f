#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "engine/model/slots.hpp"
#include "tests/support/reference.hpp"

namespace hebbly::testing {
namespace {

using Kind = Node::Kind;

double operate(Operator op, double a, double b, double c) {
  const auto truth = [](bool holds) { return holds ? 1.0 : 0.0; };
  const auto least = [](double x, double y) { return std::isnan(x + y) ? x + y : std::min(x, y); };
  const auto most = [&](double x, double y) { return -least(-x, -y); };
  switch (op) {
    case Operator::negate:
      return -a;
    case Operator::logical_not:
      return truth(a == 0);
    case Operator::exp:
      return std::exp(a);
    case Operator::log:
      return std::log(a);
    case Operator::sqrt:
      return std::sqrt(a);
    case Operator::abs:
      return std::abs(a);
    case Operator::sin:
      return std::sin(a);
    case Operator::cos:
      return std::cos(a);
    case Operator::tanh:
      return std::tanh(a);
    case Operator::sigmoid:
      return (1 + std::tanh(a / 2)) / 2;
    case Operator::relu:
      return most(a, 0);
    case Operator::softplus:
      return a > 40 ? a : std::log1p(std::exp(a));
    case Operator::exprel:
      return a == 0 ? 1 : std::expm1(a) / a;
    case Operator::tan:
      return std::tan(a);
    case Operator::round:
      return a - std::remainder(a, 1.0);
    case Operator::erf:
      return std::erf(a);
    case Operator::log1p:
      return std::log1p(a);
    case Operator::atan2:
      return std::atan2(a, b);
    case Operator::floor:
      return std::floor(a);
    case Operator::sign:
      return a == 0 ? 0 : a / std::abs(a);
    case Operator::snap:
      return std::abs(a - std::round(a)) <= 1e-9 * std::abs(a) ? std::round(a) : a;
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::modulo:
      return std::fmod(a, b) + (std::fmod(a, b) * b < 0 ? b : 0);
    case Operator::power:
      return std::pow(a, b);
    case Operator::min:
      return least(a, b);
    case Operator::max:
      return most(a, b);
    case Operator::less:
      return truth(a < b);
    case Operator::less_equal:
      return truth(a <= b);
    case Operator::greater:
      return truth(a > b);
    case Operator::greater_equal:
      return truth(a >= b);
    case Operator::equal:
      return truth(a == b);
    case Operator::not_equal:
      return truth(a != b);
    case Operator::logical_and:
      return truth(a != 0 && b != 0);
    case Operator::logical_or:
      return truth(a != 0 || b != 0);
    case Operator::select:
      return a != 0 ? b : c;
    case Operator::clip:
      return least(most(a, b), c);
    default:
      throw std::logic_error("a Model has no such operator");
  }
}

double reduce_values(Reduction reduction, const Values& values, const Values& positions) {
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  switch (reduction) {
    case Reduction::sum:
      return sum;
    case Reduction::mean:
      return sum / double(values.size());
    case Reduction::norm:
      return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    case Reduction::max_of:
      return *std::ranges::max_element(values);
    case Reduction::min_of:
      return *std::ranges::min_element(values);
    default:
      return positions[std::ranges::max_element(values) - values.begin()];
  }
}

// Out of range gives NaN, which only the branch not chosen may do in a test.
double pick(const Values& values, double row, i64 columns, double column) {
  const double position = row * double(columns) + column;
  return position >= 0 && position < double(values.size()) ? values[size_t(position)] : NAN;
}

}  // namespace

ReferenceAgent::ReferenceAgent(const CheckedModel& model, u64 seed, i64 agent)
    : key(agent_key(seed, agent)), model_(model), shared_key_(shared_key(seed)) {
  for (const Variable& variable : model.variables) {
    variables.push_back(
        variable.data
            ? variable.data->values
            : Values(variable.shape.is_sparse() ? 0 : variable.shape.size(), variable.value));
    if (variable.is_event)
      last_fired_[VariableId(variables.size() - 1)].assign(variable.shape.size(), -HUGE_VAL);
  }
  edges.resize(model.sparse_projections.size());
  variables[kAgentVariable][0] = double(agent);
}

i64 ReferenceAgent::count_of(const Shape& shape) const {
  return shape.is_sparse() ? std::ssize(edges[shape.graph]) : shape.size();
}

std::pair<i64, i64> ReferenceAgent::get_target_and_source(const Shape& shape, i64 k) const {
  if (!shape.is_sparse()) return {k / shape.columns, k % shape.columns};
  return {edges[shape.graph][k].target, edges[shape.graph][k].source};
}

Values ReferenceAgent::evaluate(const Expr& expr, const Shape& shape) const {
  Values values = own_values(*expr);
  return expr->shape.is_scalar() ? Values(count_of(shape), values[0]) : values;
}

Values ReferenceAgent::own_values(const Node& node) const {
  if (node.kind == Kind::load) return variables[node.variable];
  if (node.kind == Kind::reduce) return reduce(node);
  if (node.kind == Kind::outer || (node.kind == Kind::product && node.shape.is_synapses()))
    return multiply_batch(node);
  if (node.kind >= Kind::product) return sums(node);
  std::vector<Values> args;
  args.reserve(node.args.size());
  for (const Expr& arg : node.args) args.push_back(own_values(*arg));
  Values values;
  if (node.kind == Kind::delayed) sent_[{node.history_id, variables[kStepVariable][0]}] = args[0];
  for (i64 k = 0; k < count_of(node.shape); ++k) values.push_back(element(node, args, k));
  return values;
}

double ReferenceAgent::element(const Node& node, const std::vector<Values>& args, i64 k) const {
  const auto arg = [&](size_t which) {
    return which >= args.size() ? 0 : args[which][node.args[which]->shape.is_scalar() ? 0 : k];
  };
  auto [row, column] = get_target_and_source(node.shape, k);
  const Edge* edge = node.shape.is_sparse() ? &edges[node.shape.graph][k] : nullptr;
  const double step = variables[kStepVariable][0];
  switch (node.kind) {
    case Kind::constant:
      return node.value;
    case Kind::index:
      return double(row);
    case Kind::since:
      return step - last_fired_.at(node.variable)[k];
    case Kind::number:
      return double(edge->number);
    case Kind::delayed: {
      const auto sent = sent_.find(
          {node.history_id, step - (edge != nullptr ? double(edge->delay_steps) : node.value)});
      const bool is_of_earlier_batch =
          edge == nullptr && node.shape.is_synapses() && step - node.value < first_step_of_repeat;
      return sent == sent_.end() || is_of_earlier_batch
                 ? 0
                 : sent->second[edge != nullptr ? column : k];
    }
    case Kind::delay_steps:
      return double(edge->delay_steps);
    case Kind::iteration:
      return iteration;
    case Kind::slot:
      return pick(variables[node.variable], arg(0), get_slot_size(node.variable, node.shape),
                  double(k));
    case Kind::pre:
      return args[0][column];
    case Kind::post:
      return args[0][row];
    case Kind::gather:
      return pick(variables[node.variable], arg(0), model_.variables[node.variable].shape.columns,
                  arg(1));
    case Kind::element:
      return pick(args[0], arg(1), node.args[0]->shape.columns, arg(2));
    case Kind::apply:
      return operate(node.op, arg(0), arg(1), arg(2));
    default:
      break;
  }
  if (edge != nullptr && model_.sparse_projections[node.shape.graph].repeats_pairs()) {
    row = edge->number;
    column = 0;
  }
  const u64 own_key = node.shared ? shared_key_ : key;
  const Stream stream =
      stream_of(own_key, node.rng_site_id, variables[kStepVariable][0], iteration);
  switch (node.distribution) {
    case Distribution::uniform:
      return uniform_at<double>(stream, row, column);
    case Distribution::normal:
      return normal_at<double>(stream, row, column);
    case Distribution::poisson:
      return poisson_at(stream, row, column, arg(0));
    case Distribution::binomial:
      return binomial_at(stream, row, column, arg(0), arg(1));
    case Distribution::gamma:
      return gamma_at(stream, row, column, arg(0));
    default:
      return permuted_at(own_key, arg(0), arg(1));
  }
}

// In a batch, each column is one sample's, and is reduced by itself.
Values ReferenceAgent::reduce(const Node& node) const {
  const Values all = evaluate(node.args[0], node.domain);
  const Values mask = evaluate(node.args.size() == 2 ? node.args[1] : constant(1), node.domain);
  const i64 group_count = node.transposed ? node.domain.columns : 1;
  Values results;
  for (i64 group = 0; group < group_count; ++group) {
    Values values;
    Values positions;
    for (i64 k = group, position = 0; k < std::ssize(all); k += group_count, ++position) {
      if (mask[k] == 0 || is_absent(node.domain, k)) continue;
      values.push_back(all[k]);
      positions.push_back(double(position));
    }
    results.push_back(reduce_values(node.reduction, values, positions));
  }
  return results;
}

// W @ X, W.T @ X or Y @ X.T, where X and Y have a column for each sample.
Values ReferenceAgent::multiply_batch(const Node& node) const {
  const bool is_outer = node.kind == Kind::outer;
  const Values left = is_outer ? own_values(*node.args[0]) : variables[node.variable];
  const Values right = own_values(*node.args.back());
  const auto [rows, columns] = std::pair(node.shape.rows, node.shape.columns);
  const i64 inner = std::ssize(left) / rows;
  Values product(rows * columns);
  for (i64 k = 0; k < rows * columns; ++k) {
    const auto [row, column] = get_target_and_source(node.shape, k);
    for (i64 term = 0; term < inner; ++term) {
      product[k] += left[node.transposed ? term * rows + row : row * inner + term] *
                    right[is_outer ? column * inner + term : term * columns + column];
    }
  }
  return product;
}

Values ReferenceAgent::sums(const Node& node) const {
  const bool is_product = node.kind == Kind::product;
  const Shape shape = is_product                  ? model_.variables[node.variable].shape
                      : node.kind == Kind::cumsum ? node.shape
                                                  : node.domain;
  Values terms = is_product ? variables[node.variable] : evaluate(node.args[0], shape);
  const Values operand =
      is_product
          ? evaluate(node.args[0], Shape::of_units(node.transposed ? shape.rows : shape.columns))
          : Values{};
  const bool by_column =
      node.transposed || node.kind == Kind::column_sum || node.kind == Kind::cumsum;
  Values totals(by_column ? shape.columns : shape.rows);
  for (i64 k = 0; k < count_of(shape); ++k) {
    const auto [row, column] = get_target_and_source(shape, k);
    double& total = totals[by_column ? column : row];
    if (!is_absent(shape, k))
      total += terms[k] * (is_product ? operand[by_column ? row : column] : 1);
    terms[k] = total;
  }
  return node.kind == Kind::cumsum ? terms : totals;
}

i64 ReferenceAgent::get_slot_size(VariableId table, const Shape& shape) const {
  const Variable& variable = model_.variables[table];
  return count_slot_rows(variable, shape, model_.sparse_projections) * variable.shape.columns;
}

void ReferenceAgent::assign(const Statement& statement) {
  const Variable& variable = model_.variables[statement.target];
  const Shape shape = statement.slot_shape   ? *statement.slot_shape
                      : !statement.subscript ? variable.shape
                      : variable.is_table()  ? row_shape(variable)
                                             : Shape{};
  const Values values = evaluate(statement.value, shape);
  const i64 stride = statement.slot_shape ? get_slot_size(statement.target, shape) : shape.size();
  const i64 first = statement.subscript ? i64(scalar(statement.subscript)) * stride : 0;
  const Values since = statement.since ? evaluate(statement.since, shape) : Values{};
  const double step = variables[kStepVariable][0];
  for (i64 k = 0; k < count_of(shape); ++k) {
    variables[statement.target].at(first + k) = is_absent(shape, k) ? 0 : values[k];
    if (statement.since) {
      last_fired_.at(statement.target)[k] = step - since[k];
    } else if (variable.is_event && values[k] != 0 && !is_starting) {
      last_fired_.at(statement.target)[first + k] = step;
    }
  }
}

void ReferenceAgent::run(const Statements& statements) {
  for (const Statement& statement : statements) {
    if (statement.kind == Statement::Kind::assign) {
      assign(statement);
    } else if (statement.kind == Statement::Kind::connect) {
      connect(model_.sparse_projections[statement.graph]);
    } else if (statement.kind == Statement::Kind::rewire) {
      rewire(statement);
    } else if (statement.kind == Statement::Kind::branch) {
      const double outer = iteration;
      if (statement.iteration) iteration = scalar(statement.iteration);
      run(scalar(statement.value) != 0 ? statement.body : statement.otherwise);
      iteration = outer;
    } else if (statement.kind == Statement::Kind::loop) {
      const double outer = iteration;
      for (i64 done = 0, count = std::llround(scalar(statement.value)); done < count; ++done) {
        iteration = op::nest_iteration(outer, double(done));
        run(statement.body);
        if (statement.until && scalar(statement.until) != 0) break;
      }
      iteration = outer;
    }
  }
}

}  // namespace hebbly::testing
