#include "engine/io/output_path.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "engine/error.hpp"

namespace hebbly {

void check_output_path(const std::filesystem::path& path, const std::string& option, bool replaces,
                       const std::vector<std::filesystem::path>& taken) {
  namespace fs = std::filesystem;
  const SourceLocation origin{path, option, ""};
  std::error_code ignored;
  for (const fs::path& other : taken) {
    if (fs::equivalent(other, path, ignored) ||
        (!other.empty() && !path.empty() &&
         fs::absolute(other).lexically_normal() == fs::absolute(path).lexically_normal()))
      origin.fail("the output file is one of the command's own inputs or results",
                  "Choose another file.");
  }
  if (path.empty() || fs::is_directory(path, ignored))
    origin.fail("the output path is not a file's name", "Name a file with " + option + ".");
  if (fs::exists(fs::symlink_status(path, ignored))) {
    if (!replaces)
      origin.fail("the file exists",
                  "Choose another with " + option + ", or replace it with --force.");
    if (!fs::is_regular_file(path, ignored))
      origin.fail("the output path is not a plain file", "Choose another with " + option + ".");
  }
  const fs::path directory = fs::absolute(path).parent_path();
  if (access(directory.c_str(), W_OK) != 0) {
    origin.fail(
        fmt::format("{} cannot be written to: {}", directory.string(), std::strerror(errno)),
        "Make the directory, or choose another with " + option + ".");
  }
}

}  // namespace hebbly
