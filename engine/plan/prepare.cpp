#include "engine/plan/prepare.hpp"

#include <cmath>
#include <map>
#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/model/bounds.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

class Ager {
 public:
  explicit Ager(CheckedModel& model) : model_(model), bounds_(model, false) {}

  std::vector<VariableId> add() {
    substitute_everywhere(model_, [&](const Expr& expr) { return aged(expr); });
    // An event and its copies in batches need the same counters.
    for (size_t count = 0; std::exchange(count, ages_.size()) != ages_.size();) {
      for_each_list(model_, [&](const Statements& list) {
        for (const Statement& statement : list) {
          for (const bool is_f64 : {false, true}) {
            if (statement.since && ages_.contains({statement.target, is_f64}))
              transferred_age(statement, is_f64);
          }
        }
      });
    }
    for_each_list(model_, [&](Statements& list) {
      if (&list != &model_.initial) add_resets(list);
    });
    std::vector<VariableId> variables;
    for (const auto& [key, age] : ages_) {
      variables.push_back(age);
      model_.initial.insert(model_.initial.begin(), {.target = age, .value = constant(HUGE_VAL)});
    }
    return variables;
  }

 private:
  Expr age_of(const Expr& since, bool is_f64) {
    const auto [entry, is_new] =
        ages_.try_emplace({since->variable, is_f64}, VariableId(model_.variables.size()));
    if (is_new)
      model_.variables.push_back(
          {.name = (is_f64 ? "exact since " : "since ") + model_.variables[since->variable].name,
           .role = Variable::Role::hidden,
           .shape = since->shape,
           .is_f64 = is_f64,
           .is_batch = model_.variables[since->variable].is_batch});
    return load(entry->second, since->shape);
  }

  Expr transferred_age(const Statement& statement, bool is_f64) {
    return substitute(statement.since, [&](const Expr& part) {
      return part->kind == Kind::since ? age_of(part, is_f64) : nullptr;
    });
  }

  // A count in float32 stops at 2^24, which a comparison with a shorter time cannot tell.
  Expr aged(const Expr& expr) {
    if (expr->kind == Kind::since) return age_of(expr, true);
    if (expr->kind != Kind::apply || expr->op < Operator::less || expr->op > Operator::not_equal)
      return nullptr;
    for (const size_t side : {0, 1}) {
      std::vector<Expr> args = expr->args;
      const Expr& other = args[1 - side];
      if (args[side]->kind != Kind::since || !(bounds_.of(other).high < 0x1p23)) continue;
      args[side] = age_of(args[side], false);
      if (!contains(other, Kind::since)) return apply(expr->op, std::move(args));
    }
    return nullptr;
  }

  void add_resets(Statements& list) {
    Statements longer;
    for (Statement& statement : list) {
      add_resets(statement.body);
      add_resets(statement.otherwise);
      longer.push_back(statement);
      for (const auto& [key, age] : ages_) {
        if (key.first != statement.target) continue;
        const Shape shape = model_.variables[age].shape;
        Expr fired = load(statement.target, shape);
        if (statement.subscript)
          fired = both(fired, equals(unit_index(shape), statement.subscript));
        longer.push_back({.target = age,
                          .value = statement.since ? transferred_age(statement, key.second)
                                                   : choose(fired, constant(0), load(age, shape)),
                          .origin = statement.origin});
      }
    }
    list = std::move(longer);
  }

  CheckedModel& model_;
  Bounds bounds_;
  std::map<std::pair<VariableId, bool>, VariableId> ages_;  // by event and precision
};

}  // namespace

void add_ages(CheckedModel& model) { model.ages = Ager(model).add(); }

void decide_structural_branches(CheckedModel& model) {
  const auto fixed = [&](const Expr& part) {
    const bool is_fixed = part->kind == Kind::load && model.variables[part->variable].fixes_size;
    return is_fixed ? constant(model.variables[part->variable].value) : nullptr;
  };
  for (Statements& step : model.steps) {
    for_each_statement(step, [&](Statement& statement) {
      if (statement.kind == Statement::Kind::branch)
        statement.value = specialise(statement.value, fixed);
    });
  }
}

void shrink_even_weights(CheckedModel& model) {
  std::set<VariableId> varied;
  for_each_list(model, [&](const Statements& list) {
    for_each_statement(list, [&](const Statement& statement) {
      if (&list != &model.initial || !statement.value->shape.is_scalar())
        varied.insert(statement.target);
    });
  });
  std::set<VariableId> even;
  for (const VariableId number : model.variables.ids()) {
    Variable& variable = model.variables[number];
    if (!variable.shape.is_sparse() || varied.contains(number) || variable.is_host_writable)
      continue;
    even.insert(number);
    variable.shape = {};
  }
  substitute_everywhere(model, [&](const Expr& expr) {
    return expr->kind == Kind::load && even.contains(expr->variable) ? load(expr->variable)
                                                                     : nullptr;
  });
}

}  // namespace hebbly
