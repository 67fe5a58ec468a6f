#include "tools/cli/options.hpp"

#include <cerrno>
#include <csignal>
#include <cstring>

namespace hebbly::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

std::pair<std::string, std::string> split_assignment(const std::string& file, const char* option,
                                                     const std::string& text) {
  const size_t mark = text.find('=');
  if (mark == std::string::npos)
    SourceLocation{file, option, text}.fail(fmt::format("\"{}\" has no value", text),
                                            "Write NAME=VALUE.");
  return {CLI::detail::trim_copy(text.substr(0, mark)), text.substr(mark + 1)};
}

// A comma within brackets belongs to its value.
std::vector<std::string> split_values(const std::string& text) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char c : text) {
    depth += int(c == '(') - int(c == ')');
    c == ',' && depth == 0 ? void(values.emplace_back()) : values.back().push_back(c);
  }
  return values;
}

}  // namespace

void add_run_options(CLI::App& command, RunOptions& options) {
  add_integer(command, "--seed", options.seed, "The seed of all draws (default 0)");
  command
      .add_option_function<std::string>(
          "--device", [&options](const std::string& name) { options.set_device(name); },
          "auto (the default) takes a GPU if one is usable and the run is large enough")
      ->type_name("auto|cpu|cuda|cuda:N|cuda:all");
  add_choice(
      command, "--precision", options.precision,
      {{"f32", Precision::f32}, {"f64", Precision::f64}, {"tf32", Precision::tf32}},
      "Of units and synapses (default f32). tf32 lets a GPU's matrix products round to 10 bits");
  add_choice(command, "--schedule", options.schedule,
             {{"auto", Schedule::automatic},
              {"streaming", Schedule::streaming},
              {"resident", Schedule::resident},
              {"deferred", Schedule::deferred}},
             "How weights are updated (default auto)");
  add_integer(command, "--threads", options.threads, "CPU threads (default: all cores)");
  command
      .add_option("--memory", options.memory_limit,
                  "The most device memory for agents, such as 4GB")
      ->transform(CLI::AsSizeValue(false));
}

void add_settings(CLI::App& command, std::vector<std::string>& texts) {
  command.add_option("--set", texts, "Change a parameter")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
}

void add_json_flag(CLI::App& command, bool& is_set) {
  command.add_flag("--json", is_set, "Print one JSON object in place of the text");
}

void write_text(const std::filesystem::path& file, const std::string& text, bool replaces) {
  std::FILE* stream = std::fopen(file.c_str(), replaces ? "w" : "wx");
  if (stream == nullptr)
    SourceLocation{file, "", ""}.fail(
        fmt::format("the file cannot be made: {}", std::strerror(errno)), "Choose another name.");
  const bool is_whole = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
  if (std::fclose(stream) != 0 || !is_whole)
    throw std::runtime_error(file.string() + " could not be written");
}

std::vector<Setting> settings_of(const std::vector<std::string>& texts, const std::string& file) {
  std::vector<Setting> settings;
  for (const std::string& text : texts) {
    const auto [name, value] = split_assignment(file, "--set", text);
    settings.push_back({name, value});
  }
  return settings;
}

std::vector<FreeParameter> parse_free_parameters(const std::vector<std::string>& texts,
                                                 const std::string& file) {
  std::vector<FreeParameter> parameters;
  for (const std::string& text : texts) {
    const auto [name, range] = split_assignment(file, "--free", text);
    const size_t mark = range.find(':');
    if (mark == std::string::npos)
      SourceLocation{file, "--free", text}.fail(fmt::format("parameter {} has no range", name),
                                                "Write NAME=LOW:HIGH.");
    parameters.push_back({name, CLI::detail::trim_copy(range.substr(0, mark)),
                          CLI::detail::trim_copy(range.substr(mark + 1))});
  }
  return parameters;
}

// A second Ctrl-C ends the process at once, but a second SIGTERM does not, since Slurm sends two.
void catch_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { interrupted = 1; };
    action.sa_flags = int(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
}

bool is_interrupted() { return interrupted != 0; }

std::vector<Sweep> sweeps_of(const std::vector<std::string>& texts, const std::string& file) {
  std::vector<Sweep> sweeps;
  for (const std::string& text : texts) {
    const auto [name, values] = split_assignment(file, "--sweep", text);
    sweeps.push_back({name, split_values(values)});
  }
  return sweeps;
}

}  // namespace hebbly::cli
