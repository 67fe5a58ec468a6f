// The interface of a code generator and its runtime: a scheduled plan as code for one device, and
// the wave of agents that is running it. The plan must outlive the back end.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "engine/plan/layout.hpp"
#include "kernels/common/agent.hpp"

namespace hebbly {

// Addresses on a GPU.
struct DeviceMemory {
  char* shared = nullptr;
  char* agents = nullptr;  // of the wave, if one has started
  i64 stride = 0;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  // Fills in the device, its notes and its kernels.
  [[nodiscard]] virtual Description describe() const = 0;
  [[nodiscard]] virtual i64 free_bytes() const = 0;
  [[nodiscard]] virtual i64 largest_wave() const = 0;
  // What the resident kernel needs beyond the chip's resources. `compile` must have run for the
  // spilled bytes to be known.
  [[nodiscard]] virtual bool exceeds_shared_memory() const { return false; }
  [[nodiscard]] virtual int get_spilled_bytes() const { return 0; }
  // Compiles the device code, which may take seconds.
  virtual void compile() {}

  // Replaces the wave with agents of `stride` bytes each, all zero.
  virtual void start(i64 agents, i64 stride) = 0;
  virtual void stop() = 0;
  // Copies the present values of the plan's given tables into shared memory, if that is allocated.
  virtual void upload_tables(const TableFilter& filter) = 0;
  // The same range of every agent, from or to one agent's bytes after another's.
  virtual void write(i64 offset, i64 bytes, const std::byte* from) = 0;
  virtual void read(i64 offset, i64 bytes, std::byte* to) = 0;
  virtual void read_shared(i64 offset, i64 bytes, std::byte* to) = 0;
  // Where the wave's first agent begins, if the host can reach it there.
  [[nodiscard]] virtual std::byte* host_memory() const { return nullptr; }
  // Only on a GPU. It allocates and fills shared memory, unless that has been done.
  virtual DeviceMemory acquire_device_memory() { return {}; }
  virtual void run(std::span<const Command> commands) = 0;
  // The background task is done meanwhile, and must not throw.
  virtual void run_beside(std::span<const Command> commands,
                          const std::function<void()>& background_task) {
    const std::jthread helper(background_task);
    run(commands);
  }
};

}  // namespace hebbly
