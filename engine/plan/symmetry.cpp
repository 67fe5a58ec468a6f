#include "engine/plan/symmetry.hpp"

namespace hebbly {

void add_symmetry_flags(Plan& plan) {
  constexpr i64 kMinUnits = 512;  // a smaller matrix stays in a core's own caches
  std::set<VariableId> candidates;
  for (const VariableId variable : projection_variables(plan)) {
    const Variable& matrix = plan.variables[variable];
    if (plan.is_matrix(variable) && !matrix.shared && matrix.shape.rows == matrix.shape.columns &&
        matrix.shape.rows >= kMinUnits)
      candidates.insert(variable);
  }
  for (const RoutineId id : plan.routines.ids()) {
    if (id <= kAgentInitRoutine) continue;
    const Routine& routine = plan.routines[id];
    for (const Ops* ops : {&routine.prologue, &routine.body}) {
      for_each_op(*ops, [&](const Op& op) {
        const auto* outer = std::get_if<ChunkProduct>(&op);
        if (std::holds_alternative<Branch>(op) || std::holds_alternative<Loop>(op) ||
            (outer != nullptr && outer->kind == ChunkProduct::Kind::accumulate_outer))
          return;
        for (const VariableId written : access_of(op).writes) candidates.erase(written);
      });
    }
  }
  for (const VariableId matrix : candidates) {
    const VariableId flag = plan.symmetry_flags[matrix] =
        plan.add_variable("", Variable::Role::hidden);
    plan.variables[flag].is_host_writable = true;
  }
}

}  // namespace hebbly
