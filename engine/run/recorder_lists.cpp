// The records that are lists: of events, and of a sparse projection's synapses.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "engine/run/recorder.hpp"

namespace hebbly {
namespace {

constexpr i64 kEventChunk = 1 << 12;
constexpr size_t kMaxEvents = 1 << 18;  // in one write

struct Events {
  std::vector<i64> agents, units, trials;
  std::vector<double> times;
};

// Goes through the words that are not 0, which are few.
class SetWords {
 public:
  SetWords(const std::byte* first, i64 count)
      : words_(reinterpret_cast<const u32*>(first)), count_(count) {
    advance();
  }

  [[nodiscard]] i64 index() const { return index_; }
  [[nodiscard]] u32 bits() const { return words_[index_]; }

  void advance() {
    constexpr i64 kAtOnce = 64;
    for (later_ &= later_ - 1; later_ == 0 && end_ < count_; end_ += kAtOnce)
      later_ = set_among(words_ + end_, std::min(kAtOnce, count_ - end_));
    index_ = later_ == 0 ? count_ : end_ - kAtOnce + std::countr_zero(later_);
  }

 private:
  static u64 set_among(const u32* words, i64 count) {
    std::array<uint8_t, 64> flags{};
#pragma omp simd
    for (i64 k = 0; k < count; ++k) flags[k] = words[k] != 0 ? 1 : 0;
    u64 bits = 0;
    // The product gathers the lowest bits of eight bytes in its highest byte.
    for (int shift = 0; const u64 eight : std::bit_cast<std::array<u64, 8>>(flags))
      bits |= eight * 0x0102040810204080 >> 56 << 8 * shift++;
    return bits;
  }

  const u32* words_;
  i64 count_;
  i64 index_ = 0;
  i64 end_ = 0;    // of the words that have been looked at
  u64 later_ = 0;  // a bit for each of the last of those, from this one on
};

}  // namespace

void Recorder::add_event_columns(int record_index) {
  const Record& record = model_.records[record_index];
  const auto column = [&](const char* name, Element element) {
    return ResultSink::Dataset{record.name + "/" + name, element, {0}, {kEventChunk}, true};
  };
  std::vector<int>& columns = groups_[record_index].columns;
  columns.push_back(file_.add_axis(column("event", Element::integer)));
  columns.push_back(file_.add_dataset(column("time", Element::f64), {columns[0]}));
  for (const char* name : {"agent", "unit", "trial"}) {
    if (name != std::string("trial") || record.by != kNoPhase)
      columns.push_back(file_.add_dataset(column(name, Element::integer), {columns[0]}));
  }
  file_.set_attribute(record.name + "/time", "units", "s");
  file_.set_attribute(record.name, "first_unit", record.first_unit);
  file_.set_attribute(record.name, "unit_count", record.unit_count);
  // The steps that "during" leaves out must not count as silence.
  if (const Extent::OfRecord& extent = extent_.records[record_index];
      record.during != kNoPhase && extent.samples > 0) {
    file_.set_attribute(record.name, "start", model_.time_of(extent.first_step - 1));
    file_.set_attribute(record.name, "stop", model_.time_of(extent.last_step));
    file_.set_attribute(record.name, "skipped_steps",
                        extent.last_step - extent.first_step + 1 - extent.samples);
  }
  add_identifier_table(record, "unit", record.shape.rows, record.row_identifiers.get());
  if (record.by == kNoPhase) return;
  const std::string trials = record.name + "/trials";
  const i64 trial_count = extent_.records[record_index].trials;
  file_.add_group(trials);
  const int axis = add_numbered_axis(trials + "/number", 0, trial_count);
  groups_[record_index].trial_starts =
      file_.add_dataset({trials + "/start", Element::f64, {trial_count}}, {axis});
  groups_[record_index].trial_stops =
      file_.add_dataset({trials + "/stop", Element::f64, {trial_count}}, {axis});
}

void Recorder::write_trial_bounds(int record_index, const TimeSegment::Series& series) {
  Group& group = groups_[record_index];
  std::map<i64, double> row_offsets;
  std::map<i64, double> stops;
  for (const TimeSegment::Series::Part& part : series.parts) {
    const Samples& samples = part.samples;
    // An earlier wave may have written them.
    const std::pair reached{samples.trial, samples.first_bin + samples.count};
    if (reached <= group.timed) continue;
    group.timed = reached;
    if (samples.first_bin == 0) row_offsets[samples.trial] = model_.time_of(samples.first_step - 1);
    stops[samples.trial] = model_.time_of(samples.first_step + samples.count - 1);
  }
  for (const auto& [dataset, times] :
       {std::tie(group.trial_starts, row_offsets), std::tie(group.trial_stops, stops)}) {
    if (times.empty()) continue;
    const i64 first = times.begin()->first;
    std::vector<double> values(times.rbegin()->first + 1 - first, NAN);
    for (const auto& [trial, time] : times) values[trial - first] = time;
    file_.write(dataset, {first}, {std::ssize(values)}, Element::f64, values.data());
  }
}

// In order of time, then agent, then unit, so that where a segment ends makes no difference.
void Recorder::write_events(int record_index, const SegmentOutput& segment_output) {
  const Record& record = segment_output.model->records[record_index];
  const TimeSegment::Series& series = segment_output.segment.records[record_index];
  Group& group = groups_[record_index];
  if (record.by != kNoPhase) write_trial_bounds(record_index, series);
  Events events;
  const auto flush = [&] {
    if (events.times.empty()) return;
    std::vector<i64> numbers(events.times.size());
    std::iota(numbers.begin(), numbers.end(), group.listed);
    const std::array<const void*, 5> values{numbers.data(), events.times.data(),
                                            events.agents.data(), events.units.data(),
                                            events.trials.data()};
    std::vector<std::pair<int, const void*>> columns;
    columns.reserve(group.columns.size());
    for (const int column : group.columns) columns.emplace_back(column, values.at(columns.size()));
    file_.append(columns, std::ssize(numbers));
    group.listed += std::ssize(numbers);
    events.times.clear();
    for (auto* column : {&events.agents, &events.units, &events.trials}) column->clear();
  };
  const i64 width = record.width();
  std::vector<SetWords> agents;
  agents.reserve(std::ssize(segment_output.faults));
  for (i64 agent = 0; agent < std::ssize(segment_output.faults); ++agent)
    agents.emplace_back(segment_output.samples_of(agent) + series.offset, series.count * width);
  i64 first = 0;
  for (const TimeSegment::Series::Part& part : series.parts) {
    for (i64 k = 0; k < part.samples.count; ++k, first += width) {
      const i64 step = part.samples.first_step + k;
      for (i64 agent = 0; agent < std::ssize(agents); ++agent) {
        for (SetWords& agent_words = agents[agent]; agent_words.index() < first + width;
             agent_words.advance()) {
          if (step > last_good_step(segment_output.faults[agent], record)) continue;
          for (u32 bits = agent_words.bits(); bits != 0; bits &= bits - 1) {
            events.times.push_back(model_.time_of(step));
            events.agents.push_back(segment_output.first_row + agent);
            events.units.push_back(record.first_unit + 32 * (agent_words.index() - first) +
                                   std::countr_zero(bits));
            events.trials.push_back(part.samples.trial);
          }
          if (events.times.size() >= kMaxEvents) flush();
        }
      }
    }
  }
  flush();
}

void Recorder::add_synapse_columns(int record_index, ResultSink::Dataset layout,
                                   const std::vector<int>& axes) {
  const Record& record = model_.records[record_index];
  Group& group = groups_[record_index];
  for (const std::string name : {"source", "target", "delay"}) {
    group.coordinates.push_back(name);
    layout.path = record.name + "/" + name;
    layout.element = name == "delay" ? Element::f64 : Element::integer;
    group.columns.push_back(file_.add_dataset(layout, axes));
  }
  file_.set_attribute(record.name, "target_count", record.shape.rows);
  file_.set_attribute(record.name, "source_count", record.shape.columns);
  file_.set_attribute(record.name + "/delay", "units", "s");
  add_identifier_table(record, "source", record.shape.columns, record.column_identifiers.get());
  add_identifier_table(record, "target", record.shape.rows, record.row_identifiers.get());
}

void Recorder::write_sampled_synapses(int record_index, const SegmentOutput& segment_output,
                                      const std::vector<i64>& steps, const Box& box,
                                      const Sizes& start, const Sizes& sizes) {
  const Record& record = segment_output.model->records[record_index];
  const SparseProjection& graph = segment_output.model->sparse_projections[record.shape.graph];
  const i64 count_per_agent = box.size() * record.unit_count;
  const i64 count = sizes.front() * count_per_agent;
  const size_t value_bytes = packed_.size() / count;
  std::vector<i64> sources(count, -1);
  std::vector<i64> targets(count, -1);
  std::vector<double> delays(count, NAN);
  for (i64 k = 0; k < count; ++k) {
    const i64 agent = start.front() - segment_output.first_row + k / count_per_agent;
    const i64 entry = box.first * record.unit_count + k % count_per_agent;
    const double code = reinterpret_cast<const double*>(
        segment_output.samples_of(agent) +
        segment_output.segment.records[record.synapse_codes].offset)[entry];
    if (code > 0 &&
        steps[entry / record.unit_count] <= last_good_step(segment_output.faults[agent], record)) {
      const i64 row = i64(code - 1) / graph.shape.rows;
      sources[k] = row / graph.delay_count();
      targets[k] = i64(code - 1) % graph.shape.rows;
      delays[k] = model_.time_of(graph.min_delay_steps + row % graph.delay_count());
    } else {
      std::memset(&packed_[k * value_bytes], 0xFF, value_bytes);
    }
  }
  const std::vector<int>& columns = groups_[record_index].columns;
  file_.write(columns[0], start, sizes, Element::integer, sources.data());
  file_.write(columns[1], start, sizes, Element::integer, targets.data());
  file_.write(columns[2], start, sizes, Element::f64, delays.data());
}

void Recorder::write_synapses(int record_index, const SegmentOutput& segment_output) {
  Group& group = groups_[record_index];
  if (group.listed > segment_output.first_row) return;
  group.listed = segment_output.first_row;
  const SparseProjection& graph =
      segment_output.model
          ->sparse_projections[segment_output.model->records[record_index].shape.graph];
  for (const auto& [row_offsets, narrow_targets] : segment_output.synapses->at(graph.shape.graph)) {
    const std::vector<i64> targets(narrow_targets.begin(), narrow_targets.end());
    std::vector<i64> sources;
    std::vector<double> delays;
    for (i64 row = 0; row < graph.shape.columns * graph.delay_count(); ++row) {
      sources.resize(row_offsets[row + 1], row / graph.delay_count());
      delays.resize(row_offsets[row + 1],
                    model_.time_of(graph.min_delay_steps + row % graph.delay_count()));
    }
    const Sizes start{group.listed++, 0};
    const Sizes count{1, std::ssize(targets)};
    file_.write(group.columns[0], start, count, Element::integer, sources.data());
    file_.write(group.columns[1], start, count, Element::integer, targets.data());
    file_.write(group.columns[2], start, count, Element::f64, delays.data());
  }
}

}  // namespace hebbly
