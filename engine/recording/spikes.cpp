// A list of spikes as a recording: each unit's spikes a second, in bins of 1 / rate.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "engine/io/identifier_codes.hpp"
#include "engine/machine.hpp"
#include "engine/recording/descriptor.hpp"

namespace hebbly {
namespace {

// In bins. A spike that lies on the start of a bin but for rounding belongs to that bin.
constexpr double kRoundingTolerance = 1e-6;

// From 0 to the last spike or trial, unless the file states a range or its clock starts far from 0.
Window get_time_range(const SpikeList& spikes, const Trials& trials, double rate) {
  if (spikes.time_range) return {spikes.time_range->first, spikes.time_range->second};
  auto [first, last] = std::ranges::minmax(spikes.times);
  const double start =
      first >= 0 && first <= 10 * (last - first) + 1000 ? 0 : std::floor(first * rate) / rate;
  double end = last + 2 * kRoundingTolerance / rate;
  for (const double stop : trials.stops) end = std::fmax(end, stop);
  return {start, end + kRoundingTolerance / rate};
}

}  // namespace

void read_spikes(const std::string& series, const ReadOptions& options,
                 RecordingDescriptor& descriptor) {
  adopt_spikes(
      read_spike_list(descriptor.recording.file,
                      {{}, {"", "--series", series}, options.agent, descriptor.agent_cache}),
      descriptor);
}

void adopt_spikes(SpikeList list, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  SpikeList& spikes = descriptor.spikes.emplace(std::move(list));
  recording.format = spikes.format;
  recording.series = spikes.series;
  recording.signal = Signal::spikes;
  for (double& time : spikes.times) time *= spikes.time_unit.value_or(1);
  // Without a list of units in the file, the units are those that fire.
  if (spikes.identifiers.empty()) {
    std::tie(spikes.identifiers, spikes.units) = encode_identifiers<i64, i64>(
        std::ssize(spikes.units), [&](i64 row) { return spikes.units[row]; });
  }
}

void bin_spikes(const ReadOptions& options, RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  SpikeList& spikes = *descriptor.spikes;
  if (spikes.identifiers.empty() || (spikes.times.empty() && !spikes.time_range))
    descriptor.origin().fail("there is no spike", "Give a file that has some.");
  if (!options.times.empty() || options.neuropil || options.dff != ReadOptions::Dff::none)
    descriptor.origin().fail("--times, --neuropil and --dff do not apply to spikes",
                             "Leave them out.");
  const auto requested_rate = options.rate ? options.rate : options.default_bin_rate;
  if (!requested_rate && !options.keeps_spikes)
    descriptor.origin().fail("spikes have no frame rate",
                             "Give the rate of their bins with --rate, in Hz.");
  const double rate = recording.rate =
      requested_rate ? *requested_rate : 1 / get_time_range(spikes, recording.trials, 1).length();
  if (!(rate > 0) || std::isinf(rate))
    descriptor.origin().fail(fmt::format("the rate of bins is {:g} Hz", rate),
                             "Give a positive one with --rate.");
  // A last bin that the recording only partly covers would have too low a rate, so it is left out.
  const Window range = get_time_range(spikes, recording.trials, rate);
  const double bin_count =
      std::max(spikes.time_range ? std::floor(range.length() * rate + kRoundingTolerance)
                                 : std::ceil(range.length() * rate - 2 * kRoundingTolerance),
               1.0);
  recording.rois = spikes.identifiers;
  require_memory((double(recording.units()) + 2) * bin_count * sizeof(float), descriptor.origin());
  for (i64 bin = 0; bin < i64(bin_count); ++bin)
    recording.times.push_back(range.start + double(bin) / rate);
  recording.values.assign(recording.units() * recording.frames(), 0);
  for (const auto [time, unit] : std::views::zip(spikes.times, spikes.units)) {
    const double bin = std::floor((time - range.start) * rate + kRoundingTolerance);
    if (bin >= 0 && bin < bin_count) ++recording.trace(unit)[size_t(bin)];
  }
  for (float& value : recording.values) value *= float(rate);
  recording.processing.push_back(fmt::format("{} spikes, as spikes a second in bins of {:g} s",
                                             spikes.times.size(), 1 / rate));
  if (!options.keeps_spikes) return;
  recording.spike_interval = range;
  recording.has_spike_gaps = spikes.has_gaps;
  recording.spike_times = std::move(spikes.times);
  recording.spike_units = std::move(spikes.units);
}

}  // namespace hebbly
