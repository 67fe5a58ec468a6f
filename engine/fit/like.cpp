#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "engine/model/source.hpp"
#include "hebbly/matching.hpp"

namespace hebbly {

Source like(const Source& model, const Recording& recording, const std::string& label) {
  const Trials& trials = recording.trials;
  const Levels levels = levels_of(label.empty() ? std::vector<std::string>(trials.size())
                                                : recording.label(label, "--label").values);
  std::vector<i64> lengths;
  const auto frame_at = [&](i64 trial) {
    const double end = recording.times.back() + 1 / recording.rate;
    return std::llround((std::min(trial < trials.size() ? trials.starts[trial] : end, end) -
                         recording.times.front()) *
                        recording.rate);
  };
  lengths.reserve(trials.size());
  for (i64 trial = 0; trial < trials.size(); ++trial)
    lengths.push_back(frame_at(trial + 1) - frame_at(trial));

  nlohmann::json root = nlohmann::json::parse(model.get_text());
  bool takes_any = false;
  const auto give = [&](const char* section, const char* name, const nlohmann::json& value) {
    if (!root.contains(section) || !root[section].contains(name)) return;
    if (value.empty())
      SourceLocation{recording.file, "", ""}.fail("there are no trials for the model to follow",
                                                  "Give a table of them with --events.");
    root[section][name] = value;
    takes_any = true;
  };
  give("parameters", "units", recording.units());
  give("parameters", "frame_rate", fmt::format("{} Hz", recording.rate));
  give("parameters", "frames", recording.frames());
  give("parameters", "classes", levels.names.size());
  give("data", "trial_class", levels.of_trial);
  give("data", "trial_frames", lengths);
  if (!takes_any) {
    SourceLocation{model.get_document().name, "", ""}.fail(
        "the model takes nothing from a recording",
        "Give it the parameters units and frame_rate, and the tables "
        "trial_class and trial_frames, as cued-population has.");
  }
  return {root.dump(), model.get_document().name, model.get_file()};
}

}  // namespace hebbly
