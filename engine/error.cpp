#include "engine/error.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace hebbly {
namespace {

constexpr size_t kMaxQuoteLength = 300;
constexpr size_t kMaxListLength = 24;

std::string shorten(std::string_view text) {
  return text.size() <= kMaxQuoteLength ? std::string(text)
                                        : std::string(text.substr(0, kMaxQuoteLength)) + "...";
}

// Edits that turn one name into the other, ignoring case; swapping neighbours counts as one.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string SourceLocation::message(std::string_view problem, std::string_view hint) const {
  std::string result = file + ": ";
  if (!path.empty()) result += shorten(path) + ": ";
  result += shorten(problem);
  if (!text.empty()) result += "\n  in: " + shorten(text);
  return fmt::format("{}\n  {}", result, hint);
}

void SourceLocation::fail(std::string_view problem, std::string_view hint) const {
  throw UserError(message(problem, hint));
}

std::string suggest(std::string_view name, const std::vector<std::string>& known,
                    std::string_view otherwise) {
  name = name.substr(0, kMaxQuoteLength);
  const std::string* closest = nullptr;
  size_t best = name.size() / 3 + 2;
  for (const std::string& candidate : known) {
    const bool lacks_owner = candidate.ends_with("." + std::string(name));
    const size_t distance = lacks_owner ? 0 : edit_distance(name, candidate);
    if (distance < best) {
      best = distance;
      closest = &candidate;
    }
  }
  if (closest != nullptr) return fmt::format("Did you mean \"{}\"?", *closest);
  if (known.empty() || known.size() > kMaxListLength) return std::string(otherwise);
  return fmt::format("{} Known here: {}.", otherwise, fmt::join(known, ", "));
}

bool is_path_selected(const std::string& path, const std::string& selection) {
  return selection.empty() || boost::icontains("/" + path + "/", "/" + selection + "/");
}

std::string choose(const std::vector<std::string>& candidates, const std::string& selection,
                   const SourceLocation& option, const std::string& noun) {
  if (std::ranges::contains(candidates, selection)) return selection;
  std::vector<std::string> matches = candidates;
  std::erase_if(matches,
                [&](const std::string& path) { return !is_path_selected(path, selection); });
  if (matches.size() == 1) return matches.front();
  if (candidates.empty())
    SourceLocation{option.file, "", ""}.fail(fmt::format("the file has no {}", noun),
                                             "Give one that has.");
  option.fail(matches.empty() ? fmt::format("there is no {} \"{}\"", noun, selection)
                              : fmt::format("there is more than one {}", noun),
              fmt::format("Choose with {}: {}.", option.path,
                          fmt::join(matches.empty() ? candidates : matches, ", ")));
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.3g} {}", bytes, kUnits.at(unit));
}

}  // namespace hebbly
