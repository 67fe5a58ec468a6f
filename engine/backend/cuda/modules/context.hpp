// A GPU's primary context and one stream in it, for libhebbly_driver.so.
#pragma once

#include <cuda.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace hebbly::cuda {

// Throws a std::runtime_error unless `result` is success. `activity` follows "while".
inline void check(CUresult result, const char* activity) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  throw std::runtime_error(std::string("CUDA failed while ") + activity + ": " +
                           (reason != nullptr ? reason : "unknown error"));
}

// Makes a context current on this thread, and restores the caller's when it is destroyed. If the
// push fails, the driver call that follows reports the error.
class ContextGuard {
 public:
  explicit ContextGuard(CUcontext context)
      : is_pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard() {
    CUcontext popped = nullptr;
    if (is_pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool is_pushed_;
};

// The primary context is never released: creating it again would cost each later run of the
// process a large fraction of a second.
class Context {
 public:
  explicit Context(int index) {
    check(cuDeviceGet(&device, index), "finding a GPU");
    check(cuDevicePrimaryCtxRetain(&context_, device), "opening the GPU");
    const auto guard = make_current();
    CUstream created = nullptr;
    check(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING), "creating a stream");
    stream = share(created, cuStreamDestroy);
  }

  [[nodiscard]] ContextGuard make_current() const { return ContextGuard(context_); }

  // Takes ownership of `handle`, which is destroyed with this context current, on any thread.
  template <class Object, class Destroy>
  [[nodiscard]] std::shared_ptr<Object> share(Object* handle, Destroy destroy) const {
    return {handle, [context = context_, destroy](Object* object) {
              const ContextGuard guard(context);
              destroy(object);
            }};
  }

  [[nodiscard]] int get_attribute(CUdevice_attribute attribute) const {
    int value = 0;
    check(cuDeviceGetAttribute(&value, attribute, device), "querying the GPU");
    return value;
  }

  CUdevice device = 0;
  std::shared_ptr<CUstream_st> stream;

 private:
  CUcontext context_ = nullptr;
};

}  // namespace hebbly::cuda
