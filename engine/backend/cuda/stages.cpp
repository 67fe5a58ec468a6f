#include "engine/backend/cuda/stages.hpp"

#include <algorithm>

#include "engine/backend/cuda/persistent.hpp"
#include "engine/plan/optimise.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {
namespace {

using Role = Variable::Role;

constexpr i64 kMinSplitLoopUnits = 1024;
// Such a product never goes to cuBLAS, whose rounding depends on the number of agents.
constexpr i64 kMaxTinyChunkProduct = 1 << 16;

bool holds_synapse_work(const Op& op) {
  bool found = false;
  for_each_op({op}, [&](const Op& inner) { found = found || is_synapse_work(inner); });
  return found;
}

// Whether `op` is or holds a part of building a graph, which only sparse jobs can do.
bool builds_graph(const Op& op) {
  bool found = false;
  for_each_op({op}, [&](const Op& inner) {
    const auto* parallel_loop = std::get_if<ParallelLoop>(&inner);
    found = found || std::holds_alternative<CsrBuildStep>(inner) ||
            (parallel_loop != nullptr &&
             parallel_loop->traversal.kind == SparseTraversal::Kind::candidates);
  });
  return found;
}

bool takes_samples(const Ops& ops) {
  bool found = false;
  for_each_op(ops, [&](const Op& op) {
    found = found || (std::holds_alternative<Branch>(op) && std::get<Branch>(op).takes_sample);
  });
  return found;
}

Ops without_samples(Ops ops) {
  std::erase_if(ops, [](const Op& op) {
    return std::holds_alternative<Branch>(op) && std::get<Branch>(op).takes_sample;
  });
  for (Op& op : ops) {
    if (auto* branch = std::get_if<Branch>(&op))
      branch->then = without_samples(std::move(branch->then));
  }
  return ops;
}

class Stager {
 public:
  Stager(Plan& plan, const ScheduleConfig& config) : plan_(plan), config_(config) {}

  StagedPlan make() {
    if (config_.partition)
      staged_.access.writes.insert(staged_.finished = plan_.add_integer_table(1, 1, 4));
    if (config_.persistent)
      staged_.access.writes.insert(staged_.barrier_counter = plan_.add_integer_table(1, 1, 4));

    for (const RoutineId routine : plan_.routines.ids()) {
      if (config_.resident && routine > kAgentInitRoutine) break;
      StagedRoutine& stages = staged_.routines.emplace_back();
      const Ops& body = plan_.routines[routine].body;
      is_step_ = plan_.routines[routine].is_step;
      is_initial_ = routine <= kAgentInitRoutine;
      flatten(plan_.routines[routine].prologue, kNoId, stages.prologue);
      is_partitioned_ = config_.partition && is_step_;
      const bool has_body_without_sampling =
          is_partitioned_ && !holds_synapse_work(Loop{{}, {}, body});
      if (!has_body_without_sampling || takes_samples(body)) flatten(body, kNoId, stages.body);
      if (has_body_without_sampling)
        flatten(without_samples(body), kNoId, stages.body_without_sampling);
      plan_.has_sample_commands = plan_.has_sample_commands || has_body_without_sampling;
      is_partitioned_ = false;
    }

    return std::move(staged_);
  }

 private:
  [[nodiscard]] bool can_partition(const Ops& ops) const {
    return is_block_local(plan_, config_.partition.value(), ops);
  }

  [[nodiscard]] bool runs_in_kernel(const ChunkProduct& product) const {
    if (plan_.precision == Precision::tf32) return false;
    const i64 multiply_adds =
        plan_.variables[product.matrix].shape.size() * get_vector_capacity(plan_, product);
    if (product.count != kNoId && multiply_adds <= kMaxTinyChunkProduct) return true;
    return config_.persistent &&
           multiply_adds <= (product.count == kNoId ? config_.persistent->max_small_product
                                                    : config_.persistent->max_chunk_product);
  }

  // A reduction would confine its whole loop to one block, so in a large loop it runs afterwards.
  [[nodiscard]] std::optional<Ops> split_reductions(const Op& op) const {
    const auto* loop = std::get_if<ParallelLoop>(&op);
    if (!is_partitioned_ || loop == nullptr || !loop->domain.is_units() ||
        loop->domain.rows < kMinSplitLoopUnits)
      return std::nullopt;
    ParallelLoop elementwise{loop->domain, {}};
    ParallelLoop reductions{loop->domain, {}};
    for (const ElementOp& element_op : loop->element_ops) {
      if (!element_op.is_reduction() &&
          !access_of(element_op).conflicts(access_of(Op(reductions))).empty())
        return std::nullopt;
      (element_op.is_reduction() ? reductions : elementwise).element_ops.push_back(element_op);
    }
    if (reductions.element_ops.empty() || elementwise.element_ops.empty() ||
        !can_partition({elementwise}))
      return std::nullopt;
    return Ops{elementwise, reductions};
  }

  // The first position from which no stage conflicts with `access` or writes `guard`.
  [[nodiscard]] size_t find_earliest_position(const Access& access, VariableId guard,
                                              const Stages& stages) const {
    using enum Stage::Kind;
    // A value that is read only after a delay does not depend on this step's write.
    const auto is_delayed = [&](VariableId variable) {
      const auto distance = plan_.min_dependence_distance.find(variable);
      return distance != plan_.min_dependence_distance.end() && distance->second > 0 &&
             !access.writes.contains(variable);
    };
    size_t position = stages.size();
    for (; position > 0; --position) {
      const Stage& stage = stages[position - 1];
      if (stage.kind != agent && stage.kind != partitioned && stage.kind != sparse) break;
      const Access other = stage.kind == sparse ? stage.sparse_access : access_of(stage.ops);
      if (other.writes.contains(guard) || access.writes.contains(stage.guard) ||
          !std::ranges::all_of(access.conflicts(other), is_delayed))
        break;
    }
    return position;
  }

  // Returns the stage that takes the operation, which may be a new one.
  Stage& find_stage_for(const Op& op, VariableId guard, Stages& stages) const {
    using Kind = Stage::Kind;
    // Outside a step it moves before the sparse jobs, so that those of all projections share
    // stages.
    if (!is_step_ && !stages.empty() && stages.back().kind == Kind::sparse) {
      const size_t earliest =
          std::max<size_t>(find_earliest_position(access_of(op), guard, stages), 1);
      for (size_t position = stages.size(); position >= earliest; --position) {
        if (stages[position - 1].kind == Kind::agent) return stages[position - 1];
      }
    }
    const Kind requested = is_partitioned_ && can_partition({op}) ? Kind::partitioned : Kind::agent;
    if (stages.empty()) return stages.emplace_back(requested);
    Stage& last = stages.back();
    const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
    // A persistent kernel skips a stage that is one branch, if the branch is not taken.
    const bool is_skippable =
        config_.persistent && last.ops.size() == 1 && std::holds_alternative<Branch>(last.ops[0]);
    const bool is_scalar = parallel_loop != nullptr && parallel_loop->domain.is_scalar();
    if (last.kind == Kind::agent && (requested == Kind::agent || (is_scalar && !is_skippable)))
      return last;
    if (last.kind == Kind::partitioned) {
      Ops joined = last.ops;
      joined.push_back(op);
      if (can_partition(joined)) return last;
    }
    return stages.emplace_back(requested);
  }

  void add_to_agent(Op op, VariableId guard, Stages& stages) {
    Ops& ops = find_stage_for(op, guard, stages).ops;
    if (guard == kNoId) return ops.push_back(std::move(op));
    const auto* last = ops.empty() ? nullptr : std::get_if<Branch>(&ops.back());
    if (last == nullptr || last->condition != guard) ops.emplace_back(Branch{guard, {}, {}});
    std::get<Branch>(ops.back()).then.push_back(std::move(op));
  }

  VariableId add_guard(VariableId outer, const Expr& condition, Stages& stages) {
    const VariableId guard = plan_.add_variable("", Role::hidden);
    add_to_agent(
        scalar_assignment(guard, outer == kNoId ? condition : both(load(outer), condition)), kNoId,
        stages);
    return guard;
  }

  void flatten(const Ops& ops, VariableId guard, Stages& stages) {
    for (const Op& op : ops) {
      const bool builds = builds_graph(op);
      const bool uses_jobs =
          builds || (is_partitioned_ ? !can_partition({op}) : is_initial_ || config_.partition);
      const bool splits =
          builds || (uses_jobs && std::holds_alternative<Branch>(op) && has_sparse_loop({op}));
      const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
      if (std::holds_alternative<CsrBuildStep>(op) ||
          (uses_jobs && parallel_loop != nullptr && parallel_loop->domain.is_sparse())) {
        add_sparse_work(op, guard, stages);
      } else if (const auto parts = split_reductions(op)) {
        for (const Op& part : *parts) add_to_agent(part, guard, stages);
      } else if (!holds_synapse_work(op) && !splits) {
        add_to_agent(op, guard, stages);
      } else if (parallel_loop != nullptr) {
        add_matrix_loop(*parallel_loop, guard, stages);
      } else if (const auto* branch = std::get_if<Branch>(&op)) {
        const VariableId then = add_guard(guard, load(branch->condition), stages);
        const VariableId otherwise =
            branch->otherwise.empty() ? kNoId
                                      : add_guard(guard, negation(load(branch->condition)), stages);
        flatten(branch->then, then, stages);
        flatten(branch->otherwise, otherwise, stages);
      } else if (const auto* loop = std::get_if<Loop>(&op)) {
        Stage stage{.kind = Stage::Kind::loop,
                    .guard = add_guard(guard, load(loop->condition), stages),
                    .trip_count = loop->trip_count};
        flatten(loop->body, stage.guard, stage.body);
        add_to_agent(scalar_assignment(stage.guard, both(load(stage.guard), load(loop->condition))),
                     kNoId, stage.body);
        stages.push_back(std::move(stage));
      } else if (const auto* chunk = std::get_if<ChunkProduct>(&op)) {
        const Shape& shape = plan_.variables[chunk->matrix].shape;
        runs_in_kernel(*chunk) ? add_job(make_small_product(plan_, *chunk), guard, stages)
                               : stages.push_back({.kind = Stage::Kind::blas, .ops = {op}});
        if (chunk->kind == ChunkProduct::Kind::accumulate_outer && shape.excludes_diagonal)
          add_job({.kind = VectorJob::Kind::clear_diagonal,
                   .target = chunk->matrix,
                   .length = shape.rows},
                  guard, stages);
      } else {
        add_product(op, guard, stages);
      }
    }
  }

  // A job joins the earliest launch after the last one that it depends on.
  static void add_job(const VectorJob& job, VariableId guard, Stages& stages) {
    const auto conflicts = [&](const VectorJob& other) {
      return !job.access().conflicts(other.access()).empty();
    };
    size_t position = stages.size();
    while (position > 0 && stages[position - 1].kind == Stage::Kind::vectors &&
           stages[position - 1].guard == guard &&
           std::ranges::none_of(stages[position - 1].jobs, conflicts)) {
      --position;
    }
    if (position == stages.size()) stages.push_back({.kind = Stage::Kind::vectors, .guard = guard});
    stages[position].jobs.push_back(job);
  }

  // Hoists the job to the earliest legal position, so that it does not split a fused stage and can
  // share a stage with the jobs of other projections.
  void add_sparse_job(const SparseJob& job, VariableId guard, Stages& stages) const {
    const Access access = job.get_access();
    const auto earliest =
        stages.begin() + std::ptrdiff_t(find_earliest_position(access, guard, stages));
    auto stage = std::find_if(earliest, stages.end(), [&](const Stage& candidate) {
      return candidate.kind == Stage::Kind::sparse && candidate.guard == guard;
    });
    if (stage == stages.end())
      stage = stages.insert(earliest, {.kind = Stage::Kind::sparse, .guard = guard});
    stage->sparse_jobs.push_back(job);
    stage->sparse_access.reads.insert_range(access.reads);
    stage->sparse_access.writes.insert_range(access.writes);
  }

  void add_sparse_work(const Op& op, VariableId guard, Stages& stages) {
    SparseWork work = split_into_jobs(plan_, op);
    for (const SparseJob& job : work.jobs) add_sparse_job(job, guard, stages);
    for (Op& collecting : work.collection) add_to_agent(std::move(collecting), guard, stages);
  }

  void add_product(const Op& op, VariableId guard, Stages& stages) {
    const auto& product = std::get<Product>(op);
    if (plan_.is_by_source(product)) {
      // The result is a temporary, so it does no harm to an agent that sits the product out.
      if (plan_.variables[product.terms.front().matrix].shared)
        return stages.push_back({.kind = Stage::Kind::blas, .ops = {op}});
      for (const VectorJob& job : jobs_of(plan_, product)) add_job(job, guard, stages);
      return;
    }
    stages.push_back({.kind = Stage::Kind::synapses, .ops = {op}, .guard = guard});
    for (const VariableId matrix : product.flushed_logs) {
      const UpdateLog& update_log = plan_.update_logs.at(matrix);
      const Expr has_capacity =
          apply(Operator::less, {load(update_log.length), constant(update_log.flush_length)});
      add_to_agent(scalar_assignment(update_log.length,
                                     choose(has_capacity, load(update_log.length), constant(0))),
                   kNoId, stages);
    }
  }

  // A reduction of columns divides the matrix among threads in another way than all else does.
  void add_matrix_loop(const ParallelLoop& parallel_loop, VariableId guard, Stages& stages) const {
    const auto have_same_order = [](const ElementOp& left, const ElementOp& right) {
      return (left.kind == ElementOp::Kind::reduce_columns) ==
             (right.kind == ElementOp::Kind::reduce_columns);
    };
    for (const auto run : parallel_loop.element_ops | std::views::chunk_by(have_same_order)) {
      const ParallelLoop sweep{parallel_loop.domain, {run.begin(), run.end()}};
      Stage& stage = stages.emplace_back(Stage::Kind::synapses, Ops{sweep}, guard);
      // Outside a step, compile time matters more than fusion, and the parts share their code.
      if (!config_.persistent || is_step_) continue;
      const std::vector<ParallelLoop> parts = split_independent_ops(sweep);
      if (parts.size() == 1) continue;
      stage = {.kind = Stage::Kind::independent, .guard = guard};
      for (const ParallelLoop& part : parts)
        stage.body.emplace_back(Stage::Kind::synapses, Ops{part}, guard);
    }
  }

  Plan& plan_;
  const ScheduleConfig& config_;
  StagedPlan staged_;

  bool is_initial_ = false;
  bool is_step_ = false;
  bool is_partitioned_ = false;
};

void fuse_and_collect(const Plan& plan, Stages& stages, Access& access) {
  for (Stage& stage : stages) {
    stage.ops = fuse(plan, std::move(stage.ops));
    access.add(stage.ops);
    for (const VectorJob& job : stage.jobs) access.reads.merge(job.access().touched());
    access.reads.merge(stage.sparse_access.touched());
    fuse_and_collect(plan, stage.body, access);
  }
}

void visit_stages(const Stages& stages, const std::function<void(const Stage&)>& visitor) {
  for (const Stage& stage : stages) {
    visitor(stage);
    visit_stages(stage.body, visitor);
  }
}

}  // namespace

bool has_sparse_loop(const Ops& ops) {
  bool result = false;
  for_each_element_op(ops, [&](const ParallelLoop& parallel_loop, const ElementOp& /*element_op*/) {
    result = result || parallel_loop.domain.is_sparse();
  });
  return result;
}

void for_each_stage(const StagedPlan& staged, const std::function<void(const Stage&)>& visitor) {
  for (const StagedRoutine& routine : staged.routines) {
    for (const Stages* stages : {&routine.prologue, &routine.body, &routine.body_without_sampling})
      visit_stages(*stages, visitor);
  }
}

StagedPlan split_into_kernels(Plan& plan, const ScheduleConfig& config) {
  StagedPlan staged = Stager(plan, config).make();
  for (StagedRoutine& routine : staged.routines) {
    fuse_and_collect(plan, routine.prologue, staged.access);
    fuse_and_collect(plan, routine.body, staged.access);
    fuse_and_collect(plan, routine.body_without_sampling, staged.access);
    if (routine.body_without_sampling.size() == 1 &&
        routine.body_without_sampling[0].kind == Stage::Kind::partitioned)
      routine.body_without_sampling[0].steps_at_once =
          count_steps_per_launch(plan, routine.body_without_sampling[0].ops);
    if (!config.persistent) continue;
    for (Stages* stages : {&routine.prologue, &routine.body, &routine.body_without_sampling})
      group_persistent_stages(*stages);
  }
  return staged;
}

}  // namespace hebbly::cuda
