#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "engine/analysis/aligned.hpp"
#include "engine/machine.hpp"
#include "engine/model/declarations.hpp"
#include "engine/parallel.hpp"
#include "engine/recording/agents.hpp"
#include "engine/recording/baseline.hpp"

namespace hebbly {
namespace {

const Measure& measure_named(const std::string& name) {
  if (!measures().contains(name))
    SourceLocation{name, "", ""}.fail(fmt::format("unknown measure \"{}\"", name),
                                      suggest(name, keys_of(measures()), ""));
  return measures().at(name);
}

Aligned align_for_measure(const std::string& name, const Recording& recording,
                          const AnalysisOptions& options) {
  Alignment alignment = options.alignment;
  if (name == "responsive") {  // as in Moberg et al.
    alignment.window = alignment.window.value_or(Window{0, 1.5});
    if (!options.has_no_baseline)
      alignment.baseline =
          alignment.baseline.value_or(recording.trial_baseline.value_or(kUsualBaseline));
  }
  const bool tiles =
      !measure_named(name).needs_trials && recording.trials.size() == 0 && alignment.label.empty();
  return tiles ? Aligned::tiled(recording, alignment.bin) : Aligned(recording, alignment);
}

}  // namespace

void Analysis::add(const std::string& name, const std::string& axis, const Series& series) {
  add(name, {{axis}, {std::ssize(series)}, {std::begin(series), std::end(series)}});
}

const Array& Analysis::at(const std::string& name) const {
  const auto entry = std::ranges::find(values, name, &std::pair<std::string, Array>::first);
  if (entry == values.end()) throw std::out_of_range("the analysis has no " + name);
  return entry->second;
}

Analysis analyse(const std::string& name, const Recording& recording,
                 const AnalysisOptions& options) {
  const Measure& measure = measure_named(name);
  Analysis analysis{{}, {}, recording.warnings};
  if (measure.run_on_spikes != nullptr) {
    measure.run_on_spikes(recording, options, analysis);
  } else {
    const Aligned trials = align_for_measure(name, recording, options);
    analysis.axis_labels["class"] = trials.class_names;
    analysis.warnings.append_range(trials.warnings);
    measure.run(trials, options, analysis);
    analysis.add("units", double(recording.units()));
    analysis.add("trials", double(trials.size()));
  }
  if (std::ranges::any_of(analysis.values, [](const auto& entry) {
        return std::ranges::contains(entry.second.axes, "unit");
      })) {
    analysis.add("roi",
                 {{"unit"}, {recording.units()}, {recording.rois.begin(), recording.rois.end()}});
  }
  return analysis;
}

void for_each_agent(const std::filesystem::path& path, const ReadOptions& reading,
                    const std::function<void(i64, Recording&)>& visit) {
  std::vector<SpikeList> agent_cache;

  Recording first = read_recording(path, reading, &agent_cache);
  const i64 agents = first.agents;
  const bool is_small =
      64.0 * double(first.values.size() * sizeof(float)) < double(available_memory());
  visit(0, first);
  first = {};

  in_parallel(agents - 1, is_small, [&](i64 other) {
    ReadOptions agent_options = reading;
    agent_options.agent = other + 1;
    Recording recording = read_recording(path, agent_options, &agent_cache);
    visit(agent_options.agent, recording);
  });
}

std::vector<Analysis> analyse_file(const std::string& measure, const std::filesystem::path& path,
                                   const ReadOptions& given_reading, const AnalysisOptions& options,
                                   bool is_one_agent) {
  ReadOptions reading = given_reading;
  if (measure_named(measure).run_on_spikes != nullptr)
    reading.keeps_spikes = reading.prefers_spikes = true;
  std::vector<Analysis> all;
  const auto take = [&](i64 agent, Recording& recording) {
    if (agent == 0) all.resize(is_one_agent ? 1 : recording.agents);
    if (measure == "responsive" && recording.signal == Signal::fluorescence) {
      divide_by_baseline(recording,
                         {.dff = ReadOptions::Dff::trial,
                          .dff_baseline = options.alignment.baseline.value_or(kUsualBaseline)});
      recording.warnings.push_back("the signal is raw fluorescence, so it is taken as " +
                                   recording.processing.back());
    }
    all[agent] = analyse(measure, recording, options);
  };
  if (is_one_agent) {
    Recording recording = read_recording(path, reading);
    take(0, recording);
  } else {
    for_each_agent(path, reading, take);
  }
  return all;
}

}  // namespace hebbly
