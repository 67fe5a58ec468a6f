// The built-in models, library parts and device headers, which are embedded in the library.
#pragma once

#include <map>
#include <string_view>

namespace hebbly {

// Maps a path in the source tree to the file's text. Both are null-terminated.
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace hebbly
