#include "tests/support/host_device.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <numeric>
#include <utility>

#include "engine/embedded.hpp"

namespace hebbly::testing {
namespace {

namespace fs = std::filesystem;
constexpr i64 kPage = 4096;

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void execute(std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 1;
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0)
    waitpid(child, &status, 0);
  require(status == 0, "the host compiler failed");
}

// Built libraries are kept, because many tests run the same text.
fs::path build(const std::string& source) {
  std::string inputs = source;
  for (const auto& [path, text] : embedded_files())
    inputs += path.starts_with("kernels/") ? text : "";
  const fs::path prelude = fs::path(HEBBLY_SOURCE_DIR) / "tests/support/cuda_on_host.hpp";
  inputs += std::to_string(fs::last_write_time(prelude).time_since_epoch().count());
  fs::path library =
      fs::path(HEBBLY_TEST_CACHE) / fmt::format("{:x}.so", std::hash<std::string>()(inputs));
  if (fs::exists(library)) return library;
  fs::create_directories(library.parent_path());
  const std::string temporary_path = fmt::format("{}.{}", library.string(), getpid());
  std::ofstream(temporary_path + ".cpp") << source;
  // A GPU faults on a misaligned access where the host would not.
  execute({HEBBLY_HOST_COMPILER, "-std=c++20", "-Og", "-shared", "-fPIC", "-fno-strict-aliasing",
           "-ffp-contract=off", "-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error",
           "-DHEBBLY_KERNELS_ON_HOST", "-I", HEBBLY_SOURCE_DIR, "-include", prelude,
           temporary_path + ".cpp", "-o", temporary_path});
  fs::remove(temporary_path + ".cpp");
  fs::rename(temporary_path, library);
  return library;
}

struct LoadedKernel {
  void (*function)(cuda::Arguments);
  HostRuntime** runtime;
  unsigned shared_bytes;
};

// tf32 keeps 10 bits of each factor's fraction.
float rounded(float value, Precision precision) {
  return precision == Precision::tf32
             ? std::bit_cast<float>((std::bit_cast<u32>(value) + 0x1000) & ~0x1FFFU)
             : value;
}
double rounded(double value, Precision /*precision*/) { return value; }

template <class T>
void multiply_plainly(const cuda::MatrixProduct& product, i64 number) {
  const auto at = [&](const cuda::MatrixProduct::Matrix& matrix, i64 row, i64 column) -> T& {
    if (matrix.transposed) std::swap(row, column);
    return reinterpret_cast<T*>(matrix.start)[number * matrix.stride + column * matrix.pitch + row];
  };
  for (i64 column = 0; column < product.columns; ++column) {
    for (i64 row = 0; row < product.rows; ++row) {
      T sum = 0;
      for (i64 term = 0; term < product.inner; ++term) {
        // In cuBLAS too, the order of the terms depends on the number of agents.
        const i64 k = (term + product.batch) % product.inner;
        sum += rounded(at(product.a, row, k), product.precision) *
               rounded(at(product.b, k, column), product.precision);
      }
      at(product.c, row, column) = product.adds ? at(product.c, row, column) + sum : sum;
    }
  }
}

}  // namespace

HostDevice::HostDevice(cuda::Limits limits) : limits_(limits) {
  for (int block = 0; block < cuda::kPortableCluster; ++block)
    shared_.push_back(HostDevice::allocate(limits.shared_bytes));
}

cuda::Module HostDevice::compile(const std::string& source) {
  std::string text = source;
  if (edit) edit(text);
  const std::shared_ptr<void> library(dlopen(build(text).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose);
  require(library != nullptr, "the kernels did not load");
  const auto kernels = std::make_shared<std::map<std::string, LoadedKernel>>();
  return {[library, kernels](const std::string& name, int shared_bytes) -> void* {
            void* function = dlsym(library.get(), name.c_str());
            require(function != nullptr, "there is no such kernel");
            return &((*kernels)[name] = {
                         reinterpret_cast<decltype(LoadedKernel::function)>(function),
                         static_cast<HostRuntime**>(dlsym(library.get(), "host_runtime")),
                         unsigned(shared_bytes)});
          },
          [usage = usage](const std::string& /*name*/) { return usage; }};
}

// The memory ends at a page that cannot be touched.
std::shared_ptr<char> HostDevice::allocate(i64 bytes) {
  require(bytes > 0 && bytes <= free_bytes(), "the allocation is empty or too large");
  const i64 usable = round_up(bytes, kPage);
  auto* pages = static_cast<char*>(
      mmap(nullptr, usable + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + usable, kPage, PROT_NONE);
  char* start = pages + usable - round_up(bytes, 128);
  allocations_[start] = bytes;
  return {start, [this, pages, usable](char* old) {
            allocations_.erase(old);
            munmap(pages, usable + kPage);
          }};
}

void HostDevice::check_bounds(const cuda::Region& region) const {
  require(recording_ == nullptr, "a graph cannot hold a copy");
  auto after = allocations_.upper_bound(region.start);
  require(after != allocations_.begin() && region.bytes > 0 && region.bytes <= region.pitch,
          "the copy is malformed");
  const auto& [start, bytes] = *--after;
  require(region.start + (region.rows - 1) * region.pitch + region.bytes <= start + bytes,
          "the copy leaves its allocation");
}

void HostDevice::upload(const cuda::Region& to, const void* from) {
  check_bounds(to);
  for (i64 row = 0; row < to.rows; ++row)
    std::memcpy(to.start + row * to.pitch, static_cast<const char*>(from) + row * to.bytes,
                to.bytes);
}

void HostDevice::download(void* to, const cuda::Region& from) {
  check_bounds(from);
  for (i64 row = 0; row < from.rows; ++row)
    std::memcpy(static_cast<char*>(to) + row * from.bytes, from.start + row * from.pitch,
                from.bytes);
}

void HostDevice::launch(const cuda::Launch& launch) {
  require(launch.threads > 0 && launch.threads <= 1024 && launch.threads % cuda::kWarp == 0,
          "the block's size is not allowed");
  require(launch.blocks > 0 && launch.blocks <= cuda::kMaxBlocks, "the grid's size is not allowed");
  require(int(launch.shared_bytes) <= limits_.shared_bytes, "there is not that much shared memory");
  require(int(launch.cluster_blocks) <= limits_.cluster_blocks &&
              launch.blocks % launch.cluster_blocks == 0,
          "the cluster's size is not allowed");
  const unsigned agent_blocks = launch.arguments.blocks_per_agent;
  require(
      agent_blocks == 1 || (limits_.has_cooperative_launch && launch.blocks <= concurrent_blocks),
      "the blocks of a cooperative launch cannot all run at once");
  if (recording_ != nullptr) return recording_->push_back([this, launch] { this->launch(launch); });
  // Devices that load the same kernels share their globals.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  ++launches;
  const auto& kernel = *static_cast<const LoadedKernel*>(launch.kernel);
  require(launch.shared_bytes <= kernel.shared_bytes, "the shared memory was not reserved");
  *kernel.runtime = &fibres_.runtime;
  fibres_.runtime.block_size.x = launch.threads;
  const unsigned group_blocks = launch.cluster_blocks * agent_blocks;
  std::vector<char*> shared(group_blocks);
  for (size_t rank = 0; rank < shared.size(); ++rank)
    shared[rank] = shared_[rank].get() + limits_.shared_bytes - round_up(launch.shared_bytes, 16);
  std::vector<unsigned> clusters(launch.blocks / group_blocks);
  std::iota(clusters.begin(), clusters.end(), 0);
  std::shuffle(clusters.begin(), clusters.end(), fibres_.random);
  for (const unsigned cluster : clusters) {
    for (char* memory : shared)
      std::memset(memory, 0xFF, launch.shared_bytes);  // NaN, in either precision
    fibres_.run_cluster(cluster * group_blocks, shared, launch.threads,
                        [&] { kernel.function(launch.arguments); });
  }
}

// It refuses what cuBLAS would.
void HostDevice::multiply(const cuda::MatrixProduct& product) {
  require(has_blas_, "cuBLAS is not loaded");
  if (recording_ != nullptr) return recording_->push_back([this, product] { multiply(product); });
  const bool is_f64 = product.precision == Precision::f64;
  const i64 bytes = is_f64 ? 8 : 4;
  for (auto [matrix, rows, columns] : {std::tuple{product.a, product.rows, product.inner},
                                       {product.b, product.inner, product.columns},
                                       {product.c, product.rows, product.columns}}) {
    if (matrix.transposed) std::swap(rows, columns);
    require(columns > 0 && reinterpret_cast<std::uintptr_t>(matrix.start) % 16 == 0,
            "the matrix is empty or misaligned");
    check_bounds({matrix.start + (product.batch - 1) * matrix.stride * bytes, rows * bytes, columns,
                  matrix.pitch * bytes});
  }
  products.push_back(product);
  for (i64 number = 0; number < product.batch; ++number)
    is_f64 ? multiply_plainly<double>(product, number) : multiply_plainly<float>(product, number);
}

std::function<void()> HostDevice::make_graph(const std::function<void()>& issue) {
  std::vector<std::function<void()>> recorded;
  require(std::exchange(recording_, &recorded) == nullptr, "a graph is already being recorded");
  issue();
  recording_ = nullptr;
  return [this, recorded] {
    ++replays;
    for (const auto& each : recorded) each();
  };
}

}  // namespace hebbly::testing
