#include "engine/backend/cuda/device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "engine/backend/cuda/compiler.hpp"
#include "engine/backend/module.hpp"
#include "engine/error.hpp"

namespace hebbly::cuda {
namespace {

class CompilerOnly : public Device {
 public:
  explicit CompilerOnly(std::string architecture) : architecture_(std::move(architecture)) {}

  [[nodiscard]] std::string name() const override { return "compiled for " + architecture_; }
  [[nodiscard]] i64 free_bytes() const override { return std::numeric_limits<i64>::max(); }

  [[nodiscard]] Limits limits() const override {
    const int version = std::stoi(architecture_.substr(3));
    const int kibibytes = version < 80                     ? 48
                          : version == 80 || version == 87 ? 163
                          : version < 90 || version >= 120 ? 99
                                                           : 227;
    Limits limits{kibibytes << 10, version >= 90 ? kPortableCluster : 1};
    if (!std::ranges::contains(std::array{60, 70, 80, 90, 100}, version))
      limits.float64_slowdown = 64;
    return limits;
  }

  Module compile(const std::string& source) override {
    return {[](const std::string& /*name*/, int /*shared_bytes*/) { return nullptr; },
            [usage = compile_cached(source, architecture_).usage()](const std::string& name) {
              return usage.at(name);
            }};
  }

  std::shared_ptr<char> allocate(i64 /*bytes*/) override { refuse(); }
  void upload(const Region& /*to*/, const void* /*from*/) override { refuse(); }
  void download(void* /*to*/, const Region& /*from*/) override { refuse(); }
  void launch(const Launch& /*launch*/) override { refuse(); }
  [[nodiscard]] i64 count_concurrent_blocks(const Launch& /*launch*/) const override { refuse(); }
  void multiply(const MatrixProduct& /*product*/) override { refuse(); }
  std::function<void()> make_graph(const std::function<void()>& /*issue*/) override { refuse(); }
  void wait() override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    throw std::logic_error("a device for gpu_architecture compiles and cannot run");
  }

  std::string architecture_;
};

}  // namespace

int count_gpus() {
  return reinterpret_cast<decltype(&hebbly_count_gpus)>(
      load_from_module("driver", "hebbly_count_gpus"))();
}

std::shared_ptr<Device> open_gpu(int index) {
  count_gpus();  // initializes the driver
  std::shared_ptr<Device> device;
  reinterpret_cast<decltype(&hebbly_open_gpu)>(load_from_module("driver", "hebbly_open_gpu"))(
      index, device);
  return device;
}

std::shared_ptr<Device> open_compiler(const std::string& architecture) {
  std::vector<std::string> known;
  try {
    for (const int capability : nvrtc().capabilities())
      known.push_back(fmt::format("sm_{}", capability));
  } catch (const std::runtime_error& error) {
    SourceLocation{"--gpu", architecture, ""}.fail(
        error.what(), "A build from source must also have found CUDA 12 or later.");
  }
  if (!std::ranges::contains(known, architecture)) {
    SourceLocation{"--gpu", architecture, ""}.fail(
        "unknown architecture", suggest(architecture, known, "Name one such as sm_90."));
  }
  return std::make_shared<CompilerOnly>(architecture);
}

}  // namespace hebbly::cuda
