// The templates from which the models of layered networks are generated.
#pragma once

#include "hebbly/model.hpp"

namespace hebbly {

constexpr std::string_view kTemplateDirectory = "models/credit-assignment/";

// The credit-assignment algorithms, and generative predictive coding.
std::vector<std::string> layered_models();

}  // namespace hebbly
