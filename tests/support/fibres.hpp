// Runs a cluster's threads as fibres, in an order meant to expose a missing barrier.
#pragma once

#include <functional>
#include <memory>
#include <random>
#include <span>

#include "tests/support/cuda_on_host.hpp"

namespace hebbly::testing {

class Fibres {
 public:
  Fibres();
  Fibres(const Fibres&) = delete;
  Fibres& operator=(const Fibres&) = delete;
  ~Fibres();

  // A cluster's blocks run in random order, each up to the cluster's next barrier, and so do a
  // block's warps up to its own. Throws if threads diverge there or at a shuffle, or reach into a
  // block that is not running. `shared` has each block's shared memory.
  void run_cluster(unsigned first_block, std::span<char* const> shared, unsigned threads,
                   const std::function<void()>& kernel);

  HostRuntime runtime{};
  std::mt19937 random{1};

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hebbly::testing
