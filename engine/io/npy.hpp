// Reads NumPy's numeric arrays. An object array, which is a pickle, is rejected without being read.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "engine/error.hpp"
#include "kernels/common/base.hpp"

namespace hebbly {

class NpyFile {
 public:
  // Fills `bytes` from `offset` on. Several threads may call it at once.
  using ReadBytes = std::function<void(i64 offset, std::span<char> bytes)>;
  static constexpr i64 kMaxHeaderBytes = 4096;

  explicit NpyFile(const std::filesystem::path& path);
  // Reads no more than kMaxHeaderBytes until the values are asked for.
  NpyFile(const SourceLocation& origin, i64 byte_count, ReadBytes read_bytes);

  // Reads from the element index `first`, in the file's storage order. Several threads may read at
  // once.
  void read(i64 first, std::span<double> values) const;
  void read(i64 first, std::span<float> values) const;

  std::vector<i64> shape;
  i64 count = 1;
  bool column_major = false;

 private:
  void read_bytes(i64 first, void* into, size_t items) const;

  ReadBytes read_bytes_;
  i64 start_ = 0;
  void (*convert_)(const char*, std::span<double>) = nullptr;
  size_t item_bytes_ = 0;
  bool swapped_ = false;
};

// The arrays of a .npz archive by name, each with a function that opens it.
std::map<std::string, std::function<NpyFile()>> list_npz_arrays(const std::filesystem::path& path);

}  // namespace hebbly
