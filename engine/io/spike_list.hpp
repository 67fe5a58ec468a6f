// Reads spikes from a text or .npy list, NEST, SONATA, NWB's Units, or one of Hebbly's results.
#pragma once

#include "engine/io/table.hpp"

namespace hebbly {

class Result;

namespace h5 {
class Reader;
}

struct SpikeList {
  std::string format, series;
  std::vector<double> times;
  std::vector<i64> units;
  std::optional<double> time_unit;  // in seconds, if the file states it
  // If the file lists its units, the identifier of each. `units` then has indices into this.
  std::vector<i64> identifiers;
  std::optional<std::pair<double, double>> time_range;  // of the recording, if the file states it
  bool has_gaps = false;  // only some parts of `time_range` were recorded
};

struct SpikeListOptions {
  std::optional<bool> header;
  SourceLocation
      series;     // its text chooses among a file's lists, and its path is the option's name
  i64 agent = 0;  // of a result
  // A result's events are in order of time, so one pass fills this with the spikes of every agent.
  std::vector<SpikeList>* agent_cache = nullptr;
};

// A spike of a result gets the time at which its step begins.
SpikeList read_spike_list(const std::filesystem::path& path, const SpikeListOptions& options);
// `options.series` names a list of events, and `name` is the result's in error messages.
SpikeList read_spike_list(const Result& result, const std::string& name,
                          const SpikeListOptions& options);
// The lists of spikes in an HDF5 file, by the names that `series` takes.
std::vector<std::string> find_spike_lists(const h5::Reader& file);

// Returns one column. Row u says in which row the steps of unit u begin. These ascend, and end with
// infinity. A time, multiplied by `steps_per_time_unit`, is a step. Errors name `user`.
Table arrange_spikes(const SpikeList& spikes, i64 first_unit, i64 unit_count,
                     double steps_per_time_unit, const SourceLocation& user);

}  // namespace hebbly
