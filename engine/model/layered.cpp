// A template is a model file with two additions. An object or list may hold {"@RANGE": ...}, which
// is written out for each layer of that range, and any text may hold {placeholders}.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <numeric>

#include "engine/embedded.hpp"
#include "engine/model/declarations.hpp"
#include "engine/model/layered_templates.hpp"
#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

using Tree = nlohmann::ordered_json;

// The slope of each, as a function of the rate.
const std::map<std::string, std::string> kSlopes{{"tanh", "(1 - {0}.y^2)"},
                                                 {"sigmoid", "{0}.y * (1 - {0}.y)"},
                                                 {"relu", "({0}.y > 0)"},
                                                 {"linear", "1"}};

Tree template_of(const std::string& name) {
  return Tree::parse(embedded_files().at(fmt::format("{}{}.json", kTemplateDirectory, name)));
}

// From the most general template to the algorithm's own.
std::vector<Tree> lineage_of(const std::string& name) {
  Tree tree = template_of(name);
  std::vector<Tree> lineage;
  if (tree.contains("extends")) lineage = lineage_of(tree["extends"]);
  tree.erase("extends");
  lineage.push_back(tree);
  return lineage;
}

class Expander {
 public:
  explicit Expander(const LayeredNetwork& network)
      : network_(network), last_(std::ssize(network.layers) - 1) {}

  [[nodiscard]] Tree expand(const Tree& tree, i64 layer) const {
    if (tree.is_string()) return fill(tree, layer);
    if (!tree.is_structured()) return tree;
    Tree result = tree.is_array() ? Tree::array() : Tree::object();
    for (const auto& [key, value] : tree.items()) {
      if (tree.is_array() && value.is_object() && value.begin().key().starts_with('@')) {
        for (const i64 layer_index : range(value.begin().key())) {
          for (const Tree& item : value.front()) result.push_back(expand(item, layer_index));
        }
      } else if (tree.is_array()) {
        result.push_back(expand(value, layer));
      } else if (key.starts_with('@')) {
        for (const i64 layer_index : range(key)) result.update(expand(value, layer_index), true);
      } else {
        result.update({{fill(key, layer), expand(value, layer)}}, true);
      }
    }
    return result;
  }

  [[nodiscard]] Tree expand(const Tree& tree) const { return expand(tree, last_); }

 private:
  [[nodiscard]] std::vector<i64> range(const std::string& name) const {
    const std::map<std::string, std::pair<i64, i64>> ends{{"@layers", {1, last_}},
                                                          {"@upper", {2, last_}},
                                                          {"@hidden", {1, last_ - 1}},
                                                          {"@down", {1, last_ - 1}},
                                                          {"@lower", {0, last_ - 2}}};
    std::vector<i64> layers(ends.at(name).second - ends.at(name).first + 1);
    std::iota(layers.begin(), layers.end(), ends.at(name).first);
    if (name == "@down") std::ranges::reverse(layers);
    return layers;
  }

  [[nodiscard]] std::string name_of(i64 layer) const {
    return layer == 0 ? "input" : layer == last_ ? "output" : fmt::format("h{}", layer);
  }

  // Outside a range, the layer is the output.
  [[nodiscard]] std::string fill(const std::string& text, i64 layer) const {
    const std::string f = network_.activation == "linear" ? "" : network_.activation;
    const std::string feed = layer == 1 && last_ > 1 ? name_of(1) + ".fed"
                                                     : fmt::format("W{0} @ {1}.y + b{0} @ one.y",
                                                                   layer, name_of(layer - 1));
    return fmt::format(
        fmt::runtime(text), fmt::arg("l", layer), fmt::arg("next", layer + 1),
        fmt::arg("this", name_of(layer)), fmt::arg("below", name_of(layer - 1)),
        fmt::arg("above", name_of(layer + 1)), fmt::arg("first", name_of(1)),
        fmt::arg("feed", feed), fmt::arg("f", f), fmt::arg("f_above", layer + 1 == last_ ? "" : f),
        fmt::arg("slope",
                 fmt::format(fmt::runtime(kSlopes.at(network_.activation)), name_of(layer))),
        fmt::arg("optimiser", network_.optimiser));
  }

  const LayeredNetwork& network_;
  i64 last_;
};

struct Labelled {
  Table inputs;
  i64 classes;
};

Labelled read_labelled(const std::string& inputs, const std::string& labels,
                       const std::string& prefix) {
  const auto read = [&](const std::string& path, const std::string& option) {
    const SourceLocation origin{"hebbly new", prefix + option, path};
    if (path.empty())
      origin.fail(fmt::format("the option {} is missing", origin.path),
                  "Give the data and their labels.");
    return read_table(parse_document("{}", "").find_data(path, origin), {}, origin);
  };
  Table data = read(inputs, "data");
  const Table classes = read(labels, "labels");
  if (classes.rows != data.rows || classes.columns != 1) {
    SourceLocation{labels, "", ""}.fail(
        fmt::format("there are {} x {} labels, and {} has {} rows", classes.rows, classes.columns,
                    inputs, data.rows),
        "Give one column, with the number of each row's class.");
  }
  i64 max_label = 0;
  for (i64 row = 0; row < classes.rows; ++row) {
    max_label = std::max(max_label, whole_number(classes.values[row], 0, limits::kUnits,
                                                 {labels, fmt::format("row {}", row), ""}));
  }
  return {std::move(data), max_label + 1};
}

// The parts of the model that describe the user's files. It fits the outer layers to them.
Tree describe_data(LayeredNetwork& network, bool has_custom_layers) {
  const bool holds_out = network.test_inputs.empty() && network.test_labels.empty();
  auto [train, classes] = read_labelled(network.inputs, network.labels, "--");
  i64 test_rows = divide_up(train.rows, 6);
  if (!holds_out) {
    const Labelled test = read_labelled(network.test_inputs, network.test_labels, "--test-");
    if (test.inputs.columns != train.columns) {
      SourceLocation{network.test_inputs, "", ""}.fail(
          fmt::format("a row has {} values here, and {} in {}", test.inputs.columns, train.columns,
                      network.inputs),
          "Give test data of the same kind.");
    }
    classes = std::max(classes, test.classes);
    test_rows = test.inputs.rows;
  }
  if (!has_custom_layers) network.layers.front() = train.columns, network.layers.back() = classes;
  if (network.layers.front() != train.columns || network.layers.back() < classes) {
    SourceLocation{network.inputs, "--layers", ""}.fail(
        fmt::format("the data have {} inputs and {} classes", train.columns, classes),
        "Begin and end the list with those.");
  }
  const auto count = double(train.values.size());
  const double mean = std::reduce(train.values.begin(), train.values.end()) / count;
  double variance = 0;
  for (const double value : train.values) variance += (value - mean) * (value - mean) / count;
  const auto from_model = [&](const std::string& path) {
    if (path.starts_with(kDatasetMark) || std::filesystem::path(path).is_absolute()) return path;
    return std::filesystem::relative(path, network.directory / ".").string();
  };
  const auto file = [&](const std::string& path, const char* rows) {
    return Tree{{"file", from_model(path)}, {"rows", holds_out ? Tree() : Tree(rows)}};
  };
  Tree patch{{"parameters",
              {{"train_rows", train.rows - (holds_out ? test_rows : 0)},
               {"test_rows", test_rows},
               {"input_mean", mean},
               {"input_sd", variance > 0 ? std::sqrt(variance) : 1}}},
             {"data",
              {{"train_inputs", file(network.inputs, "train_rows")},
               {"train_labels", file(network.labels, "train_rows")}}}};
  if (holds_out) {
    patch.update(template_of("held-out"), true);
  } else {
    patch["data"]["test_inputs"] = file(network.test_inputs, "test_rows");
    patch["data"]["test_labels"] = file(network.test_labels, "test_rows");
  }
  return patch;
}

void require_known(const char* option, const std::string& name,
                   const std::vector<std::string>& known) {
  if (!std::ranges::contains(known, name))
    SourceLocation{"hebbly new", option, name}.fail(
        fmt::format("\"{}\" cannot be chosen for {}", name, option), suggest(name, known, ""));
}

LayeredNetwork with_defaults(LayeredNetwork network, const std::vector<Tree>& lineage) {
  Tree defaults;
  for (const Tree& ancestor : lineage)
    defaults.merge_patch(ancestor.value("defaults", Tree::object()));
  if (network.layers.empty()) defaults["layers"].get_to(network.layers);
  if (network.activation.empty()) network.activation = defaults["activation"];
  if (network.optimiser.empty()) network.optimiser = defaults["optimiser"];
  require_known("--activation", network.activation, keys_of(kSlopes));
  require_known("--optimiser", network.optimiser, {"adam", "gradient_descent"});
  if (network.layers.size() < 2 || network.layers.size() > limits::kLayers) {
    SourceLocation{"hebbly new", "--layers", ""}.fail(
        fmt::format("the limits are 2 and {} layers", limits::kLayers),
        "List the inputs, any hidden layers and the classes, as in 784,256,10.");
  }
  return network;
}

}  // namespace

const std::vector<std::string>& credit_assignment_algorithms() {
  static const std::vector<std::string> names{
      "backpropagation",           "feedback-alignment",
      "direct-feedback-alignment", "dendritic-error-propagation",
      "equilibrium-propagation",   "predictive-coding",
      "prospective-configuration", "deep-feedback-control"};
  return names;
}

std::vector<std::string> layered_models() {
  std::vector<std::string> names = credit_assignment_algorithms();
  names.emplace_back("generative-predictive-coding");
  return names;
}

std::string write_layered_model(const LayeredNetwork& requested) {
  require_known("--from", requested.algorithm, layered_models());
  std::vector<Tree> lineage = lineage_of(requested.algorithm);
  LayeredNetwork network = with_defaults(requested, lineage);
  Tree data = Tree::object();
  if (network.draws_its_data) {
    lineage.push_back(template_of("noise"));
  } else if (!(network.inputs + network.labels + network.test_inputs + network.test_labels)
                  .empty()) {
    data = describe_data(network, !requested.layers.empty());
  } else if (network.layers.front() != 784 || network.layers.back() < 10) {
    SourceLocation{"hebbly new", "--layers", ""}.fail(
        "Fashion-MNIST has 784 inputs and 10 classes",
        "Begin and end the list with those, or give --data and --labels.");
  }

  Tree model{{"format", 1}, {"about", ""}, {"dt", "1 s"}};
  for (size_t layer = 0; layer < network.layers.size(); ++layer) {
    model["parameters"][fmt::format("units{}", layer)] = whole_number(
        double(network.layers[layer]), 1, limits::kUnits, {"hebbly new", "--layers", ""});
  }
  for (const Tree& ancestor : lineage) {
    Tree patch = Expander(network).expand(ancestor);
    // A template's phases come before those that it inherits.
    for (const Tree& phase : model.value("protocol", Tree::array()))
      patch["protocol"].push_back(phase);
    model.merge_patch(patch);
  }
  model.merge_patch(data);
  model["parameters"]["rate"] = model["defaults"]["rates"][network.optimiser];
  model.erase("defaults");
  return model.dump(2) + "\n";
}

}  // namespace hebbly
