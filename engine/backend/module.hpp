// Code that only some machines can run lies in libraries of its own, beside this one.
#pragma once

#include <string>

#include "hebbly/base.hpp"

namespace hebbly {

// The function `symbol` of libhebbly_NAME.so, which stays loaded. Throws the loader's reason.
HEBBLY_API void* load_from_module(const std::string& name, const char* symbol);

}  // namespace hebbly
