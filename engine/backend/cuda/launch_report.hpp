// What a compiled program launches, which `hebbly check --gpu` reports without running it.
#pragma once

#include "engine/backend/backend.hpp"
#include "engine/backend/cuda/program.hpp"

namespace hebbly::cuda {

// The kernel launches and cuBLAS calls in a step of the costliest phase. Work that is done once in
// a chunk of steps counts in proportion, and a resident program counts as 0.
double count_launches_per_step(const Program& program);

std::vector<KernelReport> list_kernels(const Program& program, const Module& module);

}  // namespace hebbly::cuda
