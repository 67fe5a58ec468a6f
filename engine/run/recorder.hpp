// Lays out the result file, and writes each segment's samples into it.
#pragma once

#include <map>

#include "engine/io/result_writer.hpp"
#include "engine/memory.hpp"
#include "engine/run/conditions.hpp"
#include "engine/run/time_segment.hpp"

namespace hebbly {

// A record's capacity in the file: the maximum over the conditions.
struct RecordCapacity {
  i64 units = 0, columns = 0;
  bool is_f64 = false;
};

// One agent's graph, as in kernels/common/graph.hpp.
struct Synapses {
  std::vector<u32> row_offsets, targets;
};

// One dataset of a saved state, for the agents of one wave.
struct StateArray {
  using Values = std::variant<Buffer<float>, Buffer<double>, Buffer<int>>;

  std::string path;
  std::vector<i64> shape;  // of one agent
  i64 capacity;            // of a list of synapses, whose length may differ between waves; or 0
  Values values;
};

// The samples and faults of one wave of agents in one segment.
struct SegmentOutput {
  const CheckedModel* model;
  const Plan* plan;
  TimeSegment segment;
  i64 first_row;
  std::vector<u64> faults;  // by agent
  std::shared_ptr<Buffer<std::byte>> samples;
  // By agent, for the graphs whose synapses a record lists.
  std::shared_ptr<const std::map<GraphId, std::vector<Synapses>>> synapses;
  std::vector<StateArray> state{};  // only in a segment output of its own, after the last segment

  [[nodiscard]] std::byte* samples_of(i64 agent) const {
    return samples->data() + agent * segment.sample_bytes;
  }
};

// Concatenates the outputs of consecutive segments.
SegmentOutput joined(std::vector<SegmentOutput> segment_outputs);

class Recorder {
 public:
  Recorder(ResultSink& file, const CheckedModel& model, const Conditions& conditions,
           const Extent& extent, const std::vector<RecordCapacity>& capacities);

  void write(const SegmentOutput& segment_output);

 private:
  using Sizes = ResultSink::Sizes;
  struct Group {
    int agent_axis = 0, time = 0, value = 0;
    std::vector<int> sample_axes;
    i64 agent_chunk = 1;
    Sizes sample_chunk;
    std::map<int, int> counts;  // from a phase to its dataset
    std::vector<std::string> coordinates;
    std::pair<i64, i64> timed;              // the trial and bin up to which times are written
    std::vector<int> columns;               // of events or of synapses
    i64 listed = 0;                         // events, or agents whose synapses are written
    int trial_starts = 0, trial_stops = 0;  // datasets of a list of events
  };
  // Samples that are consecutive in the segment, from `first` on, and form a rectangle in the file.
  struct Box {
    i64 first, trial, trials, bin, bins;
    [[nodiscard]] i64 size() const { return trials * bins; }
  };

  // recorder_layout.cpp
  int add_numbered_axis(const std::string& path, i64 first, i64 count);
  int add_unit_axis(const std::string& path, i64 first, i64 count,
                    const UnitIdentifiers* identifiers);
  void add_identifier_table(const Record& record, const std::string& column, i64 count,
                            const UnitIdentifiers* identifiers);
  void add_swept(const std::string& group, int axis, std::vector<std::string>& names);
  void add_record(int record_index, const RecordCapacity& capacity);
  void add_sample_axes(int record_index, i64 sample_bytes);
  void add_phase_counts(int record_index);
  ResultSink::Dataset add_value(int record_index, const RecordCapacity& capacity,
                                const std::string& path, const std::vector<int>& axes);
  [[nodiscard]] ResultSink::Dataset per_sample(int record, const std::string& path, Element element,
                                               size_t rank) const;
  [[nodiscard]] std::string free_name(const std::string& group, std::string name,
                                      const char* suffix) const;

  // recorder.cpp
  [[nodiscard]] std::vector<Box> boxes(int record, const TimeSegment::Series& series,
                                       const SegmentOutput& segment_output) const;
  void write_coordinates(int record_index, const TimeSegment::Series& series,
                         const std::vector<i64>& steps, const std::vector<Box>& boxes);
  void write_values(int record_index, const SegmentOutput& segment_output,
                    const std::vector<i64>& steps, const Box& box);

  // recorder_lists.cpp
  void add_event_columns(int record_index);
  // The columns have the shape and chunks of `layout`.
  void add_synapse_columns(int record_index, ResultSink::Dataset layout,
                           const std::vector<int>& axes);
  void write_trial_bounds(int record_index, const TimeSegment::Series& series);
  void write_events(int record_index, const SegmentOutput& segment_output);
  // Writes the ends and delays of the samples from `start` on of a rewirable projection, whose
  // values are in `packed_`, and pads those with NaN.
  void write_sampled_synapses(int record_index, const SegmentOutput& segment_output,
                              const std::vector<i64>& steps, const Box& box, const Sizes& start,
                              const Sizes& sizes);
  void write_synapses(int record_index, const SegmentOutput& segment_output);

  ResultSink& file_;
  const CheckedModel& model_;
  const Conditions& conditions_;
  const Extent& extent_;
  std::vector<Group> groups_;
  Buffer<std::byte> packed_;
  int steps_done_ = 0;
  int fault_times_ = 0;
};

inline i64 fault_step(u64 fault) { return i64(fault >> kFaultSiteBits) / 2; }
inline bool is_inside_step(u64 fault) { return (fault >> kFaultSiteBits) % 2 != 0; }
// The last step whose sample an agent's fault has not invalidated.
inline i64 last_good_step(u64 fault, const Record& record) {
  return fault_step(fault) -
         (is_inside_step(fault) || record.when == Record::When::periodic ? 0 : 1);
}
inline size_t fault_site(u64 fault) { return fault % (1U << kFaultSiteBits); }

}  // namespace hebbly
