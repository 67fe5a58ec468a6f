// Chooses a file's reader, and turns the reader's descriptor into a recording.
#include "engine/io/list_file.hpp"
#include "engine/io/table.hpp"
#include "engine/recording/agents.hpp"
#include "engine/recording/baseline.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

void read_hdf5(const ReadOptions& options, RecordingDescriptor& descriptor) {
  auto opened = h5::Reader::open(descriptor.recording.file);
  if (!opened) {
    descriptor.origin().fail(
        "the file is not a kind of recording that can be read, or it is cut short",
        "Give NWB, a Suite2p directory, HDF5, netCDF-4, or a .csv, .npy, .npz, "
        ".mat, .dat or .gdf file.");
  }
  const Hdf5 file = std::make_shared<const h5::Reader>(std::move(*opened));
  if (file->has_attribute("/", "nwb_version")) return read_nwb2(file, options, descriptor);
  if (file->has("nwb_version")) return read_nwb1(file, options, descriptor);
  if (file->has("estimates")) return read_caiman(file, options, descriptor);
  if (file->has("agents") && file->has_attribute("/", "format"))
    return read_result(Result(descriptor.recording.file), file, options, descriptor);
  if (file->has("spikes") && !find_spike_lists(*file).empty())
    return read_spikes(options.series, options, descriptor);
  read_plain_hdf5(file, options, descriptor);
}

void read_by_format(const std::filesystem::path& path, const ReadOptions& options,
                    RecordingDescriptor& descriptor) {
  namespace fs = std::filesystem;
  const std::string extension = get_lower_case_extension(path);
  if (!fs::is_regular_file(path) && !fs::is_directory(path))
    descriptor.origin().fail("there is no such file or directory", "Check its name.");
  check_format_is_supported(path, descriptor.origin());
  if (fs::is_directory(path)) return read_suite2p(path, options, descriptor);
  if (path.filename() == "F.npy" && fs::exists(fs::path(path).replace_filename("iscell.npy")))
    return read_suite2p(fs::absolute(path).parent_path(), options, descriptor);
  if (extension == ".mat") return read_mat(options, descriptor);
  if (extension == ".npz") return read_npz(options, descriptor);
  if (extension == ".dat" || extension == ".gdf" ||
      (options.signal == Signal::spikes && (is_text_list(path) || extension == ".npy")))
    return read_spikes("", options, descriptor);
  if (is_text_list(path)) return read_traces_csv(options, descriptor);
  if (extension != ".npy") return read_hdf5(options, descriptor);
  descriptor.recording.format = "NumPy";
  descriptor.terms.push_back({grid_of_npy(path)});
  descriptor.has_free_layout = true;
}

void override_signal(RecordingDescriptor& descriptor, Signal signal) {
  if (signal == Signal::unknown) return;
  if (descriptor.spikes.has_value() != (signal == Signal::spikes)) {
    SourceLocation{descriptor.recording.file, "--signal", name_of(signal)}.fail(
        descriptor.spikes ? "the series is a list of spikes"
                          : "the series holds traces, and not a list of spikes",
        "Leave the option out, or choose another series with --series.");
  }
  descriptor.recording.signal = signal;
}

// `describe` is the format's reader.
Recording complete_recording(const std::string& path, const ReadOptions& options,
                             std::vector<SpikeList>* agent_cache,
                             const std::function<void(RecordingDescriptor&)>& describe) {
  RecordingDescriptor descriptor{.agent_cache = agent_cache};
  Recording& recording = descriptor.recording;
  recording.file = path;
  h5::report_damage(descriptor.origin(), [&] {
    describe(descriptor);
    if (!options.times.empty() &&
        (recording.times.empty() || std::filesystem::exists(options.times)))
      recording.times = read_table(options.times, false, {path, "--times", options.times}).values;
    if (!options.events.empty()) recording.trials = read_events(options.events);
    choose_trials(descriptor, options);
    descriptor.spikes ? bin_spikes(options, descriptor) : read_traces(descriptor, options);
  });
  override_signal(descriptor, options.signal);
  warn_of_trials(recording);
  check_values(recording);
  if (options.dff != ReadOptions::Dff::none) {
    divide_by_baseline(recording, options);
    check_values(recording);
  }
  return std::move(recording);
}

}  // namespace

const char* name_of(Signal signal) {
  return std::array{"unknown",     "fluorescence", "dF/F",      "demixed",
                    "deconvolved", "simulated",    "spike rate"}
      .at(size_t(signal));
}

Recording read_recording(const std::filesystem::path& path, const ReadOptions& options) {
  return read_recording(path, options, nullptr);
}

Recording read_recording(const std::filesystem::path& path, const ReadOptions& options,
                         std::vector<SpikeList>* agent_cache) {
  return complete_recording(path, options, agent_cache, [&](RecordingDescriptor& descriptor) {
    read_by_format(path, options, descriptor);
  });
}

Recording read_recording(const Result& result, const std::string& name, const ReadOptions& options,
                         std::vector<SpikeList>* agent_cache) {
  return complete_recording(name, options, agent_cache, [&](RecordingDescriptor& descriptor) {
    read_result(result, nullptr, options, descriptor);
  });
}

}  // namespace hebbly
