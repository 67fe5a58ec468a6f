#include "engine/plan/deferral_cost.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/plan/open_loop.hpp"

namespace hebbly {
namespace {

using Use = Plan::SynapseUse::Kind;

constexpr double kMaxPendingTerms = 256;
constexpr double kSpareShare = 0.22;  // of the weights' memory, for the vectors that wait
constexpr double kSpareBytes = 64 << 10;
constexpr i64 kMinSkippedWeights = 1 << 16;  // of a fixed matrix that is worth a product of its own

// What one step does with a matrix.
struct Work {
  double products = 0, precomputable = 0, updates = 0, terms = 0;
};

void count_work(const Ops& ops, double times, const OpenLoop& open_loop,
                std::map<VariableId, Work>& work) {
  for (const Op& op : ops) {
    match(
        op,
        [&](const ParallelLoop& parallel_loop) {
          for (const ElementOp& element_op : parallel_loop.element_ops) {
            if (!element_op.factors) continue;
            work[element_op.target].updates += times;
            work[element_op.target].terms += times * double(element_op.factors->terms.size());
          }
        },
        [&](const Product& product) {
          for (const Product::Term& term : product.terms) {
            if (product.is_recorded) continue;
            work[term.matrix].products += times;
            work[term.matrix].precomputable += double(open_loop.precomputable().contains(&term));
          }
        },
        [&](const Branch& branch) {
          count_work(branch.then, times, open_loop, work);
          count_work(branch.otherwise, times, open_loop, work);
        },
        [&](const Loop& loop) {
          count_work(loop.body, times * double(loop.trip_count.value_or(4)), open_loop, work);
        },
        [](const auto& /*other*/) {});
  }
}

class Scheduler {
 public:
  Scheduler(const Plan& plan, Schedule requested, const Costs& costs)
      : plan_(plan), requested_(requested), costs_(costs), matrices_(projection_variables(plan)) {
    for (const Routine& routine : plan.routines) {
      if (!routine.is_step) continue;
      std::map<VariableId, Work> of_block;
      count_work(routine.body, 1, OpenLoop(plan, routine), of_block);
      for (const auto& [matrix, work] : of_block) {
        Work& most = work_[matrix];
        most = {std::max(most.products, work.products),
                std::max(most.precomputable, work.precomputable),
                std::max(most.updates, work.updates), std::max(most.terms, work.terms)};
      }
    }
  }

  std::pair<DeferralConfig, std::vector<ScheduleChoice>> make(i64 chunk_steps) {
    Candidate best = with_chunk(std::max<i64>(chunk_steps, 1));
    for (i64 chunk = 2; chunk_steps == 0 && chunk <= costs_.max_chunk_steps; chunk *= 2) {
      const Candidate next = with_chunk(chunk);
      const bool fits = next.bytes <= kSpareShare * weight_bytes(plan_) + kSpareBytes;
      const bool obeys = requested_ != Schedule::deferred ||
                         next.deferral.terms.size() == best.deferral.terms.size();
      if (fits && obeys && next.cost < best.cost) best = next;
    }
    std::vector<ScheduleChoice> choices;
    for (const VariableId matrix : matrices_) {
      const bool deferred = best.deferral.terms.contains(matrix);
      choices.push_back({plan_.variables[matrix].name,
                         deferred ? Schedule::deferred : Schedule::streaming,
                         reason(matrix, best.deferral)});
    }
    return {best.deferral, choices};
  }

 private:
  struct Candidate {
    DeferralConfig deferral;
    double cost = 0, bytes = 0;
  };

  [[nodiscard]] std::string first_use(VariableId matrix, Use kind, const char* remark) const {
    for (const auto& [variable, use, origin] : plan_.synapse_uses) {
      if (variable == matrix && use == kind)
        return fmt::format("{} (\"{}\") {}", origin.path, origin.text, remark);
    }
    return "";
  }

  // Why the matrix must be streamed, whatever its size. Empty if it need not be.
  [[nodiscard]] std::string obstacle(VariableId matrix) {
    if (plan_.in_batches.contains(matrix))
      return "the matrix is multiplied for a whole batch at a time";
    for (const std::string& found :
         {first_use(matrix, Use::general, "does not factor"),
          first_use(matrix, Use::in_open_loop, "is in a loop whose count is not known"),
          requested_ == Schedule::deferred ? ""
                                           : first_use(matrix, Use::read, "reads every synapse")}) {
      if (!found.empty()) return found;
    }
    if (work_[matrix].terms > kMaxPendingTerms)
      return fmt::format("a step adds more than {} outer products", kMaxPendingTerms);
    if (requested_ == Schedule::immediate) return "the host may read it after any step";
    return requested_ == Schedule::automatic || requested_ == Schedule::deferred ? "" : "as asked";
  }

  [[nodiscard]] Candidate with_chunk(i64 chunk) {
    Candidate candidate{{.chunk_steps = chunk}};
    for (const VariableId matrix : matrices_) {
      if (plan_.variables[matrix].shared) {
        candidate.deferral.by_source.insert(matrix);
      } else if (obstacle(matrix).empty()) {
        add_cheapest(matrix, candidate);
      }
    }
    return candidate;
  }

  void add_cheapest(VariableId matrix, Candidate& candidate) {
    const Work& work = work_[matrix];
    const Shape& shape = plan_.variables[matrix].shape;
    const auto size = double(shape.size());
    const auto ends = double(shape.rows + shape.columns);
    const auto chunk = double(candidate.deferral.chunk_steps);
    const bool forced = requested_ == Schedule::deferred;

    const double precomputed_value_count =
        ends + 2 * double(shape.columns);  // with the draws that are kept
    const double precompute_cost = size * (costs_.multiply_add + costs_.read / chunk) +
                                   precomputed_value_count * costs_.vector + costs_.precomputing;
    const bool precompute =
        work.precomputable > 0 && (forced || precompute_cost < size * costs_.read);
    const double precomputable = precompute ? work.precomputable : 0;
    double cost =
        (work.products - precomputable) * size * costs_.read + precomputable * precompute_cost;
    if (work.updates > 0) {
      cost += size * (work.terms * costs_.multiply_add + costs_.fold / chunk) +
              work.products * work.terms * chunk / 2 * ends * costs_.vector + costs_.deferring;
    }
    const double streamed =
        size * (work.products * costs_.streamed_read + work.updates * costs_.streamed_update);
    const bool gains =
        work.updates > 0 ? cost < streamed : precompute || size >= kMinSkippedWeights;
    if (!(forced || gains) || work.terms * chunk > kMaxPendingTerms) {
      candidate.cost += streamed;
      return;
    }
    candidate.cost += cost;
    candidate.bytes += chunk * (work.terms * ends + precomputable * precomputed_value_count) *
                       double(plan_.element_bytes(matrix));
    candidate.deferral.by_source.insert(matrix);
    if (precompute) candidate.deferral.precomputed.insert(matrix);
    if (work.updates > 0) candidate.deferral.terms[matrix] = std::max<i64>(1, i64(work.terms));
  }

  [[nodiscard]] std::string reason(VariableId matrix, const DeferralConfig& deferral) {
    if (plan_.variables[matrix].shared)
      return "the matrix is stored once, and multiplied for many agents at a time";
    if (std::string found = obstacle(matrix); !found.empty()) return found;
    const std::string precompute =
        deferral.precomputed.contains(matrix)
            ? fmt::format("; its input is known {} steps ahead", deferral.chunk_steps)
            : "";
    if (deferral.terms.contains(matrix))
      return fmt::format("its rule factors, and is folded in every {} steps{}",
                         deferral.chunk_steps, precompute);
    return work_[matrix].updates > 0 ? "too small to gain from deferring"
                                     : "no step changes it" + precompute;
  }

  const Plan& plan_;
  Schedule requested_;
  const Costs& costs_;
  std::vector<VariableId> matrices_;
  std::map<VariableId, Work> work_;
};

}  // namespace

double weight_bytes(const Plan& plan) {
  double bytes = 0;
  for (const VariableId matrix : projection_variables(plan)) {
    const Variable& weights = plan.variables[matrix];
    if (!weights.shared) bytes += double(weights.shape.size()) * double(plan.element_bytes(matrix));
  }
  return bytes;
}

std::pair<DeferralConfig, std::vector<ScheduleChoice>> choose_deferral(const Plan& plan,
                                                                       Schedule requested,
                                                                       i64 chunk_steps,
                                                                       const Costs& costs) {
  return Scheduler(plan, requested, costs).make(chunk_steps);
}

}  // namespace hebbly
