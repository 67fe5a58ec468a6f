#include "engine/network_fit/network_document.hpp"

#include <fmt/format.h>

#include <set>

#include "engine/model/model.hpp"
#include "engine/model/source.hpp"

namespace hebbly::network_fit {
namespace {

using Pointer = Document::json_pointer;

constexpr i64 kMaxAutomaticDenseUnits = 256;

bool is_marked_trained(const Document& declaration) {
  return declaration.is_object() && !declaration.value("batched", true);
}

void merge_new_keys(Document& target, const Document& patch, const SourceLocation& origin) {
  for (const auto& [key, value] : patch.items()) {
    const SourceLocation inner{origin.file, origin.path + (origin.path.empty() ? "" : ".") + key,
                               ""};
    const bool is_container = origin.path.empty() || key == "cells" || key == "state";
    if (!target.contains(key)) {
      target[key] = value;
    } else if (is_container) {
      merge_new_keys(target[key], value, inner);
    } else {
      inner.fail(fmt::format("the fit needs the name \"{}\" for itself", key), "Rename it.");
    }
  }
}

std::string get_library_name(const NetworkFitOptions& options, i64 unit_count,
                             const std::string& recording_file) {
  using enum NetworkFitOptions::Connectivity;
  const bool is_rls = options.method == NetworkFitOptions::Method::rls;
  const bool requests_low_rank = options.connectivity == low_rank || options.rank;
  const bool requests_dense = options.connectivity == dense || is_rls || !options.mask.empty();
  if (requests_low_rank && requests_dense)
    SourceLocation{recording_file, options.rank ? "--rank" : "--connectivity", ""}.fail(
        "a low-rank network cannot be dense, have a mask, or be trained by rls",
        "Leave out one of the two options.");
  if (is_rls) return "rls-network";
  return requests_dense || (!requests_low_rank && unit_count <= kMaxAutomaticDenseUnits)
             ? "dense-network"
             : "low-rank-network";
}

void add_inputs(NetworkDocument& network, i64 input_count) {
  network.declare({{"populations", {{"labels", {{"size", input_count}, {"state", {{"x", 0}}}}}}},
                   {"projections", {{"B", {{"from", "labels"}, {"to", "cells"}, {"weight", 0}}}}},
                   {"blocks", {{"present_inputs", {"labels.x = 0"}}}}});
  network.root["blocks"]["predict"].push_back("cells.u += B @ labels.x");
  network.root["step"].insert(network.root["step"].begin(), "present_inputs");
}

// The sensor sees `u` as a rate relative to the unit's mean, of a tenth of a spike per frame.
void add_sensor(NetworkDocument& network, const std::string& sensor) {
  std::vector<std::string> sensors = built_in_parts("sensors");
  std::erase(sensors, "calcium");  // which has no constants of its own
  if (!std::ranges::contains(sensors, sensor))
    SourceLocation{network.name, "--sensor", sensor}.fail("unknown sensor",
                                                          suggest(sensor, sensors, ""));
  Document patch = Document::parse(R"({
    "state": {"sensor_gain": {"value": 2, "batched": false}},
    "populations": {
      "cells": {"state": {"sensor_gain": {"value": 0, "batched": false}}},
      "sensor": {"size": "units", "with": {"rate": "0.1 * cells.u / dt", "frame_rate": "1 / dt"}}
    }})");
  patch["populations"]["sensor"]["use"] = sensor;
  network.declare(patch);
  network.root["blocks"]["observe"] = {
      "sensor",
      "cells.prediction = cells.slow + exp(sensor_gain + cells.sensor_gain) * sensor.dff"};
}

}  // namespace

NetworkDocument::NetworkDocument(const Source& source)
    : root(Document::parse(source.get_text())),
      name(source.get_document().name),
      file(source.get_file()) {
  const char* hint = "Start from a copy of dense-network, low-rank-network or rls-network.";
  for (const std::string key :
       {"parameters/units", "populations/cells/state/u", "populations/cells/state/r",
        "populations/cells/state/prediction", "populations/cells/state/error",
        "populations/cells/state/noise", "blocks/predict", "blocks/observe", "blocks/drive"}) {
    if (!root.contains(Pointer("/" + key)))
      SourceLocation{name, "", ""}.fail(fmt::format("the network lacks the key {}", key), hint);
  }
  for (const char* block : {"observe", "drive"}) {
    if (std::ranges::count(root["step"], block) != 1)
      SourceLocation{name, "step", ""}.fail(
          fmt::format("the step must run the block {} once", block), hint);
  }
  const Document& projections = root["projections"];
  if (!projections.contains("J") && !(projections.contains("U") && projections.contains("V")))
    SourceLocation{name, "projections", ""}.fail("the network has neither J, nor U and V", hint);
}

bool NetworkDocument::has_inputs() const { return root["blocks"].contains("present_inputs"); }

std::vector<std::string> NetworkDocument::list_trained_variables() const {
  std::vector<std::string> names;
  const auto add_state = [&](const Document& owner, const std::string& prefix) {
    if (!owner.contains("state")) return;
    for (const auto& [key, declaration] : owner["state"].items()) {
      if (is_marked_trained(declaration)) names.push_back(prefix + key);
    }
  };
  add_state(root, "");
  for (const auto& [key, population] : root["populations"].items())
    add_state(population, key + ".");
  for (const auto& [key, projection] : root["projections"].items()) {
    if (!projection.contains("use")) names.push_back(key);
  }
  return names;
}

Document& NetworkDocument::get_initial_value(const std::string& variable) {
  if (root["projections"].contains(variable)) return root["projections"][variable]["weight"];
  const size_t dot = variable.find('.');
  Document& owner = dot == std::string::npos ? root : root["populations"][variable.substr(0, dot)];
  return owner["state"][variable.substr(dot + 1)]["value"];
}

Document NetworkDocument::make_reset(const Model& checked) {
  const CheckedModel& model = checked.get_checked();
  std::set<std::string> statements;
  for_each_statement(model.steps.front(), [&](const Statement& statement) {
    if (statement.target == kNoId) return;
    const Variable& variable = model.variables[statement.target];
    if (variable.role == Variable::Role::state && !variable.shape.is_synapses())
      statements.insert(variable.name + (variable.is_event ? " = false" : " = 0"));
  });
  return statements;
}

void NetworkDocument::declare(const Document& patch) {
  merge_new_keys(root, patch, {name, "", ""});
}

void NetworkDocument::declare_frames(const std::filesystem::path& directory,
                                     const Eigen::Ref<const Frames>& frames,
                                     const Eigen::Ref<const Frames>& inputs) {
  const auto declare_table = [&](const std::string& table, const Eigen::Ref<const Frames>& values) {
    write_frames(directory / (table + ".npy"), values);
    declare({{"data", {{table, directory / (table + ".npy")}}}});
  };
  declare_table("frames", frames);
  if (has_inputs()) declare_table("frame_inputs", inputs);
  declare({{"state", {{"start", 0}, {"frame", 0}}},
           {"populations", {{"cells", {{"state", {{"observed", 0}}}}}}}});
  root["populations"]["cells"]["state"]["residual"] = 0;
  root.erase("record");
}

Document NetworkDocument::make_driven_step(const std::string& start, i64 context,
                                           const Document& after_error) const {
  Document step = Document::array({fmt::format("start = frame == 0 ? {} : start", start)});
  for (const Document& entry : root["step"]) {
    if (entry == "present_inputs") {
      step.push_back("labels.x = frame_inputs[start + frame]");
    } else if (entry == "drive") {
      step.push_back("cells.observed = frames[start + frame]");
      step.push_back(fmt::format(
          "cells.residual = cells.observed > {} ? 0 : cells.observed - cells.prediction",
          kMissingValue / 2));
      step.push_back(fmt::format("cells.error = frame < {} ? cells.residual : 0", context));
      step.insert(step.end(), after_error.begin(), after_error.end());
    } else {
      step.push_back(entry);
    }
  }
  step.push_back("frame += 1");
  return step;
}

NetworkDocument choose_network(const ScaledRecording& data, const NetworkFitOptions& options,
                               const std::string& recording_file) {
  using Options = NetworkFitOptions;
  if (options.network && (options.method != Options::Method::gradient ||
                          options.connectivity != Options::Connectivity::automatic))
    SourceLocation{recording_file, "--network", ""}.fail(
        "the network's file decides the method and the connectivity",
        "Leave out --method and --connectivity.");
  if (options.network) std::ignore = load_model(*options.network);  // reports the file's own errors
  NetworkDocument network(options.network ? *options.network
                                          : Source(open_built_in_model(get_library_name(
                                                options, data.frames.rows(), recording_file))));
  network.root["dt"] = fmt::format("{} s", 1 / data.rate);
  Document& parameters = network.root["parameters"];
  parameters["units"] = data.frames.rows();
  if (std::ranges::contains(options.settings, "units", &Setting::name))
    SourceLocation{network.name, "--set", "units"}.fail(
        fmt::format("the number of units cannot be set, and the recording has {}",
                    data.frames.rows()),
        "Leave that setting out.");
  if (options.rank) {
    if (*options.rank < 1 || *options.rank > data.frames.rows() || !parameters.contains("rank"))
      SourceLocation{network.name, "--rank", ""}.fail(
          fmt::format("the rank cannot be {}", *options.rank),
          fmt::format("Give from 1 to {}, for a network with the parameter rank.",
                      data.frames.rows()));
    parameters["rank"] = *options.rank;
  }
  if (data.inputs.rows() > 0) add_inputs(network, data.inputs.rows());
  if (!options.sensor.empty()) add_sensor(network, options.sensor);
  return network;
}

RunOptions make_internal_run_options(const RunOptions& options, i64 agents,
                                     const std::filesystem::path& directory) {
  if (options.team || options.checkpoint_seconds > 0 || options.resume || !options.from.empty() ||
      !options.until.empty() || !options.load_state.empty() || !options.save_state.empty())
    throw UserError(
        "a network fit has one rank, and takes no checkpoint, saved state or range of phases\n  "
        "Leave that option out.");
  RunOptions internal = options;
  internal.agents = agents;
  internal.out = directory / "result.h5";
  internal.force = true;
  return internal;
}

}  // namespace hebbly::network_fit
