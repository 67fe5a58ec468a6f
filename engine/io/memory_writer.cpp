#include "engine/io/memory_writer.hpp"

#include <algorithm>
#include <cmath>

#include "engine/machine.hpp"

namespace hebbly {
namespace {

constexpr double kUncheckedBytes = 1 << 24;  // asking for the free memory would take longer

std::string get_last_component(const std::string& path) { return path.substr(path.rfind('/') + 1); }

void require_result_memory(double count, const std::string& path) {
  if (count * sizeof(double) > kUncheckedBytes)
    require_memory(count * sizeof(double), {"the result in memory", path, ""});
}

// Calls visit(values) unless the dataset holds text.
template <class Visit>
void visit_numbers(MemoryResult::Dataset& dataset, const Visit& visit) {
  std::visit(
      [&]<class Values>(Values& values) {
        if constexpr (std::is_arithmetic_v<typename Values::value_type>) visit(values);
      },
      dataset.values);
}

}  // namespace

const MemoryResult::Dataset* find_dataset(const MemoryResult& result, const std::string& path) {
  const auto match = std::ranges::find(result.datasets, path, &MemoryResult::Dataset::path);
  return match == result.datasets.end() ? nullptr : &*match;
}

void for_each_run(const std::vector<i64>& shape, const std::vector<i64>& start,
                  const std::vector<i64>& count, const std::function<void(i64, i64, i64)>& visit) {
  // The last axes that the box covers completely belong to the run.
  size_t outer_axes = shape.size() - 1;
  i64 inner_size = 1;
  for (; outer_axes > 0 && count[outer_axes] == shape[outer_axes]; --outer_axes)
    inner_size *= shape[outer_axes];
  const i64 length = count[outer_axes] * inner_size;
  const i64 total = std::ranges::fold_left(count, 1LL, std::multiplies());
  for (i64 done = 0; done < total; done += length) {
    i64 index = start[outer_axes] * inner_size;
    i64 stride = shape[outer_axes] * inner_size;
    for (i64 rest = done / length, axis = i64(outer_axes); axis-- > 0; rest /= count[axis]) {
      index += (start[axis] + rest % count[axis]) * stride;
      stride *= shape[axis];
    }
    visit(index, done, length);
  }
}

bool MemoryWriter::has(const std::string& path) const {
  return std::ranges::contains(result_.groups, path) || find_dataset(result_, path) != nullptr;
}

int MemoryWriter::add_axis(const Dataset& dataset) {
  const int index = add_dataset(dataset, {});
  result_.datasets[index].axes = {get_last_component(dataset.path)};
  return index;
}

int MemoryWriter::add_text_axis(const std::string& path, const std::vector<std::string>& texts) {
  result_.datasets.push_back({path, {get_last_component(path)}, {std::ssize(texts)}, texts});
  return int(result_.datasets.size()) - 1;
}

int MemoryWriter::add_dataset(const Dataset& dataset, const std::vector<int>& axes) {
  MemoryResult::Dataset stored{dataset.path, {}, dataset.shape};
  for (const int axis : axes) stored.axes.push_back(result_.datasets[axis].axes.front());
  const double count = std::ranges::fold_left(dataset.shape, 1.0, std::multiplies());
  require_result_memory(dataset.element == Element::f32 ? count / 2 : count, dataset.path);
  if (dataset.element == Element::f32) {
    stored.values = Buffer<float>(size_t(count), NAN);
  } else if (dataset.element == Element::f64) {
    stored.values = Buffer<double>(size_t(count), NAN);
  } else {
    stored.values = Buffer<i64>(size_t(count), -1);
  }
  result_.datasets.push_back(std::move(stored));
  return int(result_.datasets.size()) - 1;
}

// With one set of sizes, the recorder writes each dataset in its own element type.
void MemoryWriter::write(int dataset, const Sizes& start, const Sizes& count, Element /*element*/,
                         const void* values) {
  MemoryResult::Dataset& stored = result_.datasets[dataset];
  visit_numbers(stored, [&]<class Value>(Buffer<Value>& all) {
    for_each_run(stored.shape, start, count, [&](i64 index, i64 done, i64 length) {
      std::copy_n(static_cast<const Value*>(values) + done, length, all.data() + index);
    });
  });
}

void MemoryWriter::append(const std::vector<std::pair<int, const void*>>& columns, i64 count) {
  for (const auto& [dataset, values] : columns) {
    MemoryResult::Dataset& stored = result_.datasets[dataset];
    visit_numbers(stored, [&]<class Value>(Buffer<Value>& all) {
      if (all.size() + count > all.capacity())
        require_result_memory(2 * double(all.size() + count), stored.path);
      const auto* first = static_cast<const Value*>(values);
      all.insert(all.end(), first, first + count);
    });
    stored.shape[0] += count;
  }
}

void MemoryResult::save(const std::filesystem::path& path, bool force) const {
  ResultWriter file(path, force);
  for (const std::string& group : groups) file.add_group(group);
  std::map<std::string, int> axis_indices;  // by path
  for (const Dataset& dataset : datasets) {
    std::visit(
        [&]<class Values>(const Values& values) {
          if constexpr (std::is_same_v<Values, std::vector<std::string>>) {
            axis_indices[dataset.path] = file.add_text_axis(dataset.path, values);
          } else {
            const Element element = std::is_same_v<Values, Buffer<float>>    ? Element::f32
                                    : std::is_same_v<Values, Buffer<double>> ? Element::f64
                                                                             : Element::integer;
            const std::string group = dataset.path.substr(0, dataset.path.rfind('/') + 1);
            const bool is_axis = group + dataset.axes.front() == dataset.path;
            std::vector<int> axes;
            for (const std::string& axis : is_axis ? std::vector<std::string>() : dataset.axes)
              axes.push_back(axis_indices.at(group + axis));
            const ResultSink::Dataset description{dataset.path, element, dataset.shape};
            const int index = axis_indices[dataset.path] =
                is_axis ? file.add_axis(description) : file.add_dataset(description, axes);
            file.write(index, std::vector<i64>(dataset.shape.size()), dataset.shape, element,
                       values.data());
          }
        },
        dataset.values);
  }
  for (const auto& [owner, values] : attributes) {
    for (const auto& [name, value] : values) {
      if (owner != "/" || (name != "status" && name != "complete"))
        file.set_attribute(owner, name, value);
    }
  }
  const auto& root = attributes.at("/");
  file.set_status(std::get<i64>(root.at("complete")) != 0,
                  std::get<std::string>(root.at("status")));
  file.publish();
}

}  // namespace hebbly
