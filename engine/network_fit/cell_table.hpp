// The units' cell types and regions, from the options or from a CSV file.
#pragma once

#include "hebbly/network_fit.hpp"

namespace hebbly::network_fit {

// Each vector has an entry for each unit, or is empty.
struct CellTable {
  std::vector<float> signs;  // 1 if excitatory, -1 if inhibitory, and 0 if unknown
  std::vector<std::string> regions;
};

CellTable read_cell_table(const Recording& recording, const NetworkFitOptions& options);

}  // namespace hebbly::network_fit
