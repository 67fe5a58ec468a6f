// One record as operations: counting steps, summing for a mean, and storing samples.
// run/timeline.cpp works out from the protocol alone when these store.
#pragma once

#include "engine/plan/lowering.hpp"
#include "engine/plan/schedule_config.hpp"

namespace hebbly {

class Sampler {
 public:
  // `live` is 0 while the agent is frozen.
  Sampler(Plan& plan, const Record& record, const Expr& live, const SamplingConfig& config);

  void enter(Lowering& code, int phase) const;
  void after_step(Lowering& code) const;
  void leave(Lowering& code, int phase) const;
  void finish(Lowering& code) const;

 private:
  void if_counted(Lowering& code, const Lowering::Code& then,
                  const Lowering::Code& otherwise) const;
  void sample(Lowering& code) const;
  void accumulate(Lowering& code) const;
  [[nodiscard]] Expr read_total(Lowering& code) const;
  void clear(Lowering& code) const;

  Plan& plan_;
  const Record& record_;
  Expr live_;
  Expr active_ = constant(1);
  Plan::Output output_{};
  VariableId ticks_{};
  VariableId counted_{};
  VariableId sum_{};
  VariableId residual_{};  // what rounding has dropped from a float32 sum
  Expr summand_;
  Expr spatial_sum_;  // the part of the record's value that is applied after the sum over time
};

}  // namespace hebbly
