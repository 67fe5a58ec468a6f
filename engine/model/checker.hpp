// Turns syntax into a checked expression: resolves names, and checks shapes and units.
#pragma once

#include <map>
#include <string>

#include "engine/model/scope.hpp"
#include "engine/model/syntax.hpp"

namespace hebbly {

// Derives each draw's RNG site id from its section, its target and its index among that target's
// draws, so that an edit elsewhere does not change its values.
class RngSiteGenerator {
 public:
  explicit RngSiteGenerator(std::string section) : section_(std::move(section)) {}
  u64 next(const std::string& target);

 private:
  std::string section_;
  std::map<std::string, int> counts_;
};

struct Value {
  Expr expr;
  Dimension dimension{};
  bool bare_zero = false;
  Expr steps{};  // for the time since a step began: the same time as an exact count of steps
  bool is_truth = false;
  const std::vector<std::string>* labels = nullptr;  // of an attribute that holds text
};

// A Checker is the context of one expression. An inner context is a changed copy.
class Checker {
 public:
  Checker(Scope& scope, RngSiteGenerator& rng_sites, SourceLocation origin);

  void enter_part(const Instance* instance);
  // Sets the assignment's target, and its projection if the target has a value per synapse.
  void aim_at(const std::string& target, const Projection* projection);
  // For an expression with no target, such as a record: it runs over the projection it mentions.
  void aim_at_mentioned(const std::string& label, const Syntax& syntax);

  [[nodiscard]] Value check(const Syntax& syntax) const;
  [[nodiscard]] Value check(const std::string& text) const;
  [[nodiscard]] Expr scalar(const std::string& text, const Dimension& dimension = {}) const;
  [[nodiscard]] Value operate(const std::string& symbol, const Value& a, const Value& b) const;
  // The variable that a name on the left of an assignment stands for.
  [[nodiscard]] VariableId assignable(const Syntax& target) const;
  [[nodiscard]] Expr subscript(const Syntax& syntax, i64 count) const;

  // checker_subgroups.cpp
  // The units that `slice` selects among `size`.
  [[nodiscard]] UnitRange read_range(const Syntax& slice, i64 size) const;
  // Extends a value for each unit of `range` to a population of `size`. Other values stay as they
  // are.
  [[nodiscard]] Expr extend_subgroup(const Expr& value, UnitRange range, i64 size) const;
  // convolution.cpp. A rule's value, with its `kernel_terms` averaged over the kernel's positions.
  [[nodiscard]] Expr average_over_positions(const Expr& value) const;
  // checker_names.cpp. `name` is that of an entry of "expressions".
  [[nodiscard]] Value expand(const std::string& name) const;

  // Gives draws and `index` the target's shape, and fails if the value has another.
  [[nodiscard]] Expr fit(const Expr& expr, const Shape& shape, std::string_view target) const;
  void require_dimension(const Value& value, const Dimension& dimension,
                         std::string_view what) const;
  void require_known_to_host(const Expr& expr, bool on_timeline) const;
  void require_same_for_all_agents(const Expr& expr) const;

  bool shared = false;
  bool filling_table = false;
  // In an equation: the fraction of a step by which the integrator advances `t`, `elapsed` and
  // `since`.
  Expr stage_offset{};
  bool holds_bindings = false;  // a part's parameters are then constant within the step
  // In an equation: the variable that stands for each white noise, by its name.
  std::map<std::string, VariableId>* noise_terms = nullptr;
  // In a kernel's rule: the matrix for which each variable stands, with a column for each position.
  std::map<VariableId, Expr>* kernel_terms = nullptr;

 private:
  using Values = std::vector<Value>;

  // Counts one level of recursion, and fails if the model's limits are exceeded.
  class Descent {
   public:
    Descent(Scope& scope, const SourceLocation& origin);
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --scope_.depth; }

   private:
    Scope& scope_;
  };

  // checker_names.cpp
  [[nodiscard]] std::optional<VariableId> variable_named(const Syntax& syntax) const;
  [[nodiscard]] Value name(const std::string& name) const;
  [[nodiscard]] Value read_variable(VariableId variable, const std::string& name) const;
  [[nodiscard]] std::optional<Value> read_derived(const std::string& name) const;
  [[nodiscard]] std::optional<Value> compare_text(const Syntax& syntax) const;
  [[nodiscard]] VariableId find_gradient(const Syntax& call) const;
  [[nodiscard]] std::optional<Value> built_in(const std::string& name) const;
  [[nodiscard]] std::optional<std::pair<Checker, Syntax>> bound(const std::string& name) const;
  [[nodiscard]] std::string global_name(const std::string& name) const;
  [[noreturn]] void unknown(const std::string& name) const;
  [[nodiscard]] Value whole_table(VariableId table) const;
  [[nodiscard]] Value time_of(const Expr& steps) const;
  [[nodiscard]] Value read_clock(const Expr& steps) const;
  [[nodiscard]] Value at_end_of_synapse(Node::Kind end, Value units) const;
  [[nodiscard]] Expr as_sent(const Expr& units, const Shape& shape) const;
  [[nodiscard]] const Projection* mentioned(const Syntax& syntax) const;

  // checker.cpp
  // Whether the expression reads `end`, which is "pre" or "post", outside any reduction.
  [[nodiscard]] bool names_end(const Syntax& syntax, const std::string& end) const;
  [[nodiscard]] Value operation(const Syntax& syntax) const;
  [[nodiscard]] Value element(const Syntax& syntax) const;
  // Subscripts on the leading axes of a table, as in `stimuli[agent, k]`.
  [[nodiscard]] Value slice_table(VariableId table, const Syntax& syntax) const;
  [[nodiscard]] Value product(const Syntax& matrix, const Syntax& operand) const;
  [[nodiscard]] Value in_whole_steps(Operator op, const Value& a, const Value& b,
                                     Value result) const;
  [[nodiscard]] Checker per_unit() const;

  // checker_subgroups.cpp
  [[nodiscard]] Value slice(const Syntax& syntax) const;
  // The operand of a product, which may have a value for each unit of the subgroup at `end`.
  [[nodiscard]] Value check_operand(const Syntax& operand, const Projection* projection,
                                    Node::Kind end) const;

  // convolution.cpp
  [[nodiscard]] Expr arrange_by_position(Node::Kind end, const Expr& value) const;
  [[nodiscard]] Value convolve(const Value& weights, const Value& operand, bool transposed) const;
  [[nodiscard]] Value at_end_of_kernel(Node::Kind end, const Value& units) const;

  // checker_composites.cpp: the functions that are written in terms of others.
  [[nodiscard]] Value random(const Syntax& call) const;
  [[nodiscard]] Value softmax(const Syntax& call) const;
  [[nodiscard]] Value standard_deviation(const Syntax& call) const;
  [[nodiscard]] Value read_distance() const;
  [[nodiscard]] Value read_coordinate(const Syntax& call) const;
  // Counts the terms of `copy_count` further copies of `expr` toward the model's limit.
  void count_copies(const Expr& expr, i64 copy_count) const;

  // checker_agreement.cpp
  [[nodiscard]] Shape agree(std::vector<Expr>& args) const;
  [[nodiscard]] Expr combine(Operator op, const Values& args) const;
  [[nodiscard]] Dimension common_dimension(std::string_view what, const Values& args) const;
  [[nodiscard]] Expr infer_shape(const Expr& expr, const Shape& shape) const;

  // checker_calls.cpp
  // Whether `function` reduces over its argument's synapses.
  static bool reduces(const std::string& function);
  [[nodiscard]] Value call(const Syntax& call) const;
  [[nodiscard]] Values arguments(const Syntax& call, size_t min_count, size_t max_count) const;
  [[nodiscard]] Value reduction(const Syntax& call, Reduction kind) const;
  [[nodiscard]] Value line_sum(const Syntax& call) const;
  [[nodiscard]] Value one_end(const Syntax& call) const;
  [[nodiscard]] Value since(const Syntax& call) const;
  [[nodiscard]] Value surrogate(const Syntax& call) const;
  [[nodiscard]] Value file_column(const Syntax& call, bool allows_text = false) const;
  void require_dense(const Shape& shape, const std::string& function) const;
  [[nodiscard]] Value about_name(const Syntax& call) const;

  Scope* scope_;
  RngSiteGenerator* rng_sites_;
  SourceLocation origin_;
  std::string target_;
  const Instance* instance_ = nullptr;
  const Projection* projection_ = nullptr;  // whose ends `pre` and `post` are
  bool per_synapse_ = false;                // otherwise `pre.x` is a value per unit
  bool in_reduction_ = false;
  std::vector<std::string> expanding_;  // the named expressions around this one
};

std::string describe(const Shape& shape);

// A duration as a count of steps, which is whole if the duration is.
Expr steps_in(const Expr& duration, double dt);

}  // namespace hebbly
