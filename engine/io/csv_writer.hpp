// Formats tables as CSV.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "hebbly/base.hpp"

namespace hebbly {

// `rows` is a list of objects with the same keys. Text is escaped so that a spreadsheet does not
// evaluate it as a formula.
HEBBLY_API std::string csv_of(const nlohmann::ordered_json& rows);

}  // namespace hebbly
