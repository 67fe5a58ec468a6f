// The description of a recording that each format's reader fills in before any trace is read.
#pragma once

#include <functional>

#include "engine/error.hpp"
#include "engine/io/hdf5_reader.hpp"
#include "engine/io/npy.hpp"
#include "engine/io/spike_list.hpp"
#include "hebbly/recording.hpp"
#include "hebbly/result.hpp"

namespace hebbly {

// A matrix in its stored layout. Once it is open, several threads may read blocks of its rows.
struct Grid {
  using ReadRows = std::function<void(i64 first, i64 count, float* values)>;
  i64 rows = 0, columns = 0;
  bool has_units_in_rows = true;
  std::function<ReadRows()> open;
  bool is_shown_transposed = false;  // users see MATLAB's and Fortran's rows as columns

  [[nodiscard]] i64 units() const { return has_units_in_rows ? rows : columns; }
  [[nodiscard]] i64 frames() const { return has_units_in_rows ? columns : rows; }
};

struct RecordingDescriptor {
  Recording
      recording;  // its format, series, signal and trials, and its times or rate if it has them
  // The traces are the sum of these, each with a gain: one for all units, or one for each.
  struct Term {
    Grid grid;
    std::vector<double> gains{1};
  };
  std::vector<Term> terms;
  std::optional<double> rate;
  double first_time = 0;
  i64 max_frames = kAllRows;          // later ones are padding
  std::optional<i64> listed_units;    // by a table of the file's
  std::vector<bool> accepted;         // whether each ROI is a cell; empty if unknown
  std::vector<i64> identifiers;       // of the ROIs, if the file has any
  std::vector<Window> invalid_times;  // on the file's clock
  std::optional<SpikeList> spikes;    // which become the one term once the trials are known
  bool has_free_layout = false;       // the format does not say which axis is which
  std::vector<SpikeList>* agent_cache = nullptr;

  [[nodiscard]] SourceLocation origin() const { return {recording.file, recording.series, ""}; }
  void add_neuropil(Grid grid, const ReadOptions& options,
                    std::vector<double> default_gains = {0.7});
};

// Leaves out axes of length 1, and fails unless two or fewer are left.
std::pair<i64, i64> rows_and_columns(std::vector<i64> shape, const SourceLocation& origin);
std::string label_of(double number);

using Hdf5 = std::shared_ptr<const h5::Reader>;
Grid grid_of(const Hdf5& file, const std::string& path, bool has_units_in_rows);
Grid grid_of_npy(const std::function<NpyFile()>& open, const SourceLocation& origin);
Grid grid_of_npy(const std::filesystem::path& path);
// The units of one part after those of another. Planes may differ by one frame, which is dropped.
Grid stack_units(const std::vector<Grid>& parts, const SourceLocation& origin);
// The same grid, with `change` applied to each block of values that is read.
Grid map_values(Grid grid, const std::function<void(std::span<float>)>& change);
// Whether the first value of each unit is not 0.
std::vector<bool> read_flags(const Grid& flags);
// Sorts names in natural order: "plane2" comes before "plane10".
void sort_by_number(std::vector<std::string>& names);
// Whether a table's column of this name says which ROIs are cells.
bool is_cell_flag_name(const std::string& name);
constexpr const char* kTimeNames = "t|time|times|timestamps?|seconds?|secs?|elapsed(?:[ _]time)?";

void read_nwb2(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor);
void read_nwb_trials(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor);
void read_nwb1(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor);
void read_caiman(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor);
// `file` is null if the result is in memory.
void read_result(const Result& result, const Hdf5& file, const ReadOptions& options,
                 RecordingDescriptor& descriptor);
void read_suite2p(const std::filesystem::path& directory, const ReadOptions& options,
                  RecordingDescriptor& descriptor);
// `open` gets the name of one of Suite2p's arrays.
void add_suite2p_terms(const std::function<Grid(const std::string&)>& open,
                       const ReadOptions& options, RecordingDescriptor& descriptor);
void read_mat(const ReadOptions& options, RecordingDescriptor& descriptor);
void read_npz(const ReadOptions& options, RecordingDescriptor& descriptor);
void read_plain_hdf5(const Hdf5& file, const ReadOptions& options, RecordingDescriptor& descriptor);
void read_traces_csv(const ReadOptions& options, RecordingDescriptor& descriptor);

void read_spikes(const std::string& series, const ReadOptions& options,
                 RecordingDescriptor& descriptor);
void adopt_spikes(SpikeList list, RecordingDescriptor& descriptor);
void bin_spikes(const ReadOptions& options, RecordingDescriptor& descriptor);

// Applies --align, --where and the file's invalid times, and puts the trials in order of time.
void choose_trials(RecordingDescriptor& descriptor, const ReadOptions& options);
void warn_of_trials(Recording& recording);

Trials read_events(const std::filesystem::path& path);

// Determines the layout and the frame times, and sums the descriptor's terms into the recording's
// values.
void read_traces(RecordingDescriptor& descriptor, const ReadOptions& options);

}  // namespace hebbly
