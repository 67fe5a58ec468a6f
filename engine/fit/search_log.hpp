// The file of a search: a line of JSON that identifies it, and then one for each generation.
#pragma once

#include <fstream>

#include "engine/fit/optimizer.hpp"
#include "engine/io/output_guard.hpp"
#include "engine/run/identity.hpp"

namespace hebbly {

struct Generation {
  std::vector<Point> candidates;
  std::vector<Score> scores;
};

class SearchLog {
 public:
  // With `options.resume`, reads the generations in the file. Changes no file before `append`.
  SearchLog(const std::filesystem::path& path, const RunOptions& options, RunIdentity identity,
            std::vector<std::string> parameter_names, const std::vector<std::string>& input_files);

  [[nodiscard]] const std::vector<Generation>& get_stored_generations() const { return stored_; }
  // Throws a UserError unless a stored generation has the candidates that the optimizer now gives.
  void check_candidates(size_t generation, const std::vector<Point>& candidates) const;
  void append(const Generation& generation);

 private:
  void read();

  std::filesystem::path path_;
  RunIdentity identity_;
  std::vector<std::string> parameter_names_;
  std::optional<OutputLock> lock_;
  std::vector<Generation> stored_;
  size_t valid_bytes_ = 0;  // of the complete lines in the file
  std::ofstream stream_;
};

}  // namespace hebbly
