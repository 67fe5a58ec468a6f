#include "engine/io/output_guard.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/error.hpp"

namespace hebbly {
namespace {

namespace fs = std::filesystem;

fs::path get_backup_path(const fs::path& output, int index) {
  return fs::weakly_canonical(output) += fmt::format(".replaced-{}", index);
}

}  // namespace

OutputLock::OutputLock(const fs::path& output, const std::string& option)
    : path_(fs::weakly_canonical(fs::absolute(output)) += ".lock") {
  while (true) {
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), path_);
    // Some cluster file systems have no locks, and a run must still work there.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      close(descriptor_);
      SourceLocation{output, option, ""}.fail(
          "another run is writing this file",
          "Wait for it to end, or choose another with " + option + ".");
    }
    // The previous holder may have unlinked the file between the open and the lock.
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return;
    close(descriptor_);
  }
}

OutputLock::~OutputLock() {
  unlink(path_.c_str());
  close(descriptor_);
}

fs::path back_up_output(const fs::path& output) {
  if (!fs::exists(output)) return {};
  int index = 1;
  while (fs::exists(get_backup_path(output, index))) ++index;
  fs::path backup = get_backup_path(output, index);
  fs::rename(fs::weakly_canonical(output), backup);
  return backup;
}

void remove_backups(const fs::path& output) {
  std::error_code ignored;
  for (int index = 1; fs::remove(get_backup_path(output, index), ignored);) ++index;
}

}  // namespace hebbly
