#include "engine/fit/search_log.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/io/output_path.hpp"

namespace hebbly {
namespace {

constexpr int kSearchLogFormat = 1;
constexpr const char* kRestartHint =
    "Choose another --out, or start again with --force and without --resume.";

}  // namespace

SearchLog::SearchLog(const std::filesystem::path& path, const RunOptions& options,
                     RunIdentity identity, std::vector<std::string> parameter_names,
                     const std::vector<std::string>& input_files)
    : path_(path), identity_(std::move(identity)), parameter_names_(std::move(parameter_names)) {
  if (std::filesystem::is_regular_file(path) && !options.force && !options.resume)
    SourceLocation{path, "--out", ""}.fail(
        "the file exists", "Continue its search with --resume, or replace it with --force.");
  check_output_path(path, "--out", true, {input_files.begin(), input_files.end()});
  lock_.emplace(path, "--out");
  if (options.resume && std::filesystem::exists(path)) read();
}

void SearchLog::read() {
  std::ifstream stream(path_, std::ios::binary);
  if (!stream)
    SourceLocation{path_, "--resume", ""}.fail("the file cannot be read", "Check its permissions.");
  std::string line;
  for (size_t number = 1; std::getline(stream, line); ++number) {
    // A search that was killed may have written only a part of its last generation.
    if (stream.eof() && number > 1) return;
    const SourceLocation origin{path_, fmt::format("line {}", number), ""};
    try {
      const nlohmann::json entry = nlohmann::json::parse(line);
      valid_bytes_ += stream.eof() ? 0 : line.size() + 1;
      if (number == 1) {
        if (entry.at("search_format") != kSearchLogFormat)
          origin.fail("the search has a newer format", "Upgrade Hebbly.");
        const std::string differences =
            identity_.list_differences(RunIdentity::parse(entry.at("identity").dump()));
        if (!differences.empty())
          origin.fail("the file is of another search, which differs in: " + differences,
                      kRestartHint);
        continue;
      }
      Generation& generation =
          stored_.emplace_back(entry.at("candidates").get<std::vector<Point>>());
      for (size_t k = 0; k < generation.candidates.size(); ++k) {
        const nlohmann::json& loss = entry.at("losses").at(k);
        generation.scores.push_back({loss.is_null() ? NAN : loss.get<double>(),
                                     entry.at("skipped_fractions").at(k).get<double>()});
      }
    } catch (const nlohmann::json::exception&) {
      origin.fail("the line is not one that hebbly search wrote", kRestartHint);
    }
  }
}

void SearchLog::check_candidates(size_t generation, const std::vector<Point>& candidates) const {
  const auto is_close = [](const Point& first, const Point& second) {
    return std::ranges::equal(first, second, [](double a, double b) {
      return std::abs(a - b) <= 1e-6 * std::max(std::abs(a), std::abs(b));
    });
  };
  if (!std::ranges::equal(stored_[generation].candidates, candidates, is_close))
    SourceLocation{path_, fmt::format("line {}", generation + 2), ""}.fail(
        "the candidates differ from those that this build's CMA-ES draws",
        "Resume with the build that wrote the file, or start again with --force.");
}

void SearchLog::append(const Generation& generation) {
  if (!stream_.is_open()) {
    if (std::filesystem::exists(path_)) std::filesystem::resize_file(path_, valid_bytes_);
    stream_.open(path_, std::ios::binary | std::ios::app);
    const nlohmann::json heading{{"search_format", kSearchLogFormat},
                                 {"parameters", parameter_names_},
                                 {"identity", identity_.entries}};
    if (valid_bytes_ == 0) stream_ << heading.dump() << '\n';
  }
  nlohmann::json entry{{"candidates", generation.candidates}};
  for (const Score& score : generation.scores) {
    entry["losses"].push_back(score.loss);
    entry["skipped_fractions"].push_back(score.skipped_fraction);
  }
  if (!(stream_ << entry.dump() << '\n' << std::flush))
    throw std::runtime_error(
        fmt::format("{} could not be written. Free some disk space, and continue with --resume",
                    path_.string()));
}

}  // namespace hebbly
