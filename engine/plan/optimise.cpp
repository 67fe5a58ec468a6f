#include "engine/plan/optimise.hpp"

#include <algorithm>
#include <ranges>

#include "engine/model/algebra.hpp"

namespace hebbly {
namespace {

constexpr size_t kLookBack = 64;

void hoist(const Plan& plan, Ops& ops, std::set<VariableId>& changing, Ops& prologue) {
  Ops staying;
  for (Op& op : ops) {
    if (auto* branch = std::get_if<Branch>(&op)) {
      hoist(plan, branch->then, changing, prologue);
      hoist(plan, branch->otherwise, changing, prologue);
    } else if (auto* loop = std::get_if<Loop>(&op)) {
      hoist(plan, loop->body, changing, prologue);
    } else if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
      const ElementOp& element_op = parallel_loop->element_ops.front();
      if (element_op.kind == ElementOp::Kind::assign &&
          plan.variables[element_op.target].role == Variable::Role::temporary &&
          std::ranges::none_of(access_of(op).reads,
                               [&](VariableId read) { return changing.contains(read); })) {
        changing.erase(element_op.target);
        prologue.push_back(std::move(op));
        continue;
      }
    }
    staying.push_back(std::move(op));
  }
  ops = std::move(staying);
}

// Populations of one kind compute the same coefficients. Each repeated scalar becomes a copy of the
// first, and is dropped unless the step's body reads it.
void share_equal_scalars(const Plan& plan, Routine& routine) {
  const std::set<VariableId> used = access_of(routine.body).reads;
  std::map<std::tuple<ExprKey, bool, bool>, VariableId> by_value;
  std::map<VariableId, VariableId> originals;
  Ops remaining;
  for (Op& op : routine.prologue) {
    ElementOp& assignment = std::get<ParallelLoop>(op).element_ops.front();
    const Variable& target = plan.variables[assignment.target];
    assignment.value = substitute(assignment.value, [&](const Expr& part) -> Expr {
      const bool is_repeated = part->kind == Node::Kind::load && originals.contains(part->variable);
      return is_repeated ? plan.read(originals.at(part->variable)) : nullptr;
    });
    if (target.shape.is_scalar()) {
      const auto [entry, is_new] = by_value.try_emplace(
          {{assignment.value}, assignment.is_f64, target.is_f64}, assignment.target);
      if (!is_new) {
        originals[assignment.target] = entry->second;
        if (!used.contains(assignment.target)) continue;
        assignment.value = plan.read(entry->second);
      }
    }
    remaining.push_back(std::move(op));
  }
  routine.prologue = std::move(remaining);
}

// The variable that `op` checks for NaN and infinity, or kNoId.
VariableId get_checked_variable(const Op& op) {
  const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
  if (parallel_loop == nullptr) return kNoId;
  const ElementOp& check = parallel_loop->element_ops.front();
  const bool is_finite_check = check.kind == ElementOp::Kind::check &&
                               is_operator(check.value, Operator::non_finite) &&
                               check.value->args[0]->kind == Node::Kind::load;
  return is_finite_check ? check.value->args[0]->variable : kNoId;
}

void sink_checks_in(Ops& ops) {
  std::map<VariableId, std::vector<Ops*>> arms;  // of the branches that write a variable
  std::set<VariableId> pinned;                   // written outside a branch, or in several
  Ops remaining;
  remaining.reserve(ops.size());  // so the arms keep their addresses
  for (Op& op : ops) {
    const VariableId checked = get_checked_variable(op);
    if (arms.contains(checked) && !pinned.contains(checked)) {
      for (Ops* arm : arms.at(checked)) arm->push_back(op);
      continue;
    }
    auto* branch = std::get_if<Branch>(&remaining.emplace_back(std::move(op)));
    const std::set<VariableId> writes = access_of(remaining.back()).writes;
    for (const VariableId written : writes) {
      if (branch == nullptr || arms.contains(written)) pinned.insert(written);
    }
    if (branch == nullptr) continue;
    for (Ops* arm : {&branch->then, &branch->otherwise}) {
      for (const VariableId written : access_of(*arm).writes) arms[written].push_back(arm);
    }
  }
  ops = std::move(remaining);
  for (Op& op : ops) {
    if (auto* branch = std::get_if<Branch>(&op)) {
      sink_checks_in(branch->then);
      sink_checks_in(branch->otherwise);
    }
  }
}

class Fuser {
 public:
  explicit Fuser(const Plan& plan) : plan_(plan) {}

  void add(Op op) {
    Access access = access_of(op);
    size_t position = ops_.size();
    if (auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
      const size_t floor = position - std::min(position, kLookBack);
      size_t free = position;  // the parallel loop may stand anywhere from here on
      while (free > floor && access.conflicts(accesses_[free - 1]).empty()) --free;
      for (size_t k = free == 0 ? 0 : free - 1; k < ops_.size(); ++k) {
        if (!can_join(*parallel_loop, access, k)) continue;
        accesses_[k].add(op);
        std::get<ParallelLoop>(ops_[k]).element_ops.append_range(parallel_loop->element_ops);
        return;
      }
      // Scalars move up, out of the way of the parallel loops that they would keep apart.
      if (parallel_loop->domain.is_scalar()) position = free;
    }
    ops_.insert(ops_.begin() + std::ptrdiff_t(position), std::move(op));
    accesses_.insert(accesses_.begin() + std::ptrdiff_t(position), std::move(access));
  }

  Ops finish() { return std::move(ops_); }

 private:
  // Within a parallel loop, an element may depend only on the same element of an earlier element
  // operation.
  [[nodiscard]] bool can_join(const ParallelLoop& parallel_loop, const Access& access,
                              size_t k) const {
    const auto* earlier = std::get_if<ParallelLoop>(&ops_[k]);
    if (earlier == nullptr || earlier->domain != parallel_loop.domain ||
        earlier->traversal != parallel_loop.traversal)
      return false;
    // All but assignments to a graph have a traversal to themselves.
    for (const ParallelLoop* either : {earlier, &parallel_loop}) {
      if (parallel_loop.domain.is_sparse() &&
          either->element_ops.front().kind != ElementOp::Kind::assign)
        return false;
    }
    return std::ranges::all_of(access.conflicts(accesses_[k]), [&](VariableId variable) {
      return !plan_.variables[variable].is_table() &&
             plan_.variables[variable].shape.rank == parallel_loop.domain.rank;
    });
  }

  const Plan& plan_;
  Ops ops_;
  std::vector<Access> accesses_;
};

}  // namespace

void sink_checks(Plan& plan) {
  for (Routine& routine : plan.routines) {
    if (routine.is_step) sink_checks_in(routine.body);
  }
}

void hoist_invariants(Plan& plan) {
  for (Routine& routine : plan.routines) {
    std::set<VariableId> changing = access_of(routine.body).writes;
    if (!routine.is_step) continue;
    hoist(plan, routine.body, changing, routine.prologue);
    share_equal_scalars(plan, routine);
  }
}

void fuse_loops(Plan& plan) {
  for (Routine& routine : plan.routines) {
    for (Ops* ops : {&routine.prologue, &routine.body}) *ops = fuse(plan, std::move(*ops));
  }
}

std::vector<ParallelLoop> split_independent_ops(const ParallelLoop& parallel_loop) {
  const std::vector<ElementOp>& element_ops = parallel_loop.element_ops;
  std::vector<Access> accesses;
  std::vector<size_t> labels;  // by element operation: the same for all of one part
  for (const ElementOp& element_op : element_ops) {
    const Access access = access_of(element_op);
    const size_t label = labels.size();
    for (size_t earlier = 0; earlier < label; ++earlier) {
      if (!access.conflicts(accesses[earlier]).empty())
        std::ranges::replace(labels, auto(labels[earlier]), label);
    }
    accesses.push_back(access);
    labels.push_back(label);
  }
  std::map<size_t, ParallelLoop> parts;
  const ParallelLoop empty_loop{parallel_loop.domain, {}, parallel_loop.traversal};
  for (const auto [label, element_op] : std::views::zip(labels, element_ops))
    parts.try_emplace(label, empty_loop).first->second.element_ops.push_back(element_op);
  return parts | std::views::values | std::ranges::to<std::vector>();
}

Ops fuse(const Plan& plan, Ops ops) {
  Fuser fuser(plan);
  for (Op& op : ops) {
    if (auto* branch = std::get_if<Branch>(&op)) {
      branch->then = fuse(plan, std::move(branch->then));
      branch->otherwise = fuse(plan, std::move(branch->otherwise));
    } else if (auto* loop = std::get_if<Loop>(&op)) {
      loop->body = fuse(plan, std::move(loop->body));
    }
    fuser.add(std::move(op));
  }
  return fuser.finish();
}

}  // namespace hebbly
