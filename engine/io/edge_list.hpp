// Reads a list of synapses from a text file, a .npy file or SONATA.
#pragma once

#include "engine/io/list_file.hpp"

namespace hebbly {

struct IdentifierColumn {
  UnitIdentifiers identifiers;  // in ascending order
  std::vector<u32> codes;       // for each row, an index into `identifiers`
};

IdentifierColumn read_identifier_column(const ListFile& file, i64 column);

struct EdgeList {
  ListFile file;
  std::array<IdentifierColumn, 2> ends;  // source and target
};

// `series` chooses among the edge populations of a SONATA file. `names` is as for read_list_file.
EdgeList read_edge_list(const std::filesystem::path& path, std::optional<bool> header,
                        const std::string& series, const std::vector<std::string>& names = {});

// Returns the columns source, target and then the others, with the rows sorted by those two.
// `units` has, for each end, the unit's index of each identifier. A column of text holds indices
// into its labels, and other cells that are not numbers are 0.
Table arrange_edges(const EdgeList& edges, const std::array<std::vector<u32>, 2>& units,
                    bool excludes_diagonal);

}  // namespace hebbly
