#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "engine/gradient/differentiate.hpp"
#include "engine/model/history_tables.hpp"
#include "engine/plan/prepare.hpp"
#include "engine/run/timeline.hpp"
#include "tests/support/reference.hpp"

namespace hebbly::testing {
namespace {

class Life {
 public:
  Life(const CheckedModel& model, u64 seed, i64 agent)
      : model_(model),
        shared_key_(shared_key(seed)),
        agent_(model, seed, agent),
        records_(model.records.size()),
        samples_(model.records.size()) {}

  std::vector<std::vector<Sample>> live() {
    agent_.run(model_.initial);
    agent_.is_starting = false;
    for (const int phase : model_.protocol) run_phase(phase);
    agent_.iteration = 0;
    for (size_t k = 0; k < records_.size(); ++k) {
      if (model_.records[k].when == Record::When::at_end) sample(k, step());
    }
    return samples_;
  }

 private:
  struct Tally {
    i64 ticks = 0, counted = 0, bin = 0;
    Values sum;
  };

  [[nodiscard]] i64 step() const { return i64(agent_.variables[kStepVariable][0]); }
  [[nodiscard]] bool is_live() const { return frozen_by_ == kNoPhase; }
  [[nodiscard]] bool inside(int phase) const {
    return phase == kNoPhase || inside_.contains(phase);
  }
  [[nodiscard]] bool counts(const Record& record) const {
    return is_live() && (!record.where || agent_.scalar(record.where) != 0);
  }

  // The timeline's draws belong to no agent and to no step.
  i64 on_timeline(const Expr& expr, i64 iteration) {
    const u64 key = std::exchange(agent_.key, shared_key_);
    const double now = std::exchange(agent_.variables[kStepVariable][0], 0);
    agent_.iteration = double(iteration);
    const double value = agent_.scalar(expr);
    agent_.key = key;
    agent_.variables[kStepVariable][0] = now;
    return std::llround(value);
  }

  void run_phase(int number) {
    const Phase& phase = model_.phases[number];
    for (i64 count = 0, repeats = on_timeline(phase.repeat, starts_[number]++); count < repeats;
         ++count) {
      const i64 entry = entries_[number]++;
      const std::map<VariableId, Values> saved = begin_repeat(number, count, entry);
      if (phase.children.empty()) {
        for (i64 left = on_timeline(phase.steps, entry); left > 0; --left) run_step(phase);
      }
      const auto size = double(phase.children.size());
      for (size_t k = 0; k < phase.children.size(); ++k) {
        run_phase(phase.children[phase.shuffle
                                     ? size_t(permuted_at(shared_key_ ^ phase.rng_site_id,
                                                          double(entry) * size + double(k), size))
                                     : k]);
      }
      if (frozen_by_ == number) frozen_by_ = kNoPhase;
      agent_.iteration = double(entry);
      if (is_live()) agent_.run(phase.after);
      for (size_t k = 0; k < records_.size(); ++k) {
        if (model_.records[k].at == number) sample(k, step());
      }
      for (const auto& [parameter, value] : saved) agent_.variables[parameter] = value;
      inside_.erase(number);
    }
  }

  std::map<VariableId, Values> begin_repeat(int number, i64 count, i64 entry) {
    const Phase& phase = model_.phases[number];
    inside_.insert(number);
    agent_.variables[phase.count] = {double(count)};
    agent_.variables[phase.start] = {double(step())};
    agent_.first_step_of_repeat = double(step());
    agent_.iteration = double(entry);
    std::map<VariableId, Values> saved;
    for (const Statement& setting : phase.set)
      saved[setting.target] = {agent_.scalar(setting.value)};
    for (auto& [parameter, value] : saved) std::swap(agent_.variables[parameter], value);
    for (const Statement& derived : phase.derived)
      saved[derived.target] = agent_.variables[derived.target];
    agent_.run(phase.derived);
    for (size_t k = 0; k < records_.size(); ++k) {
      const Record& record = model_.records[k];
      if (record.by == number) records_[k] = {};
      if (record.during == number && record.when == Record::When::periodic)
        records_[k] = {.bin = records_[k].bin};
    }
    if (is_live()) agent_.run(phase.before);
    return saved;
  }

  void run_step(const Phase& phase) {
    agent_.iteration = 0;
    if (is_live()) agent_.run(model_.steps[phase.step]);
    for (size_t k = 0; k < records_.size(); ++k) {
      const Record& record = model_.records[k];
      Tally& tally = records_[k];
      if (!inside(record.during) || !inside(record.by)) continue;
      if (record.mean && counts(record)) {
        const Values values = agent_.evaluate(record.value, record.shape);
        tally.sum.resize(values.size());
        for (size_t unit = 0; unit < values.size(); ++unit) tally.sum[unit] += values[unit];
        ++tally.counted;
      }
      if (record.when == Record::When::periodic && ++tally.ticks % record.every == 0)
        sample(k, step() + 1);
    }
    for (const int outer : inside_) {
      const Expr& until = model_.phases[outer].until;
      if (until && is_live() && agent_.scalar(until) != 0) frozen_by_ = outer;
    }
    for (const VariableId age : model_.ages) {
      for (double& value : agent_.variables[age]) ++value;
    }
    agent_.variables[kStepVariable][0] += 1;
  }

  void sample(size_t number, i64 step) {
    const Record& record = model_.records[number];
    Tally& tally = records_[number];
    Values values(agent_.count_of(record.shape), NAN);
    if (!record.mean && counts(record)) values = agent_.evaluate(record.value, record.shape);
    for (size_t k = 0; k < tally.sum.size(); ++k) values[k] = tally.sum[k] / double(tally.counted);
    for (i64 k = 0; k < std::ssize(values); ++k)
      values[k] = is_absent(record.shape, k) ? 0 : values[k];
    if (record.lists_synapses) {
      values.resize(record.unit_count, NAN);
    } else if (record.shape.is_sparse()) {
      const Values listed = std::exchange(values, Values(record.shape.size()));
      for (i64 k = 0; k < std::ssize(listed); ++k) {
        const auto [row, column] = agent_.get_target_and_source(record.shape, k);
        values[row * record.shape.columns + column] = listed[k];
      }
    }
    const auto first = values.begin() + record.first_unit * record.columns();
    samples_[number].push_back({step,
                                record.by == kNoPhase ? 0 : entries_[record.by] - 1,
                                tally.bin++,
                                {first, first + record.unit_count * record.columns()}});
    tally.sum.clear();
    tally.counted = 0;
  }

  const CheckedModel& model_;
  u64 shared_key_;
  ReferenceAgent agent_;
  std::vector<Tally> records_;
  std::vector<std::vector<Sample>> samples_;
  std::set<int> inside_;
  std::map<int, i64> starts_, entries_;
  int frozen_by_ = kNoPhase;
};

}  // namespace

std::vector<std::vector<Sample>> run_reference(const CheckedModel& model, u64 seed, i64 agent) {
  if (!model.has_gradient()) return Life(model, seed, agent).live();
  CheckedModel differentiated = model;
  measure_gradient_phases(differentiated, seed);
  add_ages(differentiated);
  add_history_tables(differentiated);
  differentiate(differentiated, Precision::f64);
  return Life(differentiated, seed, agent).live();
}

}  // namespace hebbly::testing
