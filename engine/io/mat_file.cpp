#include "engine/io/mat_file.hpp"

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>
#include <matio.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <numeric>

#include "engine/io/hdf5_reader.hpp"
#include "engine/machine.hpp"

namespace hebbly {
namespace {

constexpr int kMaxStructDepth = 8;
constexpr double kMaxCells =
    1000;  // more are a list, such as Suite2p's "stat", and are passed over

// matio goes on after a bad read, and tells only its log.
thread_local std::string mat_complaint;

using MatVariable = std::shared_ptr<matvar_t>;

double count_in(const matvar_t& variable) {
  double count = 1;
  for (int axis = 0; axis < variable.rank; ++axis) count *= double(variable.dims[axis]);
  return variable.dims == nullptr ? 0 : count;
}

template <class T>
void convert_stored(const void* data, i64 first, MatFile::Values values) {
  std::visit(
      [&](auto destination) {
        std::copy_n(static_cast<const T*>(data) + first, destination.size(), destination.begin());
      },
      values);
}

const std::map<matio_classes, decltype(&convert_stored<float>)> kConverters{
    {MAT_C_DOUBLE, convert_stored<double>}, {MAT_C_SINGLE, convert_stored<float>},
    {MAT_C_INT8, convert_stored<int8_t>},   {MAT_C_UINT8, convert_stored<uint8_t>},
    {MAT_C_INT16, convert_stored<int16_t>}, {MAT_C_UINT16, convert_stored<uint16_t>},
    {MAT_C_INT32, convert_stored<int32_t>}, {MAT_C_UINT32, convert_stored<uint32_t>},
    {MAT_C_INT64, convert_stored<int64_t>}, {MAT_C_UINT64, convert_stored<uint64_t>}};

void for_each_array(matvar_t* variable, const std::string& name, int depth,
                    const std::function<void(const std::string&, const matvar_t&)>& visit) {
  if (variable == nullptr || depth > kMaxStructDepth) return;
  const double count = count_in(*variable);
  if ((kConverters.contains(variable->class_type) || variable->class_type == MAT_C_SPARSE) &&
      variable->isComplex == 0 && count > 0 && count < 0x1p50)
    return visit(name, *variable);
  for (int k = 0; k < count && count <= kMaxCells && variable->data != nullptr; ++k) {
    const std::string element_name = count == 1 ? name : fmt::format("{}{{{}}}", name, k + 1);
    if (variable->class_type == MAT_C_CELL)
      for_each_array(Mat_VarGetCell(variable, k), element_name, depth + 1, visit);
    if (variable->class_type != MAT_C_STRUCT) continue;
    char* const* fields = Mat_VarGetStructFieldnames(variable);
    for (unsigned field = 0; fields != nullptr && field < Mat_VarGetNumberOfFields(variable);
         ++field) {
      if (fields[field] == nullptr) continue;
      for_each_array(Mat_VarGetStructFieldByIndex(variable, field, k),
                     element_name + "." + fields[field], depth + 1, visit);
    }
  }
}

void require_sound(bool is_read, const SourceLocation& origin) {
  if (is_read && mat_complaint.empty()) return;
  origin.fail("the file is cut short or damaged",
              "Save it again. From Suite2p, give the directory of .npy files.");
}

// matio does not notice that a file is cut short. Each variable begins with its type and length.
bool is_whole(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  const bool is_little = stream.seekg(126).get() == 'I';
  const auto size = i64(std::filesystem::file_size(path));
  i64 end = 128;
  for (std::array<unsigned char, 4> length{}; end + 8 <= size;) {
    stream.seekg(end + 4).read(reinterpret_cast<char*>(length.data()), length.size());
    end += 8 + i64{(is_little ? boost::endian::load_little_u32
                              : boost::endian::load_big_u32)(length.data())};
  }
  return end <= size;
}

i64 product_of(const std::vector<i64>& shape) {
  return i64(
      std::min(std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>{}), 0x1p60));
}

// Compressed sparse columns, as MATLAB stores them.
struct SparseMatrix {
  i64 row_count;
  std::vector<i64> column_starts, rows;
  std::vector<double> values;
};

MatFile::Variable open_sparse(SparseMatrix sparse, const SourceLocation& origin) {
  const std::vector<i64>& starts = sparse.column_starts;
  require_sound(
      starts.size() > 1 && starts.front() == 0 && std::ranges::is_sorted(starts) &&
          starts.back() <= std::min(std::ssize(sparse.rows), std::ssize(sparse.values)) &&
          std::ranges::all_of(std::span(sparse.rows).first(starts.back()),
                              [&](i64 row) { return row >= 0 && row < sparse.row_count; }),
      origin);
  const std::vector<i64> shape{std::ssize(starts) - 1, sparse.row_count};
  return {shape, [matrix = std::make_shared<SparseMatrix>(std::move(sparse))](
                     i64 first, MatFile::Values values) {
            const auto& [row_count, column_starts, rows, stored] = *matrix;
            std::visit(
                [&]<class Value>(std::span<Value> dense) {
                  std::ranges::fill(dense, 0);
                  for (i64 offset = 0; offset < std::ssize(dense); offset += row_count) {
                    const i64 column = (first + offset) / row_count;
                    for (i64 k = column_starts[column]; k < column_starts[column + 1]; ++k)
                      dense[offset + rows[k]] = Value(stored[k]);
                  }
                },
                values);
          }};
}

SparseMatrix copy_sparse(const matvar_t& array, const SourceLocation& origin) {
  const auto& stored = *static_cast<const mat_sparse_t*>(array.data);
  static const std::map<matio_types, matio_classes> classes{
      {MAT_T_DOUBLE, MAT_C_DOUBLE}, {MAT_T_SINGLE, MAT_C_SINGLE}, {MAT_T_INT8, MAT_C_INT8},
      {MAT_T_UINT8, MAT_C_UINT8},   {MAT_T_INT16, MAT_C_INT16},   {MAT_T_UINT16, MAT_C_UINT16},
      {MAT_T_INT32, MAT_C_INT32},   {MAT_T_UINT32, MAT_C_UINT32}, {MAT_T_INT64, MAT_C_INT64},
      {MAT_T_UINT64, MAT_C_UINT64}};
  require_sound(classes.contains(array.data_type) && (stored.ndata == 0 || stored.data != nullptr),
                origin);
  SparseMatrix sparse{i64(array.dims[0]),
                      {stored.jc, stored.jc + stored.njc},
                      {stored.ir, stored.ir + stored.nir},
                      std::vector<double>(stored.ndata)};
  kConverters.at(classes.at(array.data_type))(stored.data, 0, std::span(sparse.values));
  return sparse;
}

MatFile::Variable open_dataset(const h5::Reader& file, const std::string& path,
                               const SourceLocation& origin) {
  if (const auto row_count = file.number(path, "MATLAB_sparse")) {
    SparseMatrix sparse{i64(*row_count), file.read_integers(path + "/jc"), {}, {}};
    if (file.has(path + "/data")) {  // it is absent if all values are 0
      sparse.rows = file.read_integers(path + "/ir");
      sparse.values = file.numbers(path + "/data");
    }
    return open_sparse(std::move(sparse), origin);
  }
  const std::vector<i64> shape = file.shape(path);
  return {shape, [shape, dataset = std::make_shared<h5::Id>(file.dataset(path))](
                     i64 first, MatFile::Values values) {
            const i64 row = product_of(shape) / shape.at(0);
            std::visit(
                [&](auto destination) {
                  h5::read_rows(*dataset, shape, first / row, std::ssize(destination) / row,
                                destination.data());
                },
                values);
          }};
}

}  // namespace

MatFile::MatFile(const std::filesystem::path& path) : origin_{path, "", ""} {
  if (auto opened = h5::Reader::open(path)) {
    hdf5_ = std::make_shared<const h5::Reader>(std::move(*opened));
    for (const std::string& name : hdf5_->members("/")) {
      if (!name.starts_with('#')) add_hdf5_entries(name, name, 0);
    }
    return;
  }
  // Versions of matio differ in whether the message is const.
  Mat_LogInitFunc("hebbly", [](int level, auto* message) {
    if (level <= MATIO_LOG_LEVEL_WARNING) mat_complaint = message;
  });
  mat_t* file = Mat_Open(path.c_str(), MAT_ACC_RDONLY);
  if (file == nullptr)
    origin_.fail("the file is not a MATLAB file", "Save it with save, or scipy.io.savemat.");
  file_ = std::shared_ptr<mat_t>(file, Mat_Close);
  if (Mat_GetVersion(file) != MAT_FT_MAT5)
    origin_.fail("the file is not a whole MATLAB file of version 5 or later", "Save it again.");
  while (matvar_t* next = Mat_VarReadNextInfo(file)) {
    const MatVariable owner(next, Mat_VarFree);
    if (next->name == nullptr) continue;
    for_each_array(next, next->name, 0, [&](const std::string& name, const matvar_t& array) {
      entries_.push_back({name, i64(count_in(array))});
    });
  }
  mat_complaint.clear();
  require_sound(is_whole(path),
                {path, entries_.empty() ? "" : "in or after " + entries_.back().name, ""});
}

void MatFile::add_hdf5_entries(const std::string& path, const std::string& name, int depth) {
  if (depth > kMaxStructDepth || hdf5_->has_attribute(path, "MATLAB_empty") ||
      hdf5_->text(path, "MATLAB_class") == "char")
    return;
  if (const auto row_count = hdf5_->number(path, "MATLAB_sparse")) {
    entries_.push_back(
        {name, product_of({i64(*row_count), product_of(hdf5_->shape(path + "/jc")) - 1}), path});
  } else if (hdf5_->is_group(path)) {
    for (const std::string& field : hdf5_->members(path))
      add_hdf5_entries(fmt::format("{}/{}", path, field), fmt::format("{}.{}", name, field),
                       depth + 1);
  } else if (const i64 count = product_of(hdf5_->shape(path)); hdf5_->has_numbers(path)) {
    if (count > 0) entries_.push_back({name, count, path});
  } else if (double(count) <= kMaxCells && hdf5_->text(path, "MATLAB_class") == "cell") {
    for (int cell_index = 1; const std::string& cell : hdf5_->read_referred_paths(path))
      add_hdf5_entries(cell, count == 1 ? name : fmt::format("{}{{{}}}", name, cell_index++),
                       depth + 1);
  }
}

bool MatFile::has(const std::string& name) const {
  return std::ranges::contains(entries_, name, &Entry::name);
}

MatFile::Variable MatFile::open(const std::string& name) const {
  const SourceLocation origin{origin_.file, name, ""};
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    names.push_back(entry.name);
    if (entry.name == name && !hdf5_) require_memory(double(entry.count) * sizeof(double), origin);
  }
  if (!has(name))
    origin.fail("the file has no variable \"" + name + "\"",
                suggest(name, names, "Save the file again."));
  if (hdf5_)
    return open_dataset(*hdf5_, std::ranges::find(entries_, name, &Entry::name)->hdf5_path, origin);
  mat_complaint.clear();
  const std::string outermost = name.substr(0, name.find_first_of(".{"));
  const MatVariable owner(Mat_VarRead(static_cast<mat_t*>(file_.get()), outermost.c_str()),
                          Mat_VarFree);
  Variable variable;
  for_each_array(
      owner.get(), outermost, 0, [&](const std::string& array_name, const matvar_t& array) {
        if (array_name != name || array.data == nullptr) return;
        if (array.class_type == MAT_C_SPARSE) {
          variable = open_sparse(copy_sparse(array, origin), origin);
          return;
        }
        if (double(array.nbytes) < count_in(array) * double(Mat_SizeOfClass(array.class_type)))
          return;
        variable.shape.assign(std::reverse_iterator(array.dims + array.rank),
                              std::reverse_iterator(array.dims));
        variable.read = [owner, &array](i64 first, Values values) {
          kConverters.at(array.class_type)(array.data, first, values);
        };
      });
  require_sound(bool(variable.read), origin);
  return variable;
}

Array MatFile::read(const std::string& name) const {
  const Variable variable = open(name);
  Array array{std::vector<std::string>(variable.shape.size()), variable.shape, {}};
  require_memory(double(product_of(variable.shape)) * sizeof(double), {origin_.file, name, ""});
  array.values.resize(product_of(variable.shape));
  variable.read(0, std::span(array.values));
  return array;
}

}  // namespace hebbly
