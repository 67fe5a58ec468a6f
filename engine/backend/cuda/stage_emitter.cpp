// Writes each stage as a kernel, or as a function of a persistent kernel.
#include <algorithm>

#include "engine/backend/cuda/block_emitter.hpp"
#include "engine/backend/cuda/parameterized_code.hpp"
#include "engine/backend/cuda/sweep_emitter.hpp"

namespace hebbly::cuda {
namespace {

// In a persistent kernel, each scalar takes 2 of a thread's 128 registers.
constexpr size_t kMaxPreloadedScalars = 32;

// Writes the statements of one stage, and sets its launch dimensions.
class StageEmitter {
 public:
  StageEmitter(const Printer& printer, const ScheduleConfig& config, const StagedPlan& staged)
      : plan_(printer.plan), staged_(staged), config_(config), printer_(printer) {}

  CodeWriter emit(Stage& stage) && {
    using enum Stage::Kind;
    std::set<VariableId> variables = stage.kind == synapses  ? emit_sweep(text_, printer_, stage)
                                     : stage.kind == vectors ? emit_vector_jobs(stage)
                                     : stage.kind == sparse  ? emit_sparse(stage)
                                                             : emit_agent(stage);
    text_.line("agent.report(site, now, {});", printer_.is_step);
    CodeWriter whole;
    variables.insert(kStepVariable);
    if (stage.guard != kNoId) variables.insert(stage.guard);
    // Code with parameters declares each scalar when it first names it.
    if (printer_.parameters == nullptr) declare_scalars(whole, stage, std::move(variables));
    whole.line("u64 now = u64({});", printer_.name(kStepVariable));
    whole.line("int site = kNoSite;");
    whole.append(text_);
    return whole;
  }

 private:
  // Loading all scalars at the start overlaps their latencies. If they would be spilled, those that
  // the stage does not write are loaded at each use instead.
  void declare_scalars(CodeWriter& text, const Stage& stage, std::set<VariableId> variables) const {
    std::erase_if(variables, [&](VariableId id) { return !plan_.variables[id].shape.is_scalar(); });
    const bool exceeds_registers = config_.persistent && variables.size() > kMaxPreloadedScalars;
    const Access access = access_of(stage.ops);
    for (const VariableId variable : variables) {
      const bool is_preloaded =
          !exceeds_registers || variable == kStepVariable || access.writes.contains(variable);
      printer_.declare_scalar(text, variable, is_preloaded);
    }
  }

  std::set<VariableId> emit_agent(Stage& stage) {
    const BlockPartition* partition =
        stage.kind == Stage::Kind::partitioned ? &config_.partition.value() : nullptr;
    const Tiling thread_group =
        partition != nullptr ? Tiling{BlockPartition::kThreads, 1} : config_.thread_group.value();
    const Access access = access_of(stage.ops);
    CodeWriter body;
    BlockEmitter emitter(printer_, thread_group, nullptr, body, partition);
    if (stage.steps_at_once == 1) {
      emitter.emit(stage.ops);
    } else {
      emitter.emit_repeated(
          stage.ops,
          [&] {
            body.line("HEBBLY_ROLLED");
            body.line("for (const u64 end = now + steps; now < end; ++now) {{");
          },
          [&] {
            body.line("agent.report(site, now, true);");
            body.line("site = kNoSite;");
            body.line("}}");
          });
    }
    stage.kernel = {"", partition != nullptr ? partition->block_count : thread_group.blocks,
                    thread_group.block_threads(), 2 * emitter.exchange_bytes(),
                    thread_group.blocks > 1};
    text_.line("using Threads [[maybe_unused]] = ThreadGroup<{}, {}>;", thread_group.blocks,
               thread_group.block_threads());
    if (emitter.exchange_bytes() > 0)
      text_.line("Exchange<0, {}> exchange;", emitter.exchange_bytes());
    for (const VariableId variable : access.touched()) {
      if (plan_.variables[variable].shape.is_units())
        text_.line("auto* const {} = {};", printer_.name(variable), printer_.address_of(variable));
    }
    // A block's shared memory can be reached only once it has started.
    if (thread_group.blocks > 1 && emitter.exchange_bytes() > 0)
      text_.line("{}", barrier_of(thread_group.blocks));
    text_.append(body);
    // Every thread has read the scalars before one writes them.
    if (partition != nullptr) {
      text_.line("if (is_last_to_finish<{}>({})) {{", partition->block_count,
                 printer_.address_of(staged_.finished));
    } else {
      text_.line("{}", barrier_of(thread_group.blocks));
      text_.line("if (Threads::thread() == 0) {{");
    }
    for (const VariableId variable : access.writes) {
      if (plan_.variables[variable].shape.is_scalar() && !printer_.local_scalars.contains(variable))
        text_.line("*{} = {};", printer_.address_of(variable), printer_.name(variable));
    }
    text_.line("}}");
    return access.touched();
  }

  void emit_guard(const Stage& stage) {
    if (stage.guard != kNoId && stage.tests_guard)
      text_.line("if ({} == 0) return;", printer_.name(stage.guard));
  }

  std::set<VariableId> emit_sparse(Stage& stage) {
    CodeWriter body;
    const i64 max_blocks =
        printer_.is_step && config_.persistent ? config_.persistent->max_sparse_blocks : kMaxBlocks;
    stage.kernel = {"", emit_sparse_jobs(body, printer_, stage.sparse_jobs, max_blocks),
                    kSweepThreads, kSweepThreads / kWarp * int(sizeof(u32))};
    emit_guard(stage);
    text_.line("const u32 block = get_agent_block({});", stage.kernel.blocks_per_agent);
    text_.append(body);
    return {};
  }

  std::set<VariableId> emit_vector_jobs(Stage& stage) {
    stage.kernel = {"", 0, kSweepThreads, kSweepThreads * kQuad * int(sizeof(double))};
    std::set<VariableId> variables;
    for (const VectorJob& job : stage.jobs) {
      stage.kernel.blocks_per_agent += job.blocks();
      variables.merge(job.access().reads);
      if (job.kind == VectorJob::Kind::small_product)
        stage.kernel.shared_bytes = 2 * kProductDepth * kProductPitch * int(sizeof(double));
    }
    emit_guard(stage);
    text_.line("u32 block = get_agent_block({});",
               printer_.print_number("blocks", "u32", stage.kernel.blocks_per_agent));
    for (const VectorJob& job : stage.jobs) {
      const std::string block_count = printer_.print_number("blocks", "u32", job.blocks());
      text_.line("if (block < {}) {}", block_count, job.call(printer_, "block"));
      if (&job != &stage.jobs.back()) text_.line("block -= {};", block_count);
    }
    return variables;
  }

  const Plan& plan_;
  const StagedPlan& staged_;
  const ScheduleConfig& config_;
  const Printer& printer_;
  CodeWriter text_;
};

// The temporary scalars that only the stage which assigns them reads.
std::set<VariableId> find_local_scalars(const Plan& plan, const StagedPlan& staged) {
  std::set<VariableId> assigned;
  std::set<VariableId> loaded;
  for_each_stage(staged, [&](const Stage& stage) {
    Access access = access_of(stage.ops);
    if (stage.kind == Stage::Kind::agent || stage.kind == Stage::Kind::partitioned) {
      for (const VariableId written : std::exchange(access.writes, {})) {
        const Variable& variable = plan.variables[written];
        if (variable.role != Variable::Role::temporary || !variable.shape.is_scalar()) continue;
        assigned.insert(written);
        access.reads.erase(written);
      }
    }
    loaded.insert(stage.guard);
    loaded.merge(access.touched());
    loaded.merge(stage.sparse_access.touched());
    for (const VectorJob& job : stage.jobs) loaded.merge(job.access().touched());
  });
  std::erase_if(assigned, [&](VariableId scalar) { return loaded.contains(scalar); });
  return assigned;
}

// Stages whose code differs only in numbers. In a persistent kernel they share one function, so the
// layers of a network and the phases of a protocol are compiled once.
struct StageForm {
  bool is_step;
  std::vector<Stage*> stages{};
  ParameterizedCode code{};
};

class ProgramEmitter {
 public:
  ProgramEmitter(const Plan& plan, const Layout& layout, const ScheduleConfig& config,
                 const StagedPlan& staged)
      : printer_(plan, layout), config_(config), staged_(staged) {
    printer_.local_scalars = find_local_scalars(plan, staged);
  }

  void add(Stages& stages, bool is_step) {
    for (Stage& stage : stages) {
      add(stage.body, is_step);
      if (stage.kind < Stage::Kind::blas) add(stage, is_step);
    }
  }

  size_t emit(CodeWriter& text) {
    constexpr std::array kKindNames{"agent", "partitioned", "matrix", "vectors", "sparse"};
    for (const auto [index, form] : std::views::enumerate(forms_)) {
      Stage& first = *form.stages.front();
      const std::string name = fmt::format("stage{}_{}", index, kKindNames.at(size_t(first.kind)));
      configure_printer(first, form.is_step);
      if (form.stages.size() > 1) {
        emit_shared_function(text, name, form);
      } else {
        const CodeWriter body = StageEmitter(printer_, config_, staged_).emit(first);
        first.kernel.name = name;
        config_.persistent ? open_function(text, name) : printer_.open_kernel(text, first.kernel);
        text.append(body);
      }

      text.line("}}");
    }
    return forms_.size();
  }

 private:
  // A draw is hundreds of instructions, so the stages of a persistent kernel share one copy. Those
  // of a spiking network's step are short, and keep the draws that have no loop inline.
  void configure_printer(const Stage& stage, bool is_step) {
    using enum Distribution;
    printer_.is_step = is_step;
    if (!config_.persistent) return;
    printer_.outlined_draws = {poisson, permuted, binomial, gamma};
    if (!is_step || (stage.kind != Stage::Kind::partitioned && stage.kind != Stage::Kind::sparse))
      printer_.outlined_draws.insert({uniform, normal});
  }

  void add(Stage& stage, bool is_step) {
    if (!config_.persistent) return forms_.push_back({is_step, {&stage}});
    configure_printer(stage, is_step);
    const auto emit_code = [&](const Printer& printer) {
      return StageEmitter(printer, config_, staged_).emit(stage);
    };
    // Code for a graph keeps its numbers, so only identical stages share it.
    ParameterizedCode code = stage.kind == Stage::Kind::sparse || has_sparse_loop(stage.ops)
                                 ? ParameterizedCode{emit_code(printer_), {}, {{}}}
                                 : parameterize(printer_, emit_code);
    const auto [entry, is_new] = form_indices_.try_emplace(code.text.string(), forms_.size());
    if (is_new) forms_.push_back({is_step});
    forms_[entry->second].stages.push_back(&stage);
    forms_[entry->second].code.add_instance(std::move(code));
  }

  static void open_function(CodeWriter& text, const std::string& name) {
    text.line(
        "HEBBLY_OUTLINED void {}([[maybe_unused]] int instance, [[maybe_unused]] int steps) {{",
        name);
    text.line("const Agent agent = get_agent();");
  }

  void emit_shared_function(CodeWriter& text, const std::string& name, const StageForm& form) {
    const std::string table = name + "_parameters";
    parameter_bytes_ +=
        sizeof(u64) * form.stages.size() * form.code.find_varying_parameters().size();
    form.code.define_table(
        text, parameter_bytes_ <= kMaxConstantTableBytes ? "__constant__" : "__device__", table);
    open_function(text, name);
    form.code.declare_parameters(text, table + "[instance]");
    text.append(form.code.text);
    for (const auto [instance, stage] : std::views::enumerate(form.stages)) {
      stage->kernel.name = name;
      stage->instance = int(instance);
    }
  }

  Printer printer_;
  const ScheduleConfig& config_;
  const StagedPlan& staged_;
  std::vector<StageForm> forms_;
  std::map<std::string, size_t> form_indices_;  // by code
  size_t parameter_bytes_ = 0;                  // in the tables so far
};

}  // namespace

size_t emit_stages(const Plan& plan, const Layout& layout, const ScheduleConfig& config,
                   StagedPlan& staged, CodeWriter& text) {
  ProgramEmitter emitter(plan, layout, config, staged);
  for (const RoutineId id : staged.routines.ids()) {
    StagedRoutine& routine = staged.routines[id];
    for (Stages* stages : {&routine.prologue, &routine.body, &routine.body_without_sampling})
      emitter.add(*stages, plan.routines[id].is_step);
  }
  return emitter.emit(text);
}

}  // namespace hebbly::cuda
