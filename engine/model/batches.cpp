// Gives each phase with a "batch" a step of its own, on copies of the variables that vary by
// sample.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/model/batcher.hpp"
#include "engine/model/sections.hpp"

namespace hebbly {
namespace {

using Role = Variable::Role;

class BatchedStep {
 public:
  BatchedStep(CheckedModel& model, Statements step, i64 samples)
      : model_(model), step_(std::move(step)), samples_(samples) {
    for (size_t known = SIZE_MAX; known != copies_.size();) {
      known = copies_.size();
      for_each_statement(step_, [&](const Statement& statement) { copy_if_varying(statement); });
    }
    for_each_statement(step_, [&](Statement& statement) { rewrite(statement); });
  }

  [[nodiscard]] Batcher batcher(const SourceLocation& origin) const {
    return {copies_, samples_, origin};
  }
  Statements& statements() { return step_; }

  // The copies start from the agent's value, which ends as their mean. An event ends as true if it
  // is true in most samples.
  void enclose(Phase& phase) const {
    if (phase.gradient)
      phase.after[0].value = batcher(phase.after[0].origin).mean_of(phase.after[0].value);
    for (const auto& [variable, copy] : copies_) {
      const Variable& original = model_.variables[variable];
      if (original.role == Role::temporary) continue;
      const Batcher rewriter = batcher(original.origin);
      const auto broadcast = [&](const Expr& value) {
        return at_end(Node::Kind::post, value, model_.variables[copy].shape);
      };
      const Expr value = load(variable, original.shape);
      Statement entry{.target = copy, .value = broadcast(value)};
      Statement exit{.target = variable, .value = rewriter.mean_of(value)};
      if (original.is_event) {
        const Expr since =
            make({.kind = Node::Kind::since, .shape = original.shape, .variable = variable});
        entry.since = broadcast(since);
        exit.since = rewriter.mean_of(since);
        exit.value = apply(Operator::greater, {exit.value, constant(0.5)});
      }
      phase.before.push_back(entry);
      phase.after.insert(phase.after.begin() + (phase.gradient ? 1 : 0), exit);
    }
  }

  [[nodiscard]] Expr the_same(const Expr& expr, const SourceLocation& origin,
                              const std::string& what) const {
    if (batcher(origin).varies(expr, false)) {
      origin.fail(
          fmt::format(
              "{} is the same for the whole batch, and its new value differs between samples",
              what),
          "Put batch_mean around it.");
    }
    return batcher(origin).rewritten(expr, false);
  }

 private:
  [[nodiscard]] bool may_vary(VariableId target) const {
    const Variable& variable = model_.variables[target];
    return !variable.never_batched && !variable.shape.is_synapses();
  }

  void copy_if_varying(const Statement& statement) {
    if (statement.target == kNoId || copies_.contains(statement.target) ||
        !may_vary(statement.target))
      return;
    const Batcher rewriter = batcher(statement.origin);
    if (!rewriter.varies(statement.value, true) &&
        !(statement.subscript && rewriter.varies(statement.subscript, true)))
      return;
    Variable copy = model_.variables[statement.target];

    copy.shape = rewriter.batched(copy.shape);
    copy.role = copy.role == Role::temporary ? Role::temporary : Role::hidden;
    copy.is_batch = true;
    copies_[statement.target] = VariableId(model_.variables.size());
    model_.variables.push_back(std::move(copy));
  }

  void rewrite(Statement& statement) const {
    const SourceLocation& origin = statement.origin;
    if (!copies_.contains(statement.target)) {
      const std::string what = statement.target == kNoId ? "a condition or a count"
                                                         : model_.variables[statement.target].name;
      for_each_expr(statement, [&](Expr& expr) { expr = the_same(expr, origin, what); });
      return;
    }
    const Shape shape = model_.variables[statement.target].shape;
    if (const Expr which = std::exchange(statement.subscript, nullptr))
      statement.value =
          choose(equals(unit_index(shape), which), statement.value, load(statement.target, shape));
    statement.value = batcher(origin).lifted(statement.value, shape, true);
    statement.target = copies_.at(statement.target);
  }

  CheckedModel& model_;
  Statements step_;
  i64 samples_;
  std::map<VariableId, VariableId> copies_;
};

// A record of what varies holds the mean over the last batch, for as long as no other step has run.
struct BatchRecord {
  VariableId mean, is_current;
};

bool mentions_batch(const BatchedStep& step, const Record& record) {
  return contains(record.value, Node::Kind::batch_mean) ||
         step.batcher(record.origin).varies(record.value, false);
}

// Whether a step of some phase with a batch counts toward the record.
bool counts_batched_step(const CheckedModel& model, const Record& record) {
  return std::ranges::any_of(std::views::iota(0, int(model.phases.size())), [&](int phase) {
    return model.phases[phase].batch > 0 && model.phases[phase].children.empty() &&
           std::ranges::all_of(record.get_required_phases(),
                               [&](int required) { return model.within(phase, required); });
  });
}

}  // namespace

void expand_batches(CheckedModel& model) {
  std::map<std::pair<int, i64>, std::pair<int, BatchedStep>> steps;
  std::map<size_t, BatchRecord> records;
  std::map<int, std::set<size_t>> records_of;  // by step
  const auto hidden = [&](const Shape& shape) {
    model.variables.push_back({.role = Role::hidden, .shape = shape});
    return VariableId(model.variables.size() - 1);
  };
  for (int phase_index = 0; phase_index < std::ssize(model.phases); ++phase_index) {
    Phase& phase = model.phases[phase_index];
    if (phase.batch == 0 || !phase.children.empty()) continue;
    const std::pair key{phase.step, phase.batch};
    if (!steps.contains(key)) {
      const int list = int(model.steps.size());
      BatchedStep step(model, model.steps[phase.step], phase.batch);
      for (size_t k = 0; k < model.records.size(); ++k) {
        Record& record = model.records[k];
        if (!mentions_batch(step, record) || !counts_batched_step(model, record)) continue;
        record.lists_events = false;
        if (!records.contains(k)) records[k] = {hidden(record.shape), hidden({})};
        records_of[list].insert(k);
        step.statements().push_back({.target = records[k].mean,
                                     .value = step.batcher(record.origin).mean_of(record.value),
                                     .origin = record.origin});
      }
      model.steps.push_back(step.statements());
      steps.emplace(key, std::pair{list, step});
    }
    const auto& [list, step] = steps.at(key);
    phase.step = list;
    step.enclose(phase);
    const auto require_same = [&, &step = step](const Expr& expr, const SourceLocation& origin) {
      if (expr &&
          (step.batcher(origin).varies(expr, false) || contains(expr, Node::Kind::batch_mean))) {
        origin.fail("the condition differs between the samples of a batch",
                    "Keep its batch_mean in a scalar, and test that.");
      }
    };
    for (int outer = phase_index; outer != kNoPhase; outer = model.phases[outer].parent)
      require_same(model.phases[outer].until, model.phases[outer].until_origin);
    for (const Record& record : model.records) {
      if (record.during == kNoPhase || model.within(phase_index, record.during))
        require_same(record.where, record.origin);
    }
  }
  for (const auto& [record_index, batched_record] : records) {
    Record& record = model.records[record_index];
    record.value = choose(load(batched_record.is_current), load(batched_record.mean, record.shape),
                          record.value);
    for (Phase& phase : model.phases) {
      if (phase.children.empty())
        phase.before.push_back(
            {.target = batched_record.is_current,
             .value = constant(double(records_of[phase.step].count(record_index)))});
    }
  }
  for (int list = 0; list < std::ssize(model.steps); ++list) {
    const auto runs_it = [&](const Phase& phase) {
      return phase.children.empty() && phase.step == list;
    };
    if (!steps.empty() && std::ranges::none_of(model.phases, runs_it)) model.steps[list].clear();
  }
  // Anywhere else there is one sample.
  const std::function<Expr(const Expr&)> alone = [&](const Expr& expr) {
    return expr->kind == Node::Kind::batch_mean ? substitute(expr->args[0], alone) : nullptr;
  };
  substitute_everywhere(model, alone);
}

}  // namespace hebbly
