// A network's model file, from which the models that train it and forecast with it are derived.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/network_fit/frames.hpp"

namespace hebbly::network_fit {

using Document = nlohmann::ordered_json;

// With fewer fits, each is trained on all training frames, and their spread means nothing.
constexpr i64 kMinResampledFits = 4;

struct NetworkDocument {
  // Throws a UserError if `source` lacks a name that docs/fitting-networks.md requires.
  explicit NetworkDocument(const Source& source);

  [[nodiscard]] Source get_source() const { return {root.dump(), name, file}; }
  [[nodiscard]] bool has_inputs() const;
  // Whether the block `learn` trains the network, in place of gradient descent.
  [[nodiscard]] bool learns_online() const { return root["blocks"].contains("learn"); }
  // The projections that use no part, and the state that is declared with "batched": false.
  [[nodiscard]] std::vector<std::string> list_trained_variables() const;
  // The key of `root` that holds the initial value of a trained variable.
  [[nodiscard]] Document& get_initial_value(const std::string& variable);
  // Statements that set to 0 every variable that the step of `checked` assigns.
  [[nodiscard]] static Document make_reset(const Model& checked);

  // Adds the keys of `patch` to `root`. Throws a UserError if the network already has one.
  void declare(const Document& patch);
  // Declares the tables `frames` and `frame_inputs`, and writes their files into `directory`.
  void declare_frames(const std::filesystem::path& directory,
                      const Eigen::Ref<const Frames>& frames,
                      const Eigen::Ref<const Frames>& inputs);
  // The step with the data in place of noise. It reads row `start + frame` of the tables, corrects
  // the units while `frame` is below `context`, and runs `after_error` before the correction.
  [[nodiscard]] Document make_driven_step(const std::string& start, i64 context,
                                          const Document& after_error) const;

  Document root;
  std::string name;
  std::filesystem::path file;
};

// The network that `options` choose, with the size and frame rate of `data`, its inputs and its
// sensor. `options.settings` are applied.
NetworkDocument choose_network(const ScaledRecording& data, const NetworkFitOptions& options,
                               const std::string& recording_file);

// The options of a run whose result is a temporary file in `directory`. Throws a UserError if
// `options` name any other file to write or resume.
RunOptions make_internal_run_options(const RunOptions& options, i64 agents,
                                     const std::filesystem::path& directory);

}  // namespace hebbly::network_fit
