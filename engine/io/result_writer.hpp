// Writes an HDF5 file that xarray opens, and that stays readable if the disk fills up.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "kernels/common/base.hpp"

namespace hebbly {

class DiskFull : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws DiskFull if `error`, an errno, means a lack of space or quota, and a system_error if not.
[[noreturn]] void throw_write_error(int error, const std::filesystem::path& path);

// What has not been written reads as NaN, or as -1.
enum class Element { f32, f64, integer, i32 };

// The destination of a result's groups, datasets and attributes: a file, or memory.
class ResultSink {
 public:
  using Sizes = std::vector<i64>;
  struct Dataset {
    std::string path;
    Element element;
    Sizes shape;
    Sizes chunk{};          // without chunks, its disk space is allocated at once
    bool grows = false;     // along its one axis
    bool is_filled = true;  // or else all of it must be written
  };

  using Attribute = std::variant<i64, u64, double, std::string>;

  ResultSink() = default;
  ResultSink(const ResultSink&) = delete;
  ResultSink& operator=(const ResultSink&) = delete;
  virtual ~ResultSink() = default;

  [[nodiscard]] virtual bool has(const std::string& path) const = 0;
  virtual void add_group(const std::string& path) = 0;
  // A coordinate: it names one axis of the datasets in its group.
  virtual int add_axis(const Dataset& dataset) = 0;
  virtual int add_text_axis(const std::string& path, const std::vector<std::string>& texts) = 0;
  virtual int add_dataset(const Dataset& dataset, const std::vector<int>& axes) = 0;
  virtual void set_attribute(const std::string& path, const std::string& name,
                             const Attribute& value) = 0;
  virtual void write(int dataset, const Sizes& start, const Sizes& count, Element element,
                     const void* values) = 0;
  // Adds `count` values to each of these datasets that grow, or to none.
  virtual void append(const std::vector<std::pair<int, const void*>>& columns, i64 count) = 0;
  virtual void flush() = 0;
};

class ResultWriter final : public ResultSink {
 public:
  // An earlier file stays as it is, and the new one is removed on failure, until `publish`.
  ResultWriter(const std::filesystem::path& path, bool replace);
  ~ResultWriter() override;

  [[nodiscard]] bool has(const std::string& path) const override;
  void add_group(const std::string& path) override;
  int add_axis(const Dataset& dataset) override;
  int add_text_axis(const std::string& path, const std::vector<std::string>& texts) override;
  int add_dataset(const Dataset& dataset, const std::vector<int>& axes) override;
  void set_attribute(const std::string& path, const std::string& name,
                     const Attribute& value) override;
  void publish();

  // Throws DiskFull before it writes anything for which the disk has no space.
  void write(int dataset, const Sizes& start, const Sizes& count, Element element,
             const void* values) override;
  void append(const std::vector<std::pair<int, const void*>>& columns, i64 count) override;
  void flush() override;
  // Needs no further disk space, so it works on a full disk.
  void set_status(bool complete, const std::string& status);

 private:
  struct State;
  void reserve(i64 bytes);
  int create(const Dataset& dataset);

  std::unique_ptr<State> state_;
};

}  // namespace hebbly
