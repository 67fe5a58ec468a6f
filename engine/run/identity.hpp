// The inputs that identify a run, which checkpoints, results and saved states all store.
#pragma once

#include <map>
#include <string>

#include "engine/run/runner.hpp"

namespace hebbly {

struct RunIdentity {
  RunIdentity() = default;
  // Hashes the model, its data and connectivity files, and the loaded state. No device enters it.
  RunIdentity(const CheckedModel& model, const RunSettings& options);

  // As an HDF5 attribute. Text that is empty or malformed gives an identity with no entries.
  [[nodiscard]] std::string to_text() const;
  static RunIdentity parse(const std::string& text);

  // The keys of the entries that `other` lacks or has another value for, or an empty string.
  [[nodiscard]] std::string list_differences(const RunIdentity& other) const;

  std::map<std::string, std::string> entries;  // by the name that an error message gives each
};

// One line for each --sweep.
std::string sweeps_of(const CheckedModel& model);

}  // namespace hebbly
