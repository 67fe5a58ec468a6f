// Divides the timeline into segments, each of which a wave of agents runs without returning to the
// host, and lays out their samples.
#pragma once

#include <functional>
#include <vector>

#include "engine/plan/layout.hpp"
#include "engine/run/timeline.hpp"
#include "kernels/common/agent.hpp"

namespace hebbly {

struct TimeSegment {
  struct Series {
    struct Part {
      Samples samples;
      std::vector<SampleClock::Repeat> repeats;
    };
    i64 offset = 0;  // within an agent's sample bytes
    i64 count = 0;
    std::vector<Part> parts;
  };

  std::vector<Command> commands;
  std::vector<Series> records;
  i64 sample_bytes = 0;  // of one agent
  i64 steps = 0;
  i64 end_step = 0;
  i64 end_mark = 0;  // counts the steps and the boundaries so far, wherever segments were cut
  bool is_last = false;
  std::vector<SampleClock::Repeat> repeats{};  // the phases that are running at its end
};

// The bytes of one sample of `record`, and of one sample of every record.
i64 sample_bytes(const CheckedModel& model, const Plan& plan, int record);
i64 get_min_sample_capacity(const CheckedModel& model, const Plan& plan);

// Cuts the timeline into segments whose samples fit in `capacity` bytes. The boundaries change no
// result. `run` is called with each segment, and returns the maximum step count of the next, or 0
// to stop. The first segment begins at the mark `from`, and has no steps. `step_limits` has, for
// each of the model's step lists, how many of its steps fill a segment.
void for_each_segment(const CheckedModel& model, const Plan& plan, const Layout& layout, u64 seed,
                      i64 capacity, const std::vector<i64>& step_limits, i64 from,
                      const std::function<i64(TimeSegment)>& run);

}  // namespace hebbly
