#include "engine/backend/cuda/compiler.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <regex>
#include <sstream>

#include "engine/backend/module.hpp"
#include "engine/embedded.hpp"

namespace hebbly::cuda {
namespace {

namespace fs = std::filesystem;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<fs::path> cache_directory() {
  for (const auto& [variable, below] :
       {std::pair{"HEBBLY_CACHE", ""}, {"XDG_CACHE_HOME", "hebbly"}, {"HOME", ".cache/hebbly"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return std::nullopt;
}

// An entry is a checksum, a line break, the log, a null and the image. A damaged one is a miss.
std::optional<Binary> read_entry(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string checksum;
  std::ostringstream rest;
  if (!std::getline(file, checksum) || !(rest << file.rdbuf())) return std::nullopt;
  const std::string body = rest.str();
  if (digest(body) != checksum) return std::nullopt;
  const size_t end = body.find('\0');
  return Binary{body.substr(end + 1), body.substr(0, end), true};
}

// Jobs share a cache, so an entry appears whole or not at all. Failing to save one costs only time.
void write_entry(const fs::path& path, const Binary& binary) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const fs::path temporary_path = fmt::format("{}.{:08x}", path.string(), std::random_device()());
  const std::string body = binary.log + '\0' + binary.image;
  if (std::ofstream(temporary_path, std::ios::binary) << digest(body) << '\n'
                                                      << body << std::flush) {
    fs::rename(temporary_path, path, ignored);
  }
  fs::remove(temporary_path, ignored);
}

}  // namespace

std::map<std::string, KernelUsage> Binary::usage() const {
  // The cumulative size includes the frames of separately compiled functions.
  const std::regex report(
      R"(properties for (\w+)\n\D*(\d+) bytes stack frame.*\n.*Used (\d+) reg(?:.* (\d+) bytes cumulative)?)");
  std::map<std::string, KernelUsage> usage;
  for (std::sregex_iterator match(log.begin(), log.end(), report), end; match != end; ++match) {
    usage[match->str(1)] = {std::stoi(match->str(3)),
                            std::stoi(match->str((*match)[4].matched ? 4 : 2))};
  }
  return usage;
}

void* load_from_cuda_module(const std::string& library, const char* symbol, int preferred_major) {
  std::vector<std::string> errors;
  for (const int major : {preferred_major, kOldestCudaMajor + kNewestCudaMajor - preferred_major}) {
    try {
      return load_from_module(library + std::to_string(major), symbol);
    } catch (const std::runtime_error& error) {
      errors.emplace_back(error.what());
    }
  }
  throw std::runtime_error(fmt::format(
      "{} is not available: install hebbly[cuda{}] or a CUDA Toolkit ({})",
      library == "nvrtc" ? "NVRTC" : "cuBLAS", preferred_major, fmt::join(errors, "; ")));
}

const Nvrtc& nvrtc(int preferred_major) {
  return *reinterpret_cast<decltype(&hebbly_nvrtc)>(
      load_from_cuda_module("nvrtc", "hebbly_nvrtc", preferred_major))();
}

std::string choose_architecture(int capability, const Nvrtc& compiler) {
  std::vector<int> supported = compiler.capabilities();
  std::erase_if(supported, [&](int candidate) { return candidate > capability; });
  if (supported.empty()) {
    throw std::runtime_error(fmt::format("NVRTC {}.{} does not support a GPU as old as sm_{}",
                                         compiler.version() / 100, compiler.version() % 100,
                                         capability));
  }
  const int newest = std::ranges::max(supported);
  return fmt::format("{}_{}", newest == capability ? "sm" : "compute", newest);
}

Binary compile_cached(const std::string& source, const std::string& architecture,
                      const Nvrtc& compiler) {
  std::vector<std::string> options{"--gpu-architecture=" + architecture, "--std=c++20",
                                   "-default-device", "--fmad=false", "--ptxas-options=-v"};
  if (source.contains(kSeparateCompilationMark) && compiler.version() >= 1209)
    options.emplace_back("--Ofast-compile=min");
  std::vector<Header> headers;
  std::string inputs =
      fmt::format("{} {}\n{}", compiler.version(), fmt::join(options, " "), source);
  for (const auto& [path, text] : embedded_files()) {
    if (!path.starts_with("kernels/")) continue;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): both end in a null
    headers.push_back({path.data(), text.data()});
    inputs += text;
  }
  const auto directory = cache_directory();
  if (!directory) return compiler.compile(source, headers, options);
  const fs::path path = *directory / (digest(inputs) + ".kernel");
  if (auto cached = read_entry(path)) return *cached;
  Binary binary = compiler.compile(source, headers, options);
  write_entry(path, binary);
  return binary;
}

}  // namespace hebbly::cuda
