#include "engine/gradient/tape.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/gradient/adjoint.hpp"
#include "engine/gradient/statement_writer.hpp"
#include "engine/model/bounds.hpp"
#include "engine/model/limits.hpp"

namespace hebbly::gradient {
namespace {

// Beyond any memory, and small enough that sizes in bytes do not overflow.
constexpr double kMaxTapeElements = 1e15;

i64 multiply_saturated(i64 count, i64 factor, const Shape& shape = {}) {
  return i64(std::min(double(count) * double(factor), kMaxTapeElements / double(shape.size())));
}

}  // namespace

Tape::Tape(const Region& region, const VariableMap& adjoints, const Statements& statements)
    : region_(region), model_(region.model), adjoints_(adjoints), items_(make_items(statements)) {}

std::vector<Tape::Item> Tape::make_items(const Statements& statements) {
  std::vector<Item> items;
  for (const Statement& statement : statements) {
    if (statement.kind != Statement::Kind::assign) {
      add_control_flow(statement, items);
    } else if (!region_.active.contains(statement.target)) {
      items.push_back({statement});
    } else {
      Adjoint adjoint = make_adjoint(region_, adjoints_, statement);
      for (Statement& forward : adjoint.forward) items.push_back({std::move(forward)});
      items.back().adjoint = std::move(adjoint.backward);
      items.back().reads_result = adjoint.reads_result;
    }
  }
  return items;
}

// The backward sweep reads the condition, or the number of iterations, from a variable.
void Tape::add_control_flow(const Statement& statement, std::vector<Item>& items) {
  Item item{statement, make_items(statement.body), make_items(statement.otherwise)};
  item.statement.body.clear();
  item.statement.otherwise.clear();
  item.reverse_control = statement.value;
  if (statement.value->kind != Node::Kind::constant || statement.until) {
    const VariableId control = model_.variables.add({.role = Variable::Role::hidden});
    item.reverse_control = load(control);
    const bool is_loop = statement.kind == Statement::Kind::loop;
    items.push_back(
        {{.target = control,
          .value = is_loop ? constant(0) : std::exchange(item.statement.value, load(control)),
          .origin = statement.origin}});
    if (is_loop) item.body.push_back({{.target = control, .value = load(control) + constant(1)}});
  }
  items.push_back(std::move(item));
}

void Tape::mark_pushes(VariableSet& needed) { mark_pushes(items_, needed); }

void Tape::mark_pushes(std::vector<Item>& items, VariableSet& needed) const {
  for (Item& item : items) {
    const Statement& statement = item.statement;
    if (statement.kind == Statement::Kind::branch) {
      VariableSet needed_otherwise = needed;
      mark_pushes(item.body, needed);
      mark_pushes(item.otherwise, needed_otherwise);
      needed.merge(needed_otherwise);
    } else if (statement.kind == Statement::Kind::loop) {
      for (size_t count = SIZE_MAX; std::exchange(count, needed.size()) != needed.size();) {
        VariableSet after_body = needed;
        mark_pushes(item.body, after_body);
        needed.merge(after_body);
      }
    }
    if (item.reverse_control) {
      needed.merge(variables_in(item.reverse_control));
      continue;
    }
    const VariableSet reads = find_read(item.adjoint);
    if (!item.reads_result) needed.insert_range(reads);
    item.pushes = item.pushes || needed.contains(statement.target);
    if (!statement.subscript) needed.erase(statement.target);
    if (item.reads_result) needed.insert_range(reads);
  }
}

i64 Tape::bound_trip_count(const Statement& loop) const {
  const double max_count = Bounds(model_, false).of(loop.value).high;
  if (max_count > limits::kIterations) {
    loop.origin.fail(
        "the count of the repeat has no known bound, and the gradient needs a tape of "
        "that length",
        fmt::format("Bound it, as in min({}, 100).", loop.origin.text));
  }
  return std::max<i64>(i64(std::ceil(max_count)), 1);
}

Sweeps Tape::generate() { return generate(items_); }

// All the pushes of one execution of a list use the same slot.
Sweeps Tape::generate(const std::vector<Item>& items) {
  Sweeps sweeps;
  VariableId depth;
  const auto push = [&](const Expr& value, const Shape& shape, bool is_f64,
                        const SourceLocation& origin) {
    if (depth == kNoId) depth = model_.variables.add({.role = Variable::Role::hidden});
    const VariableId table = add_slot_table(model_, shape, 1, is_f64);
    stacks_.emplace_back(table, shape, 1);
    sweeps.forward.push_back(write_slot(table, load(depth), shape, value));
    sweeps.forward.back().origin = origin;

    return read_slot(table, load(depth), shape);
  };
  for (const Item& item : items) {
    Statement statement = item.statement;
    Statements backward = item.adjoint;
    if (item.reverse_control) {
      const size_t stack_count = stacks_.size();
      Sweeps body = generate(item.body);
      if (statement.kind == Statement::Kind::loop && stacks_.size() > stack_count) {
        const i64 trip_count = bound_trip_count(statement);
        for (Stack& stack : std::span(stacks_).subspan(stack_count))
          stack.slots_per_execution = multiply_saturated(stack.slots_per_execution, trip_count);
        // A Simulation may raise the count beyond that bound.
        for_each_statement(body.forward, [&](Statement& inner) {
          if (inner.slot_shape) inner.is_unchecked = false;
        });
      }
      Sweeps otherwise = generate(item.otherwise);
      statement.body = std::move(body.forward);
      statement.otherwise = std::move(otherwise.forward);
      if (!body.backward.empty() || !otherwise.backward.empty()) {
        backward.push_back({.kind = statement.kind,
                            .value = item.reverse_control,
                            .body = std::move(body.backward),
                            .otherwise = std::move(otherwise.backward),
                            .origin = statement.origin});
      }
    } else if (item.pushes) {
      const VariableId target = statement.target;
      Part part = get_assigned_part(model_, statement);
      const Expr old_value =
          push(part.read(target), part.shape, model_.variables[target].is_f64, statement.origin);
      if (part.index) part.index = push(part.index, {}, true, statement.origin);
      backward.insert(item.reads_result ? backward.end() : backward.begin(),
                      part.write(target, old_value));
      popped.insert(target);
    }
    sweeps.forward.push_back(std::move(statement));
    sweeps.backward.insert_range(sweeps.backward.begin(), backward);
  }
  if (depth != kNoId) {
    sweeps.forward.push_back({.target = depth, .value = load(depth) + constant(1)});
    sweeps.backward.insert(sweeps.backward.begin(),
                           {.target = depth, .value = load(depth) - constant(1)});
    reset.push_back({.target = depth, .value = constant(0)});
  }
  return sweeps;
}

i64 Tape::reserve(i64 execution_count) {
  i64 bytes = 0;
  for (const auto& [table, shape, slots_per_execution] : stacks_) {
    resize_slot_table(
        model_, table, shape,
        std::max<i64>(multiply_saturated(slots_per_execution, execution_count, shape), 1));
    bytes += region_.count_bytes(table);
  }
  return bytes;
}

}  // namespace hebbly::gradient
