// Moves a segment's samples into the result file.
#include "engine/run/recorder.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace hebbly {
namespace {

constexpr i64 kPieceBytes = 4 << 20;

template <class Value>
std::vector<Value> for_each_sample(
    const TimeSegment::Series& series,
    const std::function<Value(const TimeSegment::Series::Part&, i64)>& value_of) {
  std::vector<Value> values;
  values.reserve(series.count);
  for (const TimeSegment::Series::Part& part : series.parts) {
    for (i64 k = 0; k < part.samples.count; ++k) values.push_back(value_of(part, k));
  }
  return values;
}

}  // namespace

SegmentOutput joined(std::vector<SegmentOutput> segment_outputs) {
  SegmentOutput& last = segment_outputs.back();
  if (segment_outputs.size() == 1) return std::move(last);
  TimeSegment whole = last.segment;
  whole.sample_bytes = 0;
  std::vector<Buffer<std::byte>> by_agent(last.faults.size());
  for (int record = 0; record < std::ssize(whole.records); ++record) {
    TimeSegment::Series& all = whole.records[record] = {whole.sample_bytes};
    const i64 bytes_per_sample = sample_bytes(*last.model, *last.plan, record);
    for (const SegmentOutput& segment_output : segment_outputs) {
      const TimeSegment::Series& segment_series = segment_output.segment.records[record];
      for (i64 agent = 0; agent < std::ssize(by_agent) && segment_series.count > 0; ++agent) {
        by_agent[agent].resize(all.offset + (all.count + segment_series.count) * bytes_per_sample);
        std::memcpy(&by_agent[agent][all.offset + all.count * bytes_per_sample],
                    segment_output.samples_of(agent) + segment_series.offset,
                    segment_series.count * bytes_per_sample);
      }
      all.count += segment_series.count;
      all.parts.insert(all.parts.end(), segment_series.parts.begin(), segment_series.parts.end());
    }
    whole.sample_bytes = round_up(std::ssize(by_agent.front()), sizeof(double));
    for (Buffer<std::byte>& agent_samples : by_agent) agent_samples.resize(whole.sample_bytes);
  }
  last.segment = std::move(whole);
  last.samples = std::make_shared<Buffer<std::byte>>();
  for (const Buffer<std::byte>& agent_samples : by_agent)
    last.samples->insert(last.samples->end(), agent_samples.begin(), agent_samples.end());
  return std::move(last);
}

void Recorder::write(const SegmentOutput& segment_output) {
  for (int record = 0; record < std::ssize(model_.records); ++record) {
    const TimeSegment::Series& series = segment_output.segment.records[record];
    if (model_.records[record].is_auxiliary) continue;
    if (model_.records[record].lists_synapses && model_.records[record].synapse_codes < 0)
      write_synapses(record, segment_output);
    if (model_.records[record].lists_events) write_events(record, segment_output);
    if (series.count == 0 || model_.records[record].lists_events) continue;
    const auto steps = for_each_sample<i64>(series, [](const auto& part, i64 k) {
      return part.samples.first_step + k * part.samples.interval;
    });
    const std::vector<Box> sample_boxes = boxes(record, series, segment_output);
    if (model_.records[record].labels < 0) write_coordinates(record, series, steps, sample_boxes);
    for (const Box& box : sample_boxes) write_values(record, segment_output, steps, box);
  }
  std::vector<i64> steps_done;
  std::vector<double> fault_times;
  for (const u64 fault : segment_output.faults) {
    steps_done.push_back((fault == kNoFault ? segment_output.segment.end_step : fault_step(fault)) -
                         model_.first_step);
    fault_times.push_back(fault == kNoFault ? NAN : model_.time_of(fault_step(fault)));
  }
  file_.flush();  // the count of steps never runs ahead of their samples
  file_.write(steps_done_, {segment_output.first_row}, {std::ssize(steps_done)}, Element::integer,
              steps_done.data());
  file_.write(fault_times_, {segment_output.first_row}, {std::ssize(steps_done)}, Element::f64,
              fault_times.data());
  file_.flush();
}

// Boxes are small, so that a full disk loses little and no large copy is made.
std::vector<Recorder::Box> Recorder::boxes(int record, const TimeSegment::Series& series,
                                           const SegmentOutput& segment_output) const {
  const i64 bins = extent_.records[record].bins;
  const i64 chunk = groups_[record].sample_chunk.back();
  const i64 piece =
      kPieceBytes / (std::ssize(segment_output.faults) *
                     sample_bytes(*segment_output.model, *segment_output.plan, record));
  const i64 max_bins =
      chunk >= bins ? std::max(piece, chunk) : round_up(std::max<i64>(piece, 1), chunk);
  std::vector<Box> boxes;
  i64 done = 0;
  for (const TimeSegment::Series::Part& part : series.parts) {
    const i64 end = part.samples.first_bin + part.samples.count;
    for (i64 bin = part.samples.first_bin, count = 0; bin < end; bin += count, done += count) {
      count = std::min(end - bin, max_bins - bin % max_bins);
      const Box next{done, part.samples.trial, 1, bin, count};
      if (!boxes.empty() && boxes.back().trials == 1 && boxes.back().trial == next.trial &&
          bin % max_bins != 0) {
        boxes.back().bins += count;
      } else {
        boxes.push_back(next);
      }
      // A trial that has become whole joins the whole trials before it.
      if (boxes.size() < 2 || boxes.back().bins < bins) continue;
      Box& previous = boxes[boxes.size() - 2];
      if (previous.bins == bins && previous.trial + previous.trials == next.trial &&
          previous.size() < max_bins) {
        ++previous.trials;
        boxes.pop_back();
      }
    }
  }
  return boxes;
}

void Recorder::write_coordinates(int record_index, const TimeSegment::Series& series,
                                 const std::vector<i64>& steps, const std::vector<Box>& boxes) {
  Group& group = groups_[record_index];
  const int by = model_.records[record_index].by;
  const Box& last = boxes.back();
  const std::pair reached{last.trial + last.trials, last.bin + last.bins};
  if (reached <= group.timed) return;  // an earlier wave has been here
  const auto write = [&](int dataset, const Box& box, Element element, const void* values) {
    by == kNoPhase
        ? file_.write(dataset, {box.bin}, {box.bins}, element, values)
        : file_.write(dataset, {box.trial, box.bin}, {box.trials, box.bins}, element, values);
  };
  std::vector<double> times(steps.size());
  std::ranges::transform(steps, times.begin(), [&](i64 step) { return model_.time_of(step); });
  for (const Box& box : boxes) write(group.time, box, Element::f64, &times[box.first]);
  const auto parts = for_each_sample<const TimeSegment::Series::Part*>(
      series, [](const auto& part, i64 /*k*/) { return &part; });
  for (const Box& box : boxes) {
    // Each phase is written only from its first row to its last. The rest reads as -1.
    const i64 row_size = box.trials > 1 ? box.bins : 1;
    std::map<int, std::pair<i64, std::vector<i64>>> counts_by_phase;  // from a first row on
    for (i64 sample = 0; sample < box.size(); ++sample) {
      for (const auto& [phase, count] : parts[box.first + sample]->repeats) {
        auto& [first_row, counts] =
            counts_by_phase.try_emplace(phase, sample / row_size, std::vector<i64>()).first->second;
        counts.resize((sample / row_size + 1 - first_row) * row_size, -1);
        counts[sample - first_row * row_size] = count;
      }
    }
    for (const auto& [phase, rows] : counts_by_phase) {
      const auto& [first_row, counts] = rows;
      const i64 row_count = std::ssize(counts) / row_size;
      const Box part = box.trials > 1 ? Box{0, box.trial + first_row, row_count, box.bin, box.bins}
                                      : Box{0, box.trial, 1, box.bin + first_row, row_count};
      if (by == kNoPhase || !model_.within(by, phase)) {
        write(group.counts.at(phase), part, Element::integer, counts.data());
        continue;
      }
      std::vector<i64> per_trial(part.trials);
      for (i64 trial = 0; trial < part.trials; ++trial)
        per_trial[trial] = counts[trial * part.bins];
      file_.write(group.counts.at(phase), {part.trial}, {part.trials}, Element::integer,
                  per_trial.data());
    }
  }
  group.timed = reached;
}

void Recorder::write_values(int record_index, const SegmentOutput& segment_output,
                            const std::vector<i64>& steps, const Box& box) {
  const Record& record = segment_output.model->records[record_index];
  const i64 agents = std::ssize(segment_output.faults);
  const i64 bytes = sample_bytes(*segment_output.model, *segment_output.plan, record_index);
  const i64 box_bytes = box.size() * bytes;
  const i64 group_size = std::clamp<i64>(
      round_up(kPieceBytes / box_bytes + 1, groups_[record_index].agent_chunk), 1, agents);
  for (i64 first = 0; first < agents; first += group_size) {
    const i64 count = std::min(group_size, agents - first);
    packed_.resize(count * box_bytes);
    for (i64 agent = first; agent < first + count; ++agent) {
      // Nothing that an agent recorded after its fault is kept. All bits set is NaN.
      const i64 last_good = last_good_step(segment_output.faults[agent], record);
      const auto begin = steps.begin() + box.first;
      const i64 good_bytes =
          (std::upper_bound(begin, begin + box.size(), last_good) - begin) * bytes;
      std::byte* to = &packed_[(agent - first) * box_bytes];
      std::memcpy(to,
                  segment_output.samples_of(agent) +
                      segment_output.segment.records[record_index].offset + box.first * bytes,
                  good_bytes);
      std::memset(to + good_bytes, 0xFF, box_bytes - good_bytes);
      if (!record.lists_synapses || record.synapse_codes >= 0) continue;
      const i64 used = std::ssize(segment_output.synapses->at(record.shape.graph)[agent].targets) *
                       (bytes / record.unit_count);
      for (i64 sample = 0; sample < box.size(); ++sample)
        std::memset(to + sample * bytes + used, 0xFF, bytes - used);
    }
    Sizes start{segment_output.first_row + first};
    Sizes sizes{count};
    const auto add = [&](bool present, i64 from, i64 length) {
      if (!present) return;
      start.push_back(from);
      sizes.push_back(length);
    };
    add(record.by != kNoPhase, box.trial, box.trials);
    add(record.labels < 0, box.bin, box.bins);
    add(!record.shape.is_scalar(), 0, record.unit_count);
    add(record.shape.is_synapses() && !record.lists_synapses, 0, record.shape.columns);
    if (record.synapse_codes >= 0)
      write_sampled_synapses(record_index, segment_output, steps, box, start, sizes);
    const bool is_f64 =
        segment_output.plan->variables[segment_output.plan->outputs[record_index].table].is_f64;
    file_.write(groups_[record_index].value, start, sizes, is_f64 ? Element::f64 : Element::f32,
                packed_.data());
  }
}

}  // namespace hebbly
