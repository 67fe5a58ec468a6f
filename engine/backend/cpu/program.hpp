// A plan as lists of calls to compiled kernels. A call works on a whole tile of units.
#pragma once

#include <map>
#include <memory>

#include "engine/backend/backend.hpp"
#include "engine/backend/cpu/assembler.hpp"
#include "kernels/cpu/kernels.hpp"

namespace hebbly::cpu {

using Calls = std::vector<Call>;

// Long columns take an odd number of cache lines, which keeps them out of each other's cache sets.
constexpr i64 kLongColumn = 512;

class Program {
 public:
  Program(const Plan& plan, const Kernels& kernels);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  // Whether agents gain from running side by side, which makes their shared products one.
  [[nodiscard]] bool has_barriers() const { return has_barriers_; }
  [[nodiscard]] Columns columns_of(VariableId matrix) const;
  void run(std::span<const Command> commands, std::span<const Frame> agents) const;

 private:
  friend class LoopCompiler;
  struct CompiledRoutine {
    Calls prologue, body, unrolled;
  };

  void compile_routines();
  Calls compile_all(const Ops& ops);
  void compile(const Ops& ops, Calls& calls);
  void compile(const ParallelLoop& parallel_loop, Calls& calls);
  void compile(const Product& product, Calls& calls);
  Call update(const ElementOp& element_op);
  // Of `count` rows of a table, which hold `length` values each.
  [[nodiscard]] Columns rows_of(VariableId table, VariableId count, i64 length) const;
  [[nodiscard]] TraversalArguments make_traversal_arguments(GraphId graph) const;
  const TargetLogLayout* make_log_layout(GraphId graph);
  void execute(const Calls& calls, std::span<const Frame> agents) const;
  [[nodiscard]] i64 tile_bytes() const { return tile_ * i64(sizeof(double)) + kAlignment; }
  i64 constant_at(double value);
  i64 reserve_prefetched_draws(u64 rng_site_id, i64 units, bool is_f64);
  i64 scratch_at(size_t number);
  [[nodiscard]] const TypedKernels& typed(bool is_f64) const {
    return is_f64 ? kernels_.f64 : kernels_.f32;
  }

  template <class Detail>
  const Detail* keep(Detail detail) {
    const auto kept = std::make_shared<const Detail>(std::move(detail));
    details_.push_back(kept);
    return kept.get();
  }

  const Plan& plan_;
  const Kernels& kernels_;
  Layout layout_;

  std::map<u64, i64> constants_;  // from their bits to their offsets
  i64 next_constant_ = 0;
  std::map<std::tuple<u64, i64, bool>, i64> prefetched_draws_;
  i64 scratch_ = 0;
  i64 scratch_bytes_ = 0;
  bool has_barriers_ = false;
  int tile_ = kGroup;
  bool inside_step_ = false;
  bool is_initialized_ =
      false;  // the routine that is being compiled comes after the initial values
  std::vector<std::shared_ptr<const void>> details_;
  std::vector<CompiledRoutine> routines_;
  std::optional<Assembler> assembler_;
};

}  // namespace hebbly::cpu
