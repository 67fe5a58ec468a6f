// Settles which axis is which and when the frames were taken, and then reads the traces.
#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "engine/machine.hpp"
#include "engine/parallel.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

constexpr i64 kValuesAtOnce = 1 << 16;
constexpr i64 kMinFramesAtOnce = 64;

// Only a count that fits one way round and not the other says anything.
std::optional<bool> evidence_of_transpose(const RecordingDescriptor& descriptor,
                                          const ReadOptions& options) {
  const Grid& grid = descriptor.terms.front().grid;
  const Recording& recording = descriptor.recording;
  const auto fits = [&](i64 units, i64 frames) {
    if (descriptor.listed_units) return *descriptor.listed_units == units;
    if (!recording.times.empty()) return recording.frames() == frames;
    const double rate = options.rate.value_or(descriptor.rate.value_or(0));
    return descriptor.has_free_layout && recording.trials.size() > 0 &&
           std::ranges::max(recording.trials.starts) * rate < double(frames);
  };
  const bool as_it_is = fits(grid.units(), grid.frames());
  return as_it_is != fits(grid.frames(), grid.units()) ? std::optional(!as_it_is) : std::nullopt;
}

void settle_layout(RecordingDescriptor& descriptor, const ReadOptions& options) {
  const Grid& grid = descriptor.terms.front().grid;
  const bool shows_units_in_rows = grid.has_units_in_rows != grid.is_shown_transposed;
  bool transposes = false;
  if (options.units_in != ReadOptions::UnitsIn::usual) {
    transposes = shows_units_in_rows != (options.units_in == ReadOptions::UnitsIn::rows);
  } else if (descriptor.has_free_layout && grid.frames() == 1) {
    transposes = true;
  } else if (const auto evidence = evidence_of_transpose(descriptor, options)) {
    if ((transposes = *evidence)) {
      descriptor.recording.warnings.push_back(
          fmt::format("only its transpose fits, so the array is read as {} units and {} frames",
                      grid.frames(), grid.units()));
    }
  } else if (descriptor.has_free_layout && grid.units() > grid.frames()) {
    descriptor.origin().fail(
        fmt::format("the array would be {} units and {} frames, so it may be transposed",
                    grid.units(), grid.frames()),
        "Say which with --units-in rows or --units-in columns.");
  }
  for (RecordingDescriptor::Term& term : descriptor.terms)
    term.grid.has_units_in_rows ^= transposes;
  if (descriptor.listed_units.value_or(grid.units()) != grid.units()) {
    descriptor.origin().fail(fmt::format("the traces are {} x {}, and the file lists {} ROIs",
                                         grid.rows, grid.columns, *descriptor.listed_units),
                             "Export the file again.");
  }
  for (const auto& [other, gains] : descriptor.terms) {
    if (other.units() == grid.units() && other.frames() == grid.frames() &&
        (gains.size() == 1 || std::ssize(gains) == grid.units()))
      continue;
    descriptor.origin().fail(
        fmt::format("there are {} traces of {} frames, and what corrects them has {} of {}",
                    grid.units(), grid.frames(), other.units(), other.frames()),
        "Export the file again, or use --neuropil 0.");
  }
}

// Gaps are left out, and so is the rounding of timestamps.
double rate_of(const std::vector<double>& times) {
  std::vector<double> periods(times.size() - 1);
  std::transform(times.begin() + 1, times.end(), times.begin(), periods.begin(), std::minus{});
  std::ranges::sort(periods);
  const auto end = std::ranges::upper_bound(periods, 1.5 * periods[(periods.size() - 1) / 2]);
  const double rate = double(end - periods.begin()) / std::reduce(periods.begin(), end);
  return std::abs(rate / std::round(rate) - 1) < 1e-6 ? std::round(rate) : rate;
}

void settle_timestamps(RecordingDescriptor& descriptor, i64 frames, bool trims) {
  Recording& recording = descriptor.recording;
  std::vector<double>& times = recording.times;
  if (recording.frames() != frames) {
    const std::string mismatch =
        fmt::format("there are {} frames and {} timestamps", frames, times.size());
    if (!trims)
      descriptor.origin().fail(
          mismatch,
          "Use --trim to drop the surplus at the end, or --rate to ignore the timestamps.");
    times.resize(std::min(recording.frames(), frames));
    recording.warnings.push_back(
        fmt::format("{}, and only the first {} are used", mismatch, times.size()));
  }
  for (size_t k = 0; k < times.size(); ++k) {
    if (std::isfinite(times[k]) && (k == 0 || times[k] > times[k - 1])) continue;
    descriptor.origin().fail(
        fmt::format("the timestamp of frame {} is {}, and they must rise", k, times[k]),
        "Use --rate to ignore the timestamps.");
  }
  if (times.size() == 1 && !descriptor.rate)
    descriptor.origin().fail("one frame has no rate", "Give --rate.");
  recording.rate = times.size() == 1 ? *descriptor.rate : rate_of(times);
  if (descriptor.rate && times.size() > 1)
    recording.warnings.push_back(
        fmt::format("there are timestamps and a rate of {:g} Hz, and the timestamps are used",
                    *descriptor.rate));
}

void settle_times(RecordingDescriptor& descriptor, const ReadOptions& options) {
  Recording& recording = descriptor.recording;
  const i64 frames = std::min(descriptor.terms.front().grid.frames(), descriptor.max_frames);
  if (!recording.times.empty() && !options.rate)
    return settle_timestamps(descriptor, frames, options.trim);
  if (!options.rate && !descriptor.rate) {
    descriptor.origin().fail(recording.format == "Suite2p"
                                 ? "the frame rate is only in a Python pickle, which is never run"
                                 : "the file has no frame rate",
                             "Give it with --rate, in Hz, or give --times.");
  }
  const double rate = recording.rate = options.rate ? *options.rate : *descriptor.rate;
  if (!(rate > 0) || !std::isfinite(double(frames) / rate) || std::isinf(rate)) {
    descriptor.origin().fail(
        fmt::format("the frame rate is {:g} Hz, so the {} frames would take {:g} s", rate, frames,
                    double(frames) / rate),
        "Give the true one with --rate.");
  }
  if (!options.rate && rate < 1) {
    recording.warnings.push_back(fmt::format(
        "at {:g} Hz the frames take {:g} s; if that number is the period, use --rate {:g}", rate,
        double(frames) / rate, 1 / rate));
  }
  const double first = recording.times.empty() ? descriptor.first_time : recording.times.front();
  if (!std::isfinite(first))
    descriptor.origin().fail("the first frame has no time", "Export the file again.");
  recording.times.resize(frames);
  for (i64 frame = 0; frame < frames; ++frame)
    recording.times[frame] = first + double(frame) / rate;
}

// The first term replaces the values, and the others add to them.
void add_term(const RecordingDescriptor::Term& term, bool is_first, Recording& recording) {
  const Grid& grid = term.grid;
  const Grid::ReadRows read = grid.open();
  const i64 frames = recording.frames();
  const bool is_as_stored = grid.has_units_in_rows && is_first && grid.columns == frames &&
                            grid.rows == recording.units() && term.gains == std::vector{1.0};
  const i64 at_once =
      std::max(kValuesAtOnce / grid.columns, grid.has_units_in_rows ? 1 : kMinFramesAtOnce);
  in_parallel(divide_up(grid.rows, at_once), true, [&](i64 block_index) {
    const i64 first = block_index * at_once;
    const i64 rows = std::min(at_once, grid.rows - first);
    if (is_as_stored) return read(first, rows, recording.trace(first).data());
    const auto units_below = [&](i64 roi) {
      return std::ranges::lower_bound(recording.rois, roi) - recording.rois.begin();
    };
    const i64 first_unit = grid.has_units_in_rows ? units_below(first) : 0;
    const i64 end_unit = units_below(grid.has_units_in_rows ? first + rows : grid.columns);
    if (first_unit == end_unit) return;
    Buffer<float> block(rows * grid.columns);
    read(first, rows, block.data());
    for (i64 unit = first_unit; unit < end_unit; ++unit) {
      const i64 roi = recording.rois[unit];
      const auto gain = float(term.gains[term.gains.size() == 1 ? 0 : roi]);
      const auto add = [&](std::span<float> trace, const auto& stored) {
        Eigen::Map<Eigen::ArrayXf> sum(trace.data(), std::ssize(trace));
        is_first ? sum = gain* stored : sum += gain * stored;
      };
      using Stored = Eigen::ArrayXf;
      if (grid.has_units_in_rows) {
        add(recording.trace(unit), Stored::Map(&block[(roi - first) * grid.columns], frames));
      } else if (const i64 count = std::min(rows, frames - first); count > 0) {
        add(recording.trace(unit).subspan(first, count),
            Stored::Map(&block[roi], count, Eigen::InnerStride<>(grid.columns)));
      }
    }
  });
}

}  // namespace

void read_traces(RecordingDescriptor& descriptor, const ReadOptions& options) {
  Recording& recording = descriptor.recording;
  settle_layout(descriptor, options);
  const i64 rois = descriptor.terms.front().grid.units();
  const auto frames = double(descriptor.terms.front().grid.frames());
  require_memory((double(rois) + 2) * (frames + 2) * sizeof(float), descriptor.origin());
  settle_times(descriptor, options);
  for (i64 roi = 0; roi < rois; ++roi) {
    if (options.all_cells || descriptor.accepted.empty() || descriptor.accepted.at(roi))
      recording.rois.push_back(roi);
  }
  if (recording.rois.empty())
    descriptor.origin().fail(fmt::format("none of the {} ROIs is accepted as a cell", rois),
                             "Use --all-cells.");
  if (recording.units() < rois)
    recording.processing.push_back(
        fmt::format("the {} cells among {} ROIs", recording.units(), rois));
  if (options.neuropil.value_or(0) != 0 &&
      !(descriptor.terms.size() > 1 && recording.signal == Signal::fluorescence))
    SourceLocation{recording.file, "--neuropil", ""}.fail("the traces come with no neuropil",
                                                          "Leave the option out.");
  recording.values.resize(recording.units() * recording.frames());
  for (size_t k = 0; k < descriptor.terms.size(); ++k)
    add_term(std::exchange(descriptor.terms[k], {}), k == 0, recording);
  if (std::ssize(descriptor.identifiers) == rois) {
    for (i64& roi : recording.rois) roi = descriptor.identifiers[roi];
  }
}

}  // namespace hebbly
