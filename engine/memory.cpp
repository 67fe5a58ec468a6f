#include "engine/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace hebbly {

void prefer_huge_pages(void* first, size_t bytes) {
  const auto page = size_t(sysconf(_SC_PAGESIZE));
  if (bytes >= 4 << 20 && std::align(page, page, first, bytes) != nullptr)
    madvise(first, bytes, MADV_HUGEPAGE);
}

}  // namespace hebbly
