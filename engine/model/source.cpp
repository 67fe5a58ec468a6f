#include "engine/model/source.hpp"

#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <functional>
#include <map>
#include <set>

#include "engine/embedded.hpp"
#include "engine/model/layered_templates.hpp"
#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

namespace fs = std::filesystem;
using Library = std::map<std::string, std::function<std::string()>>;

// A file in a directory of models/ is a part or a model, by that directory. NAME/model.json is
// NAME.
Library library(bool models, std::string_view within = "models/") {
  static const std::set<fs::path> of_parts{"neurons", "rules", "sensors", "synapses"};
  Library entries;
  for (const auto& [path, text] : embedded_files()) {
    const fs::path file(path);
    const fs::path directory = file.parent_path().filename();
    if (!path.starts_with(within) || path.starts_with(kTemplateDirectory) ||
        models == of_parts.contains(directory)) {
      continue;
    }
    entries[file.stem() == "model" ? directory : file.stem()] = [file_text = text] {
      return std::string(file_text);
    };
  }
  for (const std::string& name : models ? layered_models() : std::vector<std::string>{})
    entries[name] = [name] { return write_layered_model({name}); };
  return entries;
}

std::vector<std::string> names_in(const Library& library) {
  std::vector<std::string> names;
  for (const auto& [name, text] : library) names.push_back(name);
  return names;
}

ModelDocument open(const std::string& name, const fs::path& file, const std::string& shown,
                   bool is_model, const SourceLocation& origin) {
  std::error_code ignored;
  if (!fs::exists(file, ignored) || fs::is_directory(file, ignored)) {
    const Library built_in = library(is_model);
    const auto entry = built_in.find(name);
    if (entry == built_in.end()) {
      origin.fail(fmt::format("there is no such file, and no built-in {} of that name",
                              is_model ? "model" : "part"),
                  suggest(name, names_in(built_in), "Give a file's path or a built-in name."));
    }
    return parse_document(entry->second(), shown);
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) origin.fail("the file cannot be read", "Check its permissions.");
  std::string text;
  for (std::array<char, 1 << 14> piece; stream && text.size() <= limits::kFileBytes;)
    text.append(piece.data(), stream.read(piece.data(), piece.size()).gcount());
  if (text.size() > limits::kFileBytes) {
    origin.fail(fmt::format("the file is over the limit of {}", format_bytes(limits::kFileBytes)),
                "Keep large arrays in data files.");
  }
  return {Json::parse(text, shown), shown, file};
}

}  // namespace

fs::path ModelDocument::resolve(const std::string& path) const { return file.parent_path() / path; }

fs::path ModelDocument::find_data(const std::string& path, const SourceLocation& user) const {
  if (!path.starts_with(kDatasetMark)) return resolve(path);
  const char* search_path = std::getenv("HEBBLY_DATA");
  std::vector<std::string> directories;
  boost::split(directories, search_path != nullptr ? search_path : "",
               [](char c) { return c == ':'; });
  // Where Debian's dataset-* and python3-* packages put their files.
  directories.insert(directories.end(), {"/usr/share/datasets", "/usr/lib/python3/dist-packages"});
  for (const fs::path directory : directories) {
    fs::path candidate = directory / path.substr(kDatasetMark.size());
    if (std::error_code ignored; !directory.empty() && fs::exists(candidate, ignored))
      return candidate;
  }
  user.fail(fmt::format("the dataset {} is not installed", path.substr(kDatasetMark.size())),
            "Run make, which installs Debian's dataset-fashion-mnist and python3-skimage, or list "
            "the directories that hold yours in HEBBLY_DATA.");
}

ModelDocument parse_document(const std::string& text, const std::string& name) {
  return {Json::parse(text, name), name, {}};
}

ModelDocument open_document(const std::string& path_or_name) {
  return open(path_or_name, path_or_name, path_or_name, true, {path_or_name, "", ""});
}

ModelDocument open_built_in_model(const std::string& name) {
  return open(name, {}, name, true, {name, "", ""});
}

std::string built_in_text(const std::string& name, const SourceLocation& user) {
  Library all = library(true);
  all.merge(library(false));
  if (!all.contains(name))
    user.fail(fmt::format("there is no built-in model or part named \"{}\"", name),
              suggest(name, names_in(all), ""));
  return all.at(name)();
}

ModelDocument open_part(const Json& path_or_name, const ModelDocument& model) {
  const SourceLocation origin = path_or_name.origin();
  const std::string name = path_or_name.string();
  // A bare name is always the library's, whatever files lie beside the model.
  const bool is_path = name.find_first_of("./") != std::string::npos;
  return with_base(open(name, is_path ? model.resolve(name) : fs::path(),
                        fmt::format("{}: {}: {}", origin.file, origin.path, name), false, origin));
}

ModelDocument with_base(const ModelDocument& part) {
  const auto base = part.root.find("extends");
  if (!base) return part;
  nlohmann::json merged = nlohmann::json::parse(
      with_base(open(base->string(), {}, base->string(), false, base->origin())).root.dump());
  merged.update(nlohmann::json::parse(part.root.dump()), true);
  merged.erase("extends");
  return {Json::parse(merged.dump(), part.root.origin().file), part.name, part.file};
}

std::vector<std::string> built_in_models() { return names_in(library(true)); }

std::vector<std::string> built_in_parts(const std::string& directory) {
  return names_in(library(false, "models/" + directory + "/"));
}

}  // namespace hebbly
