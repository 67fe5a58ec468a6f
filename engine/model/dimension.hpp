// Physical dimensions, and the unit names that a number may carry.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hebbly {

struct Dimension {
  std::array<double, 5> powers{};  // of s, V, A, m and M

  [[nodiscard]] Dimension pow(double exponent) const;
  [[nodiscard]] std::string symbol() const;  // in SI, "1" for a plain number
  [[nodiscard]] std::string phrase() const;  // "in V", "a plain number"
  Dimension operator*(const Dimension& other) const;
  bool operator==(const Dimension& other) const;
};

constexpr Dimension kTime{{1, 0, 0, 0, 0}};

// The prefix stays a power of ten, so that "0.3 ms" is the double nearest to 0.0003.
struct Unit {
  Dimension dimension;
  int decade = 0;
  double factor = 1;
};

std::optional<Unit> find_unit(std::string_view name);
std::vector<std::string> unit_names();

}  // namespace hebbly
