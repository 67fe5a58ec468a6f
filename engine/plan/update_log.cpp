#include "engine/plan/update_log.hpp"

#include <algorithm>

namespace hebbly {
namespace {

// Visits the operations that run at most once in a step.
void for_each_outside_loops(const Ops& ops, const std::function<void(const Op&)>& visitor) {
  for (const Op& op : ops) {
    visitor(op);
    if (const auto* branch = std::get_if<Branch>(&op)) {
      for_each_outside_loops(branch->then, visitor);
      for_each_outside_loops(branch->otherwise, visitor);
    }
  }
}

class UpdateLogger {
 public:
  UpdateLogger(Plan& plan, const UpdateLogConfig& config) : plan_(plan), config_(config) {}

  void run() {
    for (const Routine& routine : plan_.routines) {
      if (routine.is_step) find_logged_rules(routine, find_flushing_products(routine));
    }
    if (plan_.update_logs.empty()) return;
    for (auto& [matrix, log] : plan_.update_logs) add_tables(log);
    rewrite_ops(plan_, [&](const Op& op, Ops& output) { rewrite(op, output); });
  }

 private:
  // A replay gives the same weights only if the log holds everything that the rule reads.
  [[nodiscard]] bool can_log(const ElementOp& element_op) const {
    const auto is_other_matrix = [&](VariableId variable) {
      return variable != element_op.target && plan_.is_matrix(variable);
    };
    using enum Node::Kind;
    return element_op.kind == ElementOp::Kind::assign &&
           std::ranges::none_of(access_of(element_op).reads, is_other_matrix) &&
           !plan_.in_batches.contains(element_op.target) && !contains(element_op.value, draw) &&
           !contains(element_op.value, gather) && !contains(element_op.value, pending);
  }

  // The first forward product with a matrix stores it. Returns the matrices that have one.
  std::set<VariableId> find_flushing_products(const Routine& step) {
    std::set<VariableId> matrices;
    for_each_outside_loops(step.body, [&](const Op& op) {
      const auto* product = std::get_if<Product>(&op);
      if (product == nullptr || product->transposed || plan_.is_by_source(*product)) return;
      for (const Product::Term& term : product->terms) {
        if (std::ranges::count(product->terms, term.matrix, &Product::Term::matrix) == 1 &&
            matrices.insert(term.matrix).second)
          flushed_matrices_[product].insert(term.matrix);
      }
    });
    return matrices;
  }

  void find_logged_rules(const Routine& step, const std::set<VariableId>& matrices) {
    std::map<VariableId, int> rule_counts;
    for_each_outside_loops(step.body, [&](const Op& op) {
      const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
      if (parallel_loop == nullptr) return;
      for (const ElementOp& element_op : parallel_loop->element_ops) {
        if (!matrices.contains(element_op.target) || !can_log(element_op)) continue;
        UpdateLog& log = plan_.update_logs[element_op.target];
        rule_indices_[&element_op] = log.rules.size();
        log.rules.push_back({element_op, {}});
        log.max_entries_per_step =
            std::max(log.max_entries_per_step, ++rule_counts[element_op.target]);
      }
    });
  }

  void add_tables(UpdateLog& log) {
    const bool is_factored =
        log.max_entries_per_step == 1 && std::ranges::all_of(log.rules, [](const auto& rule) {
          return rule.element_op.factors.has_value();
        });
    log.flush_length = log.max_entries_per_step *
                       (is_factored ? config_.factored_rule_steps : config_.general_rule_steps);
    // Where one phase's step follows another's, two steps' entries lie between two products.
    const i64 capacity = log.flush_length + 2 * log.max_entries_per_step;
    const auto add_table = [&](i64 width, bool is_f64) {
      return plan_.add_variable("", Variable::Role::table, {Shape::Rank::synapses, capacity, width},
                                is_f64);
    };
    log.length = plan_.add_variable("", Variable::Role::hidden);
    log.rule_indices = add_table(1, false);
    for (UpdateLog::Rule& rule : log.rules) {
      for (const VariableId operand : access_of(rule.element_op).reads) {
        const Shape shape = plan_.variables[operand].shape;
        if (shape.is_scalar()) rule.operand_tables[operand] = add_table(1, rule.element_op.is_f64);
        if (shape.is_units())
          rule.operand_tables[operand] =
              add_table(round_up(shape.rows, cuda::kQuad), plan_.variables[operand].is_f64);
      }
    }
  }

  void rewrite(const Op& op, Ops& output) {
    const auto* parallel_loop = std::get_if<ParallelLoop>(&op);
    if (parallel_loop != nullptr) return rewrite_loop(*parallel_loop, output);
    output.push_back(op);
    for (const VariableId matrix : flushed_matrices_[std::get_if<Product>(&op)]) {
      if (plan_.update_logs.contains(matrix))
        std::get<Product>(output.back()).flushed_logs.insert(matrix);
    }
  }

  void rewrite_loop(const ParallelLoop& original, Ops& output) const {
    ParallelLoop remainder{original.domain, {}, original.traversal};
    const auto emit_remainder = [&] {
      if (remainder.element_ops.empty()) return;
      output.emplace_back(remainder);
      // A write that is not logged stores the matrix with its log applied.
      for (const VariableId written : access_of(Op(remainder)).writes) {
        if (plan_.update_logs.contains(written))
          output.push_back(scalar_assignment(plan_.update_logs.at(written).length, constant(0)));
      }
      remainder.element_ops.clear();
    };
    for (const ElementOp& element_op : original.element_ops) {
      const bool is_logged = rule_indices_.contains(&element_op);
      // A reduction of columns starts another kernel, which must not replay an applied log.
      const bool starts_kernel = element_op.kind == ElementOp::Kind::reduce_columns &&
                                 !remainder.element_ops.empty() &&
                                 remainder.element_ops.back().kind != element_op.kind;
      if (is_logged || starts_kernel) emit_remainder();
      is_logged ? append_entry(element_op, output) : remainder.element_ops.push_back(element_op);
    }
    emit_remainder();
  }

  void append_entry(const ElementOp& element_op, Ops& output) const {
    const UpdateLog& log = plan_.update_logs.at(element_op.target);
    const size_t rule_index = rule_indices_.at(&element_op);
    const auto store = [&](VariableId table, const Expr& value) {
      output.emplace_back(
          ParallelLoop{value->shape,
                       {{.kind = ElementOp::Kind::store,
                         .target = table,
                         .value = value,
                         .is_f64 = plan_.variables[table].is_f64 || value->shape.is_scalar(),
                         .row = load(log.length),
                         .pitch = plan_.variables[table].shape.columns,
                         .count = value->shape.rows}}});
    };
    if (log.rules.size() > 1) store(log.rule_indices, constant(double(rule_index)));
    for (const auto& [operand, table] : log.rules[rule_index].operand_tables)
      store(table, plan_.read(operand));
    output.push_back(scalar_assignment(log.length, load(log.length) + constant(1)));
  }

  Plan& plan_;
  const UpdateLogConfig& config_;
  std::map<const Product*, std::set<VariableId>> flushed_matrices_;
  std::map<const ElementOp*, size_t> rule_indices_;
};

}  // namespace

void add_update_logs(Plan& plan, const UpdateLogConfig& config) {
  UpdateLogger(plan, config).run();
}

}  // namespace hebbly
