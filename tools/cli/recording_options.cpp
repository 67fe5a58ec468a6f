// How a recording is read, and cut into trials.
#include <cmath>

#include "tools/cli/options.hpp"

namespace hebbly::cli {
namespace {

// A bare number has the first unit.
double read_quantity(const std::string& option, const std::string& text,
                     const std::vector<std::pair<std::string, double>>& units) {
  const std::string trimmed = CLI::detail::trim_copy(text);
  double value = NAN;
  const std::string unit = CLI::detail::trim_copy(
      std::from_chars(trimmed.data(), trimmed.data() + trimmed.size(), value).ptr);
  for (const auto& [name, size] : units) {
    if (std::isfinite(value) &&
        (unit.empty() || CLI::detail::to_lower(unit) == CLI::detail::to_lower(name)))
      return value * size;
  }
  throw CLI::ValidationError(
      option, fmt::format("\"{}\" is not a number such as 2.5{}", text, units.front().first));
}

double read_seconds(const std::string& option, const std::string& text) {
  return read_quantity(option, text, {{"s", 1}, {"ms", 1e-3}, {"min", 60}, {"h", 3600}});
}

Window read_window(const std::string& option, const std::string& text) {
  const size_t mark = text.find_first_of(",:");
  if (mark == std::string::npos)
    throw CLI::ValidationError(option, "give a start and an end, such as 0.4s,3s");
  const Window window{read_seconds(option, text.substr(0, mark)),
                      read_seconds(option, text.substr(mark + 1))};
  if (window.length() <= 0) throw CLI::ValidationError(option, "the end must come after the start");
  return window;
}

CLI::Option* add_parsed(CLI::App& command, const std::string& name, const std::string& form,
                        const std::function<void(const std::string&)>& take,
                        const std::string& help) {
  return command.add_option_function<std::string>(name, take, help)->type_name(form);
}

}  // namespace

Window parse_window(const std::string& option, const std::string& text) {
  return read_window(option, text);
}

void add_seconds(CLI::App& command, const std::string& name,
                 const std::function<void(double)>& take, const std::string& help) {
  add_parsed(
      command, name, "TIME",
      [=](const std::string& text) {
        const double seconds = read_seconds(name, text);
        if (seconds < 0)
          throw CLI::ValidationError(name, "the time " + text + " cannot be negative");
        take(seconds);
      },
      help);
}

void add_reading_options(CLI::App& command, ReadOptions& options) {
  using enum ReadOptions::UnitsIn;
  using enum ReadOptions::Dff;
  command.add_option("--series", options.series, "Which traces, if the file has several");
  add_parsed(
      command, "--rate", "HZ",
      [&](const std::string& text) { options.rate = read_quantity("--rate", text, {{"Hz", 1}}); },
      "The frame rate, in place of the file's rate or timestamps, or the rate of bins for spikes");
  command.add_option("--times", options.times, "A file or MATLAB variable with each frame's time");
  command.add_flag("--trim", options.trim, "Drop the frames or timestamps that the other lacks");
  add_choice(command, "--units-in", options.units_in, {{"rows", rows}, {"columns", columns}},
             "Where the array has its units");
  command.add_flag("--all-cells", options.all_cells, "Keep the ROIs that were rejected");
  command
      .add_option_function<double>(
          "--neuropil", [&](double share) { options.neuropil = share; },
          "The share of it to take off (default 0.7, or the file's)")
      ->check(CLI::Range(0.0, 2.0));
  CLI::Option* events =
      command.add_option("--events", options.events, "A CSV file with a row for each trial");
  command.add_option("--trials", options.trials, "Which of the file's tables has the trials")
      ->excludes(events);
  command.add_option("--align", options.align, "The trials' column of times to count from");
  add_choice(command, "--signal", options.signal,
             {{"fluorescence", Signal::fluorescence},
              {"dff", Signal::dff},
              {"demixed", Signal::demixed},
              {"deconvolved", Signal::deconvolved},
              {"spikes", Signal::spikes}},
             "What the file holds, in place of what it says");
  command.add_option("--where", options.where, "Keep only these trials")
      ->type_name("COLUMN=A,B")
      ->allow_extra_args(false);
  add_choice(command, "--dff", options.dff, {{"running", running}, {"trial", trial}},
             "Compute dF/F, with this baseline");
  add_seconds(
      command, "--dff-window", [&](double seconds) { options.dff_window = seconds; },
      "Of the running baseline (default 60s)");
  add_parsed(
      command, "--dff-baseline", "FROM,TO",
      [&](const std::string& text) { options.dff_baseline = read_window("--dff-baseline", text); },
      "Each trial's baseline (default -1s,0s)");
  add_parsed(
      command, "--segments", "A,B,C",
      [&](const std::string& text) {
        for (const std::string& frame : CLI::detail::split(text, ','))
          options.segments.push_back(read_integer<i64>("--segments", frame));
      },
      "The frames at which joined recordings begin");
}

void add_alignment_options(CLI::App& command, AnalysisOptions& options) {
  Alignment& alignment = options.alignment;
  command.add_option("--label", alignment.label, "The column that gives the trials' classes")
      ->type_name("COLUMN");
  add_parsed(
      command, "--window", "FROM,TO",
      [&](const std::string& text) { alignment.window = read_window("--window", text); },
      "From each trial's start, such as 0.4s,3s (default: the trial)");
  add_parsed(
      command, "--baseline", "FROM,TO",
      [&](const std::string& text) {
        options.has_no_baseline = text == "none";
        if (!options.has_no_baseline) alignment.baseline = read_window("--baseline", text);
      },
      "Take this window's mean off each trial, or none");
  add_seconds(
      command, "--bin", [&](double seconds) { alignment.bin = seconds; },
      "The length of a bin in time (default: a frame)");
}

}  // namespace hebbly::cli
