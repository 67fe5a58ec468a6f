#include "engine/analysis/spike_trains.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/analysis/aligned.hpp"
#include "engine/machine.hpp"

namespace hebbly {
namespace {

constexpr double kDefaultCountBin = 0.1;
constexpr double kMaxSpikeBins = 1e9;
// In seconds. A spike that lies on the start of a bin but for rounding belongs to that bin.
constexpr double kSpikeTimeTolerance = 1e-9;

}  // namespace

SpikeTrains::SpikeTrains(const Recording& recording, const Alignment& alignment, Analysis& out)
    : file_(recording.file), has_trials_(recording.trials.size() > 0), trains_(recording.units()) {
  const SourceLocation origin{file_, recording.series, ""};
  if (recording.signal != Signal::spikes || !(recording.spike_interval.length() > 0))
    origin.fail("the measure needs the times of spikes, and the series has none",
                "Give a list of spikes, or a result that records an event on every step.");
  if (alignment.baseline)
    origin.fail("a baseline does not apply to spike counts", "Leave out --baseline.");
  for (const auto [time, unit] : std::views::zip(recording.spike_times, recording.spike_units))
    trains_[unit].push_back(time + kSpikeTimeTolerance);
  for (std::vector<double>& train : trains_) std::ranges::sort(train);
  if (!has_trials_ && recording.has_spike_gaps)
    origin.fail("the spikes were recorded in several periods, with gaps between them",
                R"(Record them "by" their phase, so that each period is a trial.)");
  if (!has_trials_ && !alignment.label.empty())
    origin.fail("there are no trials for --label to classify",
                "Give a table of them with --events.");
  choose_trials(recording, alignment, out);
  out.axis_labels["class"] = class_names;
  out.add("units", double(get_unit_count()));
  out.add("trials", has_trials_ ? double(get_trial_count()) : 0);
}

void SpikeTrains::choose_trials(const Recording& recording, const Alignment& alignment,
                                Analysis& out) {
  const Window recorded = recording.spike_interval;
  window = alignment.window ? *alignment.window
           : has_trials_    ? get_default_window(recording)
                            : recorded;
  const std::vector<double> all_starts = has_trials_ ? recording.trials.starts : std::vector{0.0};
  const std::vector<double>& stops = recording.trials.stops;
  std::vector<std::string> labels;
  for (size_t trial = 0; trial < all_starts.size(); ++trial) {
    const double start = all_starts[trial];
    const Window covered =
        recording.has_spike_gaps && !stops.empty() ? Window{start, stops[trial]} : recorded;
    if (start + window.start < covered.start - kSpikeTimeTolerance ||
        start + window.end > covered.end + kSpikeTimeTolerance)
      continue;
    starts_.push_back(start);
    if (!alignment.label.empty())
      labels.push_back(recording.label(alignment.label, "--label").values[trial]);
  }
  if (starts_.empty())
    SourceLocation{file_, "--window", ""}.fail(
        fmt::format("the window of {:g} to {:g} s reaches beyond the recorded time, {:g} to {:g} s",
                    window.start, window.end, recorded.start, recorded.end),
        "Give a shorter window.");
  if (starts_.size() < all_starts.size())
    out.warnings.push_back(fmt::format(
        "{} of {} trials are left out, since the window of {:g} to {:g} s was not recorded",
        all_starts.size() - starts_.size(), all_starts.size(), window.start, window.end));
  classes.resize(starts_.size());
  if (labels.empty()) return;
  Levels levels = levels_of(labels);
  classes = std::move(levels.of_trial);
  class_names = std::move(levels.names);
}

std::span<const double> SpikeTrains::get_spikes(i64 unit, i64 trial) const {
  return {std::ranges::lower_bound(trains_[unit], starts_[trial] + window.start),
          std::ranges::lower_bound(trains_[unit], starts_[trial] + window.end)};
}

i64 SpikeTrains::count_bins(double width, i64 min_count) const {
  const double count = std::floor((window.length() + kSpikeTimeTolerance) / width);
  if (!(count >= double(min_count) && count <= kMaxSpikeBins))
    SourceLocation{file_, "--bin", ""}.fail(
        fmt::format("the window of {:g} s holds {:g} bins of {:g} s", window.length(), count,
                    width),
        fmt::format("Give a bin of which it holds from {} to {:g}.", min_count, kMaxSpikeBins));
  return i64(count);
}

void SpikeTrains::add_counts(i64 unit, i64 trial, double width, i64 bin_count, double weight,
                             double* counts, i64 stride) const {
  const double start = starts_[trial] + window.start;
  for (const double time : get_spikes(unit, trial)) {
    if (const auto bin = i64((time - start) / width); bin < bin_count)
      counts[bin * stride] += weight;
  }
}

SpikeTrains::Counts SpikeTrains::count_samples(std::optional<double> bin, i64 min_samples) const {
  if (has_trials_ && bin)
    SourceLocation{file_, "--bin", ""}.fail(
        "the recording has trials, so spikes are counted in each trial's window",
        "Leave out --bin, and set the interval with --window.");
  if (has_trials_ && get_trial_count() < min_samples)
    SourceLocation{file_, "", ""}.fail(fmt::format("the measure needs {} trials, and there are {}",
                                                   min_samples, get_trial_count()),
                                       "Give more trials.");
  const double width = has_trials_ ? window.length() : bin.value_or(kDefaultCountBin);
  const i64 bin_count = has_trials_ ? 1 : count_bins(width, min_samples);
  const i64 sample_count = bin_count * get_trial_count();
  require_memory(3.0 * double(get_unit_count()) * double(sample_count) * sizeof(double),
                 {file_, "--bin", ""});
  Counts counts{RowMatrix::Zero(get_unit_count(), sample_count),
                has_trials_ ? classes : Classes(sample_count)};
  for (i64 unit = 0; unit < get_unit_count(); ++unit) {
    for (i64 trial = 0; trial < get_trial_count(); ++trial)
      add_counts(unit, trial, width, bin_count, 1, &counts.values(unit, trial), 1);
  }
  return counts;
}

}  // namespace hebbly
