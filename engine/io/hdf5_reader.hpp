// Reads any HDF5 file by its paths.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "engine/error.hpp"
#include "engine/io/hdf5.hpp"
#include "kernels/common/base.hpp"

namespace hebbly::h5 {

class Reader {
 public:
  // Returns nothing if `path` cannot be opened as HDF5.
  static std::optional<Reader> open(const std::filesystem::path& path);

  [[nodiscard]] bool has(const std::string& path) const;
  [[nodiscard]] bool has_attribute(const std::string& path, const std::string& name) const;
  [[nodiscard]] bool is_group(const std::string& path) const;
  // Whether `path` is a dataset of numbers or booleans.
  [[nodiscard]] bool has_numbers(const std::string& path) const;
  [[nodiscard]] std::vector<std::string> members(const std::string& group) const;
  [[nodiscard]] std::vector<std::string> all_paths() const;

  // Without a cache, a part of an uncompressed chunk is read without the rest.
  [[nodiscard]] Id dataset(const std::string& path, bool caches = true) const;
  [[nodiscard]] std::vector<i64> shape(const std::string& path) const;
  [[nodiscard]] std::vector<double> numbers(const std::string& path) const;
  [[nodiscard]] bool has_integers(const std::string& path) const;
  [[nodiscard]] std::vector<i64> read_integers(const std::string& path) const;
  // The objects that a dataset refers to. Empty if the dataset holds no references.
  [[nodiscard]] std::vector<std::string> read_referred_paths(const std::string& path) const;
  // Empty if the dataset does not hold text.
  [[nodiscard]] std::vector<std::string> texts(const std::string& path) const;

  // These read attributes, and return an empty value for a missing one.
  [[nodiscard]] std::vector<std::string> texts(const std::string& path,
                                               const std::string& name) const;
  [[nodiscard]] std::string text(const std::string& path, const std::string& name) const;
  [[nodiscard]] std::optional<double> number(const std::string& path,
                                             const std::string& name) const;
  [[nodiscard]] std::string referred_path(const std::string& path, const std::string& name) const;

  SourceLocation origin;

 private:
  Reader(SourceLocation location, Id id) : origin(std::move(location)), id_(std::move(id)) {}
  template <class Value>
  [[nodiscard]] std::vector<Value> read_all(const std::string& path, hid_t type) const;
  [[nodiscard]] H5T_class_t get_type_class(const std::string& path) const;
  [[nodiscard]] std::string get_referred_path(hobj_ref_t reference) const;
  [[nodiscard]] Id attribute(const std::string& path, const std::string& name) const;

  Id id_;
};

// Returns read(). A failure of a library in it becomes a UserError that calls the file damaged.
template <class Read>
auto report_damage(const SourceLocation& origin, const Read& read) {
  try {
    return read();
  } catch (const UserError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    origin.fail(std::string("the file is damaged (") + error.what() + ")",
                "Export or copy it again.");
  }
}

// T is double or float. Several threads may call these at once.
template <class T>
void read_slab(hid_t dataset, const std::vector<i64>& start, const std::vector<i64>& count,
               T* values);

// Reads a range of indices on the first axis, with all of the other axes.
template <class T>
void read_rows(hid_t dataset, std::vector<i64> shape, i64 first, i64 count, T* values) {
  std::vector<i64> start(shape.size());
  start.at(0) = first;
  shape[0] = count;
  read_slab(dataset, start, shape, values);
}

}  // namespace hebbly::h5
