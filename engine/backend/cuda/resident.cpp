#include "engine/backend/cuda/resident.hpp"

#include <algorithm>

namespace hebbly::cuda {
namespace {

using Role = Variable::Role;
constexpr int kMaxPrefetchedSteps = 32;
constexpr size_t kMaxPrefetchedDraws = 4;

struct PrefetchedDraw {
  const Node* node;
  bool is_f64;
  i64 quads;
};

// A draw outside any loop depends only on the step, so it can be made before its turn.
std::map<std::string, PrefetchedDraw> find_prefetchable_draws(const Routine& routine, int threads) {
  std::map<std::string, PrefetchedDraw> found;
  for_each_element_op(
      routine.body, [&](const ParallelLoop& parallel_loop, const ElementOp& element_op) {
        for_each_node(element_op.value, [&](const Node& node) {
          const i64 quads = divide_up(parallel_loop.domain.rows, kQuad);
          if (node.kind == Node::Kind::draw && node.args.size() == 1 &&
              is_constant(node.args[0], 0) && !parallel_loop.domain.is_synapses() &&
              quads <= threads && found.size() < kMaxPrefetchedDraws) {
            found[draw_key(node, element_op.is_f64)] = {&node, element_op.is_f64, quads};
          }
        });
      });
  return found;
}

class ResidentEmitter {
 public:
  ResidentEmitter(const Plan& plan, const Layout& layout, const ResidentTypes& resident_config)
      : plan_(plan),
        layout_(layout),
        resident_config_(resident_config),
        threads_(resident_config.tiling.block_threads()),
        printer_(plan, layout),
        first_free_(int(round_up(layout.scalar_end, 16))),
        exchange_offset_(first_free_) {
    printer_.integers = IntegerScalars(plan);
    cache_scratch_tables();
  }

  Kernel emit(CodeWriter& text) {
    CodeWriter routines;
    for (const RoutineId routine : plan_.routines.ids()) {
      if (routine > kAgentInitRoutine) emit_routine(routine, routines);
    }
    const int blocks_each = resident_config_.tiling.blocks;
    Kernel kernel{"resident", blocks_each, threads_, exchange_offset_ + 2 * exchange_bytes_,
                  blocks_each > 1};
    const Access access = get_running_access(plan_);
    printer_.open_kernel(text, kernel);
    text.line("using Threads = ThreadGroup<{}, {}>;", blocks_each, threads_);
    if (exchange_bytes_ > 0)
      text.line("Exchange<{}, {}> exchange;", exchange_offset_, exchange_bytes_);
    for (const VariableId variable : access.touched()) {
      if (!is_array(variable) || plan_.variables[variable].role == Role::temporary) continue;
      plan_.is_matrix(variable) && resident_config_.shared_rows > 0
          ? declare_split(variable, kernel, text)
          : declare_array(variable, text);
      text.line("{}::load({}, {});", holder(variable), printer_.name(variable),
                printer_.address_of(variable));
    }
    if (!printer_.in_shared.empty())
      text.line("clear_shared<{}>({}, {});", threads_, round_up(layout_.scalar_end, 16),
                first_free_);
    text.line("run_commands<Threads, {}>(arguments, agent, [&](int routine, int times) {{",
              layout_.scalar_end);
    text.append(routines);
    text.line("}});");
    for (const VariableId variable : access.writes) {
      if (!is_array(variable) || plan_.variables[variable].role == Role::temporary) continue;
      text.line("{}::store({}, {});", holder(variable), printer_.address_of(variable),
                printer_.name(variable));
    }
    text.line("}}");
    return kernel;
  }

 private:
  // Atomic additions to shared memory take a fraction of the time that they do to device memory.
  void cache_scratch_tables() {
    for (const VariableId table : get_running_access(plan_).writes) {
      const i64 bytes =
          round_up(plan_.variables[table].shape.size() * plan_.element_bytes(table), 16);
      if (!plan_.variables[table].is_scratch || resident_config_.tiling.blocks > 1 ||
          first_free_ + bytes > resident_config_.table_bytes) {
        continue;
      }
      printer_.in_shared[table] = first_free_;
      exchange_offset_ = first_free_ += int(bytes);
    }
  }

  [[nodiscard]] bool is_array(VariableId variable) const {
    return plan_.is_matrix(variable) || plan_.variables[variable].shape.is_units();
  }

  [[nodiscard]] std::string holder(VariableId variable) const {
    const Shape& shape = plan_.variables[variable].shape;
    return shape.is_units() ? resident_config_.get_thread_layout(shape.rows)
                            : resident_config_.tile(shape);
  }

  void declare_array(VariableId variable, CodeWriter& text) const {
    const std::string extents = fmt::format(
        fmt::runtime(plan_.is_matrix(variable) ? "[{0}::kRows][{0}::kColumns]" : "[{0}::kSlots]"),
        holder(variable));
    text.line("{} {}{} = {{}};", printer_.type_of(variable), printer_.name(variable), extents);
  }

  void declare_split(VariableId matrix, Kernel& kernel, CodeWriter& text) const {
    const Shape& shape = plan_.variables[matrix].shape;
    const int rows =
        std::min(resident_config_.shared_rows, resident_config_.tiling.rows(shape.rows));
    text.line("SplitWeights<{}, {}, {}, {}, {}> {};", printer_.type_of(matrix), holder(matrix),
              threads_, rows, kernel.shared_bytes, printer_.name(matrix));
    kernel.shared_bytes += int(plan_.element_bytes(matrix)) * rows *
                           resident_config_.tiling.columns(shape.columns) * threads_;
  }

  void emit_routine(RoutineId number, CodeWriter& text) {
    const Routine& routine = plan_.routines[number];
    Access access = access_of(routine);
    access.reads.insert(kStepVariable);
    text.line("if (routine == {}) {{", number);
    for (const VariableId variable : access.touched()) {
      const Variable& held = plan_.variables[variable];
      if (held.shape.is_scalar()) {
        text.line("[[maybe_unused]] auto {} = {}(*in_shared<double>({}));", printer_.name(variable),
                  printer_.type_of(variable), layout_.offsets[variable]);
      } else if (held.role == Role::temporary && is_array(variable)) {
        declare_array(variable, text);
      }
    }
    printer_.is_step = routine.is_step;
    BlockEmitter emitter(printer_, resident_config_.tiling, &resident_config_, text);
    emitter.declare_register_copies(routine);
    emitter.emit(routine.prologue);
    emitter.emit_repeated(
        routine.body,
        [&] {
          text.line("u64 now = u64({});", printer_.name(kStepVariable));
          if (routine.is_step) {
            text.line("HEBBLY_ROLLED");
            text.line("for (int turn = 0; turn < times; ++turn, ++now) {{");
            emit_draw_prefetch(routine, text);
          }
          text.line("int site = kNoSite;");
          text.line("Probe probe;");
        },
        [&] {
          emitter.name_non_finite();
          text.line("agent.report(site, now, {});", routine.is_step);
          if (routine.is_step) text.line("}}");
        });
    printer_.prefetched_draws.clear();
    exchange_bytes_ = std::max(exchange_bytes_, emitter.exchange_bytes());
    text.line("{}", barrier_of(resident_config_.tiling.blocks));
    for (const VariableId variable : access.writes) {
      const Variable& held = plan_.variables[variable];
      if (!held.shape.is_scalar() || held.role == Role::temporary) continue;
      text.line("if (threadIdx.x == 0) *in_shared<double>({}) = double({});",
                layout_.offsets[variable], printer_.name(variable));
    }
    text.line("}}");
  }

  void emit_draw_prefetch(const Routine& routine, CodeWriter& text) {
    const auto draws = find_prefetchable_draws(routine, threads_);
    if (draws.empty()) return;
    i64 steps = kMaxPrefetchedSteps;
    for (const auto& [key, draw] : draws)
      steps = std::min<i64>(steps, threads_ / power_of_two_from(draw.quads));
    int offset = first_free_;
    text.line("if (turn % {} == 0) {{", steps);
    text.line("__syncthreads();");
    for (const auto& [key, draw] : draws) {
      const std::string buffer = fmt::format("in_shared<{}>({})", real(draw.is_f64), offset);
      text.line("prefetch_draws<Distribution::{}, {}, {}, {}>({}, agent.key({}), {:#x}ULL, now);",
                draw.node->distribution == Distribution::normal ? "normal" : "uniform", threads_,
                draw.quads, steps, buffer, draw.node->shared, draw.node->rng_site_id);
      printer_.prefetched_draws[key] =
          fmt::format("({} + unsigned(turn) % {} * {})", buffer, steps, draw.quads * kQuad);
      offset += int(steps * draw.quads * kQuad * (draw.is_f64 ? 8 : 4));
    }
    text.line("__syncthreads();");
    text.line("}}");
    exchange_offset_ = std::max(exchange_offset_, offset);
  }

  const Plan& plan_;
  const Layout& layout_;
  const ResidentTypes& resident_config_;
  int threads_;
  Printer printer_;
  int first_free_;  // shared memory holds scalars, tables, early draws, the exchange, and weights
  int exchange_offset_;
  int exchange_bytes_ = 0;
};

}  // namespace

Kernel emit_resident(const Plan& plan, const Layout& layout, const ResidentTypes& resident_config,
                     CodeWriter& text) {
  return ResidentEmitter(plan, layout, resident_config).emit(text);
}

}  // namespace hebbly::cuda
