#include "engine/plan/scale_decays.hpp"

#include <algorithm>
#include <ranges>

#include "engine/plan/relower.hpp"

namespace hebbly {
namespace {

// Gives each decay an id. Decays of different matrices have the same id if the later ones could be
// applied together with the first.
class DecayGroupFinder {
 public:
  void add(const Ops& ops) {
    std::vector<Decay> decays;
    const auto note_access = [&](const auto& code) {
      for (Decay& decay : decays) decay.later_access.add(code);
    };
    for (const Op& op : ops) {
      if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
        for (const ElementOp& element_op : parallel_loop->element_ops) {
          add(element_op, decays);
          note_access(element_op);
        }
        continue;
      }
      match(
          op,
          [&](const Branch& branch) {
            add(branch.then);
            add(branch.otherwise);
          },
          [&](const Loop& loop) { add(loop.body); },
          [&](const auto& /*other*/) { ineligible_.merge(access_of(op).writes); });
      note_access(op);
    }
  }

  [[nodiscard]] std::vector<MatrixGroup> get_groups(const Plan& plan) const {
    std::map<std::vector<int>, MatrixGroup> groups;
    for (const auto& [matrix, ids] : decay_ids_) {
      if (!ineligible_.contains(matrix) && plan.variables[matrix].role == Variable::Role::state)
        groups[ids].insert(matrix);
    }
    return groups | std::views::values | std::ranges::to<std::vector>();
  }

 private:
  struct Decay {
    int id;
    Expr factor;
    Access later_access{};  // since the first update with this decay, and including it
  };

  void add(const ElementOp& element_op, std::vector<Decay>& decays) {
    const VariableId matrix = element_op.target;
    const std::optional<Factors>& update = element_op.factors;
    const Expr factor = update ? update->keep + update->change : nullptr;
    if (!update || update->low || !factor->shape.is_scalar())
      return void(ineligible_.insert(matrix));
    if (!has_decay(*update)) return;
    const Access own_access{variables_in(factor), {matrix}};
    auto decay = std::ranges::find_if(decays, [&](const Decay& earlier) {
      return is_structurally_equal(earlier.factor, factor) &&
             own_access.conflicts(earlier.later_access).empty();
    });
    if (decay == decays.end()) decay = decays.insert(decay, {decay_count_++, factor});
    decay_ids_[matrix].push_back(decay->id);
  }

  int decay_count_ = 0;
  std::map<VariableId, std::vector<int>> decay_ids_;  // by matrix
  std::set<VariableId> ineligible_;
};

// The scale of one group. Its inverse is kept too, because a step would otherwise divide in
// float64.
class GroupScale {
 public:
  GroupScale(Plan& plan, MatrixGroup matrices)
      : plan_(plan),
        matrices_(std::move(matrices)),
        scale_(plan, {}, true, kMaxMatrixScale),
        inverse_(plan.add_variable("", Variable::Role::hidden)) {}

  [[nodiscard]] bool contains(VariableId matrix) const { return matrices_.contains(matrix); }
  [[nodiscard]] Expr read() const { return scale_.read(); }

  void reset(Lowering& code) const {
    scale_.assign(code, constant(1));
    code.assign(inverse_, constant(1));
  }

  // Leaves the true values in the matrices.
  void flush(Lowering& code) const {
    for (const VariableId matrix : matrices_) code.assign(matrix, read() * plan_.read(matrix));
    reset(code);
  }

  void update(Lowering& code, VariableId matrix, const Factors& factors) {
    // The first of the group's updates applies the decay to all.
    if (has_decay(factors) && decay_count_++ % matrices_.size() == 0) {
      const Expr decay = load(code.materialize_temporary(factors.keep + factors.change, {}));
      scale_.assign(code, read() * decay);
      code.assign(inverse_,
                  load(inverse_) * load(code.materialize_temporary(constant(1) / decay, {})));
      code.branch(scale_.is_out_of_range(code, read()), [&] { flush(code); });
    }
    FactoredRule rule{true, constant(0), {}};
    for (const auto& [post, pre] : factors.terms)
      rule.terms.push_back({plan_.read(post) * load(inverse_), plan_.read(pre)});
    if (!rule.terms.empty()) code.update(matrix, rule);
  }

 private:
  Plan& plan_;
  MatrixGroup matrices_;
  LazyScale scale_;
  VariableId inverse_;
  size_t decay_count_ = 0;  // of the updates with a decay that have been rewritten
};

class DecayScaler {
 public:
  DecayScaler(Plan& plan, const std::vector<MatrixGroup>& groups) : plan_(plan) {
    for (const MatrixGroup& group : groups) scales_.emplace_back(plan, group);
  }

  void rewrite(RoutineId id) {
    Routine& routine = plan_.routines[id];
    const std::set<VariableId> writes = access_of(routine).writes;
    Lowering code(plan_, routine.is_step, constant(0));
    active_scales_.clear();
    for (GroupScale& scale : scales_) {
      const auto is_member = [&](VariableId variable) { return scale.contains(variable); };
      if (id == kAgentInitRoutine) {
        scale.reset(code);
      } else if (!routine.is_step && std::ranges::any_of(writes, is_member)) {
        scale.flush(code);
      } else {
        active_scales_.push_back(&scale);
      }
    }
    const Relowering relowering{
        [&](const ParallelLoop& parallel_loop, const ElementOp& element_op) {
          rewrite(code, parallel_loop, element_op);
        },
        [&](const Product& product) { rewrite(code, product); }};
    relower(code, routine.prologue, relowering);
    relower(code, routine.body, relowering);
    routine = {routine.name, routine.is_step, {}, code.finish()};
  }

 private:
  // Null if the variable holds its true value.
  [[nodiscard]] GroupScale* find_scale(VariableId variable) const {
    const auto scale = std::ranges::find_if(
        active_scales_, [&](const GroupScale* candidate) { return candidate->contains(variable); });
    return scale == active_scales_.end() ? nullptr : *scale;
  }

  void rewrite(Lowering& code, const ParallelLoop& parallel_loop,
               const ElementOp& element_op) const {
    if (GroupScale* scale = find_scale(element_op.target))
      return scale->update(code, element_op.target, element_op.factors.value());
    emit_with_true_weights(code, parallel_loop, element_op, [&](const Expr& stored) {
      const GroupScale* scale = find_scale(stored->variable);
      return scale == nullptr ? nullptr : scale->read() * stored;
    });
  }

  // The terms with one scale stay one product, and so share a reduction over the lanes.
  void rewrite(Lowering& code, const Product& product) const {
    const auto get_scale = [&](const Product::Term& term) { return find_scale(term.matrix); };
    if (std::ranges::none_of(product.terms, get_scale)) return code.emit(product);
    const Variable target = plan_.variables[product.target];
    Expr sum;
    for (std::vector<Product::Term> remaining = product.terms; !remaining.empty();) {
      const GroupScale* scale = get_scale(remaining.front());
      const auto has_scale = [&](const Product::Term& term) { return get_scale(term) == scale; };
      Product part = product;
      part.target = plan_.add_variable("", Variable::Role::temporary, target.shape, target.is_f64);
      std::erase_if(part.terms, std::not_fn(has_scale));
      std::erase_if(remaining, has_scale);
      code.emit(part);
      const Expr value =
          scale == nullptr ? plan_.read(part.target) : scale->read() * plan_.read(part.target);
      sum = sum ? sum + value : value;
    }
    code.assign(product.target, sum);
  }

  Plan& plan_;
  std::vector<GroupScale> scales_;
  std::vector<GroupScale*> active_scales_;  // those that need not be 1 in the current routine
};

}  // namespace

std::vector<MatrixGroup> find_decay_groups(const Plan& plan) {
  DecayGroupFinder finder;
  for (const Routine& routine : plan.routines) {
    if (routine.is_step) finder.add(routine.body);
  }
  return finder.get_groups(plan);
}

void scale_decays(Plan& plan, const std::vector<MatrixGroup>& groups) {
  DecayScaler scaler(plan, groups);
  for (const RoutineId routine : plan.routines.ids()) {
    if (routine != kSharedInitRoutine) scaler.rewrite(routine);
  }
}

}  // namespace hebbly
