#include "engine/model/synapse_count.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "engine/parallel.hpp"
#include "kernels/common/derived_wiring.hpp"

namespace hebbly {
namespace {

using Kind = Node::Kind;

// The spread of these agents' estimates has both the sampling error and the variation among agents.
constexpr i64 kSampledAgents = 12;
constexpr double kBoundInStddevs = 8;
constexpr i64 kMinSamples = 256;
// A sample costs as much as testing dozens of pairs while the graph is built.
constexpr i64 kPairsPerSample = 512;
constexpr i64 kMaxPairSamples = 1 << 17;
constexpr i64 kMaxIndexedUnits = 1 << 14;
constexpr i64 kMaxSourceSamples = 1 << 12;
constexpr i64 kMinParallelSamples = 1 << 12;
// So many synapses take little memory, and are reserved without relying on an estimate.
constexpr double kMinEstimatedCapacity = 1 << 16;
constexpr int kMaxSampledTerms = 2000;

// Evaluates an expression for one synapse or unit, with every variable at its initial value.
class InitialValues {
 public:
  explicit InitialValues(const CheckedModel& model) : model_(model) {}

  // Whether `expr` can be evaluated. It must be called before `evaluate`.
  bool prepare(const Expr& expr) {
    if (++term_count_ > kMaxSampledTerms) return false;
    if (expr->kind == Kind::load) {
      const Variable& variable = model_.variables[expr->variable];
      const bool is_swept =
          std::ranges::contains(model_.swept, expr->variable, &SweptParameter::variable);
      if (expr->variable == kAgentVariable || (is_swept && !variable.fixes_size)) return false;
      const auto initial = std::ranges::find(model_.initial, expr->variable, &Statement::target);
      return prepare(definitions_[expr->variable] = initial == model_.initial.end()
                                                        ? constant(variable.value)
                                                        : initial->value);
    }
    constexpr std::array kEvaluated{Kind::constant, Kind::index, Kind::apply,  Kind::draw,
                                    Kind::pre,      Kind::post,  Kind::gather, Kind::element};
    return std::ranges::contains(kEvaluated, expr->kind) &&
           (expr->kind != Kind::gather || model_.variables[expr->variable].data) &&
           (expr->kind != Kind::element || expr->args[0]->shape.is_units()) &&
           std::ranges::all_of(expr->args, [&](const Expr& arg) { return prepare(arg); });
  }

  [[nodiscard]] double evaluate(const Expr& expr, u64 key, u32 unit, u32 source = 0) const {
    if (!expr->shape.is_synapses()) source = 0;
    if (expr->shape.is_scalar()) unit = 0;
    const auto get_index = [&](const Expr& subscript, i64 count) {
      const double index = evaluate(subscript, key, unit, source);
      return op::in_range(index, double(count)) != 0 ? u32(index) : 0;
    };
    switch (expr->kind) {
      case Kind::constant:
        return expr->value;
      case Kind::index:
        return unit;
      case Kind::load:
        return evaluate(definitions_.at(expr->variable), key, unit, source);
      case Kind::pre:
      case Kind::post:
        return evaluate(expr->args[0], key, expr->kind == Kind::pre ? source : unit);
      case Kind::element:
        return evaluate(expr->args[0], key,
                        get_index(expr->args.back(), expr->args[0]->shape.rows));
      case Kind::gather: {
        const Table& table = *model_.variables[expr->variable].data;
        return table.values[get_index(expr->args[0], table.rows) * table.columns +
                            get_index(expr->args[1], table.columns)];
      }
      default:
        std::array<double, 3> args{};
        for (size_t k = 0; k < expr->args.size(); ++k)
          args.at(k) = evaluate(expr->args[k], key, unit, source);
        return expr->kind == Kind::apply ? compute(expr->op, args)
                                         : draw_on_host(*expr, args, key, 0, unit, source);
    }
  }

  // The probability that the pair is connected.
  [[nodiscard]] double get_chance(const Expr& chance, const Wiring& wiring, u64 key, u32 target,
                                  u32 source) const {
    if (wiring.excludes_diagonal && target == source) return 0;
    const double value = evaluate(chance, key, target, source);
    return value > 0 ? std::min(value, 1.0) : 0;
  }

 private:
  const CheckedModel& model_;
  std::map<VariableId, Expr> definitions_;
  int term_count_ = 0;
};

// Sample `sample` of `range`. Each `range.count` consecutive samples cover it once.
u32 sample_unit(u64 key, UnitRange range, i64 sample) {
  return range.first + u32(pick(combine(key, u64(sample / range.count)), u64(sample % range.count),
                                range.count, false));
}

// `max_sample` is what one sample could add to an agent's estimate. It covers the synapses that are
// so rare that no sample has found them.
SynapseCount summarize_agents(i64 sample_count, double max_sample,
                              const std::function<double(u64 key)>& estimate_agent) {
  std::array<double, kSampledAgents> estimates{};
  in_parallel(kSampledAgents, sample_count >= kMinParallelSamples,
              [&](i64 agent) { estimates.at(agent) = estimate_agent(agent_key(0, agent)); });
  const double mean = std::reduce(estimates.begin(), estimates.end()) / kSampledAgents;
  double variance = 0;
  for (const double estimate : estimates)
    variance += op::square(estimate - mean) / (kSampledAgents - 1);
  return {mean, mean + kBoundInStddevs * std::sqrt(variance) + 2 * max_sample};
}

}  // namespace

void set_expected_count(SparseProjection& graph, const SynapseCount& count, double max_count) {
  graph.expected = std::min(count.expected, max_count);
  const double mean = std::min(std::max(count.upper_bound, kMinEstimatedCapacity), max_count);
  graph.capacity =
      i64(std::min(mean + kBoundInStddevs * std::sqrt(mean) + 32, double(graph.shape.size())));
}

std::optional<SynapseCount> estimate_synapse_count(const CheckedModel& model, const Wiring& wiring,
                                                   const Expr& chance, double max_chance) {
  InitialValues values(model);
  if (!values.prepare(chance)) return std::nullopt;
  const i64 pair_count = i64{wiring.source_range.count} * wiring.target_range.count;
  const i64 sample_count = std::clamp(pair_count / kPairsPerSample, kMinSamples, kMaxPairSamples);
  const double pairs_per_sample = double(pair_count) / double(sample_count);
  return summarize_agents(sample_count, pairs_per_sample * max_chance, [&](u64 key) {
    double sum = 0;
    for (i64 sample = 0; sample < sample_count; ++sample)
      sum += values.get_chance(chance, wiring, key, sample_unit(key, wiring.target_range, sample),
                               sample_unit(~key, wiring.source_range, sample));
    return sum * pairs_per_sample;
  });
}

// Indexes a sample of the targets. Each sampled source counts its candidates among those, and
// evaluates one candidate.
std::optional<SynapseCount> estimate_nearby_count(const CheckedModel& model, const Wiring& wiring,
                                                  std::span<const double> table, const Expr& chance,
                                                  const Expr& source_cell,
                                                  const Expr& target_cell) {
  InitialValues values(model);
  if (!values.prepare(source_cell) || !values.prepare(target_cell) ||
      (chance && !values.prepare(chance)))
    return std::nullopt;
  const CellGrid& grid = wiring.grid;
  const u32 cell_count = grid.x.cell_count * grid.y.cell_count * grid.z.cell_count;
  const i64 target_count = std::min<i64>(wiring.target_range.count, kMaxIndexedUnits);
  const i64 sample_count =
      std::clamp<i64>(wiring.source_range.count, kMinSamples, kMaxSourceSamples);
  const double scale = double(wiring.target_range.count) / double(target_count) *
                       double(wiring.source_range.count) / double(sample_count);
  return summarize_agents(sample_count, scale, [&](u64 key) {
    const auto find_cell = [&](const Expr& cell, u32 unit) {
      const double index = values.evaluate(cell, key, unit);
      return op::in_range(index, double(cell_count)) != 0 ? u32(index) : 0;
    };
    std::vector<std::pair<u32, u32>> targets;  // the cell and the unit
    std::vector<u32> offsets(cell_count + 1);
    for (i64 sample = 0; sample < target_count; ++sample) {
      const u32 target = sample_unit(key, wiring.target_range, sample);
      ++offsets[targets.emplace_back(find_cell(target_cell, target), target).first + 1];
    }
    std::ranges::sort(targets);
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    double sum = 0;
    u64 draws = 0;
    for (i64 sample = 0; sample < sample_count; ++sample) {
      const u32 source = sample_unit(~key, wiring.source_range, sample);
      double candidate_count = 0;
      u32 chosen_index = 0;
      u32 chosen_target = 0;
      for_each_nearby_cell(grid, find_cell(source_cell, source), [&](u32 index, u32 cell) {
        const u32 unit_count = offsets[cell + 1] - offsets[cell];
        const double weight = table[index] * unit_count;
        if (weight == 0) return;
        candidate_count += weight;
        const u64 bits = split_mix(key, draws++);
        if (unit_interval<double>(u32(bits)) * candidate_count > weight) return;
        chosen_index = index;
        chosen_target = targets[offsets[cell] + high_product(bits, unit_count)].second;
      });
      if (chance && candidate_count > 0)
        candidate_count *=
            values.get_chance(chance, wiring, key, chosen_target, source) / table[chosen_index];
      sum += candidate_count;
    }
    return sum * scale;
  });
}

}  // namespace hebbly
