// Takes a job's agents through the protocol, with no file, journal or other rank.
#include "engine/run/job.hpp"

namespace hebbly {
namespace {

// A run starts with short segments, to measure its speed. A repeated run skips the shortest.
constexpr i64 kFirstSegmentSteps = 1024;

}  // namespace

Report execute_in_memory(Job& job, ResultSink& result,
                         const std::function<bool(double)>& progress) {
  Recorder recorder(result, job.model, job.conditions, job.extent, job.capacities);
  return execute_segments(job, true, std::bind_front(&Recorder::write, &recorder), progress);
}

Report execute_segments(Job& job, bool downloads_samples,
                        const std::function<void(const SegmentOutput&)>& write,
                        const std::function<bool(double)>& progress) {
  Report report;
  report.forecast = job.forecast;
  report.forecast.synapses = 0;
  CompiledModel& compiled_model = *job.batches.front().compiled_model;
  compiled_model.downloads_samples = downloads_samples;
  for (Wave wave{0, 0}; wave.first_row < job.end_row && report.ending == Report::Ending::finished;
       wave.first_row += wave.agents) {
    wave.agents = std::min(compiled_model.wave_size, job.end_row - wave.first_row);
    compiled_model.start(wave, job.conditions, report);
    if (job.saved) job.saved->load(compiled_model, wave, job.conditions);
    const auto take = [&](const SegmentOutput& output, i64 next_steps) -> i64 {
      write(output);
      if (output.segment.steps == 0 && !output.segment.is_last) return kFirstSegmentSteps;
      if (output.segment.is_last || !std::ranges::contains(output.faults, kNoFault)) return 0;
      const double wave_done = double(output.segment.end_step - job.model.first_step) /
                               double(std::max<i64>(job.extent.steps, 1));
      const double rows_done = double(wave.first_row) + wave_done * double(wave.agents);
      if (!progress || progress(rows_done / double(job.end_row))) return next_steps;
      report.ending = Report::Ending::interrupted;
      return 0;
    };
    compiled_model.run(0, job.conditions, report, take, {});
    if (progress && wave.first_row + wave.agents < job.end_row &&
        !progress(double(wave.first_row + wave.agents) / double(job.end_row)))
      report.ending = Report::Ending::interrupted;
  }
  return report;
}

}  // namespace hebbly
