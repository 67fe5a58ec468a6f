// Reads MATLAB files, from version 5 to 7.3.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <variant>

#include "engine/error.hpp"
#include "hebbly/result.hpp"

namespace hebbly {

namespace h5 {
class Reader;
}

// Names reach into structs and cells, as in "ops.fs" or "S{3}". A cell with one entry is that
// entry. A sparse array is read as a dense one.
class MatFile {
 public:
  using Values = std::variant<std::span<double>, std::span<float>>;

  // `shape` has MATLAB's axes reversed, so that the last varies fastest.
  // `read` takes whole rows of the first axis.
  struct Variable {
    std::vector<i64> shape;
    std::function<void(i64 first, Values values)> read;
  };

  explicit MatFile(const std::filesystem::path& path);

  // The arrays of real numbers.
  struct Entry {
    std::string name;
    i64 count;
    std::string hdf5_path{};
  };
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] Variable open(const std::string& name) const;
  [[nodiscard]] Array read(const std::string& name) const;

 private:
  void add_hdf5_entries(const std::string& path, const std::string& name, int depth);

  SourceLocation origin_;
  std::shared_ptr<void> file_;
  std::shared_ptr<const h5::Reader> hdf5_;  // version 7.3, which is then read a part at a time
  std::vector<Entry> entries_;
};

}  // namespace hebbly
