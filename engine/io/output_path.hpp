// Validates the path of an output file before any work is done.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hebbly/base.hpp"

namespace hebbly {

// Throws a UserError, naming `option`, if the file cannot be created, is one of `taken`, or exists
// while `replaces` is false.
HEBBLY_API void check_output_path(const std::filesystem::path& path, const std::string& option,
                                  bool replaces,
                                  const std::vector<std::filesystem::path>& taken = {});

}  // namespace hebbly
