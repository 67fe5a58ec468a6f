// The public handles to a model's document and to a checked model.
#include <algorithm>

#include "engine/model/read_model.hpp"
#include "engine/model/source.hpp"

namespace hebbly {

Source::Source(ModelDocument document)
    : document_(std::make_shared<const ModelDocument>(std::move(document))) {}

Source::Source(const std::string& text, const std::string& name, const std::filesystem::path& file)
    : Source(ModelDocument{Json::parse(text, name), name, file}) {}

std::string Source::get_text() const { return document_->root.dump(); }

std::filesystem::path Source::get_file() const { return document_->file; }

Source Source::with_array(const std::string& name, Array array) const {
  ModelDocument copy = *document_;
  copy.arrays[name] = std::make_shared<const Array>(std::move(array));
  return Source(std::move(copy));
}

Model::Model(CheckedModel checked)
    : checked_(std::make_shared<const CheckedModel>(std::move(checked))) {}

std::string Model::get_name() const { return checked_->file; }

std::string Model::get_unit(const std::string& variable) const {
  const auto match = std::ranges::find(checked_->variables, variable, &Variable::name);
  return match == checked_->variables.end() ? "1" : match->dimension.symbol();
}

std::vector<i64> Model::get_matrix_shape(const std::string& variable) const {
  const auto match = std::ranges::find(checked_->variables, variable, &Variable::name);
  if (match == checked_->variables.end() || !match->shape.is_synapses() || match->is_table())
    SourceLocation{checked_->file, variable, ""}.fail("the name is not a variable of a projection",
                                                      "Name a projection, such as W.");
  return {match->shape.rows, match->shape.columns};
}

Model Model::with_input_files(const std::vector<std::string>& paths) const {
  CheckedModel copy = *checked_;
  copy.inputs.append_range(paths);
  return Model(std::move(copy));
}

Source open_model(const std::string& path_or_name) { return Source(open_document(path_or_name)); }

Model load_model(const std::string& path_or_name, const std::vector<Setting>& settings,
                 const std::vector<Sweep>& sweeps, const std::string& preset) {
  return load_model(open_model(path_or_name), settings, sweeps, preset);
}

Model load_model(const Source& source, const std::vector<Setting>& settings,
                 const std::vector<Sweep>& sweeps, const std::string& preset) {
  // Checking writes the settings into the document, so it gets a copy.
  ModelDocument document = source.get_document();
  document.root = document.root.clone();
  return Model(read_model(document, with_preset(document, preset, settings, sweeps), sweeps));
}

}  // namespace hebbly
