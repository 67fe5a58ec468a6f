// The memory and temporary storage that are available to the process.
#pragma once

#include <filesystem>

#include "engine/error.hpp"
#include "engine/memory.hpp"
#include "kernels/common/base.hpp"

namespace hebbly {

// In bytes: the minimum of the free memory and of what the control group and `ulimit -v` allow.
i64 available_memory();

void require_memory(double bytes, const SourceLocation& origin);

// A new directory for temporary files, which the destructor removes with its contents.
class ScratchDirectory {
 public:
  HEBBLY_API ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  HEBBLY_API ~ScratchDirectory();

  std::filesystem::path path;
};

}  // namespace hebbly
