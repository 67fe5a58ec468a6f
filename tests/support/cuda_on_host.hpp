// What device code needs from CUDA, for the host compiler. It comes before every kernel text.
#pragma once

namespace hebbly::testing {

struct Index {
  unsigned x;
};

struct HostRuntime {
  Index thread, block, block_size;
  char* shared;
  void (*barrier)(int line, bool of_cluster);
  void* (*in_block)(void* own, unsigned rank);
  unsigned long long (*shuffle)(unsigned long long bits, unsigned source_lane);
};

}  // namespace hebbly::testing

#ifdef HEBBLY_KERNELS_ON_HOST

extern "C" {
hebbly::testing::HostRuntime* host_runtime;
}

#define HEBBLY_INLINE inline  // compiling takes longer than running
#define __global__
#define __constant__
#define __device__
#define __launch_bounds__(threads, blocks)
#define threadIdx (host_runtime->thread)
#define blockIdx (host_runtime->block)
#define blockDim (host_runtime->block_size)
#define __syncthreads() host_runtime->barrier(__LINE__, false)
#define __cluster_dims__(x, y, z)
#define __cluster_barrier_arrive()
#define __cluster_barrier_wait() host_runtime->barrier(__LINE__, true)
#define __cluster_map_shared_rank host_runtime->in_block
#define __popc __builtin_popcount
inline int min(int a, int b) { return a < b ? a : b; }
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)

#define __syncwarp() __shfl_sync(~0U, 0, 0, 32)

// The blocks of one agent in a cooperative launch run as a cluster does.
inline void emulate_agent_barrier() { host_runtime->barrier(0, true); }

inline char* shared_memory() { return host_runtime->shared; }

inline void atomicMin(unsigned long long* address, unsigned long long value) {
  if (value < *address) *address = value;
}

inline void atomicMax(unsigned long long* address, unsigned long long value) {
  if (value > *address) *address = value;
}

inline void atomicOr(unsigned* address, unsigned value) { *address |= value; }

template <class T>
T atomicAdd(T* address, T value) {
  return (*address += value) - value;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width) {
  if (mask != ~0U) __builtin_trap();
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = host_runtime->shuffle(bits, threadIdx.x % 32 / width * width + lane % width);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, int(threadIdx.x % 32) ^ bits, 32);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  unsigned votes = unsigned(vote) << threadIdx.x % 32;
  for (int bit = 1; bit < 32; bit *= 2) votes |= __shfl_xor_sync(mask, votes, bit);
  return votes;
}

#endif
