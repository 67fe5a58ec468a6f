# Writes OUTPUT, a source file that defines embedded_files() from the FILES under ROOT.
set(source "#include \"engine/embedded.hpp\"\n\n")
string(APPEND source "const std::map<std::string_view, std::string_view>& hebbly::embedded_files() {\n")
string(APPEND source "  static const std::map<std::string_view, std::string_view> files{\n")
foreach(path IN LISTS FILES)
  file(READ "${ROOT}/${path}" text)
  string(APPEND source "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${source}  };\n  return files;\n}\n")
