// Replaces the values of a checked model's tables between the runs of one plan.
#pragma once

#include <cmath>
#include <map>
#include <span>

#include "engine/model/bounds.hpp"

namespace hebbly {

constexpr Range kEmptyRange{HUGE_VAL, -HUGE_VAL};

// Returns whether `range` had to grow to hold `values`. An end that moves goes on to the next power
// of two, so that later values seldom move it again.
bool extend_range(Range& range, std::span<const double> values);

// Of an array on the GPU, in its table's unit.
struct TableSummary {
  std::vector<i64> shape;
  Range range;
  u64 hash;
};

// In the order of their cost. A rebuild draws the shared projections again.
enum class TableChange { none, needs_upload, needs_rebuild, needs_plan };

class ReplaceableTables {
 public:
  // Takes the tables of a model that has been loaded with the latest `arrays` of `replace`.
  void attach(const CheckedModel& model);
  // Gives the named tables these values, and the others the model's own. Unless a new plan is
  // needed, the model and all its copies then have them. The caller writes the tables of
  // `summaries` on the GPU, or gives them as `arrays` if it plans again.
  TableChange replace(const std::map<std::string, Array>& arrays,
                      const std::map<std::string, TableSummary>& summaries = {});
  [[nodiscard]] bool is_copy_of(const std::string& name, const Table* table) const;
  // Whether the device's copy of `table` must be uploaded after the latest `replace`.
  [[nodiscard]] bool is_outdated(const Table* table) const;
  // Of the values that differ from the model's own.
  [[nodiscard]] std::string get_hashes() const;

 private:
  struct Entry {
    std::vector<std::shared_ptr<Table>> copies;  // the table, and its reshaped form if it has one
    bool shapes_plan = false;                    // a graph, a delay or the timeline reads it
    bool is_read_by_shared = false;              // the initial value of a shared variable reads it
    std::optional<Table> original{};             // the model's own values, once they were replaced
    Range range = kEmptyRange;                   // of the values that plans have been made for
    std::string hash{};
    bool is_overwritten = false;  // on the GPU, whose values are then not those of `copies`
    bool is_outdated = false;
  };

  Entry& get_entry(const std::string& name);
  // Widens the range of `entry` to hold `values`, and returns whether the plan is still valid.
  bool fits_plan(Entry& entry, bool has_same_shape, std::span<const double> values);

  std::string file_;
  std::map<std::string, Entry> entries_;
  bool is_attached_ = false;  // false from a change that needs a plan until the next `attach`
};

}  // namespace hebbly
