// The orchestrator's only way to a GPU. The tests supply a second Device that runs on the host.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "engine/plan/plan.hpp"
#include "kernels/cuda/launch.hpp"

namespace hebbly::cuda {

constexpr int kPortableCluster = 8;
constexpr i64 kMaxBlocks = (1LL << 31) - 1;

// The defaults are an H100's.
struct Limits {
  int shared_bytes = 227 << 10;           // of a block
  int cluster_blocks = kPortableCluster;  // 1 before sm_90
  int multiprocessor_count = 132;
  int float64_slowdown = 2;   // the float32 rate over the float64 rate: 32 or 64 on an RTX card
  bool has_watchdog = false;  // a GPU that drives a display ends a launch after a few seconds
  bool has_cooperative_launch = true;
};

struct KernelUsage {
  int registers = 0;
  int local_bytes = 0;  // of a thread's stack frame, which includes its spilled registers
};

// Both functions take a kernel's name, and keep the code loaded.
struct Module {
  std::function<void*(const std::string&, int shared_bytes)> find_kernel;
  std::function<KernelUsage(const std::string&)> get_usage;
};

struct Launch {
  void* kernel;
  unsigned blocks, threads, shared_bytes;
  Arguments arguments;
  unsigned cluster_blocks = 1;  // as the kernel declares
};

// c = a b, or c += a b, `batch` times over. Matrices are stored column by column.
struct MatrixProduct {
  struct Matrix {
    char* start;
    i64 pitch, stride;  // in values: from column to column, and from one of the batch to the next
    bool transposed = false;
  };
  Matrix a, b, c;
  i64 rows, columns, inner, batch;
  bool adds;
  Precision precision;
};

// `rows` pieces of `bytes` each, which lie `pitch` apart on the device and side by side on the
// host.
struct Region {
  char* start;
  i64 bytes;
  i64 rows = 1;
  i64 pitch = bytes;
};

// Everything happens in the order asked for. Only copies and `wait` block.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual i64 free_bytes() const = 0;
  [[nodiscard]] virtual Limits limits() const = 0;
  virtual Module compile(const std::string& source) = 0;
  virtual std::shared_ptr<char> allocate(i64 bytes) = 0;  // zeroed
  virtual void upload(const Region& to, const void* from) = 0;
  virtual void download(void* to, const Region& from) = 0;
  // It is cooperative if an agent has several blocks of a persistent kernel.
  virtual void launch(const Launch& launch) = 0;
  // How many blocks of this launch's kernel the device can run at once.
  [[nodiscard]] virtual i64 count_concurrent_blocks(const Launch& launch) const = 0;
  // Comes before any product. cuBLAS is large, so it is loaded only for the runs that need it.
  virtual void load_blas() {}
  virtual void multiply(const MatrixProduct& product) = 0;
  // What `issue` launches and multiplies does not run now, but whenever the result is called.
  virtual std::function<void()> make_graph(const std::function<void()>& issue) = 0;
  virtual void wait() = 0;
  // Also waits for what other libraries of this process have launched on this GPU.
  virtual void wait_for_all_streams() { wait(); }
};

// These throw a std::runtime_error that says why there is none.
int count_gpus();
std::shared_ptr<Device> open_gpu(int index = 0);

// Compiles for an architecture such as "sm_90" and runs nothing, so it needs no driver.
std::shared_ptr<Device> open_compiler(const std::string& architecture);

}  // namespace hebbly::cuda

// In libhebbly_driver.so.
extern "C" int hebbly_count_gpus();
extern "C" void hebbly_open_gpu(int index, std::shared_ptr<hebbly::cuda::Device>& device);
