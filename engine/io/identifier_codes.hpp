// Replaces a column of identifiers by indices into the sorted list of the distinct ones.
#pragma once

#include <tsl/robin_map.h>

#include <algorithm>
#include <array>

#include "engine/memory.hpp"
#include "kernels/common/random.hpp"

namespace hebbly {

// get_key(row) gives an integer or a string_view. Returns the identifiers and each row's index.
template <class Identifier, class Code, class GetKey>
std::pair<std::vector<Identifier>, std::vector<Code>> encode_identifiers(i64 row_count,
                                                                         const GetKey& get_key) {
  // std::hash leaves an integer as it is, and identifiers often share their low bits.
  using Hash = decltype([](const Identifier& key) {
    return size_t(scramble(std::hash<Identifier>()(key)));
  });
  tsl::robin_map<Identifier, Code, Hash> codes_by_key;  // in order of appearance
  std::vector<Code> codes = large_zeros<Code>(row_count);
  // A loop of lookups alone can overlap their cache misses.
  std::array<Identifier, 256> keys{};
  for (i64 first = 0; first < row_count; first += std::ssize(keys)) {
    const i64 count = std::min<i64>(std::ssize(keys), row_count - first);
    for (i64 k = 0; k < count; ++k) keys[k] = get_key(first + k);
    for (i64 k = 0; k < count; ++k) {
      const auto entry = codes_by_key.find(keys[k]);
      codes[first + k] =
          entry != codes_by_key.end()
              ? entry->second
              : codes_by_key.emplace(keys[k], Code(codes_by_key.size())).first->second;
    }
  }
  std::vector<std::pair<Identifier, Code>> entries(codes_by_key.begin(), codes_by_key.end());
  std::ranges::sort(entries);
  std::vector<Identifier> identifiers;
  std::vector<Code> sorted_codes(entries.size());
  for (const auto& [key, code] : entries) {
    sorted_codes[code] = Code(identifiers.size());
    identifiers.emplace_back(key);
  }
  for (Code& code : codes) code = sorted_codes[code];
  return {std::move(identifiers), std::move(codes)};
}

}  // namespace hebbly
