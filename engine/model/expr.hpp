// Checked expressions: immutable trees in which every node has a shape and no node has a unit.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/model/id.hpp"
#include "kernels/common/random.hpp"

namespace hebbly {

struct Shape {
  // `open` is a draw or `index` whose context has not yet given it a shape.
  enum class Rank { scalar, open, units, synapses };

  Rank rank = Rank::scalar;
  i64 rows = 1;                    // units, or targets
  i64 columns = 1;                 // sources
  bool excludes_diagonal = false;  // the diagonal is absent
  GraphId graph{};  // in CheckedModel::sparse_projections, if only the synapses that it lists exist

  static Shape of_units(i64 count) { return {Rank::units, count}; }
  [[nodiscard]] bool is_scalar() const { return rank == Rank::scalar; }
  [[nodiscard]] bool is_units() const { return rank == Rank::units; }
  [[nodiscard]] bool is_synapses() const { return rank == Rank::synapses; }
  [[nodiscard]] bool is_sparse() const { return graph != kNoId; }
  [[nodiscard]] i64 size() const { return rows * columns; }
  [[nodiscard]] i64 present() const { return size() - (excludes_diagonal ? rows : 0); }
  auto operator<=>(const Shape&) const = default;
};

// The shape of an operation on two operands that fit each other.
Shape join(const Shape& a, const Shape& b);

enum class Reduction { sum, mean, max_of, min_of, argmax, norm };

struct Node;
using Expr = std::shared_ptr<const Node>;

struct Node {
  enum class Kind {
    constant,
    load,
    index,
    apply,
    draw,        // args: the mean, or the position and count; in a plan, the iteration comes last
    pre,         // args: a value per source
    post,        // args: a value per target
    gather,      // of the table `variable`; args: row, column
    element,     // args: a value per unit, which unit; or a matrix, which row, which column; or as
                 // in remapping.hpp
    since,       // the steps since the event `variable` was last assigned true
    delayed,     // args: a value per source; `value` steps ago or, on a graph, each synapse's delay
    number,      // a synapse's row index in its projection's file
    batch_mean,  // only until the batches are expanded
    slot,       // of the table `variable`, which holds arrays of this shape; args: the slot's index
    iteration,  // the number that distinguishes the draws of two executions in one step
    delay_steps,  // a synapse's delay, in steps
    product,      // by the projection `variable`; args: the operand
    reduce,       // args: the value and perhaps a mask
    row_sum,
    column_sum,
    cumsum,
    outer,  // the sum over a batch; args: a matrix with a row per target, and one with a row per
            // source
    // Only in a plan:
    off_diagonal,
    pending,  // the sum of outer products of two tables' rows; args: how many, and loads of the two
    log_entry,  // the entry of a TargetLog that a synapse is replaying
    log_event,  // likewise, the event
  };

  Kind kind = Kind::constant;
  Shape shape{};
  std::vector<Expr> args{};
  double value = 0;
  VariableId variable{};
  Operator op = Operator::copy;
  Shape domain{};  // what a reduction or a sum of rows or columns runs over
  Reduction reduction = Reduction::sum;
  bool transposed = false;  // of a product; a reduction of each column; in a plan, the source's
                            // index, or for `number` the synapse's position
  Distribution distribution = Distribution::uniform;
  u64 rng_site_id = 0;     // of a draw
  HistoryId history_id{};  // of a delayed value, in CheckedModel::histories
  bool shared = false;
  bool whole = false;  // a draw or an index that needs float64, as for a whole number
};

Expr make(Node node);
Expr constant(double value);
Expr load(VariableId variable, const Shape& shape = {});
Expr unit_index(const Shape& shape);
Expr with_args(const Expr& expr, std::vector<Expr> args);
// Broadcasts a value per unit to the synapses of `shape`. `end` is pre or post.
Expr at_end(Node::Kind end, const Expr& value, const Shape& shape);
Expr reduce(Reduction reduction, std::vector<Expr> args, const Shape& domain);
// Folds constants and drops a factor of 1.
Expr apply(Operator op, std::vector<Expr> args);

inline Expr operator+(const Expr& a, const Expr& b) { return apply(Operator::add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Operator::subtract, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Operator::multiply, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Operator::divide, {a, b}); }
inline Expr operator-(const Expr& a) { return apply(Operator::negate, {a}); }
inline Expr both(const Expr& a, const Expr& b) { return apply(Operator::logical_and, {a, b}); }
inline Expr negation(const Expr& a) { return apply(Operator::logical_not, {a}); }
inline Expr equals(const Expr& a, const Expr& b) { return apply(Operator::equal, {a, b}); }
inline Expr choose(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(Operator::select, {condition, a, b});
}

bool is_constant(const Expr& expr, double value);
bool is_operator(const Expr& expr, Operator op);
void for_each_node(const Expr& expr, const std::function<void(const Node&)>& visitor);
bool contains(const Expr& expr, Node::Kind kind);

// Which ends of a projection an expression over its synapses depends on.
enum class Ends { neither = 0, pre = 1, post = 2, both = 3 };
Ends ends_of(const Expr& expr);
// Converts an expression over synapses that depends on one end only to a value per unit.
Expr strip_end(const Expr& expr);

const char* name_of(Operator op);
double compute(Operator op, std::span<const double> args);

// The value of `draw` for one element. `key` is the agent's, or the shared one.
double draw_on_host(const Node& draw, std::span<const double> args, u64 key, double iteration,
                    u32 unit, u32 line);

// The inputs of the expressions that the host evaluates: sizes, durations and counts.
struct HostValues {
  std::span<const double> scalars;  // by variable
  u64 key = 0;
  double iteration = 0;
  std::function<double(VariableId table, double row)> cell{};  // of a table with one column
};
double evaluate(const Expr& expr, const HostValues& host);

}  // namespace hebbly
