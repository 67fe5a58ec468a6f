#include "engine/backend/cuda/launcher.hpp"

#include <algorithm>
#include <utility>

namespace hebbly::cuda {
namespace {

constexpr i64 kMaxGraphLaunches = 512;
constexpr size_t kCommandsPerLaunch = 4096;
// Under a watchdog, a resident launch has at most this many steps, and this many blocks for each
// multiprocessor. It then ends within 2 s unless one agent's step takes 2 ms.
constexpr double kWatchdogSteps = 256;
constexpr i64 kWatchdogBlocks = 4;

// More than kMaxGraphLaunches if the host decides any of them: a loop's end, or a chunk's length.
i64 count_launches(const Stages& stages) {
  i64 count = 0;
  for (const Stage& stage : stages) {
    if (stage.kind == Stage::Kind::loop) {
      count += stage.trip_count.value_or(kMaxGraphLaunches + 1) * count_launches(stage.body);
    } else {
      const auto* chunk =
          stage.kind == Stage::Kind::blas ? std::get_if<ChunkProduct>(stage.ops.data()) : nullptr;
      count += chunk != nullptr && chunk->count != kNoId ? kMaxGraphLaunches + 1 : 1;
    }
  }
  return std::min(count, kMaxGraphLaunches + 1);
}

MatrixProduct::Matrix flipped(MatrixProduct::Matrix matrix) {
  matrix.transposed = !matrix.transposed;
  return matrix;
}

}  // namespace

Launcher::Launcher(Device& device, const Program& program, const Module& module, char* shared,
                   i64 agents, i64 stride)
    : device_(device),
      limits_(device.limits()),
      program_(program),
      plan_(program.plan),
      module_(module),
      wave_(device.allocate(agents * stride)),
      commands_(device.allocate(kCommandsPerLaunch * sizeof(Command))),
      agents_(agents),
      running_(agents),
      arguments_{wave_.get(), stride, shared, reinterpret_cast<const Command*>(commands_.get()),
                 agents} {}

Region Launcher::region(i64 offset, i64 bytes) const {
  return {wave_.get() + offset, bytes, agents_, arguments_.stride};
}

void Launcher::run(std::span<const Command> commands) {
  while (!commands.empty()) {
    const RoutineId routine(commands.front().routine);
    const bool staged =
        !program_.resident || routine == kSharedInitRoutine || routine == kAgentInitRoutine;
    const size_t count = staged ? 1 : std::min(commands.size(), kCommandsPerLaunch);
    const i64 agent_count = routine == kSharedInitRoutine ? 1 : agents_;
    if (agent_count != running_) flush_commands();
    running_ = agent_count;
    staged ? run_staged(commands.front()) : run_resident(commands.first(count));
    commands = commands.subspan(count);
  }
  flush_commands();
  device_.wait();
}

void Launcher::enqueue(const Kernel& kernel, const Command& command) {
  if (queued_commands_.size() == kMaxInlineCommands || kernel.name != queued_kernel_.name)
    flush_commands();
  const i64 block_count = queued_commands_.empty() ? 1 : queued_kernel_.blocks_per_agent;
  queued_kernel_ = kernel;
  queued_kernel_.blocks_per_agent = std::max(block_count, kernel.blocks_per_agent);
  queued_commands_.push_back(command);
}

// The blocks that the GPU can run at once are divided among the agents. An agent with one block
// waits for no other, so any number of those can be launched.
void Launcher::flush_commands() {
  if (queued_commands_.empty()) return;
  Launch launch = launch_of(queued_kernel_);
  const auto [capacity, is_new] = concurrent_blocks_.try_emplace(launch.kernel);
  if (is_new) capacity->second = device_.count_concurrent_blocks(launch);
  const i64 blocks_per_agent =
      std::clamp(capacity->second / running_, 1LL, queued_kernel_.blocks_per_agent);
  launch.blocks = unsigned(blocks_per_agent * running_);
  launch.arguments.blocks_per_agent = u32(blocks_per_agent);
  launch.arguments.count = std::ssize(queued_commands_);
  std::ranges::copy(std::exchange(queued_commands_, {}), launch.arguments.inline_commands);
  device_.launch(launch);
}

Launch Launcher::launch_of(const Kernel& kernel) {
  void*& found = kernels_[kernel.name];
  if (found == nullptr) found = module_.find_kernel(kernel.name, kernel.shared_bytes);
  return {found,
          unsigned(kernel.blocks_per_agent * running_),
          unsigned(kernel.threads),
          unsigned(kernel.shared_bytes),
          arguments_,
          unsigned(kernel.is_cluster ? kernel.blocks_per_agent : 1)};
}

void Launcher::run_resident(std::span<const Command> commands) {
  if (!limits_.has_watchdog) return launch_resident(commands);
  std::vector<Command> batch;
  double step_count = 0;
  for (const Command& command : commands) {
    if (command.routine == kSetScalar) batch.push_back(command);
    for (double remaining = command.routine == kSetScalar ? 0 : command.value; remaining > 0;) {
      const double count = std::min(remaining, kWatchdogSteps - step_count);
      batch.push_back({command.routine, command.offset, count});
      remaining -= count;
      step_count += count;
      if (step_count < kWatchdogSteps) continue;
      launch_resident(std::exchange(batch, {}));
      step_count = 0;
    }
  }
  if (!batch.empty()) launch_resident(batch);
}

void Launcher::launch_resident(std::span<const Command> commands) {
  device_.upload({commands_.get(), i64(commands.size_bytes())}, commands.data());
  const Kernel& kernel = *program_.resident;
  const i64 agents_per_launch =
      limits_.has_watchdog
          ? divide_up(kWatchdogBlocks * limits_.multiprocessor_count, kernel.blocks_per_agent)
          : agents_;
  for (i64 first = 0; first < agents_; first += agents_per_launch) {
    running_ = std::min(agents_per_launch, agents_ - first);
    Launch launch = launch_of(kernel);
    launch.arguments.agents += first * arguments_.stride;
    launch.arguments.count = std::ssize(commands);
    device_.launch(launch);
  }
}

void Launcher::run_staged(const Command& command) {
  if (command.routine == kSetScalar) {
    if (plan_.chunk_length != kNoId &&
        command.offset == program_.layout.offsets[plan_.chunk_length])
      chunk_length_ = i64(command.value);
    if (!program_.staged.persistent_kernels.empty()) {
      Kernel kernel = program_.staged.persistent_kernels.front();
      kernel.blocks_per_agent = 1;
      return enqueue(kernel, command);
    }
    Launch launch = launch_of({"set_scalar", 1, kSweepThreads, 0});
    launch.blocks = divide_up(agents_, kSweepThreads);
    launch.arguments.inline_commands[0] = command;
    return device_.launch(launch);
  }
  const StagedRoutine& routine = program_.staged.routines[RoutineId(command.routine)];
  repeat(routine.prologue, 1);
  const bool skips_sampling = routine.body.empty() || (command.offset == kNoSample &&
                                                       !routine.body_without_sampling.empty());
  const Stages& stages = skips_sampling ? routine.body_without_sampling : routine.body;
  if (stages.empty() || stages[0].steps_at_once == 1) return repeat(stages, i64(command.value));
  Launch launch = launch_of(stages[0].kernel);
  for (auto left = i64(command.value); left > 0; left -= launch.arguments.steps) {
    launch.arguments.steps = smaller(left, stages[0].steps_at_once);
    device_.launch(launch);
  }
}

// Kernels read the step from device memory, so one graph serves for every step.
void Launcher::repeat(const Stages& stages, i64 times) {
  if (stages.empty() || times == 0) return;
  if (stages.size() == 1 && stages[0].kind == Stage::Kind::persistent)
    return enqueue(stages[0].kernel, {stages[0].command_index, 0, double(times)});
  const auto [entry, is_new] = graphs_.try_emplace(&stages);
  CudaGraph& graph = entry->second;
  if (is_new)
    graph.trip_count = std::min(kIterationsBetweenPolls,
                                kMaxGraphLaunches / std::max<i64>(count_launches(stages), 1));
  for (; graph.trip_count > 0 && times >= graph.trip_count; times -= graph.trip_count) {
    flush_commands();
    if (!graph.replay) {
      graph.replay = device_.make_graph([&] {
        for (i64 iteration = 0; iteration < graph.trip_count; ++iteration) issue(stages, true);
        flush_commands();
      });
    }
    graph.replay();
  }
  for (; times > 0; --times) issue(stages, false);
}

void Launcher::issue(const Stages& stages, bool is_recording) {
  for (const Stage& stage : stages) {
    if (stage.kind == Stage::Kind::blas) {
      flush_commands();
      device_.multiply(product_of(stage.ops.front()));
    } else if (stage.kind == Stage::Kind::persistent) {
      enqueue(stage.kernel, {stage.command_index, 0, 1});
    } else if (stage.kind != Stage::Kind::loop) {
      device_.launch(launch_of(stage.kernel));
    } else if (is_recording) {
      for (i64 iteration = 0; iteration < stage.trip_count.value(); ++iteration)
        issue(stage.body, true);
    } else if (stage.trip_count) {
      repeat(stage.body, *stage.trip_count);
    } else {
      std::vector<double> condition(agents_);
      do {
        repeat(stage.body, kIterationsBetweenPolls);
        flush_commands();
        device_.download(condition.data(),
                         region(program_.layout.offsets[stage.guard], sizeof(double)));
      } while (std::ranges::any_of(condition, [](double guard) { return guard != 0; }));
    }
  }
}

// A value per unit is a matrix too, with a column for each agent.
MatrixProduct::Matrix Launcher::matrix_of(VariableId variable) const {
  const Variable& array = plan_.variables[variable];
  char* start =
      (array.shared ? arguments_.shared : wave_.get()) + program_.layout.offsets[variable];
  const i64 between_agents = array.shared ? 0 : arguments_.stride / plan_.element_bytes(variable);
  if (array.shape.is_units()) return {start, between_agents, 0};
  if (array.is_table()) return {start, array.shape.columns, between_agents};
  const bool by_row = !plan_.by_source.contains(variable);
  const Storage& storage = program_.layout.storage[variable];
  return {start, by_row ? storage.row_stride : storage.column_stride, between_agents, by_row};
}

MatrixProduct Launcher::product_of(const Op& op) const {
  const auto* chunk = std::get_if<ChunkProduct>(&op);
  const VariableId matrix =
      chunk != nullptr ? chunk->matrix : std::get<Product>(op).terms.front().matrix;
  const Shape& shape = plan_.variables[matrix].shape;
  const Precision precision = plan_.variables[matrix].is_f64 ? Precision::f64 : plan_.precision;
  MatrixProduct::Matrix weights = matrix_of(matrix);
  if (chunk == nullptr) {
    const auto& product = std::get<Product>(op);
    const i64 rows = plan_.variables[product.target].shape.rows;
    const VariableId operand = product.terms.front().operand;
    weights.transposed = product.transposed;
    return {weights,
            matrix_of(operand),
            matrix_of(product.target),
            rows,
            running_,
            plan_.variables[operand].shape.rows,
            1,
            false,
            precision};
  }
  using Kind = ChunkProduct::Kind;
  const MatrixProduct::Matrix by_target = matrix_of(chunk->by_target);
  const MatrixProduct::Matrix by_source = matrix_of(chunk->by_source);
  const i64 count = chunk->count != kNoId && chunk->kind == Kind::forward
                        ? chunk_length_
                        : get_vector_capacity(plan_, *chunk);
  const MatrixProduct product =
      chunk->kind == Kind::forward
          ? MatrixProduct{weights, by_source, by_target, shape.rows, count, shape.columns}
      : chunk->kind == Kind::backward
          ? MatrixProduct{flipped(weights), by_target, by_source, shape.columns, count, shape.rows}
          : MatrixProduct{by_target, flipped(by_source), weights, shape.rows, shape.columns, count};
  const auto& [a, b, c] = std::tie(product.a, product.b, product.c);
  const bool adds = chunk->kind == Kind::accumulate_outer;
  // cuBLAS cannot transpose its result, but c' is b' a'.
  if (c.transposed)
    return {flipped(b),    flipped(a), flipped(c), product.columns, product.rows,
            product.inner, running_,   adds,       precision};
  return {a, b, c, product.rows, product.columns, product.inner, running_, adds, precision};
}

}  // namespace hebbly::cuda
