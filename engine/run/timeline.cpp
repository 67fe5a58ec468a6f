#include "engine/run/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/model/limits.hpp"

namespace hebbly {
namespace {

class Walker {
 public:
  Walker(const CheckedModel& model, u64 seed)
      : model_(model),
        key_(shared_key(seed)),
        starts_(model.phases.size()),
        entries_(model.phases.size()) {
    for (const Variable& variable : model.variables) scalars_.push_back(variable.value);
  }

  TimelineListener* listener = nullptr;

  // `outer_repeats` lets a protocol that is too long be refused before it has been walked.
  void walk(int phase_index, double outer_repeats) {
    const Phase& phase = model_.phases[phase_index];
    const i64 repeats = whole_number(value_of(phase.repeat, starts_[phase_index]++), 0,
                                     limits::kIterations, phase.repeat_origin);
    const double all_repeats = outer_repeats * double(repeats);
    if (all_repeats > limits::kIterations) {
      phase.repeat_origin.fail(fmt::format("the phase would run {:g} times", all_repeats),
                               fmt::format("Keep to the limit of {}.", limits::kIterations));
    }
    for (i64 count = 0; count < repeats; ++count) {
      const i64 entry = entries_[phase_index]++;
      scalars_[phase.count] = double(count);
      const auto saved = apply_settings(phase);
      if (listener != nullptr) listener->enter(phase_index, count);
      if (phase.children.empty()) advance(phase_index, entry, all_repeats);
      const auto size = double(phase.children.size());
      for (size_t k = 0; k < phase.children.size(); ++k) {
        const size_t child = phase.shuffle
                                 ? size_t(permuted_at(key_ ^ phase.rng_site_id,
                                                      double(entry) * size + double(k), size))
                                 : k;
        walk(phase.children[child], all_repeats);
      }
      if (listener != nullptr) listener->leave(phase_index);
      for (const auto& [parameter, value] : saved) scalars_[parameter] = value;
    }
  }

 private:
  [[nodiscard]] double value_of(const Expr& expr, i64 iteration) const {
    const auto cell = [&](VariableId table, double row) {
      const Table& data = *model_.variables[table].data;
      return op::in_range(row, double(data.rows)) != 0 ? data.values[size_t(row)] : NAN;
    };
    return evaluate(expr, {scalars_, key_, double(iteration), cell});
  }

  void advance(int phase_index, i64 entry, double repeats) {
    const Phase& phase = model_.phases[phase_index];
    const double length = value_of(phase.steps, entry);
    const i64 steps = phase.has_duration
                          ? whole_steps("duration", length, model_.dt, 0, phase.steps_origin)
                          : whole_number(length, 0, limits::kSteps, phase.steps_origin);
    steps_ += steps;
    if (steps_ > limits::kSteps || double(steps) * repeats > limits::kSteps) {
      phase.steps_origin.fail("the run is too long",
                              fmt::format("Keep to the limit of {} steps.", limits::kSteps));
    }
    if (listener != nullptr) listener->advance(phase_index, steps);
  }

  // Only the parameters that the timeline reads matter here. Returns their old values.
  std::vector<std::pair<VariableId, double>> apply_settings(const Phase& phase) {
    std::vector<std::pair<VariableId, double>> values;
    for (const Statement& setting : phase.set) {
      if (model_.variables[setting.target].fixes_time)
        values.emplace_back(setting.target, value_of(setting.value, 0));
    }
    for (auto& [parameter, value] : values) std::swap(scalars_[parameter], value);
    for (const Statement& definition : phase.derived) {
      values.emplace_back(definition.target, scalars_[definition.target]);
      scalars_[definition.target] = value_of(definition.value, 0);
    }
    return values;
  }

  const CheckedModel& model_;
  u64 key_;
  IdVector<VariableId, double> scalars_;
  std::vector<i64> starts_, entries_;
  i64 steps_ = 0;
};

class GradientMeter : public TimelineListener {
 public:
  explicit GradientMeter(CheckedModel& model)
      : model_(model), repeats_(model.phases.size()), steps_(model.phases.size()) {}

  void enter(int phase, i64 /*count*/) override {
    if (model_.phases[phase].gradient) {
      std::ranges::fill(repeats_, 0);
      std::ranges::fill(steps_, 0);
    }
    raise(model_.phases[phase].differentiated_repeats, ++repeats_[phase]);
  }
  void advance(int phase, i64 steps) override {
    raise(model_.phases[phase].differentiated_steps, steps_[phase] += steps);
  }
  void leave(int /*phase*/) override {}
  void finish() override {}

 private:
  static void raise(i64& maximum, i64 value) { maximum = std::max(maximum, value); }

  CheckedModel& model_;
  std::vector<i64> repeats_, steps_;
};

// Also notes the steps at which each top-level phase begins and ends.
class PhaseClock : public SampleClock {
 public:
  using SampleClock::SampleClock;

  void enter(int phase, i64 count) override {
    if (repeats().empty()) phase_steps.try_emplace(phase, step(), step());
    SampleClock::enter(phase, count);
  }
  void leave(int phase) override {
    SampleClock::leave(phase);
    if (repeats().empty()) phase_steps[phase].second = step();
  }

  std::map<int, std::pair<i64, i64>> phase_steps;
};

}  // namespace

void measure_gradient_phases(CheckedModel& model, u64 seed) {
  if (!model.has_gradient()) return;
  GradientMeter meter(model);
  walk_timeline(model, seed, meter);
}

void walk_timeline(const CheckedModel& model, u64 seed, TimelineListener& listener) {
  Walker walker(model, seed);
  // A later duration may read the last repeat number of a phase that is skipped.
  for (const int phase : model.skipped_phases) walker.walk(phase, 1);
  walker.listener = &listener;
  for (const int phase : model.protocol) walker.walk(phase, 1);
  listener.finish();
}

SampleClock::SampleClock(const CheckedModel& model, Sink sink)
    : model_(model),
      sink_(std::move(sink)),
      step_(model.first_step),
      inside_(model.phases.size()),
      entries_(model.phases.size()),
      ticks_(model.records.size()),
      bins_(model.records.size()) {}

void SampleClock::enter(int phase, i64 count) {
  repeats_.push_back({phase, count});
  inside_[phase] = true;
  ++entries_[phase];
  for (size_t k = 0; k < model_.records.size(); ++k) {
    const Record& record = model_.records[k];
    if (record.restarts_at(phase)) ticks_[k] = 0;
    if (record.by == phase) bins_[k] = 0;
  }
}

bool SampleClock::counts_steps(const Record& record) const {
  return record.samples_on_steps() &&
         std::ranges::all_of(record.get_required_phases(),
                             [&](int phase) { return inside_[phase]; });
}

i64 SampleClock::samples_within(int record, i64 steps) const {
  return counts_steps(model_.records[record])
             ? (ticks_[record] + steps) / model_.records[record].every
             : 0;
}

i64 SampleClock::steps_before_sample() const {
  i64 steps = limits::kSteps;
  for (size_t k = 0; k < model_.records.size(); ++k) {
    const Record& record = model_.records[k];
    if (counts_steps(record) && record.skips_steps())
      steps = std::min(steps, record.every - ticks_[k] - 1);
  }
  return steps;
}

void SampleClock::advance(int /*phase*/, i64 steps) {
  for (int k = 0; k < std::ssize(model_.records); ++k) {
    const Record& record = model_.records[k];
    if (!counts_steps(record)) continue;
    take(k, step_ + record.every - ticks_[k], samples_within(k, steps));
    ticks_[k] = (ticks_[k] + steps) % record.every;
  }
  step_ += steps;
}

void SampleClock::leave(int phase) {
  for (int k = 0; k < std::ssize(model_.records); ++k) {
    if (model_.records[k].samples_after(phase)) take(k, step_, 1);
  }
  inside_[phase] = false;
  repeats_.pop_back();
}

void SampleClock::finish() {
  for (int k = 0; k < std::ssize(model_.records); ++k) {
    if (model_.records[k].samples_at_end()) take(k, step_, 1);
  }
}

void SampleClock::take(int record, i64 first_step, i64 count) {
  if (count == 0) return;
  const int by = model_.records[record].by;
  sink_(record, {first_step, model_.records[record].every, count,
                 by == kNoPhase ? 0 : entries_[by] - 1, bins_[record]});
  bins_[record] += count;
}

Extent measure_timeline(const CheckedModel& model, u64 seed) {
  Extent extent{0, {model.records.size(), {.phases = std::vector<bool>(model.phases.size())}}};
  PhaseClock clock(model, [&](int record_index, const Samples& samples) {
    Extent::OfRecord& record = extent.records[record_index];
    record.bins = std::max(record.bins, samples.first_bin + samples.count);
    if (record.samples == 0) record.first_step = samples.first_step;
    record.last_step = samples.first_step + (samples.count - 1) * samples.interval;
    record.samples += samples.count;
    for (const SampleClock::Repeat& repeat : clock.repeats()) record.phases[repeat.phase] = true;
  });
  walk_timeline(model, seed, clock);
  extent.phase_steps = std::move(clock.phase_steps);
  extent.steps = clock.step() - model.first_step;
  for (size_t k = 0; k < model.records.size(); ++k) {
    if (model.records[k].by != kNoPhase)
      extent.records[k].trials = clock.entries(model.records[k].by);
  }
  return extent;
}

}  // namespace hebbly
