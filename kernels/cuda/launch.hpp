// What the orchestrator and the kernels must agree on: their argument, and how work is divided.
#pragma once

#include "kernels/common/agent.hpp"

namespace hebbly::cuda {

constexpr int kMaxInlineCommands = 32;

// The one argument of every kernel.
struct Arguments {
  char* agents;
  i64 stride;
  char* shared;
  const Command* commands;   // for the resident kernel
  i64 count;                 // of commands, or of agents for set_scalar
  int steps = 1;             // that a partitioned stage takes
  u32 blocks_per_agent = 1;  // of a persistent kernel
  // For set_scalar and the persistent kernels, whose launches need no copy and can join a CUDA
  // graph.
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): NVRTC has no std::array
  Command inline_commands[kMaxInlineCommands] = {};
};

// The minimum, which leaves a thread 128 registers.
constexpr int kPersistentBlocksPerMultiprocessor = 2;
constexpr int kBlockStateBytes = 48;

constexpr int kWarp = 32;
constexpr int kQuad = 4;  // arrays in device memory are padded with zeros to whole quads

constexpr int smaller(i64 a, i64 b) { return int(a < b ? a : b); }

constexpr int power_of_two_from(i64 least) {
  int power = 1;
  while (power < least) power *= 2;
  return power;
}

// An agent's threads, in one block or in a cluster of `blocks`, form groups of `lanes`. A group
// holds some rows of every matrix, and each of its lanes some of the columns.
struct Tiling {
  int threads, lanes;
  int blocks = 1;

  [[nodiscard]] constexpr int block_threads() const { return threads / blocks; }
  [[nodiscard]] constexpr int rows(i64 units) const {
    return int(divide_up(units, threads / lanes));
  }
  [[nodiscard]] constexpr int columns(i64 units) const { return int(divide_up(units, lanes)); }
  // How many of a group's rows end up in different lanes after a product.
  [[nodiscard]] constexpr int span(i64 units) const {
    return smaller(lanes, power_of_two_from(rows(units)));
  }
  [[nodiscard]] constexpr int row_slots(i64 units) const {
    return int(divide_up(rows(units), span(units)));
  }
  // How many of a lane's columns are neighbours, and so come in one load.
  [[nodiscard]] constexpr int run(i64 units) const {
    return columns(units) % 4 == 0 ? 4 : 2 - columns(units) % 2;
  }
};

// A streaming kernel's threads each take 4 x 4 weights at a time.
constexpr int kSweepThreads = 256;
constexpr int kColumnSweepLanes = 8;
constexpr int kQuadsPerBlock = 4 * kSweepThreads;  // of a sweep with no reduction

constexpr int row_sweep_lanes(i64 columns) {
  return smaller(kWarp, power_of_two_from(divide_up(columns, kQuad)));
}
constexpr int rows_per_block(int lanes) { return kSweepThreads / lanes * kQuad; }
constexpr int kColumnsPerBlock = kColumnSweepLanes * kQuad;

// A block's tile of a small matrix product, and how much of each factor it holds in shared memory.
constexpr int kProductTile = 64;
constexpr int kProductDepth = 16;
constexpr int kProductPitch = kProductTile + kQuad;  // which spreads a column over the banks

// The blocks that one product takes on a matrix stored source by source.
constexpr int kSliceTargets = kSweepThreads * kQuad;
constexpr int kSumTargets = kWarp * kQuad;

// Fewer sources to a slice give a small matrix more blocks, and a large one more sums to add up.
constexpr int slice_sources(i64 targets, i64 sources) {
  int each = kSweepThreads;
  while (each > kWarp && divide_up(targets, kSliceTargets) * divide_up(sources, each) < 32)
    each /= 2;
  return each;
}
constexpr int dots_per_block(i64 length) { return length >= 2048 ? 1 : kSweepThreads / kWarp; }

}  // namespace hebbly::cuda
