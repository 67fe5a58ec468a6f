#include "engine/model/dimension.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

namespace hebbly {
namespace {

// The first five are the base units, in the order of Dimension::powers.
constexpr std::array<std::pair<const char*, Dimension>, 9> kNamed{{
    {"s", kTime},
    {"V", {{0, 1, 0, 0, 0}}},
    {"A", {{0, 0, 1, 0, 0}}},
    {"m", {{0, 0, 0, 1, 0}}},
    {"M", {{0, 0, 0, 0, 1}}},
    {"Hz", {{-1, 0, 0, 0, 0}}},
    {"S", {{0, -1, 1, 0, 0}}},
    {"F", {{1, -1, 1, 0, 0}}},
    {"ohm", {{0, 1, -1, 0, 0}}},
}};

const std::map<std::string, Unit, std::less<>>& units() {
  static const auto table = [] {
    const std::map<std::string, int> prefixes{{"f", -15}, {"p", -12}, {"n", -9}, {"u", -6},
                                              {"µ", -6},  {"μ", -6},  {"m", -3}, {"", 0},
                                              {"k", 3},   {"M", 6},   {"G", 9}};
    std::map<std::string, Unit, std::less<>> units{
        {"min", {kTime, 0, 60}}, {"h", {kTime, 0, 3600}}, {"cm", {kNamed[3].second, -2}}};
    for (const auto& [name, dimension] : kNamed) {
      for (const auto& [prefix, decade] : prefixes) {
        // "10 Ms" is far more often a slip for "10 ms" than 116 days.
        if (dimension != kTime || decade <= 0) units[prefix + name] = {dimension, decade};
      }
    }
    return units;
  }();
  return table;
}

}  // namespace

Dimension Dimension::pow(double exponent) const {
  Dimension result = *this;
  for (double& power : result.powers) power = power == 0 ? 0 : power * exponent;
  return result;
}

Dimension Dimension::operator*(const Dimension& other) const {
  Dimension result = *this;
  for (size_t base = 0; base < powers.size(); ++base) result.powers[base] += other.powers[base];
  return result;
}

bool Dimension::operator==(const Dimension& other) const {
  return std::equal(powers.begin(), powers.end(), other.powers.begin(),
                    [](double a, double b) { return std::abs(a - b) < 1e-9; });
}

std::string Dimension::symbol() const {
  for (const auto& [name, dimension] : kNamed) {
    if (dimension == *this) return name;
  }
  std::string symbol;
  for (size_t base = 0; base < powers.size(); ++base) {
    if (powers[base] == 0) continue;
    symbol += fmt::format("{}{}", symbol.empty() ? "" : " ", kNamed[base].first);
    if (powers[base] != 1) symbol += fmt::format("^{:g}", powers[base]);
  }
  return symbol.empty() ? "1" : symbol;
}

std::string Dimension::phrase() const {
  return *this == Dimension{} ? "a plain number" : "in " + symbol();
}

std::optional<Unit> find_unit(std::string_view name) {
  const auto entry = units().find(name);
  return entry == units().end() ? std::nullopt : std::optional(entry->second);
}

std::vector<std::string> unit_names() {
  std::vector<std::string> names{"ms", "mV", "s"};  // the likeliest win a tie between suggestions
  for (const auto& [name, unit] : units()) names.push_back(name);
  return names;
}

}  // namespace hebbly
