#include "engine/model/integrate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/model/algebra.hpp"
#include "engine/model/bounds.hpp"
#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Vector = std::vector<Expr>;
using Matrix = std::vector<Vector>;

// With a cubic series, 16 doublings are exact to 1e-13 for time constants down to dt / 64. Each
// halving of the shortest time constant takes one more.
constexpr int kMinDoublings = 16;
constexpr int kMaxDoublings = 64;
constexpr double kStiffnessForMinDoublings = 64;

Expr plus(const Expr& a, const Expr& b) { return simplified(Operator::add, {a, b}); }
Expr times(const Expr& a, const Expr& b) { return simplified(Operator::multiply, {a, b}); }

// A comparison, a subscript, a draw or a delayed value is constant within a step, so it sees the
// step's start. A remainder does not wrap around before the step has ended.
Expr set_stage(const Expr& expr, VariableId offset_variable, const Expr& offset) {
  return specialise(expr, [&](const Expr& part) -> Expr {
    if (part->kind == Node::Kind::load) return part->variable == offset_variable ? offset : nullptr;
    if (is_constant(offset, 0) || !variables_in(part).contains(offset_variable)) return nullptr;
    const auto at_start = [&](const Expr& inner) {
      return set_stage(inner, offset_variable, constant(0));
    };
    using enum Operator;
    if (is_operator(part, modulo))
      return at_start(part) +
             (set_stage(part->args[0], offset_variable, offset) - at_start(part->args[0]));
    const bool is_held =
        part->kind == Node::Kind::apply
            ? part->op == floor || part->op == round || part->op == sign || part->op == surrogate ||
                  (part->op >= less && part->op <= not_equal)
            : std::ranges::contains(std::array{Node::Kind::gather, Node::Kind::element,
                                               Node::Kind::draw, Node::Kind::delayed},
                                    part->kind);
    return is_held ? at_start(part) : nullptr;
  });
}

class Integrator {
 public:
  Integrator(const Statements& equations, Vector noises, Expr step, CheckedModel& model)
      : equations_(equations),
        noises_(std::move(noises)),
        step_(std::move(step)),
        model_(model),
        size_(equations.size()) {
    for (const Statement& equation : equations) {
      targets_.push_back(equation.target);
      state_.push_back(load(equation.target, model.variables[equation.target].shape));
      is_f64_ = is_f64_ || model.variables[equation.target].is_f64;
    }
  }

  Statements euler() {
    return advance([&](size_t k) {
      return plus(step_ * equations_[k].value, integrate_noise(k, constant(0)));
    });
  }

  Statements exponential_euler() {
    return advance([&](size_t k) {
      const LinearForm form = linear_form(k, {targets_[k]}, "its own variable");
      const Expr rate = materialize_temporary(form.factors[0]);
      const Expr span =
          materialize_temporary(step_ * apply(Operator::exprel, {times(step_, rate)}));
      return plus(plus(times(times(span, rate), state_[k]), times(span, form.rest)),
                  integrate_noise(k, rate));
    });
  }

  // `timed` has the equations with their stage offset still in them.
  Statements rk4(const Statements& timed, VariableId offset_variable) {
    for (size_t k = 0; k < size_; ++k) {
      if (has_noise(k))
        equations_[k].origin.fail("rk4 cannot integrate white noise",
                                  "Use euler or exponential_euler.");
    }
    Vector at = state_;
    Vector sum(size_, constant(0));
    Expr offset = constant(0);
    for (const auto& [weight, reach] : {std::pair{1.0, 0.5}, {2.0, 0.5}, {2.0, 1.0}, {1.0, 0.0}}) {
      Vector slopes;
      for (const Statement& equation : timed) {
        const Expr slope = set_stage(equation.value, offset_variable, offset);
        slopes.push_back(materialize_temporary(substitute(slope, [&](const Expr& part) -> Expr {
          const auto position = std::ranges::find(targets_, part->variable);
          if (position != targets_.end() && part->kind == Node::Kind::product)
            equation.origin.fail("rk4 cannot multiply by a weight that it changes", "Use euler.");
          // What was sent some steps ago is the same at every stage.
          if (part->kind == Node::Kind::delayed) return part;
          return position == targets_.end() ? nullptr : at[position - targets_.begin()];
        })));
      }
      for (size_t k = 0; k < size_; ++k) {
        sum[k] = plus(sum[k], constant(weight) * slopes[k]);
        if (reach > 0)
          at[k] = materialize_temporary(state_[k] + constant(reach) * step_ * slopes[k]);
      }
      offset = constant(reach / model_.dt) * step_;
    }
    return advance([&](size_t k) { return step_ / constant(6) * sum[k]; });
  }

  // x' = A x + b gives x += growth x + gain b, where growth = exp(A dt) - 1 and gain = growth / A.
  // Both come from a series for a short step, doubled again and again, which divides by nothing.
  Statements exact() {
    Matrix rates;
    Vector inputs;
    bool is_coupled = false;
    for (size_t k = 0; k < size_; ++k) {
      const LinearForm form = linear_form(k, targets_, "the variables");
      rates.push_back(form.factors);
      inputs.push_back(form.rest);
      for (size_t other = 0; other < size_; ++other)
        is_coupled = is_coupled || (other != k && !is_constant(form.factors[other], 0));
    }
    if (!is_coupled) return exponential_euler();
    check_coupled(rates);
    const int doubling_count = count_doublings(rates);
    const Expr brief = step_ * constant(std::ldexp(1, -doubling_count));
    const Matrix scaled = matrix([&](size_t i, size_t j) { return times(brief, rates[i][j]); });
    const auto identity = [](size_t i, size_t j) { return constant(i == j ? 1 : 0); };
    Matrix series = matrix(identity);
    for (const double order : {4, 3, 2}) {
      series = matrix([&](size_t i, size_t j) {
        return plus(identity(i, j), times(constant(1 / order), product(scaled, series, i, j)));
      });
    }
    Matrix growth = matrix([&](size_t i, size_t j) { return product(scaled, series, i, j); });
    Matrix gain = matrix([&](size_t i, size_t j) {
      return is_constant(inputs[j], 0) ? constant(0) : times(brief, series[i][j]);
    });
    for (int done = 0; done < doubling_count; ++done) {
      for (Matrix* doubled : {&gain, &growth}) {
        *doubled = matrix([&](size_t i, size_t j) {
          return plus(times(constant(2), (*doubled)[i][j]), product(growth, *doubled, i, j));
        });
      }
    }
    return advance([&](size_t k) {
      Expr change = constant(0);
      for (size_t j = 0; j < size_; ++j) change = plus(change, times(gain[k][j], inputs[j]));
      for (size_t j = 0; j < size_; ++j) change = plus(change, times(growth[k][j], state_[j]));
      return plus(change, integrate_noise(k, rates[k][k]));
    });
  }

 private:
  [[nodiscard]] bool has_noise(size_t k) const { return !is_constant(noises_[k], 0); }

  // What the noise adds over one step to a variable x that follows x' = rate * x meanwhile.
  Expr integrate_noise(size_t k, const Expr& rate) {
    if (!has_noise(k)) return noises_[k];
    const Expr variance = step_ * apply(Operator::exprel, {times(constant(2) * step_, rate)});
    return materialize_temporary(apply(Operator::sqrt, {variance})) * noises_[k];
  }

  [[nodiscard]] LinearForm linear_form(size_t k, const std::vector<VariableId>& variables,
                                       const char* in_what) const {
    if (auto form = linear_in(equations_[k].value, variables)) return *form;
    bool is_coupled = false;
    for_each_node(equations_[k].value, [&](const Node& node) {
      if (node.kind != Node::Kind::product && node.kind != Node::Kind::row_sum) return;
      const std::set<VariableId> read = variables_in(node.args[0]);
      is_coupled = is_coupled ||
                   std::ranges::any_of(variables, [&](VariableId id) { return read.contains(id); });
    });
    equations_[k].origin.fail(
        is_coupled
            ? fmt::format("the equation reads {} through a projection, which couples the units",
                          in_what)
            : fmt::format("the equation is not linear in {}", in_what),
        "Use rk4 or euler, or keep the other term in a variable of its own.");
  }

  // From the fastest decay at the start of the run, over all swept values.
  [[nodiscard]] int count_doublings(const Matrix& rates) const {
    Bounds bounds(model_, true);
    double stiffness = kStiffnessForMinDoublings;
    for (size_t k = 0; k < size_; ++k) {
      const double fastest = -bounds.of(step_ * rates[k][k]).low;
      if (std::isfinite(fastest)) stiffness = std::max(stiffness, fastest);
    }
    const auto extra_count = int(std::ceil(std::log2(stiffness / kStiffnessForMinDoublings)));
    return std::min(kMinDoublings + extra_count, kMaxDoublings);
  }

  void check_coupled(const Matrix& rates) const {
    for (size_t k = 0; k < size_; ++k) {
      for (size_t other = 0; other < size_ && has_noise(k); ++other) {
        if (other != k && !is_constant(rates[other][k], 0))
          equations_[k].origin.fail(
              "exact cannot integrate noise in a variable that another equation reads",
              "Use exponential_euler, or give this equation an \"integrate\" of its own.");
      }
      if (state_[k]->shape != state_[0]->shape || k >= limits::kExactEquations) {
        equations_[k].origin.fail(
            fmt::format("exact is limited to {} coupled equations over the same units",
                        limits::kExactEquations),
            "Give this one an \"integrate\" of its own, or use rk4.");
      }
    }
  }

  Expr materialize_temporary(const Expr& value) {
    if (value->kind == Node::Kind::constant) return value;
    const auto temporary = VariableId(model_.variables.size());
    model_.variables.push_back(
        {.role = Variable::Role::temporary, .shape = value->shape, .is_f64 = is_f64_});
    statements_.push_back({.target = temporary, .value = value, .origin = equations_[0].origin});
    return load(temporary, value->shape);
  }

  Matrix matrix(const std::function<Expr(size_t, size_t)>& entry) {
    Matrix made(size_);
    for (size_t i = 0; i < size_; ++i) {
      for (size_t j = 0; j < size_; ++j) made[i].push_back(materialize_temporary(entry(i, j)));
    }
    return made;
  }

  [[nodiscard]] Expr product(const Matrix& a, const Matrix& b, size_t i, size_t j) const {
    Expr sum = constant(0);
    for (size_t k = 0; k < size_; ++k) sum = plus(sum, times(a[i][k], b[k][j]));
    return sum;
  }

  // All variables move together, so a change is kept apart if it reads one that moves before it.
  Statements advance(const std::function<Expr(size_t)>& change_of) {
    Statements moves = equations_;
    for (size_t k = 0; k < size_; ++k) {
      const Expr change = change_of(k);
      const std::set<VariableId> read = variables_in(change);
      const bool is_late = std::any_of(targets_.begin(), targets_.begin() + std::ptrdiff_t(k),
                                       [&](VariableId moved) { return read.contains(moved); });
      moves[k].value = plus(state_[k], is_late ? materialize_temporary(change) : change);
    }
    statements_.append_range(moves);
    return std::move(statements_);
  }

  const Statements& equations_;
  Vector noises_;
  Expr step_;
  CheckedModel& model_;
  size_t size_;
  std::vector<VariableId> targets_;
  Vector state_;
  bool is_f64_ = false;
  Statements statements_;
};

}  // namespace

Expr extract_noise(Statement& equation, const std::map<VariableId, Expr>& draws) {
  const auto form =
      linear_in(equation.value, draws | std::views::keys | std::ranges::to<std::vector>());
  if (!form)
    equation.origin.fail("the equation is not linear in its white noise",
                         "Write the noise as a term of its own, such as + sigma * xi.");
  equation.value = form->rest;
  Expr noise = constant(0);
  for (const auto& [factor, draw] : std::views::zip(form->factors, draws | std::views::values))
    noise = plus(noise, times(factor, draw));
  return noise;
}

Statements integrate(const Json& method, const Statements& equations, std::vector<Expr> noises,
                     const Expr& step, VariableId stage_offset, CheckedModel& model) {
  const std::string name = method.string();
  Statements at_start = equations;
  for (Statement& equation : at_start) {
    if (name == "exact" && variables_in(set_stage(equation.value, stage_offset, load(stage_offset)))
                               .contains(stage_offset)) {
      equation.origin.fail("exact cannot integrate a term that changes with time within a step",
                           "Use rk4, or assign the term to a variable before the equations, which "
                           "holds it constant over each step.");
    }
    equation.value = set_stage(equation.value, stage_offset, constant(0));
  }
  for (const auto& [noise, equation] : std::views::zip(noises, equations)) {
    noise = set_stage(noise, stage_offset, constant(0));
    const auto has_equation = [&](VariableId read) {
      return std::ranges::contains(equations, read, &Statement::target);
    };
    if (name == "exact" && std::ranges::any_of(variables_in(noise), has_equation))
      equation.origin.fail("exact cannot integrate noise whose size depends on the variables",
                           "Use euler or exponential_euler.");
  }
  Integrator integrator(at_start, std::move(noises), step, model);
  if (name == "euler") return integrator.euler();
  if (name == "exponential_euler") return integrator.exponential_euler();
  if (name == "exact") return integrator.exact();
  if (name == "rk4") return integrator.rk4(equations, stage_offset);
  method.fail(fmt::format("unknown method \"{}\"", name),
              suggest(name, {"euler", "exponential_euler", "exact", "rk4"}, ""));
}

}  // namespace hebbly
