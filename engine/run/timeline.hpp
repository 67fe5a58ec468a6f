// The one timeline that all agents share, and the times on it at which records take samples.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "engine/model/model.hpp"

namespace hebbly {

class TimelineListener {
 public:
  TimelineListener() = default;
  TimelineListener(const TimelineListener&) = delete;
  TimelineListener& operator=(const TimelineListener&) = delete;
  virtual ~TimelineListener() = default;

  // Once for each repeat.
  virtual void enter(int phase, i64 count) = 0;
  virtual void advance(int phase, i64 steps) = 0;
  virtual void leave(int phase) = 0;
  virtual void finish() = 0;
};

void walk_timeline(const CheckedModel& model, u64 seed, TimelineListener& listener);

// Samples of one record at even intervals, within one repeat of one phase.
struct Samples {
  i64 first_step, interval, count;
  i64 trial, first_bin;  // without "by", all samples are in trial 0
};

// Follows the timeline, and says when plan/sampler.cpp stores a sample.
class SampleClock : public TimelineListener {
 public:
  using Sink = std::function<void(int record, const Samples&)>;
  struct Repeat {
    int phase;
    i64 count;
  };

  SampleClock(const CheckedModel& model, Sink sink);

  void enter(int phase, i64 count) override;
  void advance(int phase, i64 steps) override;
  void leave(int phase) override;
  void finish() override;

  // The number of samples that `record` takes in the next `steps` steps of the current phase.
  [[nodiscard]] i64 samples_within(int record, i64 steps) const;
  // The steps before the next sample of any record that does not sample every step.
  [[nodiscard]] i64 steps_before_sample() const;
  [[nodiscard]] i64 step() const { return step_; }
  [[nodiscard]] i64 entries(int phase) const { return entries_[phase]; }
  [[nodiscard]] const std::vector<Repeat>& repeats() const { return repeats_; }

 private:
  [[nodiscard]] bool counts_steps(const Record& record) const;
  void take(int record, i64 first_step, i64 count);

  const CheckedModel& model_;
  Sink sink_;
  i64 step_;
  std::vector<Repeat> repeats_;  // the running phases, outermost first
  std::vector<bool> inside_;
  std::vector<i64> entries_, ticks_, bins_;
};

// The step and sample counts of a whole run.
struct Extent {
  struct OfRecord {
    i64 trials = 1, bins = 0, samples = 0;
    std::vector<bool> phases;           // which ones hold a sample
    i64 first_step = 0, last_step = 0;  // of its first and last samples
    bool operator==(const OfRecord&) const = default;
  };
  i64 steps = 0;
  std::vector<OfRecord> records;
  // The steps at which each top-level phase that runs begins and ends, over all its repeats.
  std::map<int, std::pair<i64, i64>> phase_steps{};
  bool operator==(const Extent&) const = default;
};

Extent measure_timeline(const CheckedModel& model, u64 seed);

// Sets each phase's `differentiated_repeats` and `differentiated_steps`, which size the tapes.
void measure_gradient_phases(CheckedModel& model, u64 seed);

}  // namespace hebbly
