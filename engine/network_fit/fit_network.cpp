// The stages of a fit, from a recording to the output directory.
#include <fmt/format.h>

#include "engine/io/npy_writer.hpp"
#include "engine/io/output_path.hpp"
#include "engine/machine.hpp"
#include "engine/network_fit/baselines.hpp"
#include "engine/network_fit/cell_table.hpp"
#include "engine/network_fit/fitted_model.hpp"
#include "engine/network_fit/free_run.hpp"
#include "engine/network_fit/reliability.hpp"

namespace hebbly {
namespace network_fit {
namespace {

namespace fs = std::filesystem;

constexpr i64 kMaxFits = 1024;
constexpr i64 kMaxTestValues = 1 << 25;  // windows times horizon times units
constexpr i64 kMaxTestWindows = 4096;
constexpr i64 kMaxSampleUnits = 500;  // of the free runs' statistics and the figure
constexpr i64 kMaxFreeRunFrames = 2048;
constexpr i64 kMaxFigureFrames = 400;
constexpr double kTrainingProgress = 0.9;

void check_output_directory(const RunOptions& options) {
  const SourceLocation origin{options.out, "--out", ""};
  std::error_code ignored;
  if (!fs::exists(options.out, ignored)) {
    const fs::path path = options.out.lexically_normal();
    return check_output_path(path.has_filename() ? path : path.parent_path(), "--out", false);
  }
  if (!fs::is_directory(options.out))
    origin.fail("the output path is not a directory", "Choose another with --out.");
  if (!fs::is_empty(options.out) && !fs::exists(options.out / "report.json"))
    origin.fail("the directory is not empty, and holds no fit", "Choose another with --out.");
  check_output_path(options.out / "report.json", "--out", options.force);
}

// Every file is copied before any is replaced, so a full disk leaves an earlier fit whole. The
// report is replaced last.
void publish_files(const fs::path& scratch, const fs::path& out,
                   const std::vector<fs::path>& inputs) {
  fs::create_directories(out);
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(scratch)) {
    files.push_back(out / entry.path().filename());
    check_output_path(files.back(), "--out", true, inputs);
  }
  std::ranges::partition(files,
                         [](const fs::path& file) { return file.filename() != "report.json"; });
  const auto get_partial_path = [](fs::path file) { return file.concat(".partial"); };
  for (const fs::path& file : files)
    fs::copy_file(scratch / file.filename(), get_partial_path(file),
                  fs::copy_options::overwrite_existing);
  for (const fs::path& file : files) fs::rename(get_partial_path(file), file);
}

// Up to kMaxSampleUnits evenly spaced units that are not constant.
std::vector<i64> sample_units(const ScaledRecording& data) {
  std::vector<i64> varying;
  for (i64 unit = 0; unit < data.stddev.size(); ++unit) {
    if (data.stddev[unit] > 0) varying.push_back(unit);
  }
  std::vector<i64> units = list_evenly(0, std::ssize(varying), kMaxSampleUnits);
  for (i64& unit : units) unit = varying[unit];
  return units;
}

void score_network(const FittedNetwork::State& network, const ScaledRecording& data,
                   const RunOptions& options, NetworkReport& report) {
  const std::vector<i64> starts = data.list_windows(
      data.validation_end, data.frames.cols(),
      std::clamp<i64>(kMaxTestValues / (data.horizon * network.unit_count), 32, kMaxTestWindows));
  const NetworkReport::Score score =
      score_forecasts("network",
                      network.forecast(data.get_contexts(starts), data.get_inputs(starts),
                                       data.context, data.horizon, options),
                      data.get_targets(starts), data.horizon);
  report.scores = score_baselines(data, starts);
  const auto best = std::ranges::min_element(report.scores, {}, &NetworkReport::Score::error);
  if (!(score.error <= best->error))
    report.warnings.push_back(fmt::format(
        "the network loses to the baseline {}: their held-out errors are {:.4g} and {:.4g}",
        best->name, score.error, best->error));
  report.scores.insert(report.scores.begin(), score);
}

// sample_traces.npy holds the first test frames of `units`, their forecasts from consecutive
// contexts, and a free run. sample_weights.npy holds the mean weights among them.
void write_figure_data(const FittedNetwork::State& network, const ScaledRecording& data,
                       const std::vector<i64>& units, const Frames& free_run,
                       const RunOptions& options, const fs::path& directory) {
  const i64 available = std::min<i64>(data.frames.cols() - data.validation_end, kMaxFigureFrames);
  std::vector<i64> starts;
  for (i64 frame = 0; frame + data.horizon <= available; frame += data.horizon)
    starts.push_back(data.validation_end - data.context + frame);
  const i64 frame_count = std::ssize(starts) * data.horizon;
  Frames traces(std::ssize(units), 3 * frame_count);
  traces << data.get_targets(starts)(units, Eigen::all),
      network.forecast(data.get_contexts(starts), data.get_inputs(starts), data.context,
                       data.horizon, options)(units, Eigen::all),
      free_run.leftCols(frame_count);
  write_npy(directory / "sample_traces.npy", {3, frame_count, traces.rows()},
            {traces.data(), size_t(traces.size())});
  write_frames(directory / "sample_weights.npy",
               summarize_weights(network, units).mean.transpose());
}

void evaluate_network(const fs::path& directory, const ScaledRecording& data,
                      const CellTable& cells, const RunOptions& options, NetworkReport& report) {
  const auto open_network = [&] { return FittedNetwork(open_model(directory / "model.json")); };
  write_noise(estimate_noise(open_network().get_state(), data, options), directory);
  const FittedNetwork fitted = open_network();
  const FittedNetwork::State& network = fitted.get_state();
  score_network(network, data, options, report);

  report.reliability = assess_weights(network, data, options);
  if (network.fit_count < kMinResampledFits) {
    report.warnings.push_back(fmt::format(
        "no weight can be shown to be reliable with fewer than {} agents", kMinResampledFits));
  } else if (report.reliability.reliable_fraction == 0) {
    report.warnings.push_back(
        fmt::format("there is no reliable connectivity: {}",
                    has_coupling(report.reliability)
                        ? "the units predict each other, but the agents agree on no single weight"
                        : "shifting the units apart in time hardly raises the held-out error"));
  }
  if (!cells.regions.empty())
    assess_currents(network, data, cells.regions, options, directory / "currents.npy", report);

  const std::vector<i64> units = sample_units(data);
  const i64 frame_count = std::min<i64>(data.frames.cols(), kMaxFreeRunFrames);
  const std::vector<Frames> free_runs = record_free_runs(network, units, frame_count, options);
  report.free_run =
      compare_free_runs(free_runs, data.frames(units, Eigen::lastN(frame_count)), data.rate);
  write_figure_data(network, data, units, free_runs.front(), options, directory);
}

}  // namespace
}  // namespace network_fit

NetworkReport fit_network(const Recording& recording, const NetworkFitOptions& options) {
  using namespace network_fit;
  check_output_directory(options.run);
  if (options.run.agents < 1 || options.run.agents > kMaxFits)
    SourceLocation{recording.file, "--agents", ""}.fail(
        fmt::format("{} agents are out of range", options.run.agents),
        fmt::format("Give from 1 to {}.", kMaxFits));
  NetworkReport report{.recording = recording.file,
                       .rois = recording.rois,
                       .rate = recording.rate,
                       .context = options.context,
                       .horizon = options.horizon,
                       .warnings = recording.warnings};
  const ScaledRecording data(recording, options, report.warnings);
  report.training_frames = data.training_end;
  report.validation_frames = data.validation_end - data.training_end;
  report.test_frames = data.frames.cols() - data.validation_end;
  const CellTable cells = read_cell_table(recording, options);
  NetworkDocument network = choose_network(data, options, recording.file);
  report.network = network.name;

  const auto& progress = options.run.progress;
  NetworkFitOptions staged = options;
  if (progress)
    staged.run.progress = [&](double done) { return progress(kTrainingProgress * done); };
  const ScratchDirectory scratch;
  {
    const TrainingResult trained = train_network(network, data, cells.signs, staged);
    report.updates = trained.updates;
    write_fitted_model(network, trained, data, scratch.path);
  }
  if (progress) staged.run.progress = [&](double /*done*/) { return progress(kTrainingProgress); };
  evaluate_network(scratch.path, data, cells, staged.run, report);
  write_document(scratch.path / "report.json", to_json(report));
  publish_files(scratch.path, options.run.out,
                {recording.file, options.mask, options.cells, network.file});
  return report;
}

}  // namespace hebbly
