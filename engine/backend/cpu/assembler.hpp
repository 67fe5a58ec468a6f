// Turns neighbouring calls of simple operators into one loop of machine code, which keeps their
// values in registers. It gives the same bits as the calls would.
#pragma once

#include <memory>
#include <span>

#include "engine/backend/cpu/tiled_loop.hpp"

namespace hebbly::cpu {

class Assembler {
 public:
  // Scalars of the agent that hold these values.
  struct Constants {
    Slot zero, one, minus_zero, minus_one;
  };
  static constexpr size_t kMaxCalls = 128;

  // `kernels` must be those for AVX2 or AVX-512.
  Assembler(const Kernels& kernels, const Constants& constants);
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  ~Assembler();

  static bool knows(Operator op);
  // How many of the first calls one loop can take.
  static size_t fitting(std::span<const TileCall> calls);

  // The calls have one precision. A value that was given no place in the scratch space stays in
  // the loop.
  TileCall fuse(std::span<const TileCall> calls);
  // Until then, no loop can run.
  void finish();

 private:
  struct Code;
  const Kernels& kernels_;
  Constants constants_;
  std::vector<std::unique_ptr<Code>> code_;
};

}  // namespace hebbly::cpu
