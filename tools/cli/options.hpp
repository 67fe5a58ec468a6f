// Declares the subcommands, and the options and parsers that they share.
#pragma once

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <charconv>

#include "engine/error.hpp"
#include "hebbly/hebbly.hpp"

namespace hebbly::cli {

constexpr int kFailure = 1;
constexpr int kMistake = 2;

// Each adds its subcommand, which sets `status` if it runs.
void add_run(CLI::App& app, int& status);
void add_check(CLI::App& app, int& status);
void add_bench(CLI::App& app, int& status);
void add_tune(CLI::App& app, int& status);
void add_reproduce(CLI::App& app, int& status);
void add_list(CLI::App& app, int& status);
void add_new(CLI::App& app, int& status);
void add_data(CLI::App& app, int& status);
void add_analyze(CLI::App& app, int& status);
void add_compare(CLI::App& app, int& status);
void add_fit(CLI::App& app, int& status);
void add_search(CLI::App& app, int& status);
void add_fit_network(CLI::App& app, int& status);
void add_plot(CLI::App& app, int& status);

// Has Python draw a result, a study's directory or a comparison. Returns its exit status. `options`
// is a JSON object with keyword arguments of draw_result.
int draw(const std::filesystem::path& subject, const std::filesystem::path& figure,
         const std::string& options = "{}");

// After this call, SIGINT and SIGTERM only make `is_interrupted` true.
void catch_stop_signals();
bool is_interrupted();

// CLI11 would read 010 as 8, and a number that is too large as the type's maximum.
template <class Integer>
Integer read_integer(const std::string& option, const std::string& text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end != '\0' || text.starts_with('-')) {
    throw CLI::ValidationError(option, fmt::format("\"{}\" is not a whole number from 0 to {}",
                                                   text, std::numeric_limits<Integer>::max()));
  }
  return value;
}

template <class Integer>
void add_integer(CLI::App& command, const std::string& name, Integer& value,
                 const std::string& help) {
  const auto read = [&value, name](const std::string& text) {
    value = read_integer<Integer>(name, text);
  };
  command.add_option_function<std::string>(name, read, help)->type_name("N");
}

template <class Enum>
void add_choice(CLI::App& command, const std::string& name, Enum& value,
                const std::map<std::string, Enum>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  command
      .add_option_function<std::string>(
          name, [&value, choices](const std::string& chosen) { value = choices.at(chosen); }, help)
      ->check(CLI::IsMember(names));
}

// --seed, --device, --precision, --schedule, --threads and --memory.
void add_run_options(CLI::App& command, RunOptions& options);
void add_settings(CLI::App& command, std::vector<std::string>& texts);

// recording_options.cpp
Window parse_window(const std::string& option, const std::string& text);
void add_reading_options(CLI::App& command, ReadOptions& options);
// --label, --window, --baseline and --bin.
void add_alignment_options(CLI::App& command, AnalysisOptions& options);
void add_seconds(CLI::App& command, const std::string& name,
                 const std::function<void(double)>& take, const std::string& help);

void add_json_flag(CLI::App& command, bool& is_set);
// Fails if the file exists, unless `replaces`.
void write_text(const std::filesystem::path& file, const std::string& text, bool replaces);

// `file` is for errors.
std::vector<Setting> settings_of(const std::vector<std::string>& texts, const std::string& file);
std::vector<FreeParameter> parse_free_parameters(const std::vector<std::string>& texts,
                                                 const std::string& file);
std::vector<Sweep> sweeps_of(const std::vector<std::string>& texts, const std::string& file);

}  // namespace hebbly::cli
