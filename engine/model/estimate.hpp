// Estimates the order of magnitude of every value in a model without running it, by interpreting
// the statements once for a representative element. Precision choices and warnings rest on this.
#pragma once

#include <cmath>
#include <functional>
#include <map>

#include "engine/model/model.hpp"

namespace hebbly {

// A value that lies around `center`, typically within `deviation` of it.
struct ValueEstimate {
  double center = 0;
  double deviation = 0;
  bool is_noisy = false;       // it depends on draws or table rows that change on every step
  bool follows_clock = false;  // it grows with the step count

  [[nodiscard]] double get_magnitude() const { return std::abs(center) + deviation; }
};

// What an assignment `x = value` does to x, in one of the value's conditional alternatives.
struct UpdateEstimate {
  ValueEstimate slope;      // the derivative of the value with respect to x
  ValueEstimate increment;  // the magnitude of the value less x
  double bound = 0;         // the magnitude at which x is clipped, or 0

  // The fraction of x that one update removes or adds in proportion to x, or 0.
  [[nodiscard]] double get_rate() const { return std::abs(slope.center - 1) + slope.deviation; }
};

class Estimator {
 public:
  // `list` holds the statement, and `trip_count` is the product of the enclosing loops' counts.
  struct Context {
    const Statements& list;
    double trip_count;
    bool is_step;
  };
  using Visitor = std::function<void(Estimator&, const Statement&, const Context&)>;

  // Visits each assignment that can run, before it takes effect, in several scenarios. These cover
  // each phase's settings, and the extremes of the sweeps, repeat counts and initial values.
  static void visit_scenarios(const CheckedModel& model, i64 step_count, const Visitor& visitor);

  // `observer` gets each operation's node with the estimates of its arguments and its result.
  using Observer =
      std::function<void(const Expr&, std::span<const ValueEstimate>, const ValueEstimate&)>;
  ValueEstimate estimate(const Expr& expr, const Observer& observer = {});
  // Leaves out the alternatives that overwrite the target or leave it as it is.
  std::vector<UpdateEstimate> estimate_updates(const Statement& statement);
  [[nodiscard]] const ValueEstimate& get_value(VariableId variable) const {
    return values_[variable];
  }
  // The expression that last overwrote `variable` in the current list, or nothing.
  [[nodiscard]] Expr get_definition(VariableId variable) const;

 private:
  Estimator(const CheckedModel& model, i64 step_count, bool takes_high_values,
            const Visitor& visitor);

  void run_phase(int index);
  void run_section(const Statements& statements, bool is_step, bool is_visited = true);
  void run_statements(const Statements& statements, double trip_count, bool is_conditional);
  void assign(const Statement& statement, bool is_conditional);
  ValueEstimate estimate_operator(const Expr& expr, std::span<const ValueEstimate> args) const;
  ValueEstimate estimate_leaf(const Node& node, std::span<const ValueEstimate> args);
  ValueEstimate estimate_slope(const Expr& expr, VariableId variable);
  void collect_updates(const Expr& expr, VariableId target, double bound,
                       std::vector<UpdateEstimate>& updates);

  const CheckedModel& model_;
  double step_count_;
  bool takes_high_values_;  // otherwise the low ones, of whatever differs between units or repeats
  const Visitor& visitor_;
  bool is_step_ = false;
  bool is_visited_ = false;
  IdVector<VariableId, ValueEstimate> values_;
  std::map<VariableId, Expr> definitions_;
  std::map<VariableId, ValueEstimate> slopes_;  // of definitions, for the current target
  std::map<std::pair<VariableId, i64>, double> table_extremes_;  // of a column, or of all for -1
};

}  // namespace hebbly
