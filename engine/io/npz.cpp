// NumPy's archives, which are ZIP files of .npy files.
#include <zip.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "engine/io/npy.hpp"
#include "engine/machine.hpp"
#include "engine/memory.hpp"

namespace hebbly {
namespace {

// A member is unpacked whole when more than its header is read, since ZIP cannot seek within it.
class ArchiveMember {
 public:
  ArchiveMember(std::shared_ptr<zip_t> archive, const zip_stat_t& status, SourceLocation origin)
      : archive_(std::move(archive)),
        index_(status.index),
        size_(i64(status.size)),
        origin_(std::move(origin)) {}

  void read(i64 offset, std::span<char> bytes) {
    {
      const std::scoped_lock lock(mutex_);
      const i64 end = offset + std::ssize(bytes);
      if (end > std::ssize(unpacked_))
        unpack(end <= NpyFile::kMaxHeaderBytes ? std::min(size_, NpyFile::kMaxHeaderBytes) : size_);
      if (std::ssize(unpacked_) < size_) return copy(offset, bytes);
    }
    copy(offset, bytes);
  }

 private:
  void copy(i64 offset, std::span<char> bytes) const {
    std::copy_n(unpacked_.begin() + offset, bytes.size(), bytes.begin());
  }

  // libzip compares the checksum when a read reaches past the end.
  void unpack(i64 byte_count) {
    require_memory(double(byte_count), origin_);
    Buffer<char> bytes(byte_count + 1);
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(archive_.get(), index_, 0), zip_fclose);
    if (!file || zip_fread(file.get(), bytes.data(), byte_count) != byte_count ||
        (byte_count == size_ && zip_fread(file.get(), &bytes.back(), 1) != 0))
      origin_.fail("the array is cut short or damaged", "Save or copy the file again.");
    bytes.pop_back();
    unpacked_ = std::move(bytes);
  }

  std::shared_ptr<zip_t> archive_;
  zip_uint64_t index_;
  i64 size_;
  SourceLocation origin_;
  std::mutex mutex_;
  Buffer<char> unpacked_;
};

}  // namespace

std::map<std::string, std::function<NpyFile()>> list_npz_arrays(const std::filesystem::path& path) {
  zip_t* const opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr)
    SourceLocation{path, "", ""}.fail("the file is not a .npz archive, or it is cut short",
                                      "Save it with numpy.savez.");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  std::map<std::string, std::function<NpyFile()>> arrays;
  for (i64 index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    zip_stat_t status{};
    if (zip_stat_index(opened, index, 0, &status) != 0 || i64(status.size) < 0) continue;
    const std::string name = std::filesystem::path(status.name).replace_extension();
    arrays[name] = [archive, status, origin = SourceLocation{path, name, ""}] {
      const auto member = std::make_shared<ArchiveMember>(archive, status, origin);
      return NpyFile(origin, i64(status.size), std::bind_front(&ArchiveMember::read, member));
    };
  }
  return arrays;
}

}  // namespace hebbly
