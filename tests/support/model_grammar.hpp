// The grammar from which random models are drawn.
#pragma once

#include <random>
#include <string>

namespace hebbly::testing {

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  unsigned below(size_t count) { return random_() % count; }
  // Replaces each <symbol> in `text` by one of its productions, recursively.
  std::string expand(const std::string& text, int depth = 0);

 private:
  std::mt19937 random_;
};

}  // namespace hebbly::testing
