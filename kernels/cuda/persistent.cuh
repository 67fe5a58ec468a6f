// The frame of a persistent kernel. Each agent has some physical blocks, which take turns at the
// virtual blocks of each stage. Results do not depend on how many physical blocks there are.
#pragma once

#include "kernels/cuda/agent.cuh"
#include "kernels/cuda/stage_call.hpp"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define HEBBLY_GRID_CONSTANT __grid_constant__
#else
#define HEBBLY_GRID_CONSTANT
#endif

namespace hebbly::cuda {

// Runs this block's share of a stage.
template <class Stage>
HEBBLY_INLINE void for_each_virtual_block(u32 count, Stage stage) {
  BlockState& state = get_block_state();
  HEBBLY_ROLLED
  for (u32 block = state.rank; block < count; block += state.blocks_per_agent) {
    __syncthreads();
    if (threadIdx.x == 0) state.virtual_block = block;
    __syncthreads();
    stage();
  }
}

// One copy of a long function, such as a random draw, for all stages.
template <auto kFunction, class... Values>
HEBBLY_OUTLINED auto call_outlined(Values... values) {
  return kFunction(values...);
}

// Waits for the agent's other blocks, whose writes are visible afterwards. A cooperative launch
// guarantees that they are running.
HEBBLY_OUTLINED void agent_barrier() {
  const BlockState& state = get_block_state();
  __syncthreads();
  if (state.blocks_per_agent == 1) return;
#ifdef __CUDACC_RTC__
  if (threadIdx.x == 0) {
    // The arrivals add up to 2^31, so the last one flips the top bit and leaves the others 0.
    constexpr u32 kPhaseBit = 1U << 31;
    u32* const counter = state.barrier_counter;
    __threadfence();
    const u32 before =
        atomicAdd(counter, state.rank == 0 ? kPhaseBit - (state.blocks_per_agent - 1) : 1);
    while (((*static_cast<volatile u32*>(counter) ^ before) & kPhaseBit) == 0) continue;
    __threadfence();
  }
  __syncthreads();
#else
  emulate_agent_barrier();
#endif
}

HEBBLY_INLINE Agent get_agent() { return Agent(get_block_state()); }

// Runs `calls` from `first` to before `end`. `run_stage(function, instance)` does one virtual
// block's work.
template <class RunStage>
HEBBLY_INLINE void run_calls(const StageCall* calls, int first, int end, RunStage run_stage) {
  HEBBLY_ROLLED
  for (int index = first; index < end; ++index) {
    const u32 condition_offset = calls[index].condition_offset;
    if (condition_offset != 0 && *get_agent().at<double>(condition_offset) == 0) continue;
    for_each_virtual_block(calls[index].block_count,
                           [&] { run_stage(calls[index].function, calls[index].instance); });
    if (calls[index].ends_in_barrier) agent_barrier();
  }
}

// `barrier_counter` is the agent's own. `run_command(index, times)` must end in a barrier.
template <class RunCommand>
HEBBLY_INLINE void run_inline_commands(const Arguments& arguments, const Agent& agent,
                                       u32* barrier_counter, RunCommand run_command) {
  if (threadIdx.x == 0) {
    get_block_state() = {agent.memory,
                         agent.shared,
                         barrier_counter,
                         arguments.blocks_per_agent,
                         blockIdx.x % arguments.blocks_per_agent,
                         0};
  }
  __syncthreads();
  HEBBLY_ROLLED
  for (int next = 0; next < int(arguments.count); ++next) {
    const Command& command = arguments.inline_commands[next];
    if (command.routine != kSetScalar) {
      if (next > 0 && arguments.inline_commands[next - 1].routine == kSetScalar) agent_barrier();
      run_command(command.routine, int(command.value));
    } else if (get_block_state().rank == 0 && threadIdx.x == 0) {
      *get_agent().at<double>(command.offset) = command.value;
    }
  }
}

}  // namespace hebbly::cuda
