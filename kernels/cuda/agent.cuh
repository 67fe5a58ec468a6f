// A kernel's view of its agent, and of shared memory.
#pragma once

#include "kernels/common/random.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {

#ifdef __CUDACC_RTC__
extern __shared__ __align__(16) char dynamic_shared_memory[];
HEBBLY_INLINE char* shared_memory() { return dynamic_shared_memory; }
#endif

// In a persistent kernel, a block's shared memory begins with this. Its values would otherwise
// occupy registers across the calls of the stages, and be spilled.
struct BlockState {
  char *agent_memory, *common_memory;
  u32* barrier_counter;
  u32 blocks_per_agent, rank;  // physical ones
  u32 virtual_block;           // within the running stage
};
static_assert(sizeof(BlockState) <= kBlockStateBytes);

HEBBLY_INLINE BlockState& get_block_state() {
  return *reinterpret_cast<BlockState*>(shared_memory());
}

// get_agent_block gives the block's index among those that its agent has in the running stage.
#ifdef HEBBLY_PERSISTENT
constexpr int kReservedSharedBytes = kBlockStateBytes;
HEBBLY_INLINE u32 get_agent_block(u32 /*blocks_per_agent*/) {
  return get_block_state().virtual_block;
}
#else
constexpr int kReservedSharedBytes = 0;
HEBBLY_INLINE u32 get_agent_block(u32 blocks_per_agent) { return blockIdx.x % blocks_per_agent; }
#endif

template <class T>
HEBBLY_INLINE T* in_shared(int offset) {
  return reinterpret_cast<T*>(shared_memory() + kReservedSharedBytes + offset);
}

// A thread's index among the `count` that share some work.
struct ThreadRange {
  u32 index, count;
};

// The threads that work on one agent: a block, or a cluster of blocks.
template <int kBlockCount, int kThreadsEach>
struct ThreadGroup {
  static constexpr int kBlocks = kBlockCount;
  static constexpr int kBlockThreads = kThreadsEach;
  static constexpr int kThreads = kBlocks * kBlockThreads;

  static HEBBLY_INLINE unsigned rank() { return kBlocks == 1 ? 0 : blockIdx.x % kBlocks; }
  static HEBBLY_INLINE unsigned thread() { return rank() * kBlockThreads + threadIdx.x; }
  static HEBBLY_INLINE ThreadRange get_range() { return {thread(), kThreads}; }

#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ < 900
  static_assert(kBlocks == 1);
  static HEBBLY_INLINE void barrier() { __syncthreads(); }
  template <class T>
  static HEBBLY_INLINE T* in_block(T* own, int /*rank*/) {
    return own;
  }
#else
  static HEBBLY_INLINE void barrier() {
    if constexpr (kBlocks == 1) {
      __syncthreads();
    } else {
      __cluster_barrier_arrive();
      __cluster_barrier_wait();
    }
  }
  // The same place in another block's shared memory.
  template <class T>
  static HEBBLY_INLINE T* in_block(T* own, int rank) {
    return kBlocks == 1 ? own : static_cast<T*>(__cluster_map_shared_rank(own, rank));
  }
#endif
};

constexpr int kNoSite = 1 << kFaultSiteBits;

// Keeps the lowest site that has failed. It has no branch, which `--Ofast-compile` would not
// remove.
HEBBLY_INLINE void note_fault(int& lowest_site, bool has_failed, int site) {
  lowest_site = min(lowest_site, site | int(!has_failed) << kFaultSiteBits);
}

struct Agent {
  char* memory;
  char* shared;

  HEBBLY_INLINE Agent(const Arguments& arguments, i64 number)
      : memory(arguments.agents + number * arguments.stride), shared(arguments.shared) {}

  HEBBLY_INLINE explicit Agent(const BlockState& state)
      : memory(state.agent_memory), shared(state.common_memory) {
    // Without these, the compiler would use the slower generic loads and atomics.
#ifdef __CUDACC_RTC__
    __builtin_assume(__isGlobal(memory));
    __builtin_assume(__isGlobal(shared));
#endif
  }

  template <class T>
  HEBBLY_INLINE T* at(i64 offset) const {
    return reinterpret_cast<T*>(memory + offset);
  }

  template <class T>
  HEBBLY_INLINE T* common(i64 offset) const {
    return reinterpret_cast<T*>(shared + offset);
  }

  HEBBLY_INLINE u64 key(bool of_all) const {
    return of_all ? at<AgentHeader>(0)->shared_key : at<AgentHeader>(0)->key;
  }

  // The agent runs on to the end of the time segment, and the host discards what came after its
  // fault.
  HEBBLY_INLINE void report(int site, u64 step, bool inside_step) const {
    if (site != kNoSite) atomicMin(&at<AgentHeader>(0)->fault, fault_code(step, inside_step, site));
  }
};

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T values[kCount];
};

template <int kCount, class T>
HEBBLY_INLINE void load_pack(T* to, const T* from) {
  const Pack<T, kCount> pack = *reinterpret_cast<const Pack<T, kCount>*>(from);
  HEBBLY_UNROLL
  for (int k = 0; k < kCount; ++k) to[k] = pack.values[k];
}

template <int kCount, class T>
HEBBLY_INLINE void store_pack(T* to, const T* from) {
  Pack<T, kCount> pack;
  HEBBLY_UNROLL
  for (int k = 0; k < kCount; ++k) pack.values[k] = from[k];
  *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
}

template <Operator kCombiner, class T, int kCount>
HEBBLY_INLINE void start_from_neutral(T (&values)[kCount]) {
  HEBBLY_UNROLL
  for (int k = 0; k < kCount; ++k) values[k] = neutral<T>(kCombiner);
}

// Combines the lanes of a warp whose numbers differ only in the bits from kLow up to below kHigh.
template <Operator kCombiner, int kLow, int kHigh, class T>
HEBBLY_INLINE T across_lanes(T value) {
  HEBBLY_UNROLL
  for (int bit = kLow; bit < kHigh; bit *= 2) {
    value = Apply<kCombiner>::to(value, __shfl_xor_sync(~0U, value, bit));
  }
  return value;
}

}  // namespace hebbly::cuda

extern "C" __global__ void set_scalar(const hebbly::cuda::Arguments arguments) {
  const hebbly::i64 number = hebbly::i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (number >= arguments.count) return;
  *hebbly::cuda::Agent(arguments, number).at<double>(arguments.inline_commands[0].offset) =
      arguments.inline_commands[0].value;
}
