// libhebbly_driver.so: the Device that is a real GPU, and the only code that links to the driver.
#include <algorithm>
#include <bit>
#include <optional>

#include "engine/backend/cuda/compiler.hpp"
#include "engine/backend/cuda/modules/context.hpp"
#include "engine/backend/cuda/modules/cublas.hpp"

namespace hebbly::cuda {
namespace {

CUdeviceptr address(const char* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUfunction get_function(CUmodule module, const std::string& name) {
  CUfunction kernel = nullptr;
  check(cuModuleGetFunction(&kernel, module, name.c_str()), "loading a kernel");
  return kernel;
}

int get_function_attribute(CUfunction kernel, CUfunction_attribute attribute) {
  int value = 0;
  check(cuFuncGetAttribute(&value, attribute, kernel), "querying a kernel");
  return value;
}

// CUDA 13 needs a driver of its own version, and has no support for the GPUs before sm_75.
int choose_cuda_major(int capability) {
  int driver_version = 0;
  check(cuDriverGetVersion(&driver_version), "querying the driver");
  return driver_version >= 1000 * kNewestCudaMajor && capability >= 75 ? kNewestCudaMajor
                                                                       : kOldestCudaMajor;
}

class Gpu : public Device {
 public:
  explicit Gpu(int index)
      : context_(index),
        stream_(context_.stream.get()),
        capability_(10 * context_.get_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                    context_.get_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)) {}

  [[nodiscard]] std::string name() const override {
    std::string name(256, '\0');
    check(cuDeviceGetName(name.data(), int(name.size()) - 1, context_.device), "querying the GPU");
    return name.substr(0, name.find('\0')) + ", sm_" + std::to_string(capability_);
  }

  [[nodiscard]] i64 free_bytes() const override {
    const auto guard = context_.make_current();
    size_t free = 0;
    size_t total = 0;
    check(cuMemGetInfo(&free, &total), "querying free memory");
    return i64(free);
  }

  [[nodiscard]] Limits limits() const override {
    if (limits_) return *limits_;
    const int shared_bytes =
        context_.get_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    return limits_.emplace(
        shared_bytes, query_cluster_limit(shared_bytes),
        context_.get_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        context_.get_attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO),
        context_.get_attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0,
        context_.get_attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0);
  }

  Module compile(const std::string& source) override { return load_module(source); }

  std::shared_ptr<char> allocate(i64 bytes) override {
    const auto guard = context_.make_current();
    CUdeviceptr start = 0;
    check(cuMemAlloc(&start, bytes), "allocating memory");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
    auto memory = context_.share(reinterpret_cast<char*>(start),
                                 [](const char* pointer) { cuMemFree(address(pointer)); });
    check(cuMemsetD8Async(start, 0, bytes, stream_), "clearing memory");
    return memory;
  }

  void upload(const Region& to, const void* from) override {
    CUDA_MEMCPY2D shape{};
    shape.srcMemoryType = CU_MEMORYTYPE_HOST;
    shape.srcPitch = to.bytes;
    shape.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    shape.dstPitch = to.pitch;
    const auto* host = static_cast<const char*>(from);
    shape.srcHost = host;
    shape.dstDevice = address(to.start);
    copy(shape, to, [&](i64 row) {
      return cuMemcpyHtoDAsync(address(to.start + row * to.pitch), host + row * to.bytes, to.bytes,
                               stream_);
    });
  }

  void download(void* to, const Region& from) override {
    CUDA_MEMCPY2D shape{};
    shape.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    shape.srcPitch = from.pitch;
    shape.dstMemoryType = CU_MEMORYTYPE_HOST;
    shape.dstPitch = from.bytes;
    auto* host = static_cast<char*>(to);
    shape.srcDevice = address(from.start);
    shape.dstHost = host;
    copy(shape, from, [&](i64 row) {
      return cuMemcpyDtoHAsync(host + row * from.bytes, address(from.start + row * from.pitch),
                               from.bytes, stream_);
    });
  }

  void launch(const Launch& launch) override {
    const auto guard = context_.make_current();
    Arguments arguments = launch.arguments;
    void* parameter = &arguments;
    auto* const kernel = static_cast<CUfunction>(launch.kernel);
    check(arguments.blocks_per_agent > 1
              ? cuLaunchCooperativeKernel(kernel, launch.blocks, 1, 1, launch.threads, 1, 1,
                                          launch.shared_bytes, stream_, &parameter)
              : cuLaunchKernel(kernel, launch.blocks, 1, 1, launch.threads, 1, 1,
                               launch.shared_bytes, stream_, &parameter, nullptr),
          "launching a kernel");
  }

  [[nodiscard]] i64 count_concurrent_blocks(const Launch& launch) const override {
    const auto guard = context_.make_current();
    int per_multiprocessor = 0;
    check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor,
                                                      static_cast<CUfunction>(launch.kernel),
                                                      int(launch.threads), launch.shared_bytes),
          "querying a kernel's occupancy");
    return i64{per_multiprocessor} * limits().multiprocessor_count;
  }

  void load_blas() override {
    if (blas_) return;
    const auto guard = context_.make_current();
    workspace_ = allocate(kBlasWorkspace);
    const auto open = reinterpret_cast<decltype(&hebbly_open_blas)>(
        load_from_cuda_module("cublas", "hebbly_open_blas", choose_cuda_major(capability_)));
    auto blas = std::make_unique<Blas>();
    open(*blas, stream_, workspace_.get());
    blas_ = context_.share(blas.release(), std::default_delete<Blas>());
  }

  void multiply(const MatrixProduct& product) override {
    const auto guard = context_.make_current();
    (*blas_)(product);
  }

  std::function<void()> make_graph(const std::function<void()>& issue) override {
    const auto guard = context_.make_current();
    check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED), "capturing a graph");
    CUgraph captured = nullptr;
    try {
      issue();
    } catch (...) {
      if (cuStreamEndCapture(stream_, &captured) == CUDA_SUCCESS) cuGraphDestroy(captured);
      throw;
    }
    check(cuStreamEndCapture(stream_, &captured), "capturing a graph");
    const auto graph = context_.share(captured, cuGraphDestroy);
    CUgraphExec instance = nullptr;
    check(cuGraphInstantiateWithFlags(&instance, captured, 0), "instantiating a graph");
    return [context = context_, executable = context_.share(instance, cuGraphExecDestroy)] {
      const auto replay_guard = context.make_current();
      check(cuGraphLaunch(executable.get(), context.stream.get()), "replaying a graph");
    };
  }

  void wait() override {
    const auto guard = context_.make_current();
    check(cuStreamSynchronize(stream_), "running the kernels");
  }

  void wait_for_all_streams() override {
    const auto guard = context_.make_current();
    check(cuCtxSynchronize(), "waiting for the GPU's other streams");
  }

 private:
  [[nodiscard]] Module load_module(const std::string& source) const {
    const Nvrtc& compiler = nvrtc(choose_cuda_major(capability_));
    const Binary binary =
        compile_cached(source, choose_architecture(capability_, compiler), compiler);
    const auto guard = context_.make_current();
    CUmodule loaded = nullptr;
    check(cuModuleLoadData(&loaded, binary.image.data()),
          "loading the kernels (is the driver older than NVRTC?)");
    const auto module = context_.share(loaded, cuModuleUnload);
    const auto find_kernel = [module, context = context_](const std::string& name,
                                                          int shared_bytes) -> void* {
      const auto kernel_guard = context.make_current();
      CUfunction kernel = get_function(module.get(), name);
      check(
          cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
          "reserving shared memory");
      return kernel;
    };
    const auto get_usage = [module, context = context_](const std::string& name) {
      const auto kernel_guard = context.make_current();
      CUfunction kernel = get_function(module.get(), name);
      return KernelUsage{get_function_attribute(kernel, CU_FUNC_ATTRIBUTE_NUM_REGS),
                         get_function_attribute(kernel, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)};
    };
    return {find_kernel, get_usage};
  }

  // A partition of a GPU can have a lower limit than the whole. The driver answers only for a given
  // kernel, so this asks about one whose block occupies a whole multiprocessor.
  [[nodiscard]] int query_cluster_limit(int shared_bytes) const {
    if (context_.get_attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) return 1;
    const Module module = load_module(R"(extern "C" __global__ void probe() {})");
    auto* const kernel = static_cast<CUfunction>(module.find_kernel("probe", shared_bytes));
    const CUlaunchConfig config{kPortableCluster, 1, 1, kWarp, 1, 1, unsigned(shared_bytes)};
    const auto guard = context_.make_current();
    int block_count = 0;
    check(cuOccupancyMaxPotentialClusterSize(&block_count, kernel, &config),
          "querying the cluster limit");
    return int(std::bit_floor(unsigned(std::clamp(block_count, 1, kPortableCluster))));
  }

  // One copy takes all the rows, unless an agent is larger than the pitch that it allows.
  void copy(CUDA_MEMCPY2D shape, const Region& region,
            const std::function<CUresult(i64)>& copy_row) {
    const auto guard = context_.make_current();
    shape.WidthInBytes = region.bytes;
    shape.Height = region.rows;
    if (region.rows > 1 && region.pitch < context_.get_attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH)) {
      check(cuMemcpy2DAsync(&shape, stream_), "copying");
    } else {
      for (i64 row = 0; row < region.rows; ++row) check(copy_row(row), "copying");
    }
    wait();
  }

  Context context_;
  CUstream stream_;
  int capability_;  // 90 for sm_90
  mutable std::optional<Limits> limits_;
  std::shared_ptr<char> workspace_;
  std::shared_ptr<Blas> blas_;
};

}  // namespace
}  // namespace hebbly::cuda

int hebbly_count_gpus() {
  int count = 0;
  hebbly::cuda::check(cuInit(0), "initializing the driver");
  hebbly::cuda::check(cuDeviceGetCount(&count), "finding a GPU");
  if (count == 0) throw std::runtime_error("the driver shows no GPU");
  return count;
}

void hebbly_open_gpu(int index, std::shared_ptr<hebbly::cuda::Device>& device) {
  device = std::make_shared<hebbly::cuda::Gpu>(index);
}
