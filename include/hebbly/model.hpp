// Opens, checks and generates models. docs/model-format.md describes the files.
#pragma once

#include <filesystem>

#include "base.hpp"

namespace hebbly {

struct CheckedModel;
struct ModelDocument;

// A parameter's value from outside the file, such as {"tau", "20 ms"}. The unit "SI", as in
// "0.02 SI", stands for the parameter's own SI unit.
struct Setting {
  std::string name;
  std::string value;
};

// The values of a parameter, each of which becomes a condition of the run.
struct Sweep {
  std::string name;
  std::vector<std::string> values;
  // Whether this is a column of the table of conditions. All columns have the same length, and each
  // row is one condition. Every other sweep is combined with each row.
  bool is_column = false;
};

// Reads a table of conditions from a CSV file whose heading names parameters of the model. A plain
// number is in SI units, unless the heading has a unit, as in "tau (ms)".
class Source;
HEBBLY_API std::vector<Sweep> read_conditions(const std::filesystem::path& path,
                                              const Source& model);

// A parameter that varies, and its bounds.
struct FreeParameter {
  std::string name;
  std::string low, high;  // each a number with its unit
};

// How a gradient is computed. docs/gradients.md compares the modes.
enum class GradientMode { forward, reverse, snapshots };
HEBBLY_API const char* name_of(GradientMode mode);

// A model's JSON document, parsed but not checked. Copies share one document.
class Source {
 public:
  // Error messages show `name`. Relative paths in `text` start from the directory of `file`.
  HEBBLY_API Source(const std::string& text, const std::string& name,
                    const std::filesystem::path& file = {});

  [[nodiscard]] HEBBLY_API std::string get_text() const;
  [[nodiscard]] HEBBLY_API std::filesystem::path get_file() const;  // empty for a built-in model
  // Returns a copy in which the table `name` has the values of `array`, in the table's "unit".
  [[nodiscard]] HEBBLY_API Source with_array(const std::string& name, Array array) const;

  // For the library's own use.
  explicit Source(ModelDocument document);
  [[nodiscard]] const ModelDocument& get_document() const { return *document_; }

 private:
  std::shared_ptr<const ModelDocument> document_;
};

// An immutable handle to a checked model, with its data loaded. Copies share one model.
class Model {
 public:
  // The path or the built-in name that error messages show.
  [[nodiscard]] HEBBLY_API std::string get_name() const;
  // The SI unit of a variable or parameter, such as "V", or "1" if it has none.
  [[nodiscard]] HEBBLY_API std::string get_unit(const std::string& variable) const;
  // The numbers of targets and of sources of a projection's variable. Throws a UserError if
  // `variable` is none.
  [[nodiscard]] HEBBLY_API std::vector<i64> get_matrix_shape(const std::string& variable) const;
  // Returns a copy that also treats `paths` as inputs, which a run must not overwrite.
  [[nodiscard]] HEBBLY_API Model with_input_files(const std::vector<std::string>& paths) const;

  // For the library's own use.
  explicit Model(CheckedModel checked);
  [[nodiscard]] const CheckedModel& get_checked() const { return *checked_; }

 private:
  std::shared_ptr<const CheckedModel> checked_;
};

// Parses a file, or a built-in model that `hebbly list` names.
HEBBLY_API Source open_model(const std::string& path_or_name);

// Checks a model. `preset` names one of its presets, whose values `settings` and `sweeps` override.
HEBBLY_API Model load_model(const std::string& path_or_name,
                            const std::vector<Setting>& settings = {},
                            const std::vector<Sweep>& sweeps = {}, const std::string& preset = "");
HEBBLY_API Model load_model(const Source& source, const std::vector<Setting>& settings = {},
                            const std::vector<Sweep>& sweeps = {}, const std::string& preset = "");

// The names that `hebbly list` prints.
HEBBLY_API std::vector<std::string> built_in_models();
// `directory` is "neurons", "rules", "sensors" or "synapses".
HEBBLY_API std::vector<std::string> built_in_parts(const std::string& directory);
// The text of a built-in model or part. Throws a UserError located at `user` if `name` is unknown.
HEBBLY_API std::string built_in_text(const std::string& name, const SourceLocation& user = {});

// A layered classifier. A field that is left empty keeps the value of the algorithm's template,
// which learns Fashion-MNIST.
struct LayeredNetwork {
  std::string algorithm;
  std::vector<i64> layers{};  // sizes, from the inputs to the classes
  std::string activation{};
  std::string optimiser{};
  // Data files. Without test files, a random sixth of the rows is held out.
  std::string inputs{}, labels{}, test_inputs{}, test_labels{};
  bool draws_its_data = false;        // use noise with random labels as data, for timing
  std::filesystem::path directory{};  // the base of the model file's relative paths
};

// The algorithms that learn from labels, in the order of Beumer's thesis.
HEBBLY_API const std::vector<std::string>& credit_assignment_algorithms();
// Generates the JSON text of a model file for `network`, as `hebbly new` does.
HEBBLY_API std::string write_layered_model(const LayeredNetwork& network);

}  // namespace hebbly
