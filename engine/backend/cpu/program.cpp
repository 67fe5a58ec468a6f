#include "engine/backend/cpu/program.hpp"

#include <algorithm>
#include <bit>

#include "engine/backend/cpu/loop_compiler.hpp"
#include "engine/model/factor.hpp"

namespace hebbly::cpu {
namespace {

constexpr i64 kMaxTileSize = 1024;
constexpr i64 kMaxCheckedArray = 1 << 30;  // a tiled loop counts its rows in an int
constexpr i64 kMaxAssembledWeights = 4096;
constexpr i64 kMinWeightsForBarrier = 4096;

const Call* jump(const Call* call, const Frame& /*frame*/) { return call + i64(call->number); }

const Call* jump_unless(const Call* call, const Frame& frame) {
  return *frame.at<double>(call->in[0]) != 0 ? call + 1 : jump(call, frame);
}

i64 pitch_of(const Shape& shape) {
  return (divide_up(shape.rows, kGroup) |
          (shape.is_synapses() && shape.rows >= kLongColumn ? 1 : 0)) *
         kGroup;
}

// Whether a loop only checks that a graph's variables are finite. It then needs no traversal, since
// the elements past the last synapse are 0.
bool checks_whole_arrays(const Plan& plan, const ParallelLoop& loop) {
  if (!loop.domain.is_sparse() || loop.traversal.kind != SparseTraversal::Kind::all) return false;
  const SparseProjection& graph = plan.sparse_projections[loop.domain.graph];
  return !graph.is_rewirable && graph.capacity > 0 && graph.capacity <= kMaxCheckedArray &&
         std::ranges::all_of(loop.element_ops, [&](const ElementOp& check) {
           return check.kind == ElementOp::Kind::check &&
                  is_operator(check.value, Operator::non_finite) &&
                  check.value->args[0]->kind == Node::Kind::load &&
                  check.value->args[0]->shape.is_sparse();
         });
}

Storage get_dense_storage(const Plan& plan, VariableId variable) {
  const Shape& shape = plan.variables[variable].shape;
  return {shape.rows, shape.columns, 1, pitch_of(shape), pitch_of(shape) * shape.columns};
}

}  // namespace

Program::Program(const Plan& plan, const Kernels& kernels)
    : plan_(plan), kernels_(kernels), layout_(plan, get_dense_storage) {
  for (const Routine& routine : plan.routines) {
    for (const Ops* ops : {&routine.prologue, &routine.body}) {
      for_each_element_op(
          *ops, [&](const ParallelLoop& parallel_loop, const ElementOp& /*element_op*/) {
            tile_ = int(std::clamp<i64>(parallel_loop.domain.is_synapses()
                                            ? kMaxTileSize
                                            : round_up(parallel_loop.domain.rows, kGroup),
                                        tile_, kMaxTileSize));
          });
    }
  }
  // Samples lie after the scratch space, whose size the first compilation finds.
  const Assembler::Constants constants{
      {constant_at(0)}, {constant_at(1)}, {constant_at(-0.0)}, {constant_at(-1)}};
  compile_routines();
  scratch_ = layout_.reserve(scratch_bytes_);
  layout_.close(plan);
  assembler_.emplace(kernels, constants);
  compile_routines();
  assembler_->finish();
}

void Program::compile_routines() {
  routines_.clear();
  details_.clear();
  for (const Routine& routine : plan_.routines) {
    inside_step_ = routine.is_step;
    is_initialized_ = RoutineId(routines_.size()) > kAgentInitRoutine;
    routines_.push_back(
        {compile_all(routine.prologue), compile_all(routine.body), compile_all(routine.unrolled)});
  }
}

Columns Program::columns_of(VariableId matrix) const {
  const Variable& weights = plan_.variables[matrix];
  const Shape& shape = weights.shape;
  return {layout_.offsets[matrix],
          shape.rows,
          layout_.storage[matrix].column_stride,
          shape.columns,
          -1,
          weights.shared,
          shape.excludes_diagonal,
          is_initialized_ && plan_.symmetry_flags.contains(matrix)
              ? layout_.offsets[plan_.symmetry_flags.at(matrix)]
              : -1};
}

Columns Program::rows_of(VariableId table, VariableId count, i64 length) const {
  const Shape& shape = plan_.variables[table].shape;
  return {layout_.offsets[table], length, shape.columns, shape.rows,
          layout_.offsets[count], false,  false};
}

TraversalArguments Program::make_traversal_arguments(GraphId graph) const {
  return {.graph = layout_.of_graph(plan_, graph),
          .shared = plan_.sparse_projections[graph].shared};
}

const TargetLogLayout* Program::make_log_layout(GraphId graph) {
  const TargetLog& log = plan_.target_logs.at(graph);
  const auto& offsets = layout_.offsets;
  TargetLogLayout layout{
      offsets[log.words],    offsets[log.events],  plan_.variables[log.events].is_f64,
      offsets[log.is_eager], offsets[log.is_full], u32(log.max_entries),
      u32(log.max_events),   log.is_adaptive};
  for (const auto& [end, variable, row, values, history] : log.operands) {
    (end == Ends::pre    ? layout.by_source
     : end == Ends::post ? layout.by_target
                         : layout.scalars)
        .push_back({offsets[variable], plan_.variables[variable].shape.columns, offsets[row],
                    offsets[values], history == kNoId ? kNoOffset : offsets[history],
                    plan_.variables[variable].is_f64});
  }
  for (const VariableId id : plan_.variables.ids()) {
    const Variable& variable = plan_.variables[id];
    if (variable.shape.graph == graph && variable.role == Variable::Role::state &&
        !variable.shared && layout_.has(id))
      layout.synapse_arrays.emplace_back(offsets[id], plan_.element_bytes(id));
  }
  return keep(std::move(layout));
}

i64 Program::constant_at(double value) {
  constexpr size_t kPerLine = kAlignment / sizeof(double);
  const auto bits = std::bit_cast<u64>(value);
  if (!constants_.contains(bits)) {
    next_constant_ = constants_.size() % kPerLine == 0 ? layout_.reserve(kAlignment)
                                                       : next_constant_ + i64(sizeof(double));
    constants_[bits] = next_constant_;
  }
  return constants_.at(bits);
}

i64 Program::reserve_prefetched_draws(u64 rng_site_id, i64 units, bool is_f64) {
  const auto [entry, is_new] = prefetched_draws_.try_emplace({rng_site_id, units, is_f64});
  if (is_new) entry->second = layout_.reserve(sizeof(PrefetchedDraws));
  return entry->second;
}

i64 Program::scratch_at(size_t number) {
  scratch_bytes_ = std::max(scratch_bytes_, i64(number + 1) * tile_bytes());
  return scratch_ + i64(number) * tile_bytes();
}

Calls Program::compile_all(const Ops& ops) {
  Calls calls;
  compile(ops, calls);
  calls.emplace_back();
  return calls;
}

void Program::compile(const Ops& ops, Calls& calls) {
  const auto& offsets = layout_.offsets;
  const auto open_jump = [&](Kernel kernel, VariableId condition) {
    calls.push_back({.run = kernel, .in = {offsets[condition]}});
    return calls.size() - 1;
  };
  const auto land = [&](size_t from) { calls[from].number = calls.size() - from; };
  for (const Op& op : ops) {
    match(
        op, [&](const ParallelLoop& parallel_loop) { compile(parallel_loop, calls); },
        [&](const Product& product) { compile(product, calls); },
        [&](const ChunkProduct& product) {
          const Variable& matrix = plan_.variables[product.matrix];
          const TypedKernels& kernels = typed(matrix.is_f64);
          const auto vectors = [&](VariableId variable, i64 length) {
            return product.count == kNoId ? columns_of(variable)
                                          : rows_of(variable, product.count, length);
          };
          calls.push_back(
              {.run = std::array{kernels.forward, kernels.accumulate_outer, kernels.backward,
                                 kernels.outer}
                          .at(size_t(product.kind)),
               .detail = keep(Outer{columns_of(product.matrix),
                                    vectors(product.by_target, matrix.shape.rows),
                                    vectors(product.by_source, matrix.shape.columns)})});
        },
        [](const Scan& /*only on a GPU*/) {},
        [&](const CsrBuildStep& build_step) {
          if (build_step.kind == CsrBuildStep::Kind::clear_offsets) {
            const Plan::GraphArrays& arrays = plan_.get_arrays(build_step.graph);
            // The integer 0 has the bits of the float32.
            for (const VariableId offsets : {arrays.row_offsets, arrays.column_offsets}) {
              if (offsets == kNoId) continue;
              calls.push_back({.run = typed(false).elementwise(Operator::copy, 1),
                               .out = layout_.offsets[offsets],
                               .in = {constant_at(0)},
                               .count = int(plan_.variables[offsets].shape.rows)});
            }
            return;
          }
          const std::array kernels{kernels_.sum_rows, kernels_.sort_rows, kernels_.index_targets};
          calls.push_back({.run = kernels.at(size_t(build_step.kind)),
                           .detail = keep(make_traversal_arguments(build_step.graph))});
        },
        [&](const TargetLogStep& log_step) {
          TraversalArguments arguments = make_traversal_arguments(log_step.graph);
          arguments.log = make_log_layout(log_step.graph);
          calls.push_back({.run = log_step.kind == TargetLogStep::Kind::append
                                      ? kernels_.append_to_log
                                      : kernels_.clear_log,
                           .detail = keep(arguments)});
        },
        [&](const Branch& branch) {
          const size_t test = open_jump(jump_unless, branch.condition);
          compile(branch.then, calls);
          if (branch.otherwise.empty()) return land(test);
          const size_t skip = open_jump(jump, branch.condition);
          land(test);
          compile(branch.otherwise, calls);
          land(skip);
        },
        [&](const Loop& loop) {
          const size_t test = open_jump(jump_unless, loop.condition);
          compile(loop.body, calls);
          calls.push_back({.run = jump, .number = test - calls.size()});
          land(test);
        });
  }
}

void Program::compile(const ParallelLoop& parallel_loop, Calls& calls) {
  if (checks_whole_arrays(plan_, parallel_loop)) {
    const Shape array =
        Shape::of_units(plan_.sparse_projections[parallel_loop.domain.graph].capacity);
    return compile(ParallelLoop{array, parallel_loop.element_ops}, calls);
  }
  // An assembled loop starts sooner than the general kernel, and can do the parallel loop's other
  // work on the way. The kernel skips silent sources, unless there is a decay.
  const bool can_assemble = kernels_.vector_bytes > 0 && !parallel_loop.domain.excludes_diagonal;
  // The two round differently, so a record's work must not count.
  const bool has_other_work =
      std::ranges::any_of(parallel_loop.element_ops, [&](const ElementOp& element_op) {
        return !element_op.factors && element_op.kind == ElementOp::Kind::assign &&
               plan_.variables[element_op.target].role == Variable::Role::state;
      });
  const auto is_factored = [&](const ElementOp& element_op) {
    return element_op.factors &&
           !(can_assemble && (parallel_loop.domain.size() <= kMaxAssembledWeights ||
                              (has_other_work && !is_constant(element_op.factors->change, 0))));
  };
  for (auto next = parallel_loop.element_ops.begin(); next != parallel_loop.element_ops.end();) {
    if (is_factored(*next)) {
      calls.push_back(update(*next++));
      continue;
    }
    const auto last = std::find_if(next, parallel_loop.element_ops.end(), is_factored);
    LoopCompiler(*this, parallel_loop, calls).compile({next, last});
    next = last;
  }
}

void Program::compile(const Product& product, Calls& calls) {
  const bool is_f64 = plan_.variables[product.target].is_f64;
  for (const Product::Term& term : product.terms) {
    const i64 length =
        plan_.variables[product.transposed ? term.operand : product.target].shape.rows;
    const Columns matrix =
        term.count == kNoId ? columns_of(term.matrix) : rows_of(term.matrix, term.count, length);
    const bool needs_barrier =
        matrix.shared && matrix.length * matrix.count >= kMinWeightsForBarrier;
    has_barriers_ = has_barriers_ || needs_barrier;
    calls.push_back({.run = needs_barrier ? nullptr : typed(is_f64).product,
                     .out = layout_.offsets[product.target],
                     .in = {layout_.offsets[term.operand]},
                     .number = u64(is_f64),
                     .detail = keep(ProductTerm{matrix, product.transposed, term.negative,
                                                &term != product.terms.data()})});
  }
}

Call Program::update(const ElementOp& element_op) {
  static_assert(kMaxRuleTerms <= kMaxUpdateTerms);
  const Columns matrix = columns_of(element_op.target);
  scratch_bytes_ =
      std::max(scratch_bytes_, 2 * matrix.pitch * plan_.element_bytes(element_op.target));
  const auto factor = [&](const Expr& expr) {
    return Update::Factor{expr->kind == Node::Kind::constant ? constant_at(expr->value)
                                                             : layout_.offsets[expr->variable],
                          !expr->shape.is_scalar()};
  };
  Update update{matrix, factor(element_op.factors->keep), factor(element_op.factors->change),
                scratch_};
  if (element_op.factors->low) {
    update.low = factor(element_op.factors->low).offset;
    update.high = factor(element_op.factors->high).offset;
  }
  for (const auto& [post, pre] : element_op.factors->terms) {
    update.posts.at(update.terms) = layout_.offsets[post];
    update.pres.at(update.terms++) = layout_.offsets[pre];
  }
  return {.run = typed(element_op.is_f64).update, .detail = keep(update)};
}

// A call with no kernel is the end, or a shared product. Agents wait there, and the earliest go on
// together.
void Program::execute(const Calls& calls, std::span<const Frame> agents) const {
  const auto advance = [](const Call* call, const Frame& agent) {
    while (call->run != nullptr) call = call->run(call, agent);
    return call;
  };
  const auto is_running = [](const Frame& agent) {
    return agent.at<AgentHeader>(0)->fault == kNoFault;
  };
  const Call* const end = &calls.back();
  if (!has_barriers_) {
    if (is_running(agents.front())) advance(calls.data(), agents.front());
    return;
  }
  std::vector<const Call*> next_calls;
  for (const Frame& agent : agents)
    next_calls.push_back(is_running(agent) ? advance(calls.data(), agent) : end);
  std::vector<Frame> waiting_agents;
  for (const Call* barrier = nullptr; (barrier = std::ranges::min(next_calls)) != end;
       waiting_agents.clear()) {
    for (size_t k = 0; k < agents.size(); ++k) {
      if (next_calls[k] == barrier) waiting_agents.push_back(agents[k]);
    }
    typed(barrier->number != 0).shared_product(barrier, waiting_agents);
    for (size_t k = 0; k < agents.size(); ++k) {
      if (next_calls[k] == barrier) next_calls[k] = advance(barrier + 1, agents[k]);
    }
  }
}

void Program::run(std::span<const Command> commands, std::span<const Frame> agents) const {
  for (const Command& command : commands) {
    for (const Frame& agent : agents) {
      if (command.routine == kSetScalar) *agent.at<double>(command.offset) = command.value;
      if (command.routine == kSetScalar || RoutineId(command.routine) > kAgentInitRoutine) continue;
      for (const auto& [bits, offset] : constants_)
        *agent.at<double>(offset) = std::bit_cast<double>(bits);
    }
    if (command.routine == kSetScalar) continue;
    const CompiledRoutine& routine = routines_[command.routine];
    execute(routine.prologue, agents);
    auto left = i64(command.value);
    for (; routine.unrolled.size() > 1 && left >= plan_.unrolled_steps;
         left -= plan_.unrolled_steps)
      execute(routine.unrolled, agents);
    for (; left > 0; --left) execute(routine.body, agents);
  }
}

}  // namespace hebbly::cpu
