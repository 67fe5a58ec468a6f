#include "engine/io/npy.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <regex>

#include "engine/io/table.hpp"
#include "engine/machine.hpp"

namespace hebbly {
namespace {

constexpr size_t kItemsAtOnce = 1 << 14;

template <class T>
double convert(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<double>(value);
}

double convert_half(const char* bytes) {
  const auto bits = unsigned(convert<uint16_t>(bytes));
  const int exponent = int(bits >> 10 & 31);
  const double fraction = bits & 1023;
  const double size = exponent == 31  ? NAN
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

template <class T, double (*kConvert)(const char*) = convert<T>>
void convert_all(const char* bytes, std::span<double> values) {
  for (size_t k = 0; k < values.size(); ++k) values[k] = kConvert(bytes + k * sizeof(T));
}

// Where the element that is `position`th in a column-major file belongs in a row-major array.
size_t row_major(size_t position, const std::vector<i64>& shape) {
  size_t index = 0;
  for (const i64 axis : shape) {
    index = index * size_t(axis) + position % size_t(axis);
    position /= size_t(axis);
  }
  return index;
}

NpyFile open_npy_file(const std::filesystem::path& path) {
  const SourceLocation origin{path, "", ""};
  std::FILE* const opened = std::fopen(path.c_str(), "rb");
  if (opened == nullptr) origin.fail("the file cannot be read", "Check its name and permissions.");
  const std::shared_ptr<std::FILE> file(opened, std::fclose);
  return {origin, i64(std::filesystem::file_size(path)), [file](i64 offset, std::span<char> bytes) {
            for (size_t done = 0; done < bytes.size();) {
              const ssize_t count = pread(fileno(file.get()), &bytes[done], bytes.size() - done,
                                          off_t(offset + done));
              if (count <= 0) throw std::runtime_error("a .npy file could not be read to its end");
              done += count;
            }
          }};
}

void require_finite_cells(const Table& table, const std::string& name) {
  for (i64 index = 0; index < std::ssize(table.values); ++index) {
    if (std::isfinite(table.values[index])) continue;
    SourceLocation{
        name, fmt::format("row {}, column {}", index / table.columns, index % table.columns), ""}
        .fail(fmt::format("the value is {}", table.values[index]), "Replace it with a number.");
  }
}

}  // namespace

NpyFile::NpyFile(const std::filesystem::path& path) : NpyFile(open_npy_file(path)) {}

NpyFile::NpyFile(const SourceLocation& origin, i64 byte_count, ReadBytes read_bytes)
    : read_bytes_(std::move(read_bytes)) {
  static const std::map<std::string, decltype(convert_)> converters{
      {"f2", convert_all<uint16_t, convert_half>},
      {"f4", convert_all<float>},
      {"f8", convert_all<double>},
      {"b1", convert_all<uint8_t>},
      {"i1", convert_all<int8_t>},
      {"i2", convert_all<int16_t>},
      {"i4", convert_all<int32_t>},
      {"i8", convert_all<int64_t>},
      {"u1", convert_all<uint8_t>},
      {"u2", convert_all<uint16_t>},
      {"u4", convert_all<uint32_t>},
      {"u8", convert_all<uint64_t>}};
  static const std::regex shape_form(R"('shape': *\(([0-9, L]*)\))");
  static const std::regex type_form(R"('descr': *'([<>|=])(\w+)')");
  static const std::regex order_form("'fortran_order': *True");
  static const std::regex integer_form("[0-9]+");
  std::string head(kMaxHeaderBytes, '\0');
  read_bytes_(0, std::span(head).first(std::min(byte_count, kMaxHeaderBytes)));
  const int length_bytes = head[6] == 1 ? 2 : 4;
  i64 length = 0;
  for (int byte = 0; byte < length_bytes; ++byte) length |= i64{head[8 + byte] & 0xFF} << 8 * byte;
  start_ = 8 + length_bytes + length;
  const std::string text = head.substr(8 + length_bytes, length);
  std::smatch axes;
  if (!head.starts_with("\x93NUMPY") || start_ > std::min(byte_count, kMaxHeaderBytes) ||
      !std::regex_search(text, axes, shape_form)) {
    origin.fail("the file is not a .npy file", "Save the array with numpy.save.");
  }
  std::smatch type;
  if (!std::regex_search(text, type, type_form) || !converters.contains(type[2])) {
    origin.fail(type[2] == "O" ? "the array's type is a Python pickle, which is never run"
                               : "the array's type cannot be read",
                "Save it as array.astype(float).");
  }
  convert_ = converters.at(type[2]);
  item_bytes_ = size_t(type.str(2)[1] - '0');
  swapped_ = type[1] == (std::endian::native == std::endian::little ? ">" : "<");
  column_major = std::regex_search(text, order_form);
  const auto max_count = double(byte_count - start_) / double(item_bytes_);
  for (std::sregex_iterator match(axes[1].first, axes[1].second, integer_form), end; match != end;
       ++match) {
    const double axis = std::strtod(match->str().c_str(), nullptr);
    if (axis == 0) origin.fail("the array is empty", "Save at least one number.");
    if (axis * double(count) > max_count)
      origin.fail("the file is cut short", "Save or copy it again.");
    count *= shape.emplace_back(i64(axis));
  }
  if (max_count < 1) origin.fail("the file is cut short", "Save or copy it again.");
}

void NpyFile::read_bytes(i64 first, void* into, size_t items) const {
  read_bytes_(start_ + first * i64(item_bytes_), {static_cast<char*>(into), items * item_bytes_});
}

void NpyFile::read(i64 first, std::span<double> values) const {
  Buffer<char> block(item_bytes_ * std::min(kItemsAtOnce, values.size()));
  for (size_t done = 0; done < values.size(); done += kItemsAtOnce) {
    const auto part = values.subspan(done, std::min(kItemsAtOnce, values.size() - done));
    read_bytes(first + i64(done), block.data(), part.size());
    for (size_t k = 0; swapped_ && k < part.size(); ++k)
      std::reverse(block.data() + k * item_bytes_, block.data() + (k + 1) * item_bytes_);
    convert_(block.data(), part);
  }
}

void NpyFile::read(i64 first, std::span<float> values) const {
  if (convert_ == convert_all<float> && !swapped_)
    return read_bytes(first, values.data(), values.size());
  Buffer<double> wide(values.size());
  read(first, wide);
  std::ranges::copy(wide, values.begin());
}

Table read_npy(const std::filesystem::path& path) {
  NpyFile file(path);
  require_memory(double(file.count) * sizeof(double) * (file.column_major ? 2 : 1), {path, "", ""});
  Table table;
  table.rows = file.shape.empty() ? 1 : file.shape[0];
  table.columns = file.count / table.rows;
  if (file.shape.size() > 2) table.axes = file.shape;
  table.values = large_zeros<double>(file.count);
  file.read(0, table.values);
  if (file.column_major) {
    const std::vector<double> stored = table.values;
    for (size_t position = 0; position < stored.size(); ++position)
      table.values[row_major(position, file.shape)] = stored[position];
  }
  require_finite_cells(table, path);
  return table;
}

Table make_table(Array array, const SourceLocation& user) {
  if (std::ranges::fold_left(array.shape, 1LL, std::multiplies()) != std::ssize(array.values))
    user.fail("the array's shape does not match its number of values", "Correct the shape.");
  if (array.values.empty()) user.fail("the array is empty", "Give it at least one value.");
  Table table;
  table.rows = array.shape.empty() ? 1 : array.shape[0];
  table.columns = std::ssize(array.values) / table.rows;
  if (array.shape.size() > 2) table.axes = array.shape;
  table.values = std::move(array.values);
  require_finite_cells(table, user.file + ": " + user.path);
  return table;
}

}  // namespace hebbly
