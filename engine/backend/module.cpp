#include "engine/backend/module.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

namespace hebbly {
namespace {

// The directory lib/ beside the one that holds this library, or the test program that contains it.
// It is found at load, because the path may be relative to a directory that the program then
// leaves.
const std::filesystem::path kDirectory = [] {
  static const int inside = 0;
  Dl_info library{};
  dladdr(&inside, &library);
  return std::filesystem::canonical(library.dli_fname).parent_path().parent_path() / "lib";
}();

}  // namespace

void* load_from_module(const std::string& name, const char* symbol) {
  void* module =
      dlopen((kDirectory / ("libhebbly_" + name + ".so")).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = module == nullptr ? nullptr : dlsym(module, symbol);
  if (function == nullptr) throw std::runtime_error(dlerror());
  return function;
}

}  // namespace hebbly
