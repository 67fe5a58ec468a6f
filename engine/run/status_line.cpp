#include "engine/run/status_line.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace hebbly {

size_t find_scalar_record(const CheckedModel& model, const std::string& name, const char* option) {
  std::vector<std::string> scalar_names;
  for (size_t index = 0; index < model.records.size(); ++index) {
    const Record& record = model.records[index];
    if (record.labels >= 0 || record.lists_events || !record.shape.is_scalar()) continue;
    if (record.name == name) return index;
    scalar_names.push_back(record.name);
  }
  const SourceLocation origin{model.file, option, name};
  if (std::ranges::contains(model.records, name, &Record::name))
    origin.fail(fmt::format("record {} does not have one number per sample", name),
                "Record a reduction of it, such as its mean.");
  origin.fail(fmt::format("there is no scalar record \"{}\"", name),
              suggest(name, scalar_names, "Add one under record."));
}

StatusLine::StatusLine(const CheckedModel& model, const std::string& watched_record) {
  if (!watched_record.empty()) record_ = find_scalar_record(model, watched_record, "--watch");
}

std::string StatusLine::describe(const SegmentOutput& segment_output) {
  const CheckedModel& model = *segment_output.model;
  std::vector<std::string> phases;
  for (const auto& [phase, count] : segment_output.segment.repeats) {
    const std::string& name = model.phases[phase].name;
    phases.push_back(count > 0 ? fmt::format("{} {}", name, count) : name);
  }
  if (!phases.empty()) phases_ = fmt::to_string(fmt::join(phases, ", "));
  if (!record_ || segment_output.segment.records[*record_].count == 0) return phases_ + value_;

  const TimeSegment::Series& series = segment_output.segment.records[*record_];
  const i64 bytes = sample_bytes(model, *segment_output.plan, int(*record_));
  double sum = 0;
  double count = 0;
  for (i64 agent = 0; agent < std::ssize(segment_output.faults); ++agent) {
    const std::byte* sample =
        segment_output.samples_of(agent) + series.offset + (series.count - 1) * bytes;
    const double value = bytes == sizeof(double) ? *reinterpret_cast<const double*>(sample)
                                                 : *reinterpret_cast<const float*>(sample);
    if (segment_output.faults[agent] != kNoFault || std::isnan(value)) continue;
    sum += value;
    ++count;
  }
  const Record& record = model.records[*record_];
  const std::string unit = record.dimension.symbol();
  if (count > 0)
    value_ =
        fmt::format(", {} = {:.4g}{}", record.name, sum / count, unit == "1" ? "" : " " + unit);
  return phases_ + value_;
}

}  // namespace hebbly
