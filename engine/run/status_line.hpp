// Describes a run in progress: its phase, and the latest value of the record that the user watches.
#pragma once

#include "engine/run/recorder.hpp"

namespace hebbly {

class StatusLine {
 public:
  // Throws a UserError unless `watched_record` is empty or names a scalar record.
  StatusLine(const CheckedModel& model, const std::string& watched_record);

  // Such as "day 2, trial 14, error = 0.031". Repeats count from 0, and the 0 is left out.
  [[nodiscard]] std::string describe(const SegmentOutput& segment_output);

 private:
  std::optional<size_t> record_;
  std::string phases_, value_;  // the latest that were known
};

// The index of the record `name`. Fails at `option` unless the record has one value per sample.
size_t find_scalar_record(const CheckedModel& model, const std::string& name, const char* option);

}  // namespace hebbly
