// The only code that links to NVRTC.
#include <nvrtc.h>

#include <stdexcept>

#include "engine/backend/cuda/compiler.hpp"

namespace hebbly::cuda {
namespace {

void check(nvrtcResult result, const std::string& log = "") {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result) + ("\n" + log));
}

int version() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return 100 * major + minor;
}

std::vector<int> list_capabilities() {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> capabilities(count);
  check(nvrtcGetSupportedArchs(capabilities.data()));
  return capabilities;
}

Binary compile(const std::string& source, const std::vector<Header>& headers,
               std::vector<std::string> options) {
  // A hit in NVRTC's own cache would leave the report on registers out of the log.
  if (version() >= 1209) options.emplace_back("--no-cache");
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  std::vector<const char*> flags;
  flags.reserve(options.size());
  for (const std::string& option : options) flags.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "model.cu", int(names.size()), texts.data(),
                           names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const nvrtcResult result = nvrtcCompileProgram(program, int(flags.size()), flags.data());
  Binary binary;
  size_t size = 0;
  check(nvrtcGetProgramLogSize(program, &size));
  binary.log.resize(size);
  check(nvrtcGetProgramLog(program, binary.log.data()));
  binary.log.resize(binary.log.find('\0'));
  check(result, binary.log);
  check(nvrtcGetCUBINSize(program, &size));
  const bool is_ptx = size == 0;  // a virtual architecture has no cubin
  if (is_ptx) check(nvrtcGetPTXSize(program, &size));
  binary.image.resize(size);
  check((is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, binary.image.data()));
  return binary;
}

}  // namespace
}  // namespace hebbly::cuda

const hebbly::cuda::Nvrtc* hebbly_nvrtc() {
  static const hebbly::cuda::Nvrtc functions{hebbly::cuda::version, hebbly::cuda::list_capabilities,
                                             hebbly::cuda::compile};
  return &functions;
}
