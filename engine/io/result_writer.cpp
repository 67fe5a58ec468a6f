#include "engine/io/result_writer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <hdf5_hl.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/error.hpp"
#include "engine/io/hdf5.hpp"
#include "engine/io/output_path.hpp"

namespace hebbly {
namespace {

namespace fs = std::filesystem;
using h5::checked;
using h5::Id;

constexpr i64 kSpareBytes = 32 << 10;  // for the indices that grow with the data
constexpr i64 kObjectBytes = 4 << 10;
constexpr i64 kClaimedAhead = 128 << 10;
constexpr i64 kMaxPromised = 64 << 20;
constexpr size_t kStatusLength = 64;

hid_t type_of(Element element) {
  return std::array{H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_LLONG, H5T_NATIVE_INT}.at(
      size_t(element));
}

std::vector<hsize_t> extents(const ResultWriter::Sizes& sizes) {
  return {sizes.begin(), sizes.end()};
}

Id space_of(const ResultWriter::Sizes& sizes) {
  const auto lock = h5::lock_library();
  return Id(H5Screate_simple(int(sizes.size()), extents(sizes).data(), nullptr));
}

i64 bytes_of(const ResultWriter::Sizes& sizes, Element element) {
  i64 bytes = element == Element::f32 || element == Element::i32 ? 4 : 8;
  for (const i64 size : sizes) bytes *= size;
  return bytes;
}

void write_box(hid_t dataset, const ResultWriter::Sizes& start, const ResultWriter::Sizes& count,
               Element element, const void* values) {
  const auto lock = h5::lock_library();
  const Id selection(H5Dget_space(dataset));
  checked(H5Sselect_hyperslab(selection, H5S_SELECT_SET, extents(start).data(), nullptr,
                              extents(count).data(), nullptr));
  checked(H5Dwrite(dataset, type_of(element), space_of(count), selection, H5P_DEFAULT, values));
}

void put_attribute(hid_t object, const char* name, hid_t type, const void* value) {
  const Id attribute(
      checked(H5Aexists(object, name)) > 0
          ? H5Aopen(object, name, H5P_DEFAULT)
          : H5Acreate2(object, name, type, Id(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute, type, value));
}

}  // namespace

void throw_write_error(int error, const fs::path& path) {
  if (error == ENOSPC || error == EDQUOT || error == EFBIG)
    throw DiskFull(fmt::format("{}: {}", path.string(), std::strerror(error)));
  throw std::system_error(error, std::generic_category(), path.string() + " cannot be written");
}

struct ResultWriter::State {
  fs::path path;
  fs::path temporary_path;  // where the file is until it is published
  int descriptor = -1;
  Id file;
  std::vector<std::pair<Dataset, Id>> datasets;
  i64 used = 0;      // at the last flush
  i64 promised = 0;  // to the writes since
  i64 claimed = 0;   // from the disk for those

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    hsize_t size = 0;
    const bool known =
        file >= 0 && H5Fflush(file, H5F_SCOPE_LOCAL) >= 0 && H5Fget_filesize(file, &size) >= 0;
    datasets.clear();
    file = {};
    if (known) std::ignore = ftruncate(descriptor, off_t(size));
    if (descriptor >= 0) close(descriptor);
    if (!temporary_path.empty()) unlink(temporary_path.c_str());
  }
};

ResultWriter::ResultWriter(const fs::path& path, bool replace) : state_(std::make_unique<State>()) {
  check_output_path(path, "--out", replace);
  state_->path = fs::weakly_canonical(fs::absolute(path));
  const fs::path temporary_path =
      replace ? fs::path(fmt::format("{}.{}.part", state_->path.string(), getpid())) : state_->path;
  state_->descriptor = open(temporary_path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (state_->descriptor < 0)
    throw std::runtime_error(fmt::format("{}: {}", temporary_path.string(), std::strerror(errno)));
  state_->temporary_path = temporary_path;
  reserve(kObjectBytes);
  state_->file =
      Id(H5Fcreate(temporary_path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, h5::file_access()));
  set_status(false, "running, or killed");
}

ResultWriter::~ResultWriter() = default;

// HDF5 does not recover from a failed write, so disk space is reserved before each write.
void ResultWriter::reserve(i64 bytes) {
  const auto claim = [&](i64 more) {
    const i64 needed = state_->promised + bytes + bytes / 64 + kSpareBytes;
    if (needed <= state_->claimed) return 0;
    const int error = posix_fallocate(state_->descriptor, state_->used, needed + more);
    if (error == 0) state_->claimed = needed + more;
    return error;
  };
  int error = 0;
  if (state_->promised > kMaxPromised || (error = claim(kClaimedAhead)) != 0) {
    if (state_->promised > 0) flush();  // reservations are overestimates, so this may free space
    error = claim(0);
  }
  if (error != 0) throw_write_error(error, state_->path);
  state_->promised += bytes + bytes / 64;
}

void ResultWriter::flush() {
  const auto lock = h5::lock_library();
  hsize_t size = 0;
  checked(H5Fflush(state_->file, H5F_SCOPE_LOCAL));
  checked(H5Fget_filesize(state_->file, &size));
  state_->used = i64(size);
  state_->promised = state_->claimed = 0;
}

void ResultWriter::publish() {
  flush();
  fs::rename(state_->temporary_path, state_->path);
  state_->temporary_path.clear();
}

bool ResultWriter::has(const std::string& path) const {
  const auto lock = h5::lock_library();
  return checked(H5Lexists(state_->file, path.c_str(), H5P_DEFAULT)) > 0;
}

void ResultWriter::add_group(const std::string& path) {
  const auto lock = h5::lock_library();
  reserve(kObjectBytes);
  const Id group(H5Gcreate2(state_->file, path.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
}

int ResultWriter::create(const Dataset& dataset) {
  const auto lock = h5::lock_library();
  const i64 bytes = bytes_of(dataset.shape, dataset.element);
  const bool chunked = dataset.grows || (!dataset.chunk.empty() && bytes > 0);
  const hsize_t none = 0;
  const hsize_t any = H5S_UNLIMITED;
  reserve(kObjectBytes + (chunked ? 0 : bytes));
  const Id properties(H5Pcreate(H5P_DATASET_CREATE));
  const double missing = dataset.element >= Element::integer ? -1 : NAN;
  checked(H5Pset_fill_value(properties, H5T_NATIVE_DOUBLE, &missing));
  if (!dataset.is_filled) checked(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
  checked(chunked
              ? H5Pset_chunk(properties, int(dataset.chunk.size()), extents(dataset.chunk).data())
              : H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
  state_->datasets.emplace_back(
      dataset,
      Id(H5Dcreate2(state_->file, dataset.path.c_str(), type_of(dataset.element),
                    dataset.grows ? Id(H5Screate_simple(1, &none, &any)) : space_of(dataset.shape),
                    H5P_DEFAULT, properties, H5P_DEFAULT)));
  return int(state_->datasets.size()) - 1;
}

int ResultWriter::add_axis(const Dataset& dataset) {
  const auto lock = h5::lock_library();
  const int axis = create(dataset);
  checked(H5DSset_scale(state_->datasets[axis].second, fs::path(dataset.path).filename().c_str()));
  return axis;
}

int ResultWriter::add_text_axis(const std::string& path, const std::vector<std::string>& texts) {
  const auto lock = h5::lock_library();
  constexpr i64 kHeapBytesPerText = 48;
  std::vector<const char*> pointers;
  i64 bytes = 4 * kObjectBytes;
  for (const std::string& text : texts) {
    pointers.push_back(text.c_str());
    bytes += 2 * std::ssize(text) + kHeapBytesPerText;
  }
  reserve(bytes);
  const Id type = h5::string_type(H5T_VARIABLE);
  Id dataset(H5Dcreate2(state_->file, path.c_str(), type, space_of({std::ssize(texts)}),
                        H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                   static_cast<const void*>(pointers.data())));
  checked(H5DSset_scale(dataset, fs::path(path).filename().c_str()));
  state_->datasets.emplace_back(Dataset{path, Element::integer, {std::ssize(texts)}},
                                std::move(dataset));
  return int(state_->datasets.size()) - 1;
}

int ResultWriter::add_dataset(const Dataset& dataset, const std::vector<int>& axes) {
  const auto lock = h5::lock_library();
  const int dataset_index = create(dataset);
  const hid_t id = state_->datasets[dataset_index].second;
  for (unsigned k = 0; k < axes.size(); ++k) {
    const auto& [axis, scale] = state_->datasets[axes[k]];
    checked(H5DSattach_scale(id, scale, k));
    checked(H5DSset_label(id, k, fs::path(axis.path).filename().c_str()));
  }
  return dataset_index;
}

void ResultWriter::set_attribute(const std::string& path, const std::string& name,
                                 const std::variant<i64, u64, double, std::string>& value) {
  const auto lock = h5::lock_library();
  const auto* text = std::get_if<std::string>(&value);
  reserve(kObjectBytes + (text != nullptr ? 2 * std::ssize(*text) : 0));
  const Id object(H5Oopen(state_->file, path.c_str(), H5P_DEFAULT));
  if (text != nullptr) {
    const char* characters = text->c_str();
    return put_attribute(object, name.c_str(), h5::string_type(H5T_VARIABLE),
                         static_cast<const void*>(&characters));
  }
  const std::array types{H5T_NATIVE_LLONG, H5T_NATIVE_ULLONG, H5T_NATIVE_DOUBLE};
  std::visit(
      [&](const auto& number) {
        put_attribute(object, name.c_str(), types.at(value.index()), &number);
      },
      value);
}

void ResultWriter::set_status(bool complete, const std::string& status) {
  const auto lock = h5::lock_library();
  const i64 flag = complete ? 1 : 0;
  std::string padded = status.substr(0, kStatusLength - 1);
  padded.resize(kStatusLength);
  put_attribute(state_->file, "complete", H5T_NATIVE_LLONG, &flag);
  put_attribute(state_->file, "status", h5::string_type(kStatusLength), padded.data());
  flush();
}

void ResultWriter::write(int dataset, const Sizes& start, const Sizes& count, Element element,
                         const void* values) {
  const auto lock = h5::lock_library();
  const auto& [description, id] = state_->datasets[dataset];
  if (bytes_of(count, element) == 0) return;
  if (!description.chunk.empty()) {
    Sizes touched = description.chunk;
    for (size_t k = 0; k < touched.size(); ++k)
      touched[k] *= (start[k] + count[k] - 1) / touched[k] - start[k] / touched[k] + 1;
    reserve(bytes_of(touched, description.element));
  }
  write_box(id, start, count, element, values);
}

void ResultWriter::append(const std::vector<std::pair<int, const void*>>& columns, i64 count) {
  const auto lock = h5::lock_library();
  const i64 chunk = state_->datasets[columns.front().first].first.chunk.front();
  reserve(std::ssize(columns) * bytes_of({count + 2 * chunk}, Element::f64));
  for (const auto& [dataset, values] : columns) {
    auto& [description, id] = state_->datasets[dataset];
    const i64 start = std::exchange(description.shape[0], description.shape[0] + count);
    checked(H5Dset_extent(id, extents(description.shape).data()));
    write_box(id, {start}, {count}, description.element, values);
  }
}

}  // namespace hebbly
