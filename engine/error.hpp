// Helpers that compose the messages of UserErrors.
#pragma once

#include "hebbly/base.hpp"

namespace hebbly {

// Returns read(). Prefixes a UserError from it with `user`, the location that refers to the file.
template <class Read>
auto add_origin_to_errors(const SourceLocation& user, const Read& read) {
  try {
    return read();
  } catch (const UserError& inner) {
    throw UserError(user.file + ": " + user.path + ": " + inner.what());
  }
}

// 'Did you mean "x"?' if a known name is close, else the list of names, else `otherwise`.
std::string suggest(std::string_view name, const std::vector<std::string>& known,
                    std::string_view otherwise);

// Whether `selection` is empty, or is one or more components of `path` in any letter case.
bool is_path_selected(const std::string& path, const std::string& selection);
// Returns the candidate that equals `selection`, or else the only one that it selects. Otherwise
// fails at `option`, with `noun` as the word for a candidate.
std::string choose(const std::vector<std::string>& candidates, const std::string& selection,
                   const SourceLocation& option, const std::string& noun);

// Such as "1.5 GiB".
HEBBLY_API std::string format_bytes(double bytes);

}  // namespace hebbly
