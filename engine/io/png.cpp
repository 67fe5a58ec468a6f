#include <fmt/format.h>
#include <png.h>

#include <memory>

#include "engine/io/table.hpp"
#include "engine/machine.hpp"

namespace hebbly {

Table read_png(const std::filesystem::path& path) {
  const SourceLocation origin{path, "", ""};
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> owner(&image, png_image_free);
  const auto require = [&](int succeeded) {
    if (succeeded == 0)
      origin.fail(fmt::format("the image cannot be read: {}", image.message), "Save it as PNG.");
  };
  require(png_image_begin_read_from_file(&image, path.c_str()));
  require_memory(9.0 * image.width * image.height, origin);
  image.format = PNG_FORMAT_GRAY;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  std::vector<png_byte> levels(size_t{image.width} * image.height);
  require(png_image_finish_read(&image, nullptr, levels.data(), 0, nullptr));
  return {image.height, image.width, {levels.begin(), levels.end()}};
}

}  // namespace hebbly
