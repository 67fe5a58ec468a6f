// The Allen Brain Observatory's NWB 1.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

void read_stimuli(const Hdf5& file, const ReadOptions& options, Recording& recording) {
  std::vector<std::string> names;
  for (std::string name : file->members("stimulus/presentation")) {
    if (!name.ends_with("_stimulus")) continue;
    name.resize(name.size() - std::string_view("_stimulus").size());
    if (name != "spontaneous") names.push_back(name);
  }
  if (options.trials.empty() && names.size() != 1) {
    if (!names.empty() && options.events.empty())
      recording.warnings.push_back(
          fmt::format("for trials, choose a stimulus with --trials: {}", fmt::join(names, ", ")));
    return;
  }
  const std::string table =
      fmt::format("stimulus/presentation/{}_stimulus/",
                  choose(names, options.trials, {recording.file, "--trials", ""}, "stimulus"));
  const std::vector<double> frames = file->numbers(table + "frame_duration");
  const std::vector<double> values = file->numbers(table + "data");
  const std::vector<std::string> features = file->has(table + "features")
                                                ? file->texts(table + "features")
                                                : std::vector<std::string>{"frame"};
  const SourceLocation origin{recording.file, table, ""};
  if (2 * values.size() != frames.size() * features.size())
    origin.fail("the table's data, features and frame_duration do not fit each other",
                "Download the file again.");
  for (size_t k = 0; k < frames.size(); ++k) {
    if (!(frames[k] >= 0 && frames[k] < double(recording.frames()))) {
      origin.fail(fmt::format("the table names frame {}, and there are {} timestamps", frames[k],
                              recording.frames()),
                  "Give the trials with --events.");
    }
    (k % 2 == 0 ? recording.trials.starts : recording.trials.stops)
        .push_back(recording.times[size_t(frames[k])]);
  }
  for (size_t feature = 0; feature < features.size(); ++feature) {
    Trials::Label& label = recording.trials.labels.emplace_back(Trials::Label{features[feature]});
    for (size_t k = feature; k < values.size(); k += features.size())
      label.values.push_back(label_of(values[k]));
  }
}

}  // namespace

void read_nwb1(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "NWB 1";
  const std::string root = "processing/brain_observatory_pipeline/";
  std::vector<std::string> all;
  for (const char* name : {"DfOverF/imaging_plane_1", "Fluorescence/imaging_plane_1",
                           "Fluorescence/imaging_plane_1_demixed_signal"}) {
    if (file->has(root + name + "/data")) all.emplace_back(name);
  }
  // As in AllenSDK, the neuropil is subtracted from the demixed trace if there is one.
  std::string selection = options.series;
  if (selection.empty())
    selection = !all.empty() && all.front().starts_with("DfOverF") ? "DfOverF" : "Fluorescence";
  if (selection == "Fluorescence" && !all.empty() && all.back().starts_with(selection))
    selection = all.back();
  recording.series = choose(all, selection, {recording.file, "--series", ""},
                            "series of the Allen Brain Observatory");
  const std::string series = root + recording.series;
  recording.signal = recording.series.starts_with("DfOverF") ? Signal::dff : Signal::fluorescence;
  descriptor.terms.push_back({grid_of(file, series + "/data", true)});
  recording.times = file->numbers(series + "/timestamps");
  const std::string plane = root + "Fluorescence/imaging_plane_1";
  for (const auto& [traces, shares] :
       {std::pair{"_neuropil_response/data", "_neuropil_response/r"}, {"/neuropil_traces", "/r"}}) {
    if (recording.signal == Signal::fluorescence && descriptor.terms.size() == 1 &&
        file->has(plane + traces))
      descriptor.add_neuropil(grid_of(file, plane + traces, true), options,
                              file->numbers(plane + shares));
  }
  if (const std::string ids = root + "ImageSegmentation/cell_specimen_ids"; file->has_numbers(ids))
    descriptor.listed_units = std::ssize(descriptor.identifiers = file->read_integers(ids));
  read_stimuli(file, options, recording);
}

}  // namespace hebbly
