// Issues a program's launches and matrix products for one wave of agents.
#pragma once

#include "engine/backend/cuda/program.hpp"
#include "kernels/common/agent.hpp"

namespace hebbly::cuda {

constexpr i64 kIterationsBetweenPolls = 8;  // of a loop that each agent ends for itself

class Launcher {
 public:
  // `shared` is the memory that all agents share. The agents' own is allocated here, all zero.
  Launcher(Device& device, const Program& program, const Module& module, char* shared, i64 agents,
           i64 stride);

  // The same range of every agent.
  [[nodiscard]] Region region(i64 offset, i64 bytes) const;
  void run(std::span<const Command> commands);

 private:
  struct CudaGraph {
    i64 trip_count = 0;  // 0 if the host has to steer
    std::function<void()> replay;
  };

  Launch launch_of(const Kernel& kernel);
  // Commands for a persistent kernel wait, so that neighbours share a launch.
  void enqueue(const Kernel& kernel, const Command& command);
  void flush_commands();
  void run_resident(std::span<const Command> commands);
  void launch_resident(std::span<const Command> commands);
  void run_staged(const Command& command);
  void repeat(const Stages& stages, i64 times);
  void issue(const Stages& stages, bool is_recording);
  [[nodiscard]] MatrixProduct::Matrix matrix_of(VariableId variable) const;
  [[nodiscard]] MatrixProduct product_of(const Op& op) const;

  Device& device_;
  Limits limits_;
  const Program& program_;
  const Plan& plan_;
  const Module& module_;
  std::shared_ptr<char> wave_, commands_;
  i64 agents_;
  i64 running_;  // the first so many agents
  Arguments arguments_;
  i64 chunk_length_ = 0;
  Kernel queued_kernel_;
  std::vector<Command> queued_commands_;
  std::map<void*, i64> concurrent_blocks_;  // by persistent kernel
  std::map<std::string, void*> kernels_;
  std::map<const Stages*, CudaGraph> graphs_;
};

}  // namespace hebbly::cuda
