// hebbly list and hebbly new.
#include <nlohmann/json.hpp>

#include <ranges>

#include "tools/cli/options.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

// The full stop of an abbreviation does not end it.
std::string get_first_sentence(const std::string& text) {
  size_t end = text.find(". ");
  while (end != std::string::npos &&
         (text.substr(0, end).ends_with("et al") || text.substr(0, end).ends_with("Fig")))
    end = text.find(". ", end + 1);
  return text.substr(0, end);
}

void list(bool as_json) {
  nlohmann::ordered_json all;
  for (const auto& [kind, names] :
       {std::pair{"studies", studies() | std::views::keys | std::ranges::to<std::vector>()},
        {"models", built_in_models()},
        {"neurons", built_in_parts("neurons")},
        {"rules", built_in_parts("rules")},
        {"sensors", built_in_parts("sensors")},
        {"synapses", built_in_parts("synapses")}}) {
    if (!as_json) fmt::print("{}{}\n", all.empty() ? "" : "\n", kind);
    for (const std::string& name : names) {
      const std::string about =
          std::string_view(kind) == "studies"
              ? studies().at(name).about
              : nlohmann::json::parse(built_in_text(name), nullptr, true, /*ignore_comments=*/true)
                    .at("about")
                    .get<std::string>();
      all[kind][name] = about;
      if (!as_json) fmt::print("  {:<30}{}\n", name, get_first_sentence(about));
    }
  }
  if (as_json) fmt::print("{}\n", dump(all));
}

struct NewRequest {
  std::filesystem::path file;
  std::vector<std::string> layers;
  LayeredNetwork network;
  bool has_layer_options = false;
};

std::string text_for(NewRequest& request) {
  LayeredNetwork& network = request.network;
  std::string& from = network.algorithm;
  if (studies().contains(from)) from = studies().at(from).model;
  if (!request.has_layer_options) return built_in_text(from, {request.file, "--from", from});
  for (const std::string& size : request.layers)
    network.layers.push_back(read_integer<i64>("--layers", size));
  network.directory = std::filesystem::absolute(request.file).parent_path();
  return write_layered_model(network);
}

void copy_out(NewRequest& request) {
  std::filesystem::path& file = request.file;
  if (file.extension() != ".json") file += ".json";
  write_text(file, text_for(request), false);
  fmt::print("wrote {}\n", file.string());
}

}  // namespace

void add_list(CLI::App& app, int& /*status*/) {
  CLI::App* command = app.add_subcommand("list", "Show the built-in studies, models and parts");
  const CLI::Option* json =
      command->add_flag("--json")->description("Print one JSON object in place of the text");
  command->callback([json] { list(json->count() > 0); });
}

void add_new(CLI::App& app, int& /*status*/) {
  CLI::App* command =
      app.add_subcommand("new", "Copy a built-in model or part into a file, to edit it");
  const auto request = std::make_shared<NewRequest>();
  LayeredNetwork& network = request->network;
  command->add_option("name", request->file, "The file, with or without .json")->required();
  command->add_option("--from", network.algorithm, "A name that hebbly list shows")->required();
  CLI::App* group = command->add_option_group("For a credit-assignment algorithm");
  group->add_option("--layers", request->layers, "Sizes, from the inputs to the classes")
      ->type_name("784,256,10")
      ->delimiter(',')
      ->allow_extra_args(false);
  group->add_option("--activation", network.activation, "tanh, sigmoid, relu or linear");
  group->add_option("--optimiser", network.optimiser, "adam or gradient_descent");
  group->add_option("--data", network.inputs, "A row for each example (default: Fashion-MNIST)");
  group->add_option("--labels", network.labels, "Each row's class, from 0");
  group->add_option("--test-data", network.test_inputs, "Default: a sixth of the rows, held out");
  group->add_option("--test-labels", network.test_labels, "The classes of those");
  command->callback([request, group] {
    request->has_layer_options = group->count_all() > 0;
    copy_out(*request);
  });
}

}  // namespace hebbly::cli
