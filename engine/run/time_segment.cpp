#include "engine/run/time_segment.hpp"

#include <algorithm>
#include <utility>

namespace hebbly {
namespace {

constexpr i64 kStepsBetweenWeightChecks = 1024;  // a whole number of chunks
constexpr size_t kMaxCommands = 1 << 15;
constexpr i64 kMaxSamples = 1 << 20;
constexpr i64 kPadding = sizeof(double);  // after each record's samples, at most

struct Stopped {};

class Segmenter : public TimelineListener {
 public:
  Segmenter(const CheckedModel& model, const Plan& plan, const Layout& layout, i64 capacity,
            const std::vector<i64>& step_limits, i64 from,
            const std::function<i64(TimeSegment)>& run)
      : model_(model),
        plan_(plan),
        layout_(layout),
        capacity_(capacity - kPadding * std::ssize(model.records)),
        step_limits_(step_limits),
        from_(from),
        run_(run),
        clock_(model, [this](int record, const Samples& samples) { add(record, samples); }) {
    segment_.records.resize(model.records.size());
  }

  void enter(int phase, i64 count) override {
    if (segment_.commands.size() > kMaxCommands) flush();
    pass_mark();
    clock_.enter(phase, count);
    set(model_.phases[phase].count, count);
    set(model_.phases[phase].start, clock_.step());
    set(plan_.phases[phase].entries, clock_.entries(phase) - 1);
    set(plan_.phases[phase].inside, 1);
    command(plan_.phases[phase].enter, 1);
  }

  void advance(int phase, i64 steps) override {
    const i64 period = plan_.chunk > 0 ? plan_.chunk : kStepsBetweenWeightChecks;
    while (steps > 0) {
      if (segment_.commands.size() > kMaxCommands) flush();
      const i64 length = std::min(steps, period - clock_.step() % period);
      if (plan_.phases[phase].precompute != kNoId) {
        pass_mark();
        if (std::exchange(chunk_length_, length) != length) set(plan_.chunk_length, length);
        command(plan_.phases[phase].precompute, 1);
      }
      run_chunk(phase, length);
      steps -= length;
      if (clock_.step() % period == 0) command(plan_.apply_pending_updates, 1);
      if (clock_.step() % kStepsBetweenWeightChecks == 0) command(plan_.weight_check, 1);
    }
  }

  void leave(int phase) override {
    if (!fits([&](int record) { return model_.records[record].samples_after(phase); })) flush();
    pass_mark();
    command(plan_.phases[phase].leave, 1);
    clock_.leave(phase);
    set(plan_.phases[phase].inside, 0);
  }

  void finish() override {
    if (!fits([&](int record) { return model_.records[record].samples_at_end(); })) flush();
    pass_mark();
    if (plan_.chunk > 0 && clock_.step() % plan_.chunk != 0)
      command(plan_.apply_pending_updates, 1);
    command(plan_.weight_check, 1);
    command(plan_.finish, 1);
    clock_.finish();
    segment_.is_last = true;
    flush();
  }

 private:
  // A segment can end only just before a mark.
  void pass_mark() {
    if (from_ > 0 && mark_ == from_) flush();
    ++mark_;
  }

  void run_chunk(int phase, i64 steps) {
    const auto step_limit = double(step_limits_[model_.phases[phase].step]);
    while (steps > 0) {
      const i64 allowed =
          std::min(max_steps_ - segment_.steps, i64(std::max(1 - fullness_, 0.0) * step_limit));
      i64 taken = std::min(steps, from_ > 0 ? from_ - mark_ : allowed);
      const i64 steps_without_sample = plan_.has_sample_commands ? clock_.steps_before_sample() : 0;
      if (plan_.has_sample_commands)
        taken = std::min(taken, std::max<i64>(steps_without_sample, 1));
      while (taken > 0 && !fits([&](int record) { return clock_.samples_within(record, taken); }))
        taken /= 2;
      if (taken == 0) {
        flush();
        continue;
      }
      command(plan_.phases[phase].step, taken, steps_without_sample > 0 ? kNoSample : 0);
      clock_.advance(phase, taken);
      segment_.steps += taken;
      fullness_ += double(taken) / step_limit;
      mark_ += taken;
      steps -= taken;
    }
  }

  template <class Count>
  [[nodiscard]] bool fits(Count more_samples) const {
    i64 bytes = segment_.sample_bytes;
    for (int record = 0; record < std::ssize(model_.records); ++record) {
      if (segment_.records[record].count > kMaxSamples) return false;
      bytes += i64(more_samples(record)) * sample_bytes(model_, plan_, record);
    }
    return bytes <= capacity_;
  }

  void command(RoutineId routine, i64 times, int flag = 0) {
    if (routine != kNoId) segment_.commands.push_back({routine.index(), flag, double(times)});
  }

  void set(VariableId scalar, i64 value) {
    if (layout_.has(scalar))
      segment_.commands.push_back({kSetScalar, int(layout_.offsets[scalar]), double(value)});
  }

  void add(int record, const Samples& samples) {
    segment_.records[record].parts.push_back({samples, clock_.repeats()});
    segment_.records[record].count += samples.count;
    segment_.sample_bytes += samples.count * sample_bytes(model_, plan_, record);
  }

  // What came before `from_` has been run already.
  void discard() {
    segment_ = {};
    segment_.records.resize(model_.records.size());
    chunk_length_ = 0;
    if (mark_ == from_) from_ = 0;
  }

  void flush() {
    fullness_ = 0;
    if (from_ > 0) return discard();
    const std::vector<Command> commands = std::exchange(segment_.commands, {});
    segment_.sample_bytes = 0;
    for (int record = 0; record < std::ssize(model_.records); ++record) {
      TimeSegment::Series& series = segment_.records[record];
      if (series.count == 0) continue;
      series.offset = segment_.sample_bytes;
      segment_.sample_bytes +=
          round_up(series.count * sample_bytes(model_, plan_, record), kPadding);
      set(plan_.outputs[record].cursor,
          series.offset / plan_.element_bytes(plan_.outputs[record].table));
    }
    segment_.commands.insert(segment_.commands.end(), commands.begin(), commands.end());
    segment_.end_step = clock_.step();
    segment_.end_mark = mark_;
    segment_.repeats = clock_.repeats();
    max_steps_ = run_(std::exchange(segment_, {}));
    if (max_steps_ == 0) throw Stopped{};
    segment_.records.resize(model_.records.size());
  }

  const CheckedModel& model_;
  const Plan& plan_;
  const Layout& layout_;
  i64 capacity_;
  const std::vector<i64>& step_limits_;
  double fullness_ = 0;  // of the segment, by those limits
  i64 from_;
  const std::function<i64(TimeSegment)>& run_;
  SampleClock clock_;
  TimeSegment segment_;
  i64 mark_ = 0;
  i64 max_steps_ = 0;
  i64 chunk_length_ = 0;
};

}  // namespace

i64 sample_bytes(const CheckedModel& model, const Plan& plan, int record) {
  return model.records[record].width() * plan.element_bytes(plan.outputs[record].table);
}

i64 get_min_sample_capacity(const CheckedModel& model, const Plan& plan) {
  i64 bytes = 0;
  for (int record = 0; record < std::ssize(model.records); ++record) {
    bytes = std::min(bytes + sample_bytes(model, plan, record) + kPadding, kSaturatedBytes);
  }
  return bytes;
}

void for_each_segment(const CheckedModel& model, const Plan& plan, const Layout& layout, u64 seed,
                      i64 capacity, const std::vector<i64>& step_limits, i64 from,
                      const std::function<i64(TimeSegment)>& run) {
  Segmenter segmenter(model, plan, layout, capacity, step_limits, from, run);
  try {
    walk_timeline(model, seed, segmenter);
  } catch (const Stopped&) {
    return;
  }
}

}  // namespace hebbly
