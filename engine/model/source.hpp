// Finds model files and library parts, on disk or built in.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "engine/model/document.hpp"
#include "hebbly/model.hpp"

namespace hebbly {

constexpr std::string_view kDatasetMark = "dataset:";

struct ModelDocument {
  Json root;
  std::string name;                                              // as errors show it
  std::filesystem::path file;                                    // empty if built in
  std::map<std::string, std::shared_ptr<const Array>> arrays{};  // replace the named tables

  // Resolves `path` relative to the directory of this document.
  [[nodiscard]] std::filesystem::path resolve(const std::string& path) const;
  // As `resolve`, but "dataset:NAME" resolves to an installed dataset.
  [[nodiscard]] std::filesystem::path find_data(const std::string& path,
                                                const SourceLocation& user) const;
};

ModelDocument parse_document(const std::string& text, const std::string& name);
ModelDocument open_document(const std::string& path_or_name);
// Ignores any file of the same name in the working directory.
ModelDocument open_built_in_model(const std::string& name);

ModelDocument open_part(const Json& path_or_name, const ModelDocument& model);
// If `part` "extends" a built-in part, adds the base's keys that `part` does not define.
ModelDocument with_base(const ModelDocument& part);

}  // namespace hebbly
