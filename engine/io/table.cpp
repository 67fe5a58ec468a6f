#include "engine/io/table.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <regex>

namespace hebbly {

std::string get_lower_case_extension(const std::filesystem::path& path) {
  return boost::to_lower_copy(path.extension().string());
}

void check_format_is_supported(const std::filesystem::path& path, const SourceLocation& user) {
  static const std::array<std::array<std::string, 3>, 7> unsupported_formats{{
      {".xlsx .xls .ods", "a spreadsheet", "Save the sheet as CSV."},
      {".zarr", "a Zarr store",
       "Convert it with xarray.open_zarr(path).to_netcdf(...), or export NWB as HDF5."},
      {".yaml .yml", "YAML", "Save its numbers as CSV or .npy."},
      {".parquet .feather", "an Arrow table", "Convert it with pandas: to_csv(path, index=False)."},
      {".pkl .pickle", "a Python pickle, which is never run", "Save its array with numpy.save."},
      {".tif .tiff", "a TIFF movie or image", "Extract traces first, or save the array as .npy."},
      {".isxd", "an Inscopix container", "Export its traces as CSV."},
  }};
  const std::string extension =
      get_lower_case_extension(path.has_filename() ? path : path.parent_path());
  for (const auto& [extensions, name, remedy] : unsupported_formats) {
    if (std::ranges::contains(text::split(extensions, ' '), extension))
      user.fail(fmt::format("the file's format cannot be read: it is {}", name), remedy);
  }
}

void check_input_file(const std::filesystem::path& path, const SourceLocation& user) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::exists(path, error)) check_format_is_supported(path, user);
  if (!fs::is_regular_file(path, error)) {
    std::vector<std::string> neighbours;
    for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path(), error)) {
      neighbours.push_back(entry.path().filename());
    }
    user.fail(fmt::format("there is no file {}", path.string()),
              suggest(path.filename().string(), neighbours,
                      "Check the path. In a model, it starts at the model's directory."));
  }
  if (!std::ifstream(path)) user.fail("the file cannot be read", "Check its permissions.");
}

Table read_table(const std::filesystem::path& path, std::optional<bool> header,
                 const SourceLocation& user, i64 max_rows) {
  check_input_file(path, user);
  const std::string extension = get_lower_case_extension(path);
  const bool is_text = extension == ".csv" || extension == ".tsv" || extension == ".txt";
  static const std::regex idx(R"([-._]idx\d?([-.]ubyte)?(\.gz)?$)", std::regex::icase);
  const bool is_idx = std::regex_search(path.filename().string(), idx);
  if (!is_text && !is_idx && extension != ".npy" && extension != ".png") {
    user.fail(fmt::format("the format of {} cannot be read", path.filename().string()),
              "Save the table as .npy, .csv, .tsv, .txt, .png or .idx.");
  }
  Table table = add_origin_to_errors(user, [&] {
    return is_text               ? read_csv(path, header)
           : is_idx              ? read_idx(path, max_rows)
           : extension == ".png" ? read_png(path)
                                 : read_npy(path);
  });
  table.rows = std::min(table.rows, max_rows);
  table.values.resize(table.rows * table.columns);
  return table;
}

}  // namespace hebbly
