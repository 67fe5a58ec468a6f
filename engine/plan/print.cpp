#include "engine/plan/print.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace hebbly {
namespace {

constexpr size_t kMaxIdentifierStem = 40;

template <class Enum, size_t kCount>
const char* get_name(Enum value, const std::array<const char*, kCount>& names) {
  return names.at(static_cast<size_t>(value));
}

const char* get_role_name(Variable::Role role) {
  return get_name(
      role, std::array{"parameter", "state", "table", "counter", "hidden", "temporary", "output"});
}

std::string print_shape(const Shape& shape) {
  if (shape.is_scalar()) return "scalar";
  if (shape.is_units()) return fmt::format("[{}]", shape.rows);
  return fmt::format("[{} x {}{}]", shape.rows, shape.columns,
                     shape.is_sparse()         ? fmt::format(", graph {}", shape.graph)
                     : shape.excludes_diagonal ? ", no diagonal"
                                               : "");
}

class PlanPrinter {
 public:
  explicit PlanPrinter(const Plan& plan) : plan_(plan) {}

  void print_variables() {
    Access access;
    for (const Routine& routine : plan_.routines) access.add(routine);
    for (const VariableId id : access.touched()) {
      const Variable& variable = plan_.variables[id];
      line("{} {}: {}{} {}{}", get_role_name(variable.role), name(id),
           variable.integer_bytes > 0 ? 'u' : 'f', 8 * plan_.element_bytes(id),
           print_shape(variable.shape), variable.is_stored_once() ? " shared" : "");
    }
    for (const auto& [matrix, log] : plan_.update_logs) {
      line("update_log {}: length {}, flushed at {}", name(matrix), name(log.length),
           log.flush_length);
      for (const UpdateLog::Rule& rule : log.rules) line("  {}", print(rule.element_op));
    }
  }

  void print_routines() {
    for (const RoutineId id : plan_.routines.ids()) {
      const Routine& routine = plan_.routines[id];
      line("\nroutine {} \"{}\":", id, routine.name);
      ++depth_;
      if (!routine.prologue.empty()) print_nested("prologue", routine.prologue);
      print(routine.body);
      if (!routine.unrolled.empty()) print_nested("unrolled", routine.unrolled);
      --depth_;
    }
  }

  void print(const Ops& ops) {
    for (const Op& op : ops) match(op, [&](const auto& alternative) { print(alternative); });
  }

  std::string text;

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text.append(2 * depth_, ' ').append(fmt::format(format, std::forward<Args>(args)...)) += '\n';
  }

  [[nodiscard]] std::string name(VariableId id) const { return get_identifier(plan_, id); }

  void print_nested(const std::string& heading, const Ops& ops) {
    line("{}:", heading);
    ++depth_;
    print(ops);
    --depth_;
  }

  [[nodiscard]] std::string print(const Expr& expr) const {
    using enum Node::Kind;
    std::vector<std::string> args;
    for (const Expr& arg : expr->args) args.push_back(print(arg));
    const auto call = [&](std::string_view function) {
      return fmt::format("{}({})", function, fmt::join(args, ", "));
    };
    switch (expr->kind) {
      case constant:
        return fmt::format("{}", expr->value);
      case load:
        return name(expr->variable);
      case index:
        return expr->transposed ? "j" : "i";
      case apply:
        return call(name_of(expr->op));
      case draw:
        return call(get_name(expr->distribution, std::array{"uniform", "normal", "poisson",
                                                            "permuted", "binomial", "gamma"}));
      case gather:
        return fmt::format("{}[{}]", name(expr->variable), fmt::join(args, ", "));
      case pre:
        return call("pre");
      case post:
        return call("post");
      case cumsum:
        return call("cumsum");
      case pending:
        return call("pending");
      case number:
        return expr->transposed ? "synapse.position" : "synapse.number";
      case delay_steps:
        return "synapse.delay_steps";
      case log_entry:
        return "log.entry";
      case log_event:
        return "log.event";
      case off_diagonal:
        return "i != j";
      default:
        return call(fmt::format("<unlowered {}>", int(expr->kind)));
    }
  }

  [[nodiscard]] std::string print(const ElementOp& element_op) const {
    using enum ElementOp::Kind;
    const std::string value = print(element_op.value);
    if (element_op.kind == check) return fmt::format("fault {} if {}", element_op.site, value);
    const std::string target = name(element_op.target);
    if (element_op.kind == assign)
      return fmt::format("{} = {}{}", target, value, element_op.factors ? "  # factored" : "");
    if (element_op.kind == store)
      return fmt::format("{}[{}] = {}", target, print(element_op.row), value);
    const char* function = get_name(
        element_op.kind, std::array{"", "", "", "append_event", "set_event_bit", "count_edge",
                                    "insert_edge", "reduce", "reduce_rows", "reduce_columns"});
    if (element_op.is_reduction())
      return fmt::format("{} {} {}({}, {})", target, element_op.adds ? "+=" : "=", function,
                         name_of(element_op.combiner), value);
    return fmt::format("{}({}{}, {})", function, target,
                       element_op.row ? "[" + print(element_op.row) + "]" : "", value);
  }

  void print(const ParallelLoop& parallel_loop) {
    const SparseTraversal& traversal = parallel_loop.traversal;
    const bool has_heading = !parallel_loop.domain.is_scalar();
    if (has_heading) {
      line("parallel {}{}{}{}:", print_shape(parallel_loop.domain),
           get_name(traversal.kind,
                    std::array{"", traversal.is_delayed ? " from delayed " : " from ", " to ",
                               " candidates"}),
           traversal.events == kNoId ? "" : name(traversal.events),
           traversal.replays_log ? ", replaying its log" : "");
    }
    for (const ElementOp& element_op : parallel_loop.element_ops)
      line("{}{}", has_heading ? "  " : "", print(element_op));
  }

  void print(const Product& product) {
    std::string sum;
    for (const auto& [matrix, operand, negative, count] : product.terms) {
      sum += fmt::format("{}{}{}{} @ {}",
                         negative      ? " - "
                         : sum.empty() ? " "
                                       : " + ",
                         name(matrix), count == kNoId ? "" : "[:" + name(count) + "]",
                         product.transposed ? ".T" : "", name(operand));
    }
    for (const VariableId matrix : product.flushed_logs) sum += "  # flushes " + name(matrix);
    line("{} ={}", name(product.target), sum);
  }

  void print(const ChunkProduct& product) {
    line(fmt::runtime(get_name(product.kind,
                               std::array{"{1} = {0} @ {2}{3}", "{0} += outer({1}, {2}){3}",
                                          "{2} = {0}.T @ {1}{3}", "{0} = outer({1}, {2}){3}"})),
         name(product.matrix), name(product.by_target), name(product.by_source),
         product.count == kNoId ? "" : "  # " + name(product.count) + " vectors");
  }

  void print(const Scan& scan) { line("scan_rows({})", name(scan.table)); }

  void print(const CsrBuildStep& step) {
    line("{}(graph {})",
         get_name(step.kind, std::array{"sum_rows", "sort_rows", "index_targets", "clear_offsets"}),
         step.graph);
  }

  void print(const TargetLogStep& step) {
    line("{}_target_log(graph {})", get_name(step.kind, std::array{"append_to", "clear"}),
         step.graph);
  }

  void print(const Branch& branch) {
    print_nested("if " + name(branch.condition), branch.then);
    if (!branch.otherwise.empty()) print_nested("else", branch.otherwise);
  }

  void print(const Loop& loop) {
    print_nested(fmt::format("while {}{}", name(loop.condition),
                             loop.trip_count ? fmt::format(" ({} times)", *loop.trip_count) : ""),
                 loop.body);
  }

  const Plan& plan_;
  size_t depth_ = 0;
};

}  // namespace

std::string get_identifier(const Plan& plan, VariableId variable) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string stem;
  for (const char c : plan.variables[variable].name.substr(0, kMaxIdentifierStem)) {
    if (is_letter(c) || (!stem.empty() && c >= '0' && c <= '9')) {
      stem += c;
    } else if (!stem.empty() && !stem.ends_with('_')) {
      stem += '_';
    }
  }
  if (stem.empty()) stem = get_role_name(plan.variables[variable].role);
  return fmt::format("{}{}v{}", stem, stem.ends_with('_') ? "" : "_", variable);
}

std::string print_plan(const Plan& plan) {
  PlanPrinter printer(plan);
  printer.print_variables();
  printer.print_routines();
  return std::move(printer.text);
}

std::string print_ops(const Plan& plan, const Ops& ops) {
  PlanPrinter printer(plan);
  printer.print(ops);
  return std::move(printer.text);
}

}  // namespace hebbly
