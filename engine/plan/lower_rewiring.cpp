// Lowers a rewiring to the steps that build any graph. Each synapse of the new graph has its old
// position as its number, from which it fetches its variables.
#include "engine/plan/lowering.hpp"

namespace hebbly {

void Lowering::rewire(const Statement& statement) {
  using Role = Variable::Role;
  const SparseProjection merge = plan_.sparse_projections[statement.graph];
  const Shape shape = plan_.sparse_projections[merge.replaced].shape;
  // The table's last row, which grown synapses read, stays 0.
  const auto save = [&](const Expr& value, bool is_f64) {
    const VariableId table =
        plan_.add_variable("", Role::table, {Shape::Rank::synapses, merge.capacity + 1, 1}, is_f64);
    store(table, constant(0), value, shape, 0, shape.rows);
    return table;
  };
  const auto read_saved = [&](VariableId table, const Shape& domain) {
    return make_gather(table, make({.kind = Node::Kind::number, .shape = domain}), constant(0),
                       domain);
  };
  const auto rebuild = [&](GraphId graph, const Expr& is_kept) {
    emit(CsrBuildStep{CsrBuildStep::Kind::clear_offsets, graph, plan_.arrays_of(graph)});
    connect(graph, is_kept);
  };

  std::map<VariableId, VariableId> saved_tables;
  for (const VariableId id : plan_.variables.ids()) {
    const Variable variable = plan_.variables[id];
    if (variable.shape == shape && variable.role != Role::temporary)
      saved_tables[id] = save(plan_.read(id), variable.is_f64);
  }
  const Expr survives = negation(statement.value);
  rebuild(merge.kept,
          survives->shape.is_scalar()
              ? survives
              : read_saved(save(survives, false), plan_.sparse_projections[merge.kept].shape));
  if (merge.grown != kNoId) rebuild(merge.grown, plan_.sparse_projections[merge.grown].keeps);
  rebuild(statement.graph, constant(1));
  emit(CsrBuildStep{CsrBuildStep::Kind::index_targets, merge.replaced,
                    plan_.arrays_of(merge.replaced)});
  for (const auto& [variable, table] : saved_tables) assign(variable, read_saved(table, shape));
  for (const Statement& initialization : statement.body) {
    check_subscripts(initialization.value, initialization.origin);
    assign(initialization.target, initialization.value);
    note_assigned(initialization.target);
  }
}

void add_target_indices(Plan& plan) {
  const auto has_index = [&](GraphId graph) {
    return plan.graph_arrays[graph].column_offsets != kNoId;
  };
  for (const GraphId graph : plan.sparse_projections.ids()) {
    if (has_index(graph))
      plan.routines[kAgentInitRoutine].body.emplace_back(
          CsrBuildStep{CsrBuildStep::Kind::index_targets, graph, {}});
  }
  rewrite_ops(plan, [&](const Op& op, Ops& output) {
    const auto* step = std::get_if<CsrBuildStep>(&op);
    if (step == nullptr || step->kind < CsrBuildStep::Kind::index_targets) {
      output.push_back(op);
    } else if (step->kind == CsrBuildStep::Kind::clear_offsets || has_index(step->graph)) {
      output.emplace_back(CsrBuildStep{step->kind, step->graph, plan.arrays_of(step->graph)});
    }
  });
}

}  // namespace hebbly
