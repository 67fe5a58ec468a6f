// Reads a result, from a file or from memory. docs/command.md describes its layout.
#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "base.hpp"

namespace hebbly {

// The groups, datasets and attributes of a result file, held in memory.
struct MemoryResult {
  using Attribute = std::variant<i64, u64, double, std::string>;
  struct Dataset {
    std::string path;               // such as "rates/value"
    std::vector<std::string> axes;  // a dataset that is an axis has its own name
    std::vector<i64> shape;
    std::variant<Buffer<float>, Buffer<double>, Buffer<i64>, std::vector<std::string>> values;
  };

  std::vector<std::string> groups;  // each after the group that contains it
  std::vector<Dataset> datasets;    // each after its axes
  // By the path of a group or a dataset, or "/" for the whole result, and then by name.
  std::map<std::string, std::map<std::string, Attribute>> attributes;

  // Writes a result file. Throws a UserError if it exists, unless `force`.
  HEBBLY_API void save(const std::filesystem::path& path, bool force = false) const;
};

class Result {
 public:
  HEBBLY_API explicit Result(const std::filesystem::path& path);
  HEBBLY_API explicit Result(std::shared_ptr<const MemoryResult> content);

  // The names of the records.
  [[nodiscard]] HEBBLY_API std::vector<std::string> records() const;
  // The names of the groups and datasets in a group, in alphabetical order.
  [[nodiscard]] HEBBLY_API std::vector<std::string> list_members(const std::string& group) const;
  // Whether the file has a group or dataset at `path`.
  [[nodiscard]] HEBBLY_API bool has(const std::string& path) const;

  // `name` is a record, such as "rates", or a dataset, such as "rates/time" or "agents/number".
  [[nodiscard]] HEBBLY_API Array read(const std::string& name) const;
  // Reads the slice that has `count[k]` entries from `start[k]` on each axis k.
  [[nodiscard]] HEBBLY_API Array read(const std::string& name, const std::vector<i64>& start,
                                      const std::vector<i64>& count) const;
  // Reads a slice into `values`, which must have space for all of it. T is int, float or double.
  template <class T>
  HEBBLY_API void read_into(const std::string& name, const std::vector<i64>& start,
                            const std::vector<i64>& count, T* values) const;
  // The axes and shape, without the values.
  [[nodiscard]] HEBBLY_API Array describe(const std::string& name) const;

  // An attribute of the file, or of the group or dataset `of`. If the attribute is missing, `text`
  // returns an empty string and `number` throws a UserError.
  [[nodiscard]] HEBBLY_API std::string text(const std::string& attribute,
                                            const std::string& of = "/") const;
  [[nodiscard]] HEBBLY_API double number(const std::string& attribute,
                                         const std::string& of = "/") const;
  [[nodiscard]] HEBBLY_API bool has_attribute(const std::string& attribute,
                                              const std::string& of = "/") const;
  // Whether `path` is a dataset of numbers.
  [[nodiscard]] HEBBLY_API bool has_numbers(const std::string& path) const;
  // All values of a dataset of integers, without the rounding of `read`.
  [[nodiscard]] HEBBLY_API std::vector<i64> read_integers(const std::string& path) const;
  [[nodiscard]] bool complete() const { return number("complete") != 0; }

 private:
  struct File;
  [[nodiscard]] std::string get_name() const;
  [[nodiscard]] std::string dataset_path(const std::string& name) const;

  // One of these is set.
  std::shared_ptr<const File> file_;
  std::shared_ptr<const MemoryResult> content_;
};

}  // namespace hebbly
