// Writes a result into memory.
#pragma once

#include <functional>

#include "engine/io/result_writer.hpp"
#include "hebbly/result.hpp"

namespace hebbly {

class MemoryWriter final : public ResultSink {
 public:
  explicit MemoryWriter(MemoryResult& result) : result_(result) {}

  [[nodiscard]] bool has(const std::string& path) const override;
  void add_group(const std::string& path) override { result_.groups.push_back(path); }
  int add_axis(const Dataset& dataset) override;
  int add_text_axis(const std::string& path, const std::vector<std::string>& texts) override;
  int add_dataset(const Dataset& dataset, const std::vector<int>& axes) override;
  void set_attribute(const std::string& path, const std::string& name,
                     const Attribute& value) override {
    result_.attributes[path][name] = value;
  }
  void write(int dataset, const Sizes& start, const Sizes& count, Element element,
             const void* values) override;
  void append(const std::vector<std::pair<int, const void*>>& columns, i64 count) override;
  void flush() override {}

 private:
  MemoryResult& result_;
};

// Returns null if there is no such dataset.
const MemoryResult::Dataset* find_dataset(const MemoryResult& result, const std::string& path);

// Calls visit(index in an array of `shape`, index in the box, length) for each run of consecutive
// elements in the box that has `count[k]` entries from `start[k]` on each axis k.
void for_each_run(const std::vector<i64>& shape, const std::vector<i64>& start,
                  const std::vector<i64>& count, const std::function<void(i64, i64, i64)>& visit);

}  // namespace hebbly
