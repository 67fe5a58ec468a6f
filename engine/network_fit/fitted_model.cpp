#include "engine/network_fit/fitted_model.hpp"

#include <fmt/format.h>

#include <fstream>

#include "engine/io/npy_writer.hpp"

namespace hebbly::network_fit {
namespace {

// A silenced unit sends the lowest rate, and is recorded at its minimum over the training frames.
constexpr const char* kPerturbation = R"json({
  "parameters": {"first": 0, "count": 0, "silence": 0, "stimulus": 0},
  "populations": {"cells": {"state": {"targeted": "index >= first && index < first + count"}}},
  "blocks": {"stimulate": ["cells.u += stimulus * cells.targeted"],
             "suppress": ["cells.r = silence * cells.targeted > 0 ? -1 : cells.r"]}
})json";

constexpr const char* kActivity =
    "silence * cells.targeted > 0 ? unit_minimum : "
    "unit_mean + unit_sd * (cells.prediction + cells.error)";

}  // namespace

std::string get_table_name(std::string variable) {
  std::ranges::replace(variable, '.', '_');
  return "fitted_" + variable;
}

void write_fitted_model(NetworkDocument network, const TrainingResult& trained,
                        const ScaledRecording& data, const std::filesystem::path& directory) {
  Document& root = network.root;
  const auto add_table = [&](const std::string& table, const std::vector<i64>& shape,
                             std::span<const float> values) {
    write_npy(directory / (table + ".npy"), shape, values);
    network.declare({{"data", {{table, table + ".npy"}}}});
  };
  const i64 fit_count = std::ssize(trained.updates);
  const i64 unit_count = data.frames.rows();
  network.declare({{"parameters", {{"fits", fit_count}}}});
  for (const auto& [name, shape, values] : trained.variables) {
    const std::string table = get_table_name(name);
    const bool is_projection = shape.size() == 3;
    add_table(table, is_projection ? std::vector<i64>{std::ssize(values)} : shape, values);
    network.get_initial_value(name) =
        is_projection ? fmt::format("{}[(agent % fits * {} + post(index)) * {} + pre(index)]",
                                    table, shape[1], shape[2])
                      : table + "[agent % fits]";
  }
  for (const auto& [table, values] : {std::pair{"unit_mean", &data.mean},
                                      {"unit_sd", &data.stddev},
                                      {"unit_minimum", &data.minimum}})
    add_table(table, {unit_count}, {values->data(), size_t(unit_count)});
  write_noise(Frames::Ones(unit_count, fit_count), directory);
  network.declare({{"data", {{"fitted_noise", "fitted_noise.npy"}}}});
  root["populations"]["cells"]["state"]["noise"] = "fitted_noise[agent % fits]";
  if (network.has_inputs()) {
    add_table("inputs", {data.inputs.cols(), data.inputs.rows()},
              {data.inputs.data(), size_t(data.inputs.size())});
    root["blocks"]["present_inputs"] = {"labels.x = inputs[step % rows(inputs)]"};
  }
  if (network.learns_online()) {
    root["blocks"].erase("learn");
    for (const auto& [name, projection] : Document(root["projections"]).items()) {
      if (projection.contains("use")) root["projections"].erase(name);
    }
  }
  network.declare(Document::parse(kPerturbation));
  root["step"].insert(std::ranges::find(root["step"], "observe"), "stimulate");
  root["step"].push_back("suppress");
  root["about"] =
      "A fitted network, driven by noise. Agent k uses fit k % fits. Set first and count "
      "to choose units, and silence or stimulus to perturb them.";
  root["protocol"] = Document::array({{{"name", "free_run"}, {"steps", data.frames.cols()}}});
  root["record"] = {{"activity", {{"of", kActivity}}}};
  write_document(directory / "model.json", root.dump(2));
}

void write_noise(const Frames& noise, const std::filesystem::path& directory) {
  write_frames(directory / "fitted_noise.npy", noise);
}

void write_document(const std::filesystem::path& path, const std::string& text) {
  std::ofstream stream(path);
  if (!(stream << text << '\n').flush())
    throw std::runtime_error(path.string() + " could not be written");
}

}  // namespace hebbly::network_fit
