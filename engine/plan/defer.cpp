#include "engine/plan/defer.hpp"

#include "engine/plan/open_loop.hpp"
#include "engine/plan/pending.hpp"
#include "engine/plan/relower.hpp"

namespace hebbly {
namespace {

using Role = Variable::Role;

class Deferrer {
 public:
  Deferrer(const Plan& original, const DeferralConfig& deferral)
      : original_(original), deferral_(deferral), plan_(original) {
    plan_.by_source = deferral.by_source;
    plan_.chunk = deferral.terms.empty() && deferral.precomputed.empty() ? 0 : deferral.chunk_steps;
    plan_.chunk_length = plan_.add_variable("", Role::hidden);
    row_ = plan_.add_variable("", Role::hidden);
    for (const auto& [matrix, terms] : deferral.terms)
      pending_.try_emplace(matrix, plan_, matrix, deferral.chunk_steps * terms);
  }

  Plan make() {
    for (const RoutineId number : original_.routines.ids()) {
      const Routine& routine = original_.routines[number];
      is_started_ = number > kAgentInitRoutine;
      const RoutineId precompute = routine.is_step ? add_precompute_routine(routine) : kNoId;
      for (Plan::PhaseRoutines& phase : plan_.phases) {
        if (phase.step == number) phase.precompute = precompute;
      }
      Lowering code(plan_, routine.is_step, constant(0));
      if (number == kAgentInitRoutine) {
        for (const auto& [matrix, pending] : pending_) pending.start(code);
      }
      if (is_started_ && !routine.is_step) flush_written_matrices(code, routine);
      rewrite(code, routine.prologue);
      rewrite(code, routine.body);
      if (precompute != kNoId) code.assign(row_, load(row_) + constant(1));
      plan_.routines[number] = {routine.name, routine.is_step, {}, code.finish()};
      flushed_.clear();
    }
    plan_.apply_pending_updates =
        add_routine(plan_, "fold", false, constant(0), [&](Lowering& code) {
          for (const auto& [matrix, pending] : pending_) pending.apply_pending_updates(code);
        });
    return std::move(plan_);
  }

 private:
  [[nodiscard]] const PendingUpdates* pending_of(VariableId matrix) const {
    const bool waits = is_started_ && pending_.contains(matrix) && !flushed_.contains(matrix);
    return waits ? &pending_.at(matrix) : nullptr;
  }

  [[nodiscard]] i64 size_of(VariableId variable) const {
    return plan_.variables[variable].shape.rows;
  }

  VariableId table_like(VariableId variable) {
    return add_vector_table(plan_, plan_.chunk, size_of(variable),
                            plan_.variables[variable].is_f64);
  }

  void flush_written_matrices(Lowering& code, const Routine& routine) {
    for (const VariableId written : access_of(routine).writes) {
      if (!pending_.contains(written)) continue;
      pending_.at(written).flush_updates(code);
      flushed_.insert(written);
    }
  }

  // Runs the open loop through the chunk, keeps the operands, and puts its variables back.
  RoutineId add_precompute_routine(const Routine& step) {
    const OpenLoop open_loop(original_, step);
    std::vector<const Product::Term*> terms;
    std::set<VariableId> operands{kStepVariable};
    for_each_op(step.body, [&](const Op& op) {
      // The condition around a product decides whether its operand is kept, so it runs ahead too.
      const auto* branch = std::get_if<Branch>(&op);
      if (branch != nullptr && open_loop.means_live(branch->condition))
        operands.insert(branch->condition);
      const auto* product = std::get_if<Product>(&op);
      for (size_t k = 0; product != nullptr && k < product->terms.size(); ++k) {
        const Product::Term* term = &product->terms[k];
        if (!open_loop.precomputable().contains(term) ||
            !deferral_.precomputed.contains(term->matrix))
          continue;
        terms.push_back(term);
        operands.insert(term->operand);
        precomputed_products_[term] = {ChunkProduct::Kind::forward, term->matrix,
                                       table_like(product->target), table_like(term->operand),
                                       plan_.chunk_length};
      }
    });
    if (terms.empty()) return kNoId;
    const std::set<VariableId> sources = open_loop.sources_of(operands);
    return add_routine(plan_, "ahead", false, constant(0), [&](Lowering& code) {
      rewrite(code, step.prologue);
      std::map<VariableId, VariableId> saved;
      for (const VariableId source : sources) {
        const Variable state = plan_.variables[source];
        if (state.role == Role::temporary) continue;
        saved[source] = plan_.add_variable("", Role::hidden, state.shape, state.is_f64);
        code.assign(saved[source], plan_.read(source));
      }
      code.assign(row_, constant(0));
      code.count_up(row_, load(plan_.chunk_length),
                    [&] { precompute_operands(code, step.body, sources); });
      code.assign(row_, constant(0));
      for (const auto& [source, copy] : saved) code.assign(source, plan_.read(copy));
      for (const Product::Term* term : terms) code.emit(precomputed_products_.at(term));
    });
  }

  void precompute_operands(Lowering& code, const Ops& ops, const std::set<VariableId>& sources) {
    const auto keep = [&](VariableId table, VariableId variable) {
      store_vector(code, table, row_, plan_.read(variable), size_of(variable));
    };
    for (const Op& op : ops) {
      if (const auto* branch = std::get_if<Branch>(&op)) {
        code.branch(
            load(branch->condition), [&] { precompute_operands(code, branch->then, sources); },
            [&] { precompute_operands(code, branch->otherwise, sources); });
      } else if (const auto* product = std::get_if<Product>(&op)) {
        for (const Product::Term& term : product->terms) {
          if (precomputed_products_.contains(&term))
            keep(precomputed_products_.at(&term).by_source, term.operand);
        }
      } else if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
        for (const ElementOp& element_op : parallel_loop->element_ops) {
          if (!sources.contains(element_op.target)) continue;
          code.emit(ParallelLoop{parallel_loop->domain, {element_op}});
          // Draws cost more than reading them back.
          if (element_op.kind == ElementOp::Kind::assign && parallel_loop->domain.is_units() &&
              contains(element_op.value, Node::Kind::draw)) {
            keep(drawn_[&element_op] = table_like(element_op.target), element_op.target);
          }
        }
      }
    }
  }

  void rewrite(Lowering& code, const Ops& ops) {
    relower(code, ops,
            {[&](const ParallelLoop& parallel_loop, const ElementOp& element_op) {
               rewrite(code, parallel_loop, element_op);
             },
             [&](const Product& product) { rewrite(code, product); }});
  }

  void rewrite(Lowering& code, const ParallelLoop& parallel_loop, const ElementOp& element_op) {
    if (drawn_.contains(&element_op))
      return code.emit(read_vector(plan_, element_op.target, drawn_.at(&element_op), row_));
    if (const PendingUpdates* pending = pending_of(element_op.target))
      return pending->add(code, element_op.factors.value());
    emit_with_true_weights(code, parallel_loop, element_op, [&](const Expr& stored) {
      const PendingUpdates* pending = pending_of(stored->variable);
      return pending == nullptr ? nullptr : pending->each_weight();
    });
  }

  void rewrite(Lowering& code, const Product& product) {
    Product rest = product;
    std::erase_if(rest.terms,
                  [&](const auto& term) { return plan_.by_source.contains(term.matrix); });
    if (rest.terms.size() == product.terms.size()) return code.emit(product);

    // Products come last and together, so that a GPU takes them in the same launches.
    const Variable target = plan_.variables[product.target];
    const auto temporary = [&] {
      return plan_.add_variable("", Role::temporary, target.shape, target.is_f64);
    };
    std::map<const Product::Term*, Expr> early;
    for (const Product::Term& term : product.terms) {
      if (!precomputed_products_.contains(&term)) continue;
      early[&term] = plan_.read(temporary());
      code.emit(read_vector(plan_, early[&term]->variable,
                            precomputed_products_.at(&term).by_target, row_));
    }
    Expr sum;
    if (!rest.terms.empty()) {
      sum = plan_.read(rest.target = temporary());
      code.emit(rest);
    }
    for (const Product::Term& term : product.terms) {
      if (!plan_.by_source.contains(term.matrix)) continue;
      const PendingUpdates* pending = pending_of(term.matrix);
      Expr value = early[&term];
      if (pending != nullptr && product.transposed) {
        value = pending->transposed_product(code, term.operand);
      } else {
        if (!value)
          value = lone_product(plan_, code, {term.matrix, term.operand}, product.transposed,
                               target.shape.rows);
        if (pending != nullptr) value = pending->product(code, term.operand, value);
      }
      sum = !sum ? (term.negative ? -value : value) : term.negative ? sum - value : sum + value;
    }
    code.assign(product.target, sum);
  }

  const Plan& original_;
  const DeferralConfig& deferral_;
  Plan plan_;
  VariableId row_{};  // a scalar: the step within the chunk
  std::map<VariableId, PendingUpdates> pending_;
  std::map<const Product::Term*, ChunkProduct> precomputed_products_;
  std::map<const ElementOp*, VariableId>
      drawn_;  // the table in which `precompute` leaves the element operation's values
  bool is_started_ = false;  // the routine comes after the initial values
  std::set<VariableId> flushed_;
};

}  // namespace

void defer_updates(Plan& plan, const DeferralConfig& deferral) {
  plan = Deferrer(plan, deferral).make();
}

}  // namespace hebbly
