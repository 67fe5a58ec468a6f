// Allocates large arrays on huge pages, because page faults would cost more than filling them.
#pragma once

#include "hebbly/base.hpp"

namespace hebbly {

template <class T>
std::vector<T> large_zeros(size_t count) {
  std::vector<T> values;
  values.reserve(count);
  prefer_huge_pages(values.data(), count * sizeof(T));
  values.resize(count);
  return values;
}

}  // namespace hebbly
