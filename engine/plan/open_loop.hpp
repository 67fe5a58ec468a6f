// The part of a step that no product feeds into, and that can therefore be run ahead of time.
#pragma once

#include "engine/plan/plan.hpp"

namespace hebbly {

class OpenLoop {
 public:
  OpenLoop(const Plan& plan, const Routine& step);

  // The terms of forward products that every step takes, and whose operands are known in advance.
  [[nodiscard]] const std::set<const Product::Term*>& precomputable() const {
    return precomputable_;
  }
  // The variables that a step changes on the way to these, and these themselves.
  [[nodiscard]] std::set<VariableId> sources_of(std::set<VariableId> variables) const;
  // Whether a branch's condition says only that no `until` has frozen the agent.
  [[nodiscard]] bool means_live(VariableId condition) const;

 private:
  // A variable, with what one of its assignments reads, conditions included.
  struct Flow {
    VariableId target;
    std::set<VariableId> reads;
  };

  void follow(const Ops& ops, const std::set<VariableId>& conditions);
  void find_precomputable(const Ops& ops);

  const Plan& plan_;
  std::vector<Flow> flows_;
  std::set<VariableId> closed_;
  std::set<const Product::Term*> precomputable_;
};

}  // namespace hebbly
