// Reads a result file.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "kernels/common/base.hpp"

namespace hebbly {

struct Array {
  std::vector<std::string> axes;
  std::vector<i64> shape;
  std::vector<double> values;  // the last axis varies fastest

  [[nodiscard]] double at(const std::vector<i64>& index) const;
};

class Result {
 public:
  explicit Result(const std::filesystem::path& path);

  [[nodiscard]] std::vector<std::string> records() const;
  [[nodiscard]] bool has(const std::string& path) const;

  // `name` is a record, such as "rates", or a dataset, such as "rates/time" or "agents/number".
  [[nodiscard]] Array read(const std::string& name) const;
  [[nodiscard]] Array read(const std::string& name, const std::vector<i64>& start,
                           const std::vector<i64>& count) const;
  // The same as int, float or double, into memory that the caller has.
  template <class T>
  void read_into(const std::string& name, const std::vector<i64>& start,
                 const std::vector<i64>& count, T* values) const;
  // The axes and shape, without the values.
  [[nodiscard]] Array describe(const std::string& name) const;

  // An attribute of the file, or of the group or dataset `of`. Missing text is empty.
  [[nodiscard]] std::string text(const std::string& attribute, const std::string& of = "/") const;
  [[nodiscard]] double number(const std::string& attribute, const std::string& of = "/") const;
  [[nodiscard]] bool complete() const { return number("complete") != 0; }

 private:
  struct File;
  [[nodiscard]] std::string dataset_path(const std::string& name) const;

  std::shared_ptr<const File> file_;
};

}  // namespace hebbly
