#include "engine/io/hdf5_filters.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

extern "C" {
#include <lzf.h>
}

namespace hebbly::h5 {
namespace {

constexpr H5Z_filter_t kLzfFilter = 32000;

// h5py's third parameter is the size of a chunk in bytes. HDF5 takes 0 for a failure.
size_t decompress_lzf(unsigned flags, size_t parameter_count, const unsigned* parameters,
                      size_t byte_count, size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || parameter_count < 3 ||
      byte_count > std::numeric_limits<unsigned>::max())
    return 0;
  void* output = H5allocate_memory(parameters[2], false);
  const size_t size =
      output != nullptr ? lzf_decompress(*buffer, unsigned(byte_count), output, parameters[2]) : 0;
  if (size > 0) {
    std::swap(output, *buffer);
    *capacity = parameters[2];
  }
  H5free_memory(output);
  return size;
}

}  // namespace

void require_filters(hid_t dataset, const SourceLocation& origin) {
  static const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, kLzfFilter,    0, 1, "lzf", nullptr,
                                nullptr,          decompress_lzf};
  const Id properties(H5Dget_create_plist(dataset));
  for (int index = 0; index < checked(H5Pget_nfilters(properties)); ++index) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter = checked(H5Pget_filter2(properties, index, nullptr, nullptr, nullptr,
                                                       name.size() - 1, name.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    if (filter != kLzfFilter) {
      origin.fail(fmt::format("the dataset needs the HDF5 filter {} \"{}\", which is not installed",
                              filter, name.data()),
                  "Point HDF5_PLUGIN_PATH at its plugin, or save the file again with gzip.");
    }
    checked(H5Zregister(&lzf));
  }
}

}  // namespace hebbly::h5
