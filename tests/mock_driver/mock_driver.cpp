// A libcuda.so.1 with no GPU behind it, for the tests of libhebbly_driver.so. Memory and copies
// work, kernels do nothing, and a call that needs a current context fails without one.
//
// These environment variables configure it:
//   MOCK_GPU_COUNT, MOCK_GPU_CAPABILITY (90 for sm_90), MOCK_GPU_FREE_BYTES,
//   MOCK_GPU_CLUSTER_LIMIT, MOCK_GPU_MULTIPROCESSORS, MOCK_GPU_FLOAT64_SLOWDOWN, MOCK_GPU_WATCHDOG,
//   MOCK_GPU_LOCAL_BYTES, MOCK_GPU_DRIVER_VERSION; MOCK_GPU_FAILING_CALL, the name of one function
//   that fails; MOCK_GPU_LOG, a file that gets a line for each context, module, launch, copy and
//   missing context.
#include <cuda.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

namespace {

thread_local std::vector<CUcontext> context_stack;
std::array<char, 64> objects;  // their addresses serve as handles

long long get_setting(const std::string& name, long long default_value) {
  const char* text = std::getenv(("MOCK_GPU_" + name).c_str());
  return text != nullptr ? std::stoll(text) : default_value;
}

void append_log(const std::string& line) {
  if (const char* path = std::getenv("MOCK_GPU_LOG"))
    std::ofstream(path, std::ios::app) << line + '\n';
}

CUresult get_status(std::string_view function, CUresult failure = CUDA_ERROR_UNKNOWN) {
  const char* failing = std::getenv("MOCK_GPU_FAILING_CALL");
  return failing != nullptr && function.starts_with(failing) ? failure : CUDA_SUCCESS;
}

CUresult require_context(const char* function, CUresult failure = CUDA_ERROR_UNKNOWN) {
  if (!context_stack.empty()) return get_status(function, failure);
  append_log(std::string("no-context ") + function);
  return CUDA_ERROR_INVALID_CONTEXT;
}

template <class Object>
CUresult create_handle(Object** handle, CUresult status, int index = 0) {
  *handle = reinterpret_cast<Object*>(&objects.at(index));
  return status;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
char* to_pointer(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

}  // namespace

// cuda.h fixes these signatures.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY   ? "out of memory"
          : error == CUDA_ERROR_INVALID_IMAGE ? "device kernel image is invalid"
                                              : "mock error";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  append_log("init");
  return get_status(__func__);
}

CUresult cuDriverGetVersion(int* version) {
  *version = int(get_setting("DRIVER_VERSION", 13000));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = int(get_setting("COUNT", 1));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return index < get_setting("COUNT", 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  ("Mock " + std::to_string(device)).copy(name, length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const long long capability = get_setting("CAPABILITY", 90);
  *value = int([&]() -> long long {
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return capability / 10;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return capability % 10;
      case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
        return capability >= 90 ? 1 : 0;
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return 99 << 10;
      case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
        return 1;
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return get_setting("MULTIPROCESSORS", 132);
      case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
        return get_setting("FLOAT64_SLOWDOWN", 2);
      case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT:
        return get_setting("WATCHDOG", 0);
      default:
        return 0;  // the maximum pitch among them, so rows are copied one at a time
    }
  }());
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  append_log("context " + std::to_string(device));
  return create_handle(context, get_status(__func__, CUDA_ERROR_OUT_OF_MEMORY), device);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return require_context(__func__);
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *free = *total = get_setting("FREE_BYTES", 1LL << 32);
  return require_context(__func__);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const CUresult status = require_context(__func__, CUDA_ERROR_OUT_OF_MEMORY);
  if (status == CUDA_SUCCESS) *address = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1));
  return status;
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(to_pointer(address));
  return require_context(__func__);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  append_log("upload " + std::to_string(bytes));
  std::memcpy(to_pointer(to), from, bytes);
  return require_context(__func__);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  append_log("download " + std::to_string(bytes));
  std::memcpy(to, to_pointer(from), bytes);
  return require_context(__func__);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const bool is_cubin = std::string_view(static_cast<const char*>(image), 4) == "\177ELF";
  append_log(is_cubin ? "module cubin" : "module ptx");
  return create_handle(module, require_context(__func__, CUDA_ERROR_INVALID_IMAGE));
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? 77 : int(get_setting("LOCAL_BYTES", 0));
  return require_context(__func__);
}

CUresult cuOccupancyMaxPotentialClusterSize(int* block_count, CUfunction, const CUlaunchConfig*) {
  *block_count = int(get_setting("CLUSTER_LIMIT", 8));
  return require_context(__func__);
}

CUresult cuLaunchKernel(CUfunction, unsigned block_count, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream, void**, void**) {
  append_log("launch " + std::to_string(block_count));
  return require_context(__func__);
}

CUresult cuLaunchCooperativeKernel(CUfunction, unsigned block_count, unsigned, unsigned, unsigned,
                                   unsigned, unsigned, unsigned, CUstream, void**) {
  append_log("cooperative launch " + std::to_string(block_count));
  return require_context(__func__);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* block_count, CUfunction, int, size_t) {
  *block_count = 2;
  return require_context(__func__);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return create_handle(stream, require_context(__func__));
}
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule, const char*) {
  return create_handle(kernel, require_context(__func__));
}
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  return create_handle(graph, require_context(__func__));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph, unsigned long long) {
  return create_handle(instance, require_context(__func__));
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return require_context(__func__);
}
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream) {
  return require_context(__func__);
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D*, CUstream) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return require_context(__func__); }
CUresult cuStreamSynchronize(CUstream) { return require_context(__func__); }
CUresult cuCtxSynchronize() {
  append_log("synchronize");
  return require_context(__func__);
}
CUresult cuStreamDestroy(CUstream) { return require_context(__func__); }
CUresult cuModuleUnload(CUmodule) { return require_context(__func__); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return require_context(__func__); }
CUresult cuGraphDestroy(CUgraph) { return require_context(__func__); }
CUresult cuGraphExecDestroy(CUgraphExec) { return require_context(__func__); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
