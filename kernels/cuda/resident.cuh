// The resident schedule: one block or one cluster is one agent. Its weights and its units' state
// stay on the chip for a whole launch, which runs a list of commands.
#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/tile.cuh"

namespace hebbly::cuda {

template <class Rows, class Columns, i64 kPitch>
struct ResidentTile {
  static constexpr int kRows = Rows::kRows;
  static constexpr int kColumns = Columns::kSlots;

  static HEBBLY_INLINE int row(int r) { return Rows::row(r); }
  static HEBBLY_INLINE int column(int c) { return Columns::unit(c); }
  static HEBBLY_INLINE bool has_row(int r) { return Rows::has_row(r); }
  static HEBBLY_INLINE bool has_column(int c) { return Columns::valid(c); }

  template <class Weights, class T>
  static HEBBLY_INLINE void load(Weights& weights, const T* memory) {
    each_slot(ResidentTile{}, [&](int r, int c, int, int) { weights[r][c] = 0; });
    const T* corner = memory + row(0) * kPitch + column(0);
    each_synapse(ResidentTile{}, [&](int r, int c, int, int) {
      weights[r][c] = corner[r * Rows::kRowStep * kPitch + Columns::unit_in(0, c)];
    });
  }

  template <class Weights, class T>
  static HEBBLY_INLINE void store(T* memory, Weights& weights) {
    T* corner = memory + row(0) * kPitch + column(0);
    each_synapse(ResidentTile{}, [&](int r, int c, int, int) {
      corner[r * Rows::kRowStep * kPitch + Columns::unit_in(0, c)] = weights[r][c];
    });
  }
};

// A tile whose first kSharedRows rows lie in shared memory, from kOffset on, and the rest in
// registers. Subscripts are constants once loops are unrolled, so the choice costs nothing.
template <class T, class Tile, int kBlockThreads, int kSharedRows, int kOffset>
struct SplitWeights {
  struct Row {
    T* first;
    int stride;
    HEBBLY_INLINE T& operator[](int c) const { return first[c * stride]; }
  };

  T held[Tile::kRows > kSharedRows ? Tile::kRows - kSharedRows : 1][Tile::kColumns];

  HEBBLY_INLINE Row operator[](int r) {
    if (r >= kSharedRows) return {held[r - kSharedRows], 1};
    return {in_shared<T>(kOffset) + r * Tile::kColumns * kBlockThreads + threadIdx.x,
            kBlockThreads};
  }
};

// Turns NaN if it touches anything that is not finite, at one instruction a value.
struct Probe {
  float sum = 0;

  HEBBLY_INLINE void touch(float value) { sum = op::fma(value, 0.0F, sum); }
  // As a float32, the upper half of a float64 is finite if the magnitude is below 2^1017. Above
  // that, the exact check that follows `is_bad` decides.
  HEBBLY_INLINE void touch(double value) { touch(__uint_as_float(u32(to_bits(value) >> 32))); }
  HEBBLY_INLINE bool is_bad() const { return sum != 0; }
};

template <int kThreads>
HEBBLY_INLINE void clear_shared(int first, int end) {
  for (int offset = first + 4 * int(threadIdx.x); offset < end; offset += 4 * kThreads)
    *in_shared<u32>(offset) = 0;
}

// Scalars wait in shared memory between commands, so only those of the running block take
// registers. Each block of a cluster keeps its own copy.
template <class ThreadGroup, int kScalarEnd, class RunRoutine>
HEBBLY_INLINE void run_commands(const Arguments& arguments, const Agent& agent,
                                RunRoutine run_routine) {
  constexpr int kBytes = sizeof(double);
  constexpr int kThreads = ThreadGroup::kBlockThreads;
  const int first = kStepOffset + int(threadIdx.x) * kBytes;
  for (int offset = first; offset < kScalarEnd; offset += kThreads * kBytes) {
    *in_shared<double>(offset) = *agent.at<double>(offset);
  }
  ThreadGroup::barrier();
  for (int next = 0; next < int(arguments.count); ++next) {
    const Command command = arguments.commands[next];
    if (command.routine != kSetScalar) {
      run_routine(command.routine, int(command.value));
    } else if (threadIdx.x == 0) {
      *in_shared<double>(command.offset) = command.value;
    }
    __syncthreads();
  }
  for (int offset = first; offset < kScalarEnd && ThreadGroup::rank() == 0;
       offset += kThreads * kBytes) {
    *agent.at<double>(offset) = *in_shared<double>(offset);
  }
}

}  // namespace hebbly::cuda
