// The compression filters of HDF5 datasets.
#pragma once

#include "engine/error.hpp"
#include "engine/io/hdf5.hpp"

namespace hebbly::h5 {

// Registers h5py's LZF filter if the dataset has it. Fails with the name of any filter that is
// missing.
void require_filters(hid_t dataset, const SourceLocation& origin);

}  // namespace hebbly::h5
