#include "engine/io/npy_writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>

namespace hebbly {

void write_npy(const std::filesystem::path& path, const std::vector<i64>& shape,
               std::span<const float> values) {
  // The magic string, version 1.0, and the length of the 118 bytes that complete a header of 128.
  constexpr std::string_view kPreamble{"\x93NUMPY\1\0\x76\0", 10};
  std::ofstream stream(path, std::ios::binary);
  stream << kPreamble
         << fmt::format("{:<117}\n",
                        fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({},)}}",
                                    fmt::join(shape, ", ")));
  stream.write(reinterpret_cast<const char*>(values.data()), i64(values.size_bytes()));
  if (!stream.flush()) throw std::runtime_error(path.string() + " could not be written");
}

}  // namespace hebbly
