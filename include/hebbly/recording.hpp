// A population's activity over time, with its trials: recorded from an animal, or simulated.
// docs/imaging.md lists the formats.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "base.hpp"

namespace hebbly {

// The quantity that a recording's values measure. `dff` is dF/F.
enum class Signal { unknown, fluorescence, dff, demixed, deconvolved, simulated, spikes };
HEBBLY_API const char* name_of(Signal signal);

// A time window, in seconds from a trial's start. It includes the frames that begin at or after
// `start` and before `end`.
struct Window {
  double start, end;
  [[nodiscard]] double length() const { return end - start; }
};

// A table with a row for each trial: its start and stop in seconds, and columns of labels.
struct Trials {
  struct Label {
    std::string name;
    std::vector<std::string> values;
  };
  std::vector<double> starts;
  std::vector<double> stops;  // empty if the file has no stop times
  std::vector<Label> labels;

  [[nodiscard]] i64 size() const { return std::ssize(starts); }
  [[nodiscard]] HEBBLY_API Trials select(const std::vector<i64>& rows) const;
  // Sets `stops` from the column "duration", unless a duration is missing or not positive.
  HEBBLY_API void set_stops_from_durations();
};

struct Recording {
  std::string file, format, series;
  Signal signal = Signal::unknown;
  std::vector<i64> rois;        // each unit's identifier in the file, or else its index there
  std::vector<double> times;    // at which each frame begins
  Buffer<float> values;         // unit by unit, with NaN for a dropped frame
  bool may_lack_values = true;  // false if `values` is known to have no NaN
  double rate = 0;              // frames per second
  Trials trials;
  // If set, analyses convert each trial to F / F0 - 1, where F0 is its mean over this window.
  std::optional<Window> trial_baseline;
  std::vector<std::string> processing;  // a description of each step applied to the values
  std::vector<std::string> warnings;
  i64 agents = 1;  // in the file, if it is a result
  // The spikes behind the values, with indices into `rois`. Only ReadOptions::keeps_spikes fills
  // them.
  std::vector<double> spike_times;
  std::vector<i64> spike_units;
  Window spike_interval{};      // in which spikes were recorded, on the clock of `spike_times`
  bool has_spike_gaps = false;  // a result recorded them in only some parts of that interval

  [[nodiscard]] i64 units() const { return std::ssize(rois); }
  [[nodiscard]] i64 frames() const { return std::ssize(times); }
  [[nodiscard]] std::span<float> trace(i64 unit) {
    return std::span(values).subspan(unit * times.size(), times.size());
  }
  [[nodiscard]] std::span<const float> trace(i64 unit) const {
    return std::span(values).subspan(unit * times.size(), times.size());
  }
  // Returns the trials' column `name`, or throws a UserError that names the file and `option`. The
  // match ignores letter case, but prefers an exact one.
  [[nodiscard]] HEBBLY_API const Trials::Label& label(const std::string& name,
                                                      const char* option) const;
};

// The command's options of the same names.
struct ReadOptions {
  enum class UnitsIn { usual, rows, columns };
  enum class Dff { none, running, trial };

  std::string series;
  std::optional<double> rate;
  std::string times;  // a file, or a variable of the same .mat file
  bool trim = false;
  UnitsIn units_in = UnitsIn::usual;
  bool all_cells = false;
  std::optional<double> neuropil;
  std::string trials;              // the name of the file's table of trials
  std::filesystem::path events;    // a CSV file that replaces the file's trials
  std::vector<std::string> where;  // COLUMN=A,B
  Dff dff = Dff::none;
  double dff_window = 60;
  Window dff_baseline{-1, 0};
  std::vector<i64> segments;               // the frames at which joined recordings begin
  i64 agent = 0;                           // a row of a result
  Signal signal = Signal::unknown;         // overrides the signal that the file declares
  std::string align;                       // the trials' column that has their starts
  bool keeps_spikes = false;               // a list of spikes then needs no rate
  std::optional<double> default_bin_rate;  // for a list of spikes, if `rate` is not given
  bool prefers_spikes = false;             // a result's default record is then a list of events
};

HEBBLY_API Recording read_recording(const std::filesystem::path& path,
                                    const ReadOptions& options = {});

}  // namespace hebbly
