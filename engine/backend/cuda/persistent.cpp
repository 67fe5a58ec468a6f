#include "engine/backend/cuda/persistent.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "kernels/cuda/stage_call.hpp"

namespace hebbly::cuda {
namespace {

bool calls_blas(const Stage& stage) {
  return stage.kind == Stage::Kind::blas || std::ranges::any_of(stage.body, calls_blas);
}

bool writes_scalar(const Stage& stage, VariableId scalar) {
  return access_of(stage.ops).writes.contains(scalar) ||
         std::ranges::any_of(stage.body,
                             [&](const Stage& inner) { return writes_scalar(inner, scalar); });
}

// The scalar without which the stage at `index` does nothing, so that all blocks can skip the
// stage and its barrier. A block may read it late, so no stage up to the end of the list may write
// it.
VariableId find_skip_condition(std::span<const Stage> stages, size_t index, bool is_loop_body) {
  // A loop's first barrier shows that every block has read the loop's condition.
  if (is_loop_body && index == 0) return kNoId;
  const Stage& stage = stages[index];
  const Op* op = stage.ops.size() == 1 ? stage.ops.data() : nullptr;
  const auto* product = std::get_if<Product>(op);
  if (stage.kind == Stage::Kind::loop || (product != nullptr && !product->flushed_logs.empty()))
    return kNoId;
  const auto* branch = std::get_if<Branch>(op);
  const VariableId condition =
      branch != nullptr && branch->otherwise.empty() ? branch->condition : stage.guard;
  const auto writes = [&](const Stage& later) { return writes_scalar(later, condition); };
  return std::ranges::any_of(stages.subspan(index), writes) ? kNoId : condition;
}

// Without the test, a stage saves a load and can share its code with one that has no guard.
// `loop_guard` is that of the loop whose body `stages` is, if any.
void remove_guard_tests(Stages& stages, VariableId loop_guard) {
  const bool is_loop_body = loop_guard != kNoId;
  for (auto [index, stage] : std::views::enumerate(stages)) {
    if (stage.kind == Stage::Kind::loop) {
      remove_guard_tests(stage.body, stage.guard);
    } else if (stage.guard == loop_guard ||
               stage.guard == find_skip_condition(stages, index, is_loop_body)) {
      stage.tests_guard = false;
      for (Stage& part : stage.body) part.tests_guard = false;
    }
    if (writes_scalar(stage, loop_guard)) loop_guard = kNoId;
  }
}

// The stages whose functions run between two barriers.
std::span<const Stage> get_calls(const Stage& stage) {
  return stage.kind == Stage::Kind::independent ? std::span(stage.body) : std::span(&stage, 1);
}

i64 count_blocks(const Stage& stage) {
  return std::ranges::max(get_calls(stage) | std::views::transform([](const Stage& call) {
                            return call.kernel.blocks_per_agent;
                          }));
}

class PersistentEmitter {
 public:
  PersistentEmitter(const Printer& printer, const std::string& name)
      : printer_(printer), kernel_{name, 1, kSweepThreads} {}

  void add_commands(Stages& stages) {
    for (Stage& stage : stages) {
      if (stage.kind == Stage::Kind::loop) add_commands(stage.body);
      if (stage.kind != Stage::Kind::persistent) continue;
      stage.command_index = int(commands_.size());
      commands_.push_back(&stage);
      const int step_count = stage.body.front().steps_at_once;
      body_.line("if (command == {}) {{", stage.command_index);
      body_.line("HEBBLY_ROLLED");
      body_.line("for (int remaining = times; remaining > 0; remaining -= {}) {{", step_count);
      body_.line("const int steps = smaller(remaining, {});", step_count);
      stage.kernel.blocks_per_agent = emit_stages(stage.body, false);
      body_.line("}}");
      body_.line("}}");
    }
  }

  Kernel finish(VariableId barrier_counter, i64 max_serial_blocks, CodeWriter& text) {
    kernel_.shared_bytes += kBlockStateBytes;
    define_calls(text);
    text.line(
        "extern \"C\" __global__ void __launch_bounds__({}, {}) {}(HEBBLY_GRID_CONSTANT const "
        "Arguments arguments) {{",
        kSweepThreads, kPersistentBlocksPerMultiprocessor, kernel_.name);
    text.line("const Agent agent(arguments, blockIdx.x / arguments.blocks_per_agent);");
    text.line("run_inline_commands(arguments, agent, {}, [&](int command, int times) {{",
              printer_.address_of(barrier_counter));
    text.append(body_);
    text.line("}});");
    text.line("}}");
    for (const Stage* stage : commands_)
      kernel_.blocks_per_agent = std::max(kernel_.blocks_per_agent, stage->kernel.blocks_per_agent);
    if (kernel_.blocks_per_agent <= max_serial_blocks) kernel_.blocks_per_agent = 1;
    for (Stage* stage : commands_) {
      stage->kernel = {kernel_.name,
                       std::min(stage->kernel.blocks_per_agent, kernel_.blocks_per_agent),
                       kernel_.threads, kernel_.shared_bytes};
    }
    return kernel_;
  }

 private:
  // Reads the agent from shared memory again, so that it holds no register across the stages.
  [[nodiscard]] std::string format_condition(VariableId scalar) const {
    return fmt::format("[](const Agent agent) {{ return *{} != 0; }}(get_agent())",
                       printer_.address_of(scalar));
  }

  void add_call(const Stage& stage, VariableId condition, bool ends_in_barrier) {
    kernel_.shared_bytes = std::max(kernel_.shared_bytes, stage.kernel.shared_bytes);
    const auto [function, is_new] =
        function_indices_.try_emplace(stage.kernel.name, function_indices_.size());
    call_table_.line("{{{}, {}, {}, {}, {}}},", function->second, stage.instance,
                     stage.kernel.blocks_per_agent,
                     condition == kNoId ? 0 : printer_.layout.offsets[condition], ends_in_barrier);
    ++call_count_;
  }

  void emit_pending_calls() {
    if (emitted_call_count_ < call_count_)
      body_.line("{}_calls({}, {}, steps);", kernel_.name,
                 std::exchange(emitted_call_count_, call_count_), call_count_);
  }

  // One loop over virtual blocks serves all stages, which takes less time to compile than one in
  // each.
  void define_calls(CodeWriter& text) const {
    if (call_count_ == 0) return;
    text.line(
        "{} const StageCall {}_table[] = {{",
        call_count_ * sizeof(StageCall) <= kMaxConstantTableBytes ? "__constant__" : "__device__",
        kernel_.name);
    text.append(call_table_);
    text.line("}};");
    text.line("HEBBLY_OUTLINED void {}_calls(int first, int end, int steps) {{", kernel_.name);
    text.line("run_calls({}_table, first, end, [&](int function, int instance) {{", kernel_.name);
    text.line("switch (function) {{");
    for (const auto& [name, index] : function_indices_)
      text.line("case {}: return {}(instance, steps);", index, name);
    text.line("}}");
    text.line("}});");
    text.line("}}");
  }

  // Ends in a barrier that no block skips. Returns the most blocks that a stage can use.
  i64 emit_stages(std::span<const Stage> stages, bool is_loop_body) {
    const auto get_condition = [&](size_t index) {
      return find_skip_condition(stages, index, is_loop_body);
    };
    const auto is_single_block = [&](size_t index) {
      return index < stages.size() && stages[index].kind != Stage::Kind::loop &&
             count_blocks(stages[index]) == 1 && get_condition(index) == kNoId;
    };
    i64 max_blocks = 1;
    for (size_t index = 0; index < stages.size(); ++index) {
      const Stage& stage = stages[index];
      if (stage.kind == Stage::Kind::loop) {
        emit_pending_calls();
        body_.line("HEBBLY_ROLLED");
        body_.line("while ({}) {{", format_condition(stage.guard));
        max_blocks = std::max(max_blocks, emit_stages(stage.body, true));
        body_.line("}}");
        body_.line("agent_barrier();");
        continue;
      }
      max_blocks = std::max(max_blocks, count_blocks(stage));
      // The first block runs every stage that has only one, and need not wait between two of them.
      const bool needs_barrier =
          !is_single_block(index) || !is_single_block(index + 1) || (is_loop_body && index == 0);
      for (const Stage& call : get_calls(stage))
        add_call(call, get_condition(index), needs_barrier && &call == &get_calls(stage).back());
    }
    emit_pending_calls();
    if (get_condition(stages.size() - 1) != kNoId) body_.line("agent_barrier();");
    return max_blocks;
  }

  const Printer& printer_;
  Kernel kernel_;
  CodeWriter body_, call_table_;
  std::map<std::string, size_t> function_indices_;  // by name
  int call_count_ = 0;
  int emitted_call_count_ = 0;  // that `body_` runs so far
  std::vector<Stage*> commands_;
};

}  // namespace

void group_persistent_stages(Stages& stages) {
  Stages grouped;
  for (Stage& stage : stages) {
    if (calls_blas(stage)) {
      group_persistent_stages(stage.body);
      grouped.push_back(std::move(stage));
      continue;
    }
    if (grouped.empty() || grouped.back().kind != Stage::Kind::persistent)
      grouped.push_back({.kind = Stage::Kind::persistent});
    grouped.back().body.push_back(std::move(stage));
  }
  for (Stage& stage : grouped) {
    if (stage.kind == Stage::Kind::persistent) remove_guard_tests(stage.body, kNoId);
  }
  stages = std::move(grouped);
}

void emit_persistent_kernels(const Plan& plan, const Layout& layout,
                             const PersistentKernelConfig& config, StagedPlan& staged,
                             CodeWriter& text) {
  const Printer printer(plan, layout);
  PersistentEmitter initial(printer, "persistent_init");
  PersistentEmitter running(printer, "persistent");
  for (const RoutineId id : staged.routines.ids()) {
    StagedRoutine& routine = staged.routines[id];
    for (Stages* stages : {&routine.prologue, &routine.body, &routine.body_without_sampling})
      (id > kAgentInitRoutine ? running : initial).add_commands(*stages);
  }
  staged.persistent_kernels = {
      running.finish(staged.barrier_counter, config.max_serial_blocks, text),
      initial.finish(staged.barrier_counter, config.max_serial_blocks, text)};
}

}  // namespace hebbly::cuda
