#include "engine/io/hdf5_reader.hpp"

#include <hdf5_hl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "engine/io/hdf5_filters.hpp"
#include "engine/machine.hpp"
#include "engine/memory.hpp"

namespace hebbly::h5 {
namespace {

constexpr size_t kChunkCacheBytes = 64 << 20;

herr_t note_name(hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* into) {
  static_cast<std::vector<std::string>*>(into)->emplace_back(name);
  return 0;
}

size_t count_of(hid_t space, size_t element_bytes, const SourceLocation& origin) {
  const auto count = size_t(checked(H5Sget_simple_extent_npoints(space)));
  require_memory(double(count) * double(element_bytes), origin);
  return count;
}

std::vector<std::string> read_texts(hid_t stored, hid_t space, const SourceLocation& origin,
                                    const std::function<herr_t(hid_t, void*)>& read) {
  if (H5Tget_class(stored) != H5T_STRING) return {};
  const size_t size = H5Tget_size(stored);
  std::vector<std::string> texts(count_of(space, size + sizeof(std::string), origin));
  if (texts.empty()) return texts;
  if (checked(H5Tis_variable_str(stored)) == 0) {
    std::vector<char> fixed(texts.size() * size);
    checked(read(stored, fixed.data()));
    for (size_t k = 0; k < texts.size(); ++k)
      texts[k].assign(&fixed[k * size], strnlen(&fixed[k * size], size));
    return texts;
  }
  std::vector<char*> pointers(texts.size());
  checked(read(stored, static_cast<void*>(pointers.data())));
  for (size_t k = 0; k < texts.size(); ++k) {
    if (pointers[k] != nullptr) texts[k] = pointers[k];
    H5free_memory(pointers[k]);
  }
  return texts;
}

}  // namespace

std::optional<Reader> Reader::open(const std::filesystem::path& path) {
  const auto lock = lock_library();
  const hid_t id = H5Fopen(path.c_str(), H5F_ACC_RDONLY, file_access());
  return id < 0 ? std::nullopt : std::optional(Reader({path, "", ""}, Id(id)));
}

bool Reader::has(const std::string& path) const {
  const auto lock = lock_library();
  return H5LTpath_valid(id_, path.c_str(), true) > 0;
}

bool Reader::has_attribute(const std::string& path, const std::string& name) const {
  const auto lock = lock_library();
  return H5Aexists_by_name(id_, path.c_str(), name.c_str(), H5P_DEFAULT) > 0;
}

H5T_class_t Reader::get_type_class(const std::string& path) const {
  const auto lock = lock_library();
  if (!has(path)) return H5T_NO_CLASS;
  const Id object(H5Oopen(id_, path.c_str(), H5P_DEFAULT));
  return H5Iget_type(object) == H5I_DATASET ? H5Tget_class(Id(H5Dget_type(object))) : H5T_NO_CLASS;
}

bool Reader::is_group(const std::string& path) const {
  const auto lock = lock_library();
  return has(path) && H5Iget_type(Id(H5Oopen(id_, path.c_str(), H5P_DEFAULT))) == H5I_GROUP;
}

bool Reader::has_numbers(const std::string& path) const {
  const auto lock = lock_library();
  return std::ranges::contains(std::array{H5T_INTEGER, H5T_FLOAT, H5T_ENUM}, get_type_class(path));
}

bool Reader::has_integers(const std::string& path) const {
  const auto lock = lock_library();
  return get_type_class(path) == H5T_INTEGER;
}

std::vector<std::string> Reader::members(const std::string& group) const {
  const auto lock = lock_library();
  std::vector<std::string> names;
  if (has(group))
    checked(H5Literate_by_name(id_, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr, note_name,
                               &names, H5P_DEFAULT));
  return names;
}

std::vector<std::string> Reader::all_paths() const {
  const auto lock = lock_library();
  std::vector<std::string> paths;
  checked(H5Lvisit(id_, H5_INDEX_NAME, H5_ITER_INC, note_name, &paths));
  return paths;
}

Id Reader::dataset(const std::string& path, bool caches) const {
  const auto lock = lock_library();
  if (!has(path))
    SourceLocation{origin.file, path, ""}.fail("the dataset is missing", "Export the file again.");
  const Id access(H5Pcreate(H5P_DATASET_ACCESS));
  checked(H5Pset_chunk_cache(access, caches ? 10'007 : 1, caches ? kChunkCacheBytes : 0, 1));
  Id opened(H5Dopen2(id_, path.c_str(), access));
  require_filters(opened, {origin.file, path, ""});
  return opened;
}

std::vector<i64> Reader::shape(const std::string& path) const {
  const auto lock = lock_library();
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  // A shape can be read without the dataset's filters.
  const Id opened = has(path) ? Id(H5Dopen2(id_, path.c_str(), H5P_DEFAULT)) : dataset(path);
  const int rank =
      checked(H5Sget_simple_extent_dims(Id(H5Dget_space(opened)), sizes.data(), nullptr));
  return {sizes.begin(), sizes.begin() + rank};
}

template <class Value>
std::vector<Value> Reader::read_all(const std::string& path, hid_t type) const {
  const auto lock = lock_library();
  const Id opened = dataset(path);
  auto values = large_zeros<Value>(count_of(Id(H5Dget_space(opened)), sizeof(Value), origin));
  if (!values.empty()) checked(H5Dread(opened, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  return values;
}

std::vector<double> Reader::numbers(const std::string& path) const {
  const auto lock = lock_library();
  return read_all<double>(path, H5T_NATIVE_DOUBLE);
}

std::vector<i64> Reader::read_integers(const std::string& path) const {
  const auto lock = lock_library();
  return read_all<i64>(path, H5T_NATIVE_LLONG);
}

std::vector<std::string> Reader::read_referred_paths(const std::string& path) const {
  const auto lock = lock_library();
  std::vector<std::string> paths;
  if (get_type_class(path) != H5T_REFERENCE) return paths;
  for (const hobj_ref_t reference : read_all<hobj_ref_t>(path, H5T_STD_REF_OBJ))
    paths.push_back(get_referred_path(reference));
  return paths;
}

std::vector<std::string> Reader::texts(const std::string& path) const {
  const auto lock = lock_library();
  const Id opened = dataset(path);
  return read_texts(Id(H5Dget_type(opened)), Id(H5Dget_space(opened)), origin,
                    [&](hid_t type, void* into) {
                      return H5Dread(opened, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, into);
                    });
}

Id Reader::attribute(const std::string& path, const std::string& name) const {
  const auto lock = lock_library();
  return Id(H5Aopen_by_name(id_, path.c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
}

std::vector<std::string> Reader::texts(const std::string& path, const std::string& name) const {
  const auto lock = lock_library();
  if (!has_attribute(path, name)) return {};
  const Id opened = attribute(path, name);
  return read_texts(Id(H5Aget_type(opened)), Id(H5Aget_space(opened)), origin,
                    [&](hid_t type, void* into) { return H5Aread(opened, type, into); });
}

std::string Reader::text(const std::string& path, const std::string& name) const {
  const std::vector<std::string> all = texts(path, name);
  return all.empty() ? "" : all.front();
}

std::optional<double> Reader::number(const std::string& path, const std::string& name) const {
  const auto lock = lock_library();
  if (!has_attribute(path, name)) return std::nullopt;
  const Id opened = attribute(path, name);
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(opened))) != 1)
    SourceLocation{origin.file, path, name}.fail("the attribute " + name + " is not one number",
                                                 "Export the file again.");
  double value = 0;
  checked(H5Aread(opened, H5T_NATIVE_DOUBLE, &value));
  return value;
}

std::string Reader::referred_path(const std::string& path, const std::string& name) const {
  const auto lock = lock_library();
  if (!has_attribute(path, name)) return "";
  const Id opened = attribute(path, name);
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(opened))) != 1) return "";
  hobj_ref_t reference = 0;
  checked(H5Aread(opened, H5T_STD_REF_OBJ, &reference));
  return get_referred_path(reference);
}

std::string Reader::get_referred_path(hobj_ref_t reference) const {
  const auto lock = lock_library();
  std::array<char, 4096> path_buffer{};
  checked(H5Rget_name(id_, H5R_OBJECT, &reference, path_buffer.data(), path_buffer.size()));
  return path_buffer.data();
}

// HDF5's own conversion between the two floats is slow, and would keep other threads waiting.
template <class T>
void read_slab(hid_t dataset, const std::vector<i64>& start, const std::vector<i64>& count,
               T* values) {
  using Other = std::conditional_t<sizeof(T) == sizeof(float), double, float>;
  const auto type_of = [](auto value) {
    if constexpr (std::is_same_v<decltype(value), int>) return H5T_NATIVE_INT;
    return sizeof value == sizeof(float) ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  };
  const std::vector<hsize_t> offsets(start.begin(), start.end());
  const std::vector<hsize_t> lengths(count.begin(), count.end());
  Buffer<Other> stored;
  {
    const auto lock = lock_library();
    const Id selection(H5Dget_space(dataset));
    if (H5Sget_simple_extent_ndims(selection) != std::ssize(start))
      throw std::runtime_error("a dataset has the wrong number of axes");
    checked(H5Sselect_hyperslab(selection, H5S_SELECT_SET, offsets.data(), nullptr, lengths.data(),
                                nullptr));
    const Id requested(H5Screate_simple(int(lengths.size()), lengths.data(), nullptr));
    if (H5Tequal(Id(H5Dget_type(dataset)), type_of(Other{})) > 0)
      stored.resize(H5Sget_simple_extent_npoints(requested));
    checked(
        stored.empty()
            ? H5Dread(dataset, type_of(T{}), requested, selection, H5P_DEFAULT, values)
            : H5Dread(dataset, type_of(Other{}), requested, selection, H5P_DEFAULT, stored.data()));
  }
  std::ranges::copy(stored, values);
}

template void read_slab(hid_t, const std::vector<i64>&, const std::vector<i64>&, double*);
template void read_slab(hid_t, const std::vector<i64>&, const std::vector<i64>&, float*);
template void read_slab(hid_t, const std::vector<i64>&, const std::vector<i64>&, int*);

}  // namespace hebbly::h5
