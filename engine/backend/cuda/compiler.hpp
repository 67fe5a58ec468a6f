// NVRTC, behind a cache on disk.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/backend/cuda/device.hpp"

namespace hebbly::cuda {

// In a source with this line, each function is compiled on its own, and saves the registers that it
// uses. That takes a fraction of the time if there are many. NVRTC before 12.9 cannot do it.
constexpr std::string_view kSeparateCompilationMark = "// Compile each function separately.";

constexpr int kOldestCudaMajor = 12;
constexpr int kNewestCudaMajor = 13;

struct Binary {
  std::string image;  // a cubin, or PTX for an architecture such as "compute_90"
  std::string log;
  bool from_cache = false;

  [[nodiscard]] std::map<std::string, KernelUsage> usage() const;
};

struct Header {
  const char* name;
  const char* text;
};

struct Nvrtc {
  int (*version)();
  std::vector<int> (*capabilities)();  // 90 for sm_90
  Binary (*compile)(const std::string& source, const std::vector<Header>& headers,
                    std::vector<std::string> options);
};

// The function `symbol` of the module that links to `library`, which is "nvrtc" or "cublas". There
// is a module for CUDA 12 and one for CUDA 13, and the other serves if `preferred_major` is not
// installed.
HEBBLY_API void* load_from_cuda_module(const std::string& library, const char* symbol,
                                       int preferred_major);

HEBBLY_API const Nvrtc& nvrtc(int preferred_major = kNewestCudaMajor);

// The architecture to compile for. A GPU that NVRTC does not know gets the PTX of the newest older
// one, which the driver compiles. Throws a std::runtime_error if there is none.
HEBBLY_API std::string choose_architecture(int capability, const Nvrtc& compiler);

HEBBLY_API Binary compile_cached(const std::string& source, const std::string& architecture,
                                 const Nvrtc& compiler = nvrtc());

}  // namespace hebbly::cuda

// In libhebbly_nvrtc12.so and libhebbly_nvrtc13.so.
extern "C" const hebbly::cuda::Nvrtc* hebbly_nvrtc();
