#include "engine/network_fit/fitted_network.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/machine.hpp"
#include "engine/model/model.hpp"
#include "engine/network_fit/fitted_model.hpp"
#include "engine/network_fit/reliability.hpp"

namespace hebbly {
namespace {

using network_fit::Document;
using network_fit::Frames;
using network_fit::multiply;
using network_fit::NetworkDocument;

constexpr i64 kMaxForecastBatch = 32;
constexpr i64 kMaxChunkValues = 1 << 25;  // in the table of one simulation's windows
constexpr i64 kMaxForecastFrames = 100'000;

const Variable& get_variable(const Model& model, const std::string& name) {
  const auto& variables = model.get_checked().variables;
  const auto variable = std::ranges::find(variables, name, &Variable::name);
  if (variable == variables.end())
    SourceLocation{model.get_name(), "", ""}.fail(fmt::format("the model has no {}", name),
                                                  "Give the model.json that fit-network wrote.");
  return *variable;
}

Frames to_frames(const Array& array, i64 row_count) {
  return Eigen::MatrixXd::Map(array.values.data(), row_count, std::ssize(array.values) / row_count)
      .cast<float>();
}

std::function<void(i64, Simulation&)> visit_cells(const FittedNetwork::State::VisitFrame& visit,
                                                  i64 unit_count) {
  return [&visit, unit_count](i64 frame, Simulation& simulation) {
    visit(frame, [&](const std::string& variable) {
      return to_frames(simulation.read("cells." + variable), unit_count);
    });
  };
}

void check_windows(const Array& array, const std::vector<i64>& expected_shape,
                   const SourceLocation& origin, const std::string& hint) {
  if (array.shape != expected_shape ||
      std::ssize(array.values) != std::ranges::fold_left(expected_shape, 1LL, std::multiplies{}))
    origin.fail(fmt::format("the shape is ({})", fmt::join(array.shape, ", ")), hint);
  if (std::ranges::any_of(array.values, [](double value) { return std::isinf(float(value)); }))
    origin.fail("a value is infinite", "Mark a missing value with NaN.");
}

}  // namespace

FittedNetwork::State::State(const Source& source)
    : document(source),
      model(load_model(source)),
      fit_count(i64(get_variable(model, "fits").value)),
      unit_count(get_variable(model, "cells.r").shape.rows),
      input_count(document.has_inputs() ? get_variable(model, "labels.x").shape.rows : 0) {}

void FittedNetwork::State::simulate(const NetworkDocument& variant, i64 frame_count,
                                    RunOptions options,
                                    const std::function<void(i64, Simulation&)>& visit) const {
  const ScratchDirectory directory;
  // A Simulation has one device and no deferred schedule.
  options.schedule = Schedule::automatic;
  if (options.device == DeviceKind::all_gpus) options.device = DeviceKind::cuda;
  Simulation simulation(load_model(variant.get_source()),
                        network_fit::make_internal_run_options(options, fit_count, directory.path));
  for (i64 frame = 0; frame < frame_count; ++frame) {
    simulation.advance(1);
    visit(frame, simulation);
    if (options.progress && frame % 16 == 0 &&
        !options.progress(double(frame) / double(frame_count)))
      throw std::runtime_error("the simulation of the fitted network was interrupted");
  }
  if (const Report report = simulation.finish(); !report.faults.empty())
    SourceLocation{document.name, "", ""}.fail(
        "the fitted network failed: " + report.faults.front().message,
        "Keep the network's state bounded.");
}

// A record of a batch holds only its mean, so each sample writes its prediction into its own column
// of the projection `forecasts`.
Frames FittedNetwork::State::forecast_chunk(const Eigen::Ref<const Frames>& contexts,
                                            const Eigen::Ref<const Frames>& inputs, i64 context,
                                            i64 horizon, const RunOptions& options) const {
  const i64 window_count = contexts.cols() / context;
  const i64 length = context + horizon;
  const i64 batch_count = divide_up(window_count, kMaxForecastBatch);
  const i64 batch = divide_up(window_count, batch_count);
  const ScratchDirectory directory;
  NetworkDocument variant = document;
  {
    Frames frames = Frames::Zero(unit_count, window_count * length);
    for (i64 window = 0; window < window_count; ++window)
      frames.middleCols(window * length, context) = contexts.middleCols(window * context, context);
    variant.declare_frames(directory.path, frames, inputs);
  }
  variant.declare(
      {{"populations", {{"samples", {{"size", batch}, {"state", {{"weight", 0}}}}}}},
       {"projections", {{"forecasts", {{"from", "samples"}, {"to", "cells"}, {"weight", 0}}}}}});
  const Document output = {fmt::format("samples.weight = (index == sample) * {}", batch),
                           {{"if", fmt::format("frame >= {}", context)},
                            {"do", {"forecasts = batch_mean(post.prediction * pre.weight)"}}}};
  Document reset = NetworkDocument::make_reset(model);
  reset.push_back("frame = 0");
  const std::string start =
      fmt::format("min(windows * {} + sample, {}) * {}", batch, window_count - 1, length);
  variant.root["protocol"] =
      Document::array({{{"name", "windows"},
                        {"repeat", batch_count},
                        {"steps", length},
                        {"batch", batch},
                        {"before", reset},
                        {"step", variant.make_driven_step(start, context, output)}}});

  Frames forecasts(unit_count, window_count * horizon);
  simulate(variant, batch_count * length, options, [&](i64 step, Simulation& simulation) {
    const i64 frame = step % length - context;
    if (frame < 0) return;
    const Array values = simulation.read("forecasts");
    const Eigen::VectorXd mean =
        Eigen::MatrixXd::Map(values.values.data(), batch * unit_count, fit_count).rowwise().mean();
    const i64 first = step / length * batch;
    for (i64 sample = 0; sample < std::min(batch, window_count - first); ++sample)
      forecasts.col((first + sample) * horizon + frame) =
          mean(Eigen::seqN(sample, unit_count, batch)).cast<float>();
  });
  return forecasts;
}

Frames FittedNetwork::State::forecast(const Frames& contexts, const Frames& inputs, i64 context,
                                      i64 horizon, const RunOptions& options) const {
  const i64 window_count = contexts.cols() / context;
  const i64 length = context + horizon;
  const i64 chunk = std::max<i64>(kMaxChunkValues / (length * std::max<i64>(unit_count, 4)), 1);
  Frames forecasts(unit_count, window_count * horizon);
  for (i64 first = 0; first < window_count; first += chunk) {
    const i64 count = std::min(chunk, window_count - first);
    forecasts.middleCols(first * horizon, count * horizon) = forecast_chunk(
        contexts.middleCols(first * context, count * context),
        inputs.middleCols(first * length, count * length), context, horizon, options);
  }
  return forecasts;
}

void FittedNetwork::State::follow_frames(const Eigen::Ref<const Frames>& frames,
                                         const Eigen::Ref<const Frames>& inputs,
                                         const RunOptions& options, const VisitFrame& visit) const {
  const ScratchDirectory directory;
  NetworkDocument variant = document;
  variant.declare_frames(directory.path, frames, inputs);
  variant.root["protocol"] = Document::array(
      {{{"name", "follow"},
        {"steps", frames.cols()},
        {"step", variant.make_driven_step("0", frames.cols(), Document::array())}}});
  simulate(variant, frames.cols(), options, visit_cells(visit, unit_count));
}

void FittedNetwork::State::run_freely(i64 frame_count, const RunOptions& options,
                                      const VisitFrame& visit) const {
  NetworkDocument variant = document;
  variant.root["protocol"] = Document::array({{{"name", "free_run"}, {"steps", frame_count}}});
  variant.root.erase("record");
  simulate(variant, frame_count, options, visit_cells(visit, unit_count));
}

Eigen::ArrayXf FittedNetwork::State::get_table(const std::string& name) const {
  const std::vector<double>& values = get_variable(model, name).data->values;
  return Eigen::ArrayXd::Map(values.data(), std::ssize(values)).cast<float>();
}

Frames FittedNetwork::State::get_projection(const std::string& name, i64 fit) const {
  const Shape& shape = get_variable(model, name).shape;
  const Table& table = *get_variable(model, network_fit::get_table_name(name)).data;
  if (std::ssize(table.values) != fit_count * shape.size())
    SourceLocation{document.name, "data", ""}.fail(
        fmt::format("the table of {} has {} values, and {} fits need {}", name, table.values.size(),
                    fit_count, fit_count * shape.size()),
        "Keep the sizes that fit-network wrote.");
  return Eigen::MatrixXd::Map(&table.values[fit * shape.size()], shape.columns, shape.rows)
      .transpose()
      .cast<float>();
}

Frames FittedNetwork::State::get_weights(i64 fit, const std::vector<i64>& targets,
                                         const std::vector<i64>& sources) const {
  if (document.root["projections"].contains("J")) return get_projection("J", fit)(targets, sources);
  return multiply(get_projection("V", fit)(targets, Eigen::all),
                  get_projection("U", fit)(Eigen::all, sources));
}

Frames FittedNetwork::State::mix_targets(i64 fit, const Frames& mixing) const {
  if (document.root["projections"].contains("J")) return multiply(mixing, get_projection("J", fit));
  return multiply(multiply(mixing, get_projection("V", fit)), get_projection("U", fit));
}

FittedNetwork::FittedNetwork(const Source& model) : state_(std::make_shared<State>(model)) {}

Array FittedNetwork::forecast(const Array& contexts, i64 horizon, const Array& inputs,
                              const RunOptions& options) const {
  const State& state = *state_;
  const std::string& name = state.document.name;
  const bool has_three_axes = contexts.shape.size() == 3;
  const i64 window_count = has_three_axes ? contexts.shape[0] : 0;
  const i64 context = has_three_axes ? std::clamp(contexts.shape[1], 1LL, kMaxForecastFrames) : 0;
  check_windows(
      contexts, {window_count, context, state.unit_count}, {name, "contexts", ""},
      fmt::format("Give the axes window, frame and unit, with 1 to {} frames and {} units.",
                  kMaxForecastFrames, state.unit_count));
  if (horizon < 1 || horizon > kMaxForecastFrames)
    SourceLocation{name, "horizon", ""}.fail(fmt::format("{} frames are out of range", horizon),
                                             fmt::format("Give from 1 to {}.", kMaxForecastFrames));
  require_memory(12.0 * double(window_count) * double(horizon * state.unit_count),
                 {name, "horizon", ""});
  Frames input_frames = Frames::Zero(state.input_count, window_count * (context + horizon));
  if (!inputs.shape.empty()) {
    const std::vector shape{window_count, context + horizon, state.input_count};
    check_windows(inputs, shape, {name, "inputs", ""},
                  fmt::format("Give the shape ({}).", fmt::join(shape, ", ")));
    if (state.input_count > 0)
      input_frames = network_fit::zero_missing(to_frames(inputs, state.input_count));
  }
  const Eigen::ArrayXf mean = state.get_table("unit_mean");
  const Eigen::ArrayXf stddev = state.get_table("unit_sd");
  const Eigen::ArrayXf scale = (stddev > 0).select(stddev.inverse(), 0);
  const Frames scaled =
      (to_frames(contexts, state.unit_count).array().colwise() - mean).colwise() * scale;
  const Frames forecasts =
      (state.forecast(scaled, input_frames, context, horizon, options).array().colwise() * stddev)
          .colwise() +
      mean;
  return {{"window", "frame", "unit"},
          {window_count, horizon, state.unit_count},
          {forecasts.data(), forecasts.data() + forecasts.size()}};
}

Array FittedNetwork::get_weights() const {
  const State& state = *state_;
  const i64 size = state.unit_count;
  require_memory(8.0 * double(state.fit_count + 1) * double(size) * double(size),
                 {state.document.name, "weights", ""});
  const std::vector<i64> units = network_fit::list_evenly(0, size, size);
  const Eigen::ArrayXf stddev = state.get_table("unit_sd");
  const Eigen::ArrayXf scale = (stddev > 0).select(stddev.inverse(), 0);
  Array weights{{"agent", "target", "source"},
                {state.fit_count, size, size},
                std::vector<double>(state.fit_count * size * size)};
  for (i64 fit = 0; fit < state.fit_count; ++fit) {
    Frames values = state.get_weights(fit, units, units);
    values.array().colwise() *= stddev;
    values.array().rowwise() *= scale.transpose();
    Eigen::MatrixXd::Map(&weights.values[fit * size * size], size, size) =
        values.transpose().cast<double>();
  }
  return weights;
}

Array FittedNetwork::get_t_statistics() const {
  const i64 size = state_->unit_count;
  require_memory(40.0 * double(size) * double(size), {state_->document.name, "t_statistics", ""});
  const std::vector<i64> units = network_fit::list_evenly(0, size, size);
  const Frames values = network_fit::summarize_weights(*state_, units).t_statistics.transpose();
  return {{"target", "source"}, {size, size}, {values.data(), values.data() + values.size()}};
}

}  // namespace hebbly
