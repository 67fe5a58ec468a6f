// Writes NumPy's .npy files.
#pragma once

#include <filesystem>
#include <span>

#include "hebbly/base.hpp"

namespace hebbly {

// `values` are in row-major order. Throws std::runtime_error if the file cannot be written.
void write_npy(const std::filesystem::path& path, const std::vector<i64>& shape,
               std::span<const float> values);

}  // namespace hebbly
