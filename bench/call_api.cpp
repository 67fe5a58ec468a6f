// Does one task of compare_features.py through the C++ API, and prints its best time in seconds.
#include <nlohmann/json.hpp>

#include <iostream>

#include "engine/stopwatch.hpp"
#include "hebbly/hebbly.hpp"

namespace {

using namespace hebbly;
using Options = nlohmann::json;

RunOptions run_options(const Options& options) {
  return {.agents = options.value("agents", 1),
          .out = options.value("out", ""),
          .force = true,
          .device = DeviceKind::cpu,
          .precision = options.value("precision", "") == "f64" ? Precision::f64 : Precision::f32,
          .threads = options.value("threads", 0),
          .checkpoint_seconds = options.value("checkpoint_every", 0.0),
          .load_state = options.value("load_state", ""),
          .save_state = options.value("save_state", "")};
}

ReadOptions read_options(const Options& options) {
  ReadOptions reading{.events = options.value("events", "")};
  if (options.contains("rate")) reading.rate = options["rate"];
  if (options.contains("dff")) reading.dff = ReadOptions::Dff::running;
  return reading;
}

AnalysisOptions analysis_options(const Options& options) {
  AnalysisOptions analysis{{.label = options.value("label", "")}};
  if (options.contains("window"))
    analysis.alignment.window = {options["window"][0], options["window"][1]};
  return analysis;
}

void perform(const std::string& verb, const std::vector<std::string>& words,
             const Options& options) {
  std::vector<Sweep> sweeps;
  for (const Options all = options.value("sweep", Options::object());
       const auto& each : all.items())
    sweeps.push_back({each.key(), each.value()});
  if (verb == "run") {
    if (!run(load_model(words[0], {}, sweeps), run_options(options)).ok())
      throw std::runtime_error("an agent failed");
  } else if (verb == "loop") {
    Simulation simulation(load_model(words[0]), run_options(options));
    while (!simulation.is_over()) {
      simulation.advance(1);
      simulation.write(words[2], simulation.read(words[1]).values);
    }
    simulation.finish();
  } else if (verb == "data") {
    read_recording(words[0], read_options(options));
  } else if (verb == "analyze") {
    analyse_file(words[0], words[1], read_options(options), analysis_options(options));
  } else if (verb == "compare") {
    compare(words[0], read_for_matching(words[1], read_options(options)),
            analysis_options(options));
  } else {
    FitOptions fitting{.analysis = analysis_options(options),
                       .run = run_options(options),
                       .generations = options["generations"]};
    for (const auto& each : options["free"].items())
      fitting.free.push_back({each.key(), each.value()[0], each.value()[1]});
    fit(open_model(words[0]), read_for_matching(words[1], read_options(options)), fitting);
  }
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  const Options task = Options::parse(arguments[1]);
  const Stopwatch all;
  double best = HUGE_VAL;
  for (int tries = 0; tries < 5 && all.seconds() < 1; ++tries) {
    const Stopwatch one;
    perform(task["verb"], task["words"], task["options"]);
    best = std::min(best, one.seconds());
  }
  std::cout << best << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
