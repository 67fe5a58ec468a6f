#include "engine/plan/plan.hpp"

namespace hebbly {

VariableId Plan::add_variable(std::string name, Variable::Role role, const Shape& shape,
                              bool is_f64) {
  Variable variable{.name = std::move(name), .role = role, .shape = shape};
  variable.is_f64 = is_f64 || precision == Precision::f64 || shape.is_scalar();
  variables.push_back(std::move(variable));
  return VariableId(variables.size() - 1);
}

VariableId Plan::add_integer_table(i64 rows, i64 columns, int bytes, bool shared) {
  const VariableId table =
      add_variable("", Variable::Role::table, {Shape::Rank::synapses, rows, columns});
  variables[table].integer_bytes = bytes;
  variables[table].shared = shared;
  return table;
}

std::set<VariableId> Plan::arrays_of(GraphId graph) const {
  const auto& [row_offsets, targets, numbers, column_offsets, incoming, rows] = get_arrays(graph);
  const SparseProjection& own = sparse_projections[graph];
  std::set<VariableId> arrays{row_offsets, targets, numbers,           column_offsets,
                              incoming,    rows,    own.rewiring_count};
  for (const GraphId input : {own.source_index, own.target_index, own.kept, own.grown}) {
    if (input != kNoId)
      arrays.insert({graph_arrays[input].row_offsets, graph_arrays[input].targets,
                     graph_arrays[input].numbers});
  }
  arrays.erase(kNoId);
  return arrays;
}

void for_each_op(const Ops& ops, const std::function<void(const Op&)>& visitor) {
  for (const Op& op : ops) {
    visitor(op);
    if (const auto* branch = std::get_if<Branch>(&op)) {
      for_each_op(branch->then, visitor);
      for_each_op(branch->otherwise, visitor);
    } else if (const auto* loop = std::get_if<Loop>(&op)) {
      for_each_op(loop->body, visitor);
    }
  }
}

void for_each_element_op(
    const Ops& ops, const std::function<void(const ParallelLoop&, const ElementOp&)>& visitor) {
  for_each_op(ops, [&](const Op& op) {
    if (const auto* parallel_loop = std::get_if<ParallelLoop>(&op)) {
      for (const ElementOp& element_op : parallel_loop->element_ops)
        visitor(*parallel_loop, element_op);
    }
  });
}

namespace {

void rewrite_list(Ops& ops, const OpRewriter& rewrite) {
  Ops output;
  for (Op& op : ops) {
    if (auto* branch = std::get_if<Branch>(&op)) {
      rewrite_list(branch->then, rewrite);
      rewrite_list(branch->otherwise, rewrite);
    } else if (auto* loop = std::get_if<Loop>(&op)) {
      rewrite_list(loop->body, rewrite);
    } else {
      rewrite(op, output);
      continue;
    }
    output.push_back(std::move(op));
  }
  ops = std::move(output);
}

}  // namespace

void rewrite_ops(Plan& plan, const OpRewriter& rewrite) {
  for (Routine& routine : plan.routines) {
    for (Ops* ops : {&routine.prologue, &routine.body, &routine.unrolled})
      rewrite_list(*ops, rewrite);
  }
}

void Access::add(const ElementOp& element_op) {
  const auto note = [&](const Node& node) {
    if (node.variable != kNoId) reads.insert(node.variable);
    if (node.kind == Node::Kind::draw) reads.insert(kStepVariable);
  };
  for_each_node(element_op.value, note);
  if (element_op.row) for_each_node(element_op.row, note);
  if (element_op.adds) reads.insert(element_op.target);
  if (element_op.accumulator != kNoId) {
    reads.insert(element_op.accumulator);
    writes.insert(element_op.accumulator);
  }
  if (element_op.kind == ElementOp::Kind::check) {
    reads.insert(kStepVariable);
  } else {
    writes.insert(element_op.target);
  }
}

void Access::add(const Op& op) {
  match(
      op,
      [&](const ParallelLoop& parallel_loop) {
        for (const ElementOp& element_op : parallel_loop.element_ops) add(element_op);
        const SparseTraversal& traversal = parallel_loop.traversal;
        reads.insert(traversal.arrays.begin(), traversal.arrays.end());
        if (traversal.kind == SparseTraversal::Kind::candidates)
          writes.insert(traversal.arrays.begin(), traversal.arrays.end());
        for (const VariableId read : {traversal.events, traversal.clock}) {
          if (read != kNoId) reads.insert(read);
        }
      },
      [&](const CsrBuildStep& build_step) {
        reads.insert(build_step.arrays.begin(), build_step.arrays.end());
        writes.insert(build_step.arrays.begin(), build_step.arrays.end());
      },
      [&](const TargetLogStep& log_step) {
        reads.insert(log_step.arrays.begin(), log_step.arrays.end());
        writes.insert(log_step.arrays.begin(), log_step.arrays.end());
      },
      [&](const Product& product) {
        for (const Product::Term& term : product.terms) {
          reads.insert({term.matrix, term.operand});
          if (term.count != kNoId) reads.insert(term.count);
        }
        writes.insert(product.target);
      },
      [&](const ChunkProduct& product) {
        for (const VariableId read :
             {product.matrix, product.by_target, product.by_source, product.count}) {
          if (read != kNoId && (read != product.result() || product.count != kNoId ||
                                product.kind == ChunkProduct::Kind::accumulate_outer))
            reads.insert(read);
        }
        writes.insert(product.result());
      },
      [&](const Scan& scan) {
        reads.insert(scan.table);
        writes.insert(scan.table);
      },
      [&](const Branch& branch) {
        reads.insert(branch.condition);
        add(branch.then);
        add(branch.otherwise);
      },
      [&](const Loop& loop) {
        reads.insert(loop.condition);
        add(loop.body);
      });
}

void Access::add(const Ops& ops) {
  for (const Op& op : ops) add(op);
}

void Access::add(const Routine& routine) {
  add(routine.prologue);
  add(routine.body);
  add(routine.unrolled);
}

std::set<VariableId> Access::touched() const {
  std::set<VariableId> all = reads;
  all.insert(writes.begin(), writes.end());
  return all;
}

std::set<VariableId> Access::conflicts(const Access& other) const {
  std::set<VariableId> found;
  for (const VariableId variable : writes) {
    if (other.reads.contains(variable) || other.writes.contains(variable)) found.insert(variable);
  }
  for (const VariableId variable : reads) {
    if (other.writes.contains(variable)) found.insert(variable);
  }
  return found;
}

Access get_running_access(const Plan& plan) {
  Access access;
  for (const RoutineId routine : plan.routines.ids()) {
    if (routine > kAgentInitRoutine) access.add(plan.routines[routine]);
  }
  return access;
}

std::vector<VariableId> projection_variables(const Plan& plan) {
  std::vector<VariableId> found;
  for (const VariableId variable : plan.variables.ids()) {
    if (plan.is_matrix(variable) && plan.variables[variable].role == Variable::Role::state)
      found.push_back(variable);
  }
  return found;
}

bool is_table_at_end(const Expr& expr) {
  return expr->kind == Node::Kind::gather && expr->args[0]->shape.is_scalar() &&
         expr->args[1]->kind == Node::Kind::index;
}

Op scalar_assignment(VariableId target, const Expr& value) {
  return ParallelLoop{{}, {{.target = target, .value = value, .is_f64 = true}}};
}

}  // namespace hebbly
