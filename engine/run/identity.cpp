#include "engine/run/identity.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "engine/run/checkpoint.hpp"

namespace hebbly {
namespace {

template <class Values>
std::string hash_values(const Values& values) {
  return checksum(std::as_bytes(std::span(values)));
}

std::string hash_file(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  std::string hashes;
  for (std::vector<char> buffer(1 << 20); stream;) {
    const auto byte_count = stream.read(buffer.data(), std::ssize(buffer)).gcount();
    hashes += hash_values(std::span(buffer).first(byte_count));
  }
  return hash_values(hashes);
}

}  // namespace

std::string sweeps_of(const CheckedModel& model) {
  std::vector<std::string> sweeps;
  sweeps.reserve(model.swept.size());
  for (const SweptParameter& swept : model.swept) {
    sweeps.push_back(swept.given.is_column
                         ? fmt::format("{} by row, with the hash {}", swept.given.name,
                                       hash_values(swept.values))
                         : swept.origin.text);
  }
  return fmt::format("{}", fmt::join(sweeps, "\n"));
}

RunIdentity::RunIdentity(const CheckedModel& model, const RunSettings& options) {
  // The tables that the engine makes for graphs, from edge lists among others, have no name.
  std::string data_hashes;
  std::string connectivity_hashes;
  for (const Variable& variable : model.variables) {
    if (variable.data)
      (variable.name.empty() ? connectivity_hashes : data_hashes) +=
          hash_values(variable.data->values);
  }
  entries = {{"model or its settings", hash_values(model.resolved)},
             {"data", hash_values(data_hashes)},
             {"connectivity", hash_values(connectivity_hashes)},
             {"--sweep", hash_values(sweeps_of(model))},
             {"--agents", std::to_string(options.agents)},
             {"--seed", std::to_string(options.seed)},
             {"--precision", name_of(options.precision)},
             {"--from", options.from},
             {"--until", options.until},
             {"--load-state", options.load_state.empty() ? "" : hash_file(options.load_state)},
             {"--save-state", options.save_state.empty() ? "no" : "yes"}};
  if (options.independent) entries["--agents"] += " independent";
}

std::string RunIdentity::to_text() const { return nlohmann::json(entries).dump(); }

RunIdentity RunIdentity::parse(const std::string& text) {
  RunIdentity identity;
  const auto object = nlohmann::json::parse(text, nullptr, false);
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) identity.entries[key] = value.get<std::string>();
  }
  return identity;
}

std::string RunIdentity::list_differences(const RunIdentity& other) const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : entries) {
    if (!other.entries.contains(key) || other.entries.at(key) != value) keys.push_back(key);
  }
  return fmt::format("{}", fmt::join(keys, "; "));
}

}  // namespace hebbly
