#include "engine/analysis/aligned.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "engine/io/text_file.hpp"
#include "engine/machine.hpp"
#include "engine/recording/baseline.hpp"

namespace hebbly {
namespace {

constexpr i64 kMaxTiles = 1000;
constexpr size_t kMaxClasses = 1000;

std::vector<Window> bins_of(const Window& window, double width, const Recording& recording) {
  if (width * recording.rate < 0.99 || !(width <= window.length() * 1.001)) {
    SourceLocation{recording.file, "--bin", ""}.fail(
        fmt::format("a frame is {:g} s, and the window {:g} s", 1 / recording.rate,
                    window.length()),
        "Give a bin between the two.");
  }
  std::vector<Window> bins(size_t(window.length() / width + 1e-3));
  for (size_t k = 0; k < bins.size(); ++k)
    bins[k] = {window.start + double(k) * width, window.start + double(k + 1) * width};
  return bins;
}

}  // namespace

Window get_default_window(const Recording& recording) {
  const Trials& trials = recording.trials;
  std::vector<double> lengths;
  for (size_t k = 0; k < trials.stops.size(); ++k) {
    if (trials.stops[k] > trials.starts[k]) lengths.push_back(trials.stops[k] - trials.starts[k]);
  }
  std::ranges::sort(lengths);
  if (!lengths.empty()) return {0, lengths[(lengths.size() - 1) / 2]};
  double shortest = HUGE_VAL;
  for (i64 k = 1; k < trials.size(); ++k)
    shortest = std::min(shortest, trials.starts[k] - trials.starts[k - 1]);
  if ((recording.spike_times.empty() ? shortest * recording.rate < 1 : shortest == 0) ||
      std::isinf(shortest))
    SourceLocation{recording.file, "", ""}.fail("the trials have no length",
                                                "Give --window, such as 0s,2s.");
  return {0, shortest};
}

Levels levels_of(const std::vector<std::string>& values) {
  const auto parse_number = [](const std::string& value) {
    const double number = text::to_number(value, ',').value_or(NAN);
    return std::isnan(number) ? HUGE_VAL : number;
  };
  std::map<std::pair<double, std::string>, int> indices;
  for (const std::string& value : values) indices[{parse_number(value), value}];
  Levels levels;
  for (auto& [key, index] : indices) {
    index = int(levels.names.size());
    levels.names.push_back(key.second);
    levels.numbers.push_back(key.first);
  }
  if (!std::isfinite(std::reduce(levels.numbers.begin(), levels.numbers.end())))
    levels.numbers.clear();
  for (const std::string& value : values)
    levels.of_trial.push_back(indices.at({parse_number(value), value}));
  return levels;
}

Aligned::Aligned(const Recording& recording, const Alignment& alignment)
    : recording(&recording),
      baseline(alignment.baseline),
      trials(recording.trials.size()),
      starts(recording.trials.starts) {
  const SourceLocation origin{recording.file, "", ""};
  if (starts.empty())
    origin.fail(
        "there are no trials",
        R"(Give a table of them with --events or --trials, or in a model record "by" a phase.)");
  window = alignment.window ? *alignment.window : get_default_window(recording);
  std::iota(trials.begin(), trials.end(), 0);
  classes.resize(trials.size());
  keep_covered();
  bins = alignment.bin || window.length() * recording.rate > 1
             ? bins_of(window, alignment.bin.value_or(1 / recording.rate), recording)
             : std::vector{window};
  class_names = {"all"};
  if (alignment.label.empty()) return;
  Levels label_levels = levels(alignment.label, "--label");
  if (label_levels.names.size() > kMaxClasses)
    origin.fail(fmt::format("{} is over the limit of {} classes", alignment.label, kMaxClasses),
                "Give --label a column of categories.");
  classes = std::move(label_levels.of_trial);
  class_names = std::move(label_levels.names);
  for (int class_index = 0;
       class_index < std::ssize(class_names) && class_names.size() < classes.size();
       ++class_index) {
    if (std::ranges::count(classes, class_index) == 1)
      warnings.push_back(fmt::format(R"("{}" has only one trial, so it may be misspelt)",
                                     class_names[class_index]));
  }
}

Aligned Aligned::tiled(const Recording& recording, std::optional<double> length) {
  Aligned tiles(recording);
  tiles.window = {
      0, length.value_or(double(divide_up(recording.frames(), kMaxTiles)) / recording.rate)};
  tiles.bins = bins_of(tiles.window, tiles.window.length(), recording);
  for (const double time : recording.times) {
    if (tiles.starts.empty() ||
        time > tiles.starts.back() + tiles.window.end - 0.5 / recording.rate)
      tiles.starts.push_back(time);
  }
  tiles.trials.resize(tiles.starts.size());
  tiles.classes.resize(tiles.starts.size());
  tiles.class_names = {"all"};
  tiles.keep_covered();
  tiles.warnings = {fmt::format("there are no trials, so {} windows of {:g} s stand for them",
                                tiles.size(), tiles.window.end)};
  return tiles;
}

void Aligned::keep_covered() {
  const i64 all = size();
  Indices covered;
  for (i64 trial = 0; trial < all; ++trial) {
    const auto covers = [&](const std::optional<Window>& part) {
      return !part || frames_in(*recording, starts[trial], *part);
    };
    if (covers(window) && covers(baseline) && covers(recording->trial_baseline))
      covered.push_back(trial);
  }
  *this = select(covered);
  if (recording->may_lack_values) {
    const Array values = means();
    covered.clear();
    for (i64 trial = 0; trial < size(); ++trial) {
      if (std::isfinite(row_of(values, trial).sum())) covered.push_back(trial);
    }
    *this = select(covered);
  }
  const std::string reason =
      fmt::format("the window of {:g} to {:g} s{}", window.start, window.end,
                  baseline || recording->trial_baseline ? ", or the baseline," : "");
  if (size() == 0) {
    SourceLocation{recording->file, "", ""}.fail(
        fmt::format("{} lacks frames in every trial", reason),
        "Change --window or --baseline, or check the trials' times and --rate.");
  }
  if (size() < all)
    warnings.push_back(fmt::format("{} of {} trials are left out, since {} lacks frames",
                                   all - size(), all, reason));
}

Aligned Aligned::select(const Indices& rows) const {
  Aligned chosen = *this;
  const auto take = [&](auto& values) {
    std::remove_reference_t<decltype(values)> kept;
    for (const i64 row : rows) kept.push_back(values[row]);
    values = kept;
  };
  take(chosen.trials);
  take(chosen.starts);
  take(chosen.classes);
  return chosen;
}

void Aligned::require(i64 min_classes, i64 min_trials) const {
  const SourceLocation origin{recording->file, "--label", ""};
  if (std::ssize(class_names) < min_classes) {
    std::vector<std::string> columns;
    columns.reserve(recording->trials.labels.size());
    for (const Trials::Label& label : recording->trials.labels) columns.push_back(label.name);
    origin.fail("the trials are all of one class",
                "Name a column that tells them apart. " + suggest("", columns, ""));
  }
  for (int class_index = 0; class_index < std::ssize(class_names); ++class_index) {
    const i64 count = std::ranges::count(classes, class_index);
    if (count >= min_trials) continue;
    origin.fail(fmt::format(R"(the measure needs {} trials of each class, and "{}" has {})",
                            min_trials, class_names[class_index], count),
                "Choose the classes with --where, or give a column of categories.");
  }
}

Levels Aligned::levels(const std::string& column, const char* option) const {
  const std::vector<std::string>& all = recording->label(column, option).values;
  std::vector<std::string> values;
  for (const i64 trial : trials) values.push_back(all[trial]);
  return levels_of(values);
}

// A bin whose frames were all dropped takes the mean of its trial's window.
void Aligned::for_each_unit(
    const std::vector<Window>& parts,
    const std::function<void(i64, const std::vector<double>&)>& visit) const {
  using Frames = std::pair<i64, i64>;
  std::vector<Window> all{window, baseline.value_or(Window{}),
                          recording->trial_baseline.value_or(Window{})};
  const size_t first_part = all.size();
  all.insert(all.end(), parts.begin(), parts.end());
  std::vector<Frames> frames;
  bool is_frame_by_frame = !recording->may_lack_values;
  for (const double start : starts) {
    for (const Window& part : all)
      frames.push_back(frames_in(*recording, start, part).value_or(Frames{}));
    const std::span part_frames = std::span(frames).last(parts.size());
    for (i64 k = 0; k < std::ssize(part_frames); ++k)
      is_frame_by_frame &=
          part_frames[k] == Frames{part_frames[0].first + k, part_frames[0].first + k + 1};
  }
  const auto visit_units = [&](auto mean) {
#pragma omp parallel if (recording->values.size() > 1 << 16)
    {
      std::vector<double> values(starts.size() * parts.size());
#pragma omp for schedule(dynamic, 16)
      for (i64 unit = 0; unit < recording->units(); ++unit) {
        const std::span<const float> trace = recording->trace(unit);
        double* next = values.data();
        for (const Frames* trial_frames = frames.data();
             trial_frames != frames.data() + frames.size(); trial_frames += all.size()) {
          const double scale = recording->trial_baseline ? mean(trace, trial_frames[2]) : 1;
          const double zero = baseline                    ? mean(trace, trial_frames[1])
                              : recording->trial_baseline ? scale
                                                          : 0;
          const double gain = 1 / scale;
          if (is_frame_by_frame) {
            const float* first = &trace[trial_frames[first_part].first];
#pragma omp simd
            for (size_t part = 0; part < parts.size(); ++part)
              next[part] = (first[part] - zero) * gain;
          } else {
            for (size_t part = 0; part < parts.size(); ++part) {
              const double value = mean(trace, trial_frames[first_part + part]);
              next[part] =
                  ((std::isnan(value) ? mean(trace, trial_frames[0]) : value) - zero) * gain;
            }
          }
          next += parts.size();
        }
        visit(unit, values);
      }
    }
  };
  if (recording->may_lack_values) return visit_units(mean_over);
  visit_units([](std::span<const float> trace, const Frames& range) {
    const auto [first, end] = range;
    if (end == first + 1) return double(trace[first]);
    return std::reduce(trace.begin() + first, trace.begin() + end, 0.0, std::plus<double>{}) /
           double(end - first);
  });
}

Array Aligned::means(const Window& part) const {
  const i64 units = recording->units();
  Array array{{"trial", "unit"}, {size(), units}, large_zeros<double>(size() * units)};
  for_each_unit({part}, [&](i64 unit, const std::vector<double>& values) {
    for (size_t k = 0; k < values.size(); ++k) array.values[k * units + unit] = values[k];
  });
  return array;
}

Array Aligned::binned() const {
  const i64 units = recording->units();
  require_memory(2.0 * double(size() * units) * double(bins.size()) * sizeof(double),
                 {recording->file, "--bin", ""});
  Array array{{"trial", "bin", "unit"},
              {size(), std::ssize(bins), units},
              large_zeros<double>(size() * bins.size() * units)};
  for_each_unit(bins, [&](i64 unit, const std::vector<double>& values) {
    for (size_t k = 0; k < values.size(); ++k) array.values[k * units + unit] = values[k];
  });
  return array;
}

Aligned::Moments Aligned::averages() const {
  const i64 units = recording->units();
  const size_t cells = class_names.size() * bins.size();
  require_memory(2.0 * double(cells) * double(units) * sizeof(double),
                 {recording->file, "--bin", ""});
  const Array zeros{{"class", "bin", "unit"},
                    {std::ssize(class_names), std::ssize(bins), units},
                    std::vector<double>(cells * units)};
  Moments moments{zeros, zeros};
  Series counts(class_names.size());
  for (const int class_index : classes) counts[class_index] += 1;
  for_each_unit(bins, [&](i64 unit, const std::vector<double>& values) {
    Series sums(cells);
    Series squares(cells);
    for (size_t trial = 0; trial < classes.size(); ++trial) {
      const size_t first = classes[trial] * bins.size();
      const double* trial_values = &values[trial * bins.size()];
#pragma omp simd
      for (size_t bin = 0; bin < bins.size(); ++bin) {
        sums[first + bin] += trial_values[bin];
        squares[first + bin] += trial_values[bin] * trial_values[bin];
      }
    }
    for (size_t cell = 0; cell < cells; ++cell) {
      const double count = counts[cell / bins.size()];
      const double average = moments.means.values[cell * units + unit] = sums[cell] / count;
      moments.errors.values[cell * units + unit] =
          std::sqrt(std::max(squares[cell] / count - average * average, 0.0) / (count - 1));
    }
  });
  return moments;
}

}  // namespace hebbly
