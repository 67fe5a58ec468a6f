// A population's record in one of Hebbly's own results.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/recording/descriptor.hpp"
#include "hebbly/result.hpp"

namespace hebbly {
namespace {

// The least time between two samples of one trial.
double interval_of(const std::vector<double>& times, i64 bins, double otherwise) {
  double min_interval = HUGE_VAL;
  for (size_t k = 1; k < times.size(); ++k) {
    if (k % bins != 0) min_interval = std::fmin(min_interval, times[k] - times[k - 1]);
  }
  return std::isinf(min_interval) ? otherwise : min_interval;
}

// The model's own labels come first, and then the repeats of the phases around each trial.
void read_labels(const Result& result, const std::string& record, i64 agent,
                 const std::vector<i64>& rows, Recording& recording) {
  for (const bool is_model_label : {true, false}) {
    for (const std::string& name : result.list_members(record)) {
      const std::string path = fmt::format("{}/{}", record, name);
      if (!result.has_numbers(path) ||
          std::ranges::contains(recording.trials.labels, name, &Trials::Label::name))
        continue;
      const Array form = result.describe(path);
      if (form.axes != (is_model_label ? std::vector<std::string>{"agent", "trial"}
                                       : std::vector<std::string>{"trial"}))
        continue;
      const Array values =
          is_model_label ? result.read(path, {agent, 0}, {1, form.shape[1]}) : result.read(path);
      Trials::Label& label = recording.trials.labels.emplace_back(Trials::Label{name});
      for (const i64 row : rows) label.values.push_back(label_of(values.values.at(row)));
    }
  }
}

// A list of events takes its labels from the other records that are split by the same phase.
void read_event_trials(const Result& result, i64 agent, Recording& recording) {
  const std::string table = recording.series + "/trials/";
  if (!result.has(table + "start")) return;
  const Trials all{result.read(table + "start").values, result.read(table + "stop").values};
  std::vector<i64> rows;
  for (i64 row = 0; row < all.size(); ++row) {
    if (!std::isnan(all.starts[row])) rows.push_back(row);
  }
  recording.trials = all.select(rows);
  for (const std::string& record : result.records()) {
    if (result.has(record + "/value") &&
        result.text("by", record) == result.text("by", recording.series))
      read_labels(result, record, agent, rows, recording);
  }
  if (std::ranges::contains(recording.trials.labels, "trial", &Trials::Label::name)) return;
  Trials::Label& numbers = recording.trials.labels.emplace_back(Trials::Label{"trial"});
  for (const i64 row : rows) numbers.values.push_back(std::to_string(row));
}

}  // namespace

// A sample carries the time at which its interval ends, and a frame that at which it begins.
void read_result(const Result& result, const Hdf5& file, const ReadOptions& options,
                 RecordingDescriptor& descriptor) {
  Recording& recording = descriptor.recording;
  recording.format = "Hebbly result";
  recording.signal = Signal::simulated;
  std::vector<std::string> records = result.records();
  std::erase_if(records, [&](const std::string& name) {
    return !result.has(name + "/value") || result.describe(name).axes.back() != "unit";
  });
  // A list of events is the default only where no record has a value per unit.
  std::vector<std::string> lists = result.records();
  std::erase_if(lists, [&](const auto& name) { return !result.has_attribute("unit_count", name); });
  if (options.prefers_spikes && options.series.empty() && !lists.empty()) records.clear();
  if (records.empty() || !options.series.empty()) records.append_range(lists);
  const std::string record = recording.series =
      choose(records, options.series, {recording.file, "--series", ""}, "record of a population");
  recording.agents = result.describe("agents/number").shape.at(0);
  const i64 agent = options.agent;
  if (agent < 0 || agent >= recording.agents)
    SourceLocation{recording.file, "--agent", ""}.fail(
        fmt::format("agent {} is out of range: there are {} agents", agent, recording.agents),
        "Count from 0.");
  if (!result.complete()) recording.warnings.push_back("the run is " + result.text("status"));
  if (!result.has(record + "/value")) {
    adopt_spikes(read_spike_list(result, recording.file,
                                 {{}, {"", "", record}, agent, descriptor.agent_cache}),
                 descriptor);
    return read_event_trials(result, agent, recording);
  }
  if (result.has_numbers(record + "/unit"))
    descriptor.identifiers = result.read_integers(record + "/unit");

  const std::vector<i64> shape = result.describe(record).shape;
  const bool has_trials = shape.size() == 4;
  const i64 bins = shape[shape.size() - 2];
  const std::vector<double> ends = result.read(record + "/time").values;
  const double interval = interval_of(ends, bins, result.number("dt"));
  std::vector<i64> samples;
  std::vector<i64> trials;
  for (i64 sample = 0; sample < std::ssize(ends); ++sample) {
    if (std::isnan(ends[sample])) continue;
    samples.push_back(sample);
    recording.times.push_back(ends[sample] - interval);
    if (!has_trials) continue;
    if (trials.empty() || trials.back() != sample / bins) {
      trials.push_back(sample / bins);
      recording.trials.starts.push_back(recording.times.back());
      recording.trials.stops.emplace_back();
    }
    recording.trials.stops.back() = ends[sample];
  }
  if (samples.empty())
    descriptor.origin().fail("the record has no samples", "Run the model for longer.");
  if (has_trials) read_labels(result, record, agent, trials, recording);
  if (samples.size() == 1) descriptor.rate = 1 / interval;

  const i64 units = shape.back();
  descriptor.terms.push_back(
      {{std::ssize(samples), units, false, [=] {
          const auto dataset =
              file ? std::make_shared<h5::Id>(file->dataset(record + "/value", false)) : nullptr;
          return [=](i64 first, i64 count, float* values) {
            const auto read_box = [&](const std::vector<i64>& start,
                                      const std::vector<i64>& sizes) {
              dataset ? h5::read_slab(*dataset, start, sizes, values)
                      : result.read_into(record, start, sizes, values);
            };
            for (i64 run = 0; count > 0; first += run, count -= run, values += run * units) {
              const i64 sample = samples[first];
              const i64 bin = sample % bins;
              for (run = 1; run < count && samples[first + run] == sample + run;) ++run;
              // A box is a part of one trial, or whole trials.
              const i64 length = std::min(run, bins - bin);
              const i64 whole = length == bins ? run / bins : 1;
              run = whole * length;
              has_trials ? read_box({agent, sample / bins, bin, 0}, {1, whole, length, units})
                         : read_box({agent, sample, 0}, {1, run, units});
            }
          };
        }}});
}

}  // namespace hebbly
