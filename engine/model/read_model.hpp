// Reads a model file into a CheckedModel.
#pragma once

#include <string>
#include <vector>

#include "engine/model/model.hpp"

namespace hebbly {

// A swept parameter takes its first value. All its values are checked and listed in
// CheckedModel::swept.
CheckedModel read_model(const std::string& path_or_name, const std::vector<Setting>& settings = {},
                        const std::vector<Sweep>& sweeps = {});

struct ModelDocument;

// `settings`, and the preset's values for the parameters that they and the sweeps do not set.
std::vector<Setting> with_preset(const ModelDocument& source, const std::string& preset,
                                 std::vector<Setting> settings,
                                 const std::vector<Sweep>& sweeps = {});

// Modifies `source`, which cannot be read again afterwards.
CheckedModel read_model(const ModelDocument& source, const std::vector<Setting>& settings = {},
                        const std::vector<Sweep>& sweeps = {});

}  // namespace hebbly
