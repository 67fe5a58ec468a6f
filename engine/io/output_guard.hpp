// Protects an output file from a second writer, and the file that it replaces from a failed run.
#pragma once

#include <filesystem>
#include <string>

namespace hebbly {

// Holds an advisory lock on the file OUTPUT.lock, which the system releases if the process dies.
class OutputLock {
 public:
  // Throws a UserError that names `option` if another run holds the lock.
  OutputLock(const std::filesystem::path& output, const std::string& option);
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;
  ~OutputLock();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

// Renames `output` to the first free name among OUTPUT.replaced-1, OUTPUT.replaced-2 and so on.
// Returns that name, or an empty path if there is no such file.
std::filesystem::path back_up_output(const std::filesystem::path& output);
void remove_backups(const std::filesystem::path& output);

}  // namespace hebbly
