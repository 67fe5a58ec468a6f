// Compiles a parallel loop into calls on tiles. A parallel loop over a matrix goes source by
// source, and one over a graph takes its synapses as a traversal lists them.
#pragma once

#include <optional>

#include "engine/backend/cpu/program.hpp"
#include "engine/backend/cpu/tiled_loop.hpp"

namespace hebbly::cpu {

class LoopCompiler {
 public:
  LoopCompiler(Program& program, const ParallelLoop& parallel_loop, Calls& calls);

  void compile(std::span<const ElementOp> element_ops);

 private:
  using Kind = Node::Kind;
  using Lines = TileCall::Lines;

  // loop_compiler.cpp
  [[nodiscard]] const TypedKernels& kernels() const { return program_.typed(is_f64_); }
  [[nodiscard]] const TypedKernels& kernels(VariableId variable) const {
    return program_.typed(plan_.variables[variable].is_f64);
  }
  [[nodiscard]] int lines_in_tile(std::span<const ElementOp> element_ops) const;
  [[nodiscard]] bool has_several_lines() const { return tiled_loop_.lines_in_tile > 1; }
  [[nodiscard]] Slot with_precision(Slot tile, bool is_f64) const;
  [[nodiscard]] Slot slot_of(VariableId variable) const;
  [[nodiscard]] Slot source_slot(VariableId variable) const;
  [[nodiscard]] TableView table_view(VariableId variable) const;
  Slot constant(double value) { return {program_.constant_at(value)}; }
  Slot scratch_at(size_t number, bool scalar);
  Slot scratch(bool scalar);
  Slot carried_sum();
  Slot add(Call call, const Slot& out, const std::array<Slot, 3>& in = {},
           Lines lines = Lines::one_by_one, std::optional<Operator> op = {});
  void move(const Slot& from, const Slot& to);
  Slot converted(const Slot& slot, bool may_be_scalar);
  Slot tile_of(const Expr& expr) { return converted(evaluate(expr), false); }
  Slot subscript(const Expr& expr);
  Slot evaluate(const Expr& expr, const std::optional<Slot>& destination_hint = {});
  [[nodiscard]] bool is_even_bernoulli(const Expr& expr) const;
  Slot of_end(const Node& node);
  Slot draw(const Node& node, const Slot& out);
  Slot pending(const Node& node);
  Slot gather(const Node& node, const Slot& out);
  [[nodiscard]] bool fills_scratch_table(const ElementOp& element_op) const;
  void compile_store(const ElementOp& store);
  void compile(const ElementOp& element_op);
  void start_sums(const ElementOp& element_op);
  void fuse();
  [[nodiscard]] bool is_written_out() const;

  // graph_compiler.cpp
  [[nodiscard]] u64 get_position_order() const;
  [[nodiscard]] TraversalArguments arguments() const;
  Slot listed(i64 Listed::* field);
  Listed listed_for_draws();
  std::optional<Slot> on_graph(const Expr& expr);
  bool compile_transmission(const ElementOp& element_op);
  void compile_on_graph(const ElementOp& element_op);
  void finish_traversal(std::span<const ElementOp> element_ops);

  Program& program_;
  const Plan& plan_;
  Shape domain_;
  const SparseTraversal& traversal_;
  Calls& calls_;
  TiledLoop tiled_loop_;
  Listed listed_;
  std::map<std::pair<VariableId, bool>, Slot>
      taken_;  // for this element operation, by variable and precision

  bool is_f64_ = false;
  bool reaches_shared_ = false;
  int values_ = 0;
  size_t carried_sums_ = 0;
  i64 most_scratch_ = 0;
};

}  // namespace hebbly::cpu
