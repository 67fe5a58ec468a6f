#include "engine/machine.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>

namespace hebbly {
namespace {

constexpr i64 kUnlimited = std::numeric_limits<i64>::max();

i64 first_number(const std::filesystem::path& file) {
  i64 number = 0;
  return std::ifstream(file) >> number ? number : kUnlimited;
}

i64 free_memory() {
  std::ifstream lines("/proc/meminfo");
  std::string word;
  i64 kibibytes = 0;
  while (lines >> word) {
    if (word == "MemAvailable:" && lines >> kibibytes) return kibibytes * 1024;
  }
  return kUnlimited;
}

// Slurm and containers set the limit on the process's group or on one above it.
i64 control_group_limit() {
  i64 limit = kUnlimited;
  std::ifstream lines("/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && !line.contains(":memory:")) continue;
    const std::filesystem::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::filesystem::path group = line.substr(line.find('/') + 1);;
         group = group.parent_path()) {
      limit = std::min(
          limit, first_number(root / group / (unified ? "memory.max" : "memory.limit_in_bytes")));
      if (!group.has_relative_path()) break;
    }
  }
  return limit;
}

i64 address_space_left() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return i64(limit.rlim_cur) - first_number("/proc/self/statm") * sysconf(_SC_PAGESIZE);
}

}  // namespace

i64 available_memory() {
  return std::min({free_memory(), control_group_limit(), address_space_left()});
}

ScratchDirectory::ScratchDirectory() {
  std::string name = std::filesystem::temp_directory_path() / "hebbly-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

void require_memory(double bytes, const SourceLocation& origin) {
  if (bytes < 1e7) return;  // asking would take longer than using it
  const auto available = double(available_memory());
  if (bytes > available) {
    origin.fail(fmt::format("the data need {} of memory, and {} is free", format_bytes(bytes),
                            format_bytes(available)),
                "Take a part of the data, or use a machine with more memory.");
  }
}

}  // namespace hebbly
