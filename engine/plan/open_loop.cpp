#include "engine/plan/open_loop.hpp"

#include <algorithm>

namespace hebbly {

OpenLoop::OpenLoop(const Plan& plan, const Routine& step) : plan_(plan) {
  follow(step.body, {});
  const auto is_closed = [&](VariableId variable) { return closed_.contains(variable); };
  for (size_t before = 0; before != closed_.size();) {
    before = closed_.size();
    for (const auto& [target, reads] : flows_) {
      if (std::ranges::any_of(reads, is_closed)) closed_.insert(target);
    }
  }
  find_precomputable(step.body);
}

void OpenLoop::follow(const Ops& ops, const std::set<VariableId>& conditions) {
  for (const Op& op : ops) {
    const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
    if (const auto* branch = std::get_if<Branch>(&op)) {
      std::set<VariableId> inner = conditions;
      inner.insert(branch->condition);
      follow(branch->then, inner);
      follow(branch->otherwise, inner);
    } else if (parallel_loop == nullptr || parallel_loop->domain.is_synapses()) {
      closed_.merge(access_of(op).writes);
    } else {
      for (const ElementOp& element_op : parallel_loop->element_ops) {
        // An agent that freezes takes no more products in this chunk, so assume that it will not.
        if (element_op.kind == ElementOp::Kind::check || element_op.target == plan_.frozen)
          continue;
        if (plan_.variables[element_op.target].is_table()) closed_.insert(element_op.target);
        flows_.push_back({element_op.target, access_of(element_op).reads});
        flows_.back().reads.insert(conditions.begin(), conditions.end());
      }
    }
  }
}

bool OpenLoop::means_live(VariableId condition) const {
  return std::ranges::any_of(flows_, [&](const Flow& flow) {
    return flow.target == condition && flow.reads == std::set{plan_.frozen};
  });
}

void OpenLoop::find_precomputable(const Ops& ops) {
  for (const Op& op : ops) {
    const auto* branch = std::get_if<Branch>(&op);
    if (branch != nullptr && means_live(branch->condition)) find_precomputable(branch->then);
    const auto* product = std::get_if<Product>(&op);
    if (product == nullptr || product->transposed || product->is_recorded) continue;
    for (const Product::Term& term : product->terms) {
      if (!closed_.contains(term.operand)) precomputable_.insert(&term);
    }
  }
}

std::set<VariableId> OpenLoop::sources_of(std::set<VariableId> variables) const {
  std::set<VariableId> changed;
  for (size_t before = 0; before != variables.size();) {
    before = variables.size();
    for (const auto& [target, reads] : flows_) {
      if (!variables.contains(target)) continue;
      changed.insert(target);
      variables.insert(reads.begin(), reads.end());
    }
  }
  return changed;
}

}  // namespace hebbly
