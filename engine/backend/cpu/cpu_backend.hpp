// Runs a plan on the CPU. A thread takes one agent through many steps, so its weights stay in
// cache.
#pragma once

#include <memory>

#include "engine/backend/backend.hpp"

namespace hebbly::cpu {

// The kernel libraries that this processor can run, the fastest first.
std::vector<std::string> instruction_sets();

struct Kernels;
const Kernels& load_kernels(const std::string& instruction_set);

// With `threads` 0, it uses every core that the process may.
std::unique_ptr<Backend> make_backend(
    const Plan& plan, int threads, const std::string& instruction_set = instruction_sets().front());

}  // namespace hebbly::cpu
