#include "hebbly/result.hpp"

#include <fmt/format.h>
#include <hdf5_hl.h>

#include <algorithm>
#include <array>

#include "engine/error.hpp"
#include "engine/io/hdf5_reader.hpp"
#include "engine/io/memory_writer.hpp"
#include "engine/machine.hpp"

namespace hebbly {

using h5::checked;
using h5::Id;

namespace {

constexpr double kUncheckedValues = 1 << 20;  // asking for the free memory would take longer

const MemoryResult::Attribute* find_attribute(const MemoryResult& result, const std::string& owner,
                                              const std::string& name) {
  const auto all = result.attributes.find(owner);
  return all != result.attributes.end() && all->second.contains(name) ? &all->second.at(name)
                                                                      : nullptr;
}

// Returns nothing if the attribute is missing, or is text.
std::optional<double> to_number(const MemoryResult::Attribute* attribute) {
  if (attribute == nullptr) return std::nullopt;
  return std::visit(
      []<class Value>(const Value& value) -> std::optional<double> {
        if constexpr (std::is_arithmetic_v<Value>) return double(value);
        return std::nullopt;
      },
      *attribute);
}

template <class T>
void copy_box(const MemoryResult::Dataset& dataset, const std::vector<i64>& start,
              const std::vector<i64>& count, T* values) {
  for (size_t axis = 0; axis < dataset.shape.size(); ++axis) {
    if (start.at(axis) < 0 || count.at(axis) < 0 || start[axis] + count[axis] > dataset.shape[axis])
      throw std::out_of_range("the slice is outside the array");
  }
  std::visit(
      [&]<class Values>(const Values& all) {
        if constexpr (std::is_arithmetic_v<typename Values::value_type>) {
          for_each_run(dataset.shape, start, count, [&](i64 index, i64 done, i64 length) {
            std::copy_n(all.data() + index, length, values + done);
          });
        } else {
          throw std::runtime_error(dataset.path + " holds text");
        }
      },
      dataset.values);
}

}  // namespace

struct Result::File : h5::Reader {};

double Array::at(const std::vector<i64>& index) const {
  if (index.size() != shape.size())
    throw std::out_of_range("the index needs one number for each axis");
  i64 position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis])
      throw std::out_of_range("the index is outside the array");
    position = position * shape[axis] + index[axis];
  }
  return values.at(position);
}

Result::Result(const std::filesystem::path& path) {
  const SourceLocation origin{path, "", ""};
  auto opened = h5::Reader::open(path);
  if (!opened || !opened->has_attribute("/", "format"))
    origin.fail("the file cannot be opened as a result", "Give a file that hebbly run wrote.");
  file_ = std::make_shared<const File>(File{std::move(*opened)});
  // A saved state numbers its formats apart, and its loader checks them.
  if (number("format") != 1 && text("state_seed").empty())
    origin.fail(fmt::format("the result has a newer format, {:g}, and Hebbly {} reads format 1",
                            number("format"), version()),
                "Upgrade Hebbly.");
}

Result::Result(std::shared_ptr<const MemoryResult> content) : content_(std::move(content)) {}

std::string Result::get_name() const { return file_ ? file_->origin.file : "the result in memory"; }

std::vector<std::string> Result::list_members(const std::string& group) const {
  if (file_) return file_->members(group);
  const std::string prefix = group == "/" ? "" : group + "/";
  std::vector<std::string> names;
  const auto add = [&](const std::string& path) {
    if (path.starts_with(prefix) && path.find('/', prefix.size()) == std::string::npos)
      names.push_back(path.substr(prefix.size()));
  };
  std::ranges::for_each(content_->groups, add);
  std::ranges::for_each(content_->datasets, add, &MemoryResult::Dataset::path);
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> Result::records() const {
  std::vector<std::string> names = list_members("/");
  std::erase(names, "agents");
  return names;
}

bool Result::has(const std::string& path) const {
  if (file_) return file_->has(path);
  return std::ranges::contains(content_->groups, path) || find_dataset(*content_, path) != nullptr;
}

bool Result::has_numbers(const std::string& path) const {
  if (file_) return file_->has_numbers(path);
  const auto* dataset = find_dataset(*content_, path);
  return dataset != nullptr && !std::holds_alternative<std::vector<std::string>>(dataset->values);
}

bool Result::has_attribute(const std::string& attribute, const std::string& of) const {
  return file_ ? file_->has_attribute(of, attribute)
               : find_attribute(*content_, of, attribute) != nullptr;
}

std::vector<i64> Result::read_integers(const std::string& path) const {
  if (file_) return file_->read_integers(dataset_path(path));
  const auto& values = std::get<Buffer<i64>>(find_dataset(*content_, dataset_path(path))->values);
  return {values.begin(), values.end()};
}

std::string Result::dataset_path(const std::string& name) const {
  std::string path = name.contains('/') ? name : name + "/value";
  if (file_ ? !has(path) : find_dataset(*content_, path) == nullptr)
    SourceLocation{get_name(), "", ""}.fail(
        fmt::format("there is no \"{}\"", name),
        has(name) ? fmt::format("An event record has columns, such as {}/time.", name)
                  : suggest(name, records(), "Name a record."));
  return path;
}

Array Result::describe(const std::string& name) const {
  if (content_) {
    const MemoryResult::Dataset& stored = *find_dataset(*content_, dataset_path(name));
    return {stored.axes, stored.shape, {}};
  }
  const auto lock = h5::lock_library();
  const std::filesystem::path path = dataset_path(name);
  const Id dataset = file_->dataset(path);
  Array array{{}, file_->shape(path), {}};
  for (unsigned axis = 0; axis < array.shape.size(); ++axis) {
    std::array<char, 32> label{};
    checked(H5DSget_label(dataset, axis, label.data(), label.size()));
    array.axes.emplace_back(label[0] != '\0' ? label.data() : path.filename().string());
  }
  return array;
}

Array Result::read(const std::string& name) const {
  const std::vector<i64> shape = describe(name).shape;
  return read(name, std::vector<i64>(shape.size()), shape);
}

Array Result::read(const std::string& name, const std::vector<i64>& start,
                   const std::vector<i64>& count) const {
  Array array = describe(name);
  if (start.size() != array.shape.size() || count.size() != start.size()) {
    throw std::out_of_range("start and count need one number for each axis");
  }
  array.shape = count;
  double size = 1;
  for (const i64 length : count) size *= double(length);
  if (size > kUncheckedValues) require_memory(size * sizeof(double), {get_name(), name, ""});
  array.values = large_zeros<double>(size_t(size));
  read_into(name, start, count, array.values.data());
  return array;
}

template <class T>
void Result::read_into(const std::string& name, const std::vector<i64>& start,
                       const std::vector<i64>& count, T* values) const {
  if (std::ranges::contains(count, 0)) return;
  if (content_) return copy_box(*find_dataset(*content_, dataset_path(name)), start, count, values);
  h5::read_slab(file_->dataset(dataset_path(name)), start, count, values);
}

template void Result::read_into(const std::string&, const std::vector<i64>&,
                                const std::vector<i64>&, float*) const;
template void Result::read_into(const std::string&, const std::vector<i64>&,
                                const std::vector<i64>&, double*) const;
template void Result::read_into(const std::string&, const std::vector<i64>&,
                                const std::vector<i64>&, int*) const;

std::string Result::text(const std::string& attribute, const std::string& of) const {
  if (file_) return file_->text(of, attribute);
  const auto* text = std::get_if<std::string>(find_attribute(*content_, of, attribute));
  return text != nullptr ? *text : "";
}

double Result::number(const std::string& attribute, const std::string& of) const {
  const auto value =
      file_ ? file_->number(of, attribute) : to_number(find_attribute(*content_, of, attribute));
  if (!value)
    SourceLocation{get_name(), of, attribute}.fail(
        fmt::format("the result has no attribute \"{}\"", attribute), "Check its name.");
  return *value;
}

}  // namespace hebbly
