#include "engine/gradient/dependence.hpp"

#include <fmt/format.h>

#include "engine/gradient/partials.hpp"
#include "engine/model/algebra.hpp"
#include "engine/model/bounds.hpp"

namespace hebbly::gradient {
namespace {

// Calls visit(variable, passes_gradient) for each read.
void for_each_read(const Expr& expr, bool passes_gradient,
                   const std::function<void(VariableId, bool)>& visit) {
  if (expr->variable != kNoId) visit(expr->variable, passes_gradient);
  for (size_t k = 0; k < expr->args.size(); ++k)
    for_each_read(expr->args[k], passes_gradient && is_differentiable(*expr, k), visit);
}

// Walks the region backward. A variable is live if the loss depends on its current value.
class LivenessAnalysis {
 public:
  // By live variable: a statement that cuts its path to the loss, or null if one path is uncut.
  using Live = std::map<VariableId, const Statement*>;

  explicit LivenessAnalysis(const Region& region) : region_(region), bounds_(region.model, true) {}

  Live find_live_at_entry() {
    Live live{{region_.loss.target, nullptr}};
    visit(region_.loss, live);
    visit_body(region_.model.phases[region_.phase], live);
    visit(region_.get_prologue(), live);
    return live;
  }

  // By variable: the earliest statement that replaces it while it is live.
  std::map<VariableId, const Statement*> overwrites;

 private:
  static void add(Live& live, VariableId variable, const Statement* cut) {
    const auto entry = live.try_emplace(variable, cut).first;
    if (cut == nullptr) entry->second = nullptr;
  }

  static void merge(Live& live, const Live& other) {
    for (const auto& [variable, cut] : other) add(live, variable, cut);
  }

  static void add_reads(Live& live, const Statement& statement, const Statement* cut) {
    for_each_expr(statement, [&](const Expr& expr) {
      const bool is_value = statement.kind == Statement::Kind::assign && &expr == &statement.value;
      for_each_read(expr, is_value, [&](VariableId variable, bool passes_gradient) {
        add(live, variable, passes_gradient ? cut : &statement);
      });
    });
  }

  static void repeat(Live& live, bool runs_once, const std::function<void(Live&)>& body) {
    if (runs_once) body(live);
    for (Live previous; previous != live;) {
      previous = live;
      body(live);
      merge(live, previous);
    }
  }

  bool is_positive(const Expr& count) {
    const auto is_parameter = [&](VariableId variable) {
      return region_.model.variables[variable].role == Variable::Role::parameter;
    };
    return std::ranges::all_of(variables_in(count), is_parameter) && bounds_.of(count).low >= 1;
  }

  void visit_body(const Phase& phase, Live& live) {
    if (phase.children.empty()) {
      return repeat(live, is_positive(phase.steps),
                    [&](Live& inner) { visit(region_.model.steps[phase.step], inner); });
    }
    const auto visit_children = [&](Live& inner) {
      for (const int index : std::views::reverse(phase.children)) {
        const Phase& child = region_.model.phases[index];
        const bool runs_once = is_positive(child.repeat) && !phase.shuffle && !phase.until;
        repeat(inner, runs_once, [&](Live& innermost) {
          visit(child.after, innermost);
          visit_body(child, innermost);
          visit(child.before, innermost);
        });
      }
    };
    phase.shuffle ? repeat(live, false, visit_children) : visit_children(live);
  }

  void visit(const Statements& statements, Live& live) {
    for (const Statement& statement : std::views::reverse(statements)) visit(statement, live);
  }

  void visit(const Statement& statement, Live& live) {
    if (statement.kind == Statement::Kind::assign) {
      const auto entry = live.find(statement.target);
      if (entry == live.end()) return;
      const Statement* cut = entry->second;
      if (!statement.subscript) live.erase(entry);
      add_reads(live, statement, cut);
      if (!live.contains(statement.target)) overwrites[statement.target] = &statement;
      return;
    }
    const bool is_relevant = std::ranges::any_of(
        find_assigned({statement}), [&](VariableId assigned) { return live.contains(assigned); });
    if (!is_relevant) return;
    if (statement.kind == Statement::Kind::loop) {
      repeat(live, is_positive(statement.value),
             [&](Live& inner) { visit(statement.body, inner); });
    } else {
      Live otherwise = live;
      visit(statement.body, live);
      visit(statement.otherwise, otherwise);
      merge(live, otherwise);
    }
    add_reads(live, statement, &statement);
  }

  const Region& region_;
  Bounds bounds_;
};

VariableSet find_reachable(VariableSet reached,
                           const std::multimap<VariableId, VariableId>& edges) {
  for (std::vector pending(reached.begin(), reached.end()); !pending.empty();) {
    const auto [first, end] = edges.equal_range(pending.back());
    pending.pop_back();
    for (auto edge = first; edge != end; ++edge) {
      if (reached.insert(edge->second).second) pending.push_back(edge->second);
    }
  }
  return reached;
}

}  // namespace

void check_dependence(const Region& region) {
  LivenessAnalysis analysis(region);
  const LivenessAnalysis::Live live = analysis.find_live_at_entry();
  const std::string& loss = region.loss.origin.text;
  for (const auto& [variable, gradient, origin] : region.get_request().inputs) {
    const std::string& name = region.model.variables[variable].name;
    if (live.contains(variable)) {
      if (live.at(variable) == nullptr) continue;
      live.at(variable)->origin.fail(
          fmt::format("grad({0}) would be zero: {1} depends on {0} only through a comparison, a "
                      "subscript, a discrete draw, floor, sign or stop_gradient, as it does here",
                      name, loss),
          R"(Use surrogate() or a smooth function, or remove the name from "wrt".)");
    }
    if (analysis.overwrites.contains(variable)) {
      analysis.overwrites.at(variable)->origin.fail(
          fmt::format("grad({0}) would be zero: this statement overwrites {0} before {1} depends "
                      "on it",
                      name, loss),
          R"(Assign it from another variable, and put that one in "wrt".)");
    }
    origin.fail(fmt::format("{} does not depend on {} within a repeat of the phase {}", loss, name,
                            region.model.phases[region.phase].name),
                R"(Remove the name from "wrt". An initial value is not part of a repeat.)");
  }
}

VariableSet find_active_variables(const Region& region) {
  std::multimap<VariableId, VariableId> dependents;
  std::multimap<VariableId, VariableId> operands;
  const auto add_edges = [&](const Statement& statement) {
    if (statement.target == kNoId) return;
    for_each_read(statement.value, true, [&](VariableId read, bool passes_gradient) {
      if (!passes_gradient) return;
      dependents.emplace(read, statement.target);
      operands.emplace(statement.target, read);
    });
  };
  add_edges(region.loss);
  for_each_statement(region.get_prologue(), add_edges);
  for (const Segment& segment : region.segments) for_each_statement(*segment.statements, add_edges);
  VariableSet inputs;
  for (const Gradient::Input& input : region.get_request().inputs) inputs.insert(input.variable);
  VariableSet active = find_reachable(inputs, dependents);
  const VariableSet useful = find_reachable({region.loss.target}, operands);
  std::erase_if(active, [&](VariableId variable) { return !useful.contains(variable); });
  return active;
}

bool depends_on(const Expr& expr, const VariableSet& variables) {
  if (variables.contains(expr->variable)) return true;
  for (size_t k = 0; k < expr->args.size(); ++k) {
    if (is_differentiable(*expr, k) && depends_on(expr->args[k], variables)) return true;
  }
  return false;
}

}  // namespace hebbly::gradient
