#include <boost/endian/conversion.hpp>
#include <fmt/format.h>
#include <zlib.h>

#include <cmath>
#include <future>
#include <map>
#include <memory>
#include <span>

#include "engine/io/table.hpp"
#include "engine/machine.hpp"

namespace hebbly {
namespace {

// Takes a file that is not compressed too.
class Inflated {
 public:
  explicit Inflated(const std::filesystem::path& path)
      : origin_{path, "", ""}, file_(gzopen(path.c_str(), "rb"), gzclose) {}

  // One block is widened while the next is inflated.
  template <class Stored>
  void append(i64 count, std::vector<double>& values) {
    constexpr i64 kAtOnce = 1 << 17;
    std::future<void> widening;
    for (; count > 0; count -= kAtOnce) {
      Buffer<unsigned char> block(std::min(count, kAtOnce) * sizeof(Stored));
      if (gzfread(block.data(), block.size(), 1, file_.get()) != 1) fail_damaged();
      if (widening.valid()) widening.get();
      widening =
          std::async(count > kAtOnce ? std::launch::async : std::launch::deferred,
                     [&, moved_block = std::move(block)] { widen<Stored>(moved_block, values); });
    }
    widening.get();
  }

  // This is where gzip's checksum is tested.
  void expect_end() {
    int error = Z_OK;
    const bool has_more = gzgetc(file_.get()) != -1;
    gzerror(file_.get(), &error);
    if (has_more || error != Z_OK) fail_damaged();
  }

 private:
  template <class Stored>
  void widen(std::span<const unsigned char> block, std::vector<double>& values) const {
    const size_t count = block.size() / sizeof(Stored);
    values.resize(values.size() + count);
    double* const fresh = &values[values.size() - count];
#pragma omp simd
    for (size_t k = 0; k < count; ++k) {
      fresh[k] = boost::endian::endian_load<Stored, sizeof(Stored), boost::endian::order::big>(
          &block[k * sizeof(Stored)]);
    }
    if (std::is_floating_point_v<Stored> &&
        !std::all_of(fresh, fresh + count, [](double value) { return std::isfinite(value); }))
      origin_.fail("a value is not finite", "Replace it.");
  }

  [[noreturn]] void fail_damaged() const {
    origin_.fail("the file is cut short or damaged", "Save or copy it again.");
  }

  SourceLocation origin_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

}  // namespace

Table read_idx(const std::filesystem::path& path, i64 max_rows) {
  static const std::map<double, decltype(&Inflated::append<float>)> readers{
      {0x08, &Inflated::append<uint8_t>}, {0x09, &Inflated::append<int8_t>},
      {0x0B, &Inflated::append<int16_t>}, {0x0C, &Inflated::append<int32_t>},
      {0x0D, &Inflated::append<float>},   {0x0E, &Inflated::append<double>}};
  const SourceLocation origin{path, "", ""};
  Inflated file(path);
  std::vector<double> magic;
  file.append<uint8_t>(4, magic);
  if (magic[0] != 0 || magic[1] != 0 || !readers.contains(magic[2]) || magic[3] == 0)
    origin.fail("the file is not an IDX file", "Give one such as train-images-idx3-ubyte.gz.");
  std::vector<double> axes;
  file.append<uint32_t>(i64(magic[3]), axes);
  const bool is_whole = axes[0] <= double(max_rows);
  axes[0] = std::min(axes[0], double(max_rows));
  double count = 1;
  for (const double axis : axes) count *= axis;
  if (!(count > 0)) origin.fail("the array is empty", "Save at least one number.");
  require_memory(count * sizeof(double), origin);

  Table table{i64(axes[0]), i64(count / axes[0])};
  if (axes.size() > 2) table.axes.assign(axes.begin(), axes.end());
  table.values.reserve(size_t(count));
  prefer_huge_pages(table.values.data(), table.values.capacity() * sizeof(double));
  (file.*readers.at(magic[2]))(i64(count), table.values);
  if (is_whole) file.expect_end();
  return table;
}

}  // namespace hebbly
