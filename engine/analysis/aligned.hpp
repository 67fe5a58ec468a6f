// A view of a recording as trials. Values are copied only when a measure requests them.
#pragma once

#include <functional>

#include "hebbly/analysis.hpp"

namespace hebbly {

// The indices from 0 to `count` - 1, in batches that bound the memory of an analysis.
std::vector<Indices> batches_of(i64 count);

// Calls `visit` with every agent's recording, on all cores.
void for_each_agent(const std::filesystem::path& path, const ReadOptions& reading,
                    const std::function<void(i64 agent, Recording& recording)>& visit);

// From a trial's start: the median length of the trials, or the shortest interval between them.
Window get_default_window(const Recording& recording);

class Aligned {
 public:
  // Leaves out, with a warning, the trials whose window or baseline the frames do not cover.
  Aligned(const Recording& recording, const Alignment& alignment);
  // For a recording with no trials: one window after another.
  static Aligned tiled(const Recording& recording, std::optional<double> length);

  [[nodiscard]] Aligned select(const Indices& rows) const;
  // Fails unless there are at least `min_classes` classes, each with at least `min_trials` trials.
  void require(i64 min_classes, i64 min_trials) const;
  [[nodiscard]] Levels levels(const std::string& column, const char* option) const;

  [[nodiscard]] i64 size() const { return std::ssize(starts); }
  [[nodiscard]] Array means() const { return means(window); }
  [[nodiscard]] Array means(const Window& part) const;  // trial, unit
  [[nodiscard]] Array binned() const;                   // trial, bin, unit
  struct Moments {
    Array means, errors;  // class, bin, unit: over trials, and the standard error of that
  };
  [[nodiscard]] Moments averages() const;

  const Recording* recording;
  Window window{};
  std::optional<Window> baseline;
  std::vector<Window> bins;
  Indices trials;  // rows of the recording's table
  std::vector<double> starts;
  Classes classes;
  std::vector<std::string> class_names;
  std::vector<std::string> warnings;

 private:
  explicit Aligned(const Recording& source) : recording(&source) {}
  void keep_covered();
  // Visits the units in parallel. `values` has a row of the parts for each trial.
  void for_each_unit(
      const std::vector<Window>& parts,
      const std::function<void(i64 unit, const std::vector<double>& values)>& visit) const;
};

}  // namespace hebbly
