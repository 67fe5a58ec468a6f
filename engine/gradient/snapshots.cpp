#include "engine/gradient/snapshots.hpp"

namespace hebbly::gradient {
namespace {

Statement assign(VariableId target, const Expr& value) { return Part{}.write(target, value); }

Statement increment(VariableId scalar) { return assign(scalar, load(scalar) + constant(1)); }

Statement run_if(const Expr& condition, Statements body) {
  return {.kind = Statement::Kind::branch,
          .value = condition,
          .body = std::move(body),
          .is_unchecked = true};
}

}  // namespace

i64 count_executions(const Region& region) {
  i64 count = 0;
  for (const Segment& segment : region.segments) count += segment.max_executions;
  return count;
}

Statements dispatch(const Expr& index, std::vector<Statements> cases) {
  if (cases.size() == 1) return std::move(cases.front());
  Statements branches;
  for (size_t k = 0; k < cases.size(); ++k)
    branches.push_back(run_if(equals(index, constant(double(k))), std::move(cases[k])));
  return branches;
}

Snapshots::Snapshots(Region& region) : region_(region), model_(region.model) {
  for (const Segment& segment : region.segments) {
    state_.merge(find_assigned(*segment.statements));
    for (const VariableId read : find_read(*segment.statements)) {
      if (std::ranges::contains(model_.ages, read)) state_.insert(read);
    }
  }
  std::erase_if(state_, [&](VariableId variable) {
    return model_.variables[variable].role == Variable::Role::temporary;
  });
  state_.insert(kStepVariable);
}

i64 Snapshots::count_state_bytes() const {
  i64 bytes = 0;
  for (const VariableId variable : state_) bytes += region_.count_bytes(variable);
  return bytes;
}

VariableId Snapshots::add_scalar() {
  return model_.variables.add({.role = Variable::Role::hidden});
}

VariableId Snapshots::add_table(const Shape& shape, i64 slot_count, bool is_f64) {
  const VariableId table = add_slot_table(model_, shape, slot_count, is_f64);
  bytes_ += region_.count_bytes(table);
  return table;
}

void Snapshots::add_state_copies(const Expr& index, i64 snapshot_count, Statements& save,
                                 Statements& restore) {
  for (const VariableId variable : state_) {
    const Variable array = model_.variables[variable];
    const i64 part_count = array.is_table() ? array.shape.rows : 1;
    const VariableId table = add_table(array.is_table() ? row_shape(array) : array.shape,
                                       snapshot_count * part_count, array.is_f64);
    const auto get_slot = [&](const Part& part) {
      return Part{part.shape,
                  part.index ? index * constant(double(part_count)) + part.index : index};
    };
    save.append_range(for_each_part(model_, variable, [&](const Part& part) {
      return get_slot(part).write(table, part.read(variable));
    }));
    restore.append_range(for_each_part(model_, variable, [&](const Part& part) {
      return part.write(variable, get_slot(part).read(table));
    }));
  }
}

void Snapshots::log_runs(const Statements& take_snapshot, i64 interval) {
  i64 capacity = 1;  // for the end of the last run
  for (const Segment& segment : region_.segments) capacity += segment.max_runs;
  for (VariableId* table : {&first_executions_, &segment_indices_, &iterations_})
    *table = add_table({}, capacity);
  for (const VariableId counter : region_.counters)
    counter_values_[counter] = add_table({}, capacity);
  counter_values_[kStepVariable] = add_table({}, capacity);

  const Part entry{{}, load(run_count_)};
  for (const auto [index, segment] : std::views::enumerate(region_.segments)) {
    Statements open_run{entry.write(first_executions_, load(execution_)),
                        entry.write(segment_indices_, constant(double(index))),
                        entry.write(iterations_, make({.kind = Node::Kind::iteration}))};
    for (const auto& [counter, table] : counter_values_)
      open_run.push_back(entry.write(table, load(counter)));
    open_run.push_back(increment(run_count_));
    open_run.push_back(assign(is_run_open_, constant(segment.is_step ? 1 : 0)));
    const Expr position = apply(Operator::modulo, {load(execution_), constant(double(interval))});
    segment.statements->insert_range(
        segment.statements->begin(),
        Statements{run_if(segment.is_step ? negation(load(is_run_open_)) : constant(1), open_run),
                   run_if(negation(position), take_snapshot), increment(execution_)});
  }
  for (int phase = 0; phase < std::ssize(model_.phases); ++phase) {
    if (phase == region_.phase || !model_.within(phase, region_.phase)) continue;
    Statements& before = model_.phases[phase].before;
    before.insert(before.begin(), assign(is_run_open_, constant(0)));
  }
}

Statements Snapshots::replay_execution(const std::vector<Sweeps>& sweeps) {
  const Part next_entry{{}, load(run_count_)};
  const Part entry{{}, load(run_count_) - constant(1)};
  Statements replay{run_if(equals(load(execution_), next_entry.read(first_executions_)),
                           {increment(run_count_)})};
  const Expr step = entry.read(counter_values_.at(kStepVariable)) +
                    (load(execution_) - entry.read(first_executions_));
  const VariableId elapsed_steps = add_scalar();
  replay.push_back(assign(elapsed_steps, step - load(kStepVariable)));
  for (const VariableId age : model_.ages) {
    if (state_.contains(age))
      replay.push_back(assign(age, load(age, model_.variables[age].shape) + load(elapsed_steps)));
  }
  for (const auto& [counter, table] : counter_values_)
    replay.push_back(assign(counter, counter == kStepVariable ? step : entry.read(table)));
  Statement execute = run_if(
      constant(1),
      dispatch(entry.read(segment_indices_),
               sweeps | std::views::transform(&Sweeps::forward) | std::ranges::to<std::vector>()));
  for_each_statement(execute.body, [](Statement& statement) {
    if (!statement.slot_shape) statement.is_unchecked = true;
  });
  const VariableId iteration = add_scalar();
  replay.push_back(assign(iteration, entry.read(iterations_)));
  execute.iteration = load(iteration);
  replay.push_back(std::move(execute));
  replay.push_back(increment(execution_));
  return replay;
}

Statements Snapshots::add(i64 interval, const std::vector<Sweeps>& sweeps,
                          Statements reverse_interval, Statements& start, VariableSet& shadowed) {
  for (VariableId* scalar : {&execution_, &run_count_, &is_run_open_}) {
    *scalar = add_scalar();
    start.push_back(assign(*scalar, constant(0)));
  }
  state_.insert(run_count_);
  const Expr interval_length = constant(double(interval));
  Statements save;
  Statements restore;
  add_state_copies(apply(Operator::floor, {load(execution_) / interval_length}),
                   divide_up(count_executions(region_), interval), save, restore);
  log_runs(save, interval);

  // Draws read the step itself, so it has no shadow, and is restored at the end.
  shadowed.insert_range(state_);
  shadowed.insert_range(region_.counters);
  for (const Sweeps& segment : sweeps) {
    for (const VariableId variable : find_assigned(segment.forward)) {
      if (model_.variables[variable].role == Variable::Role::temporary) shadowed.insert(variable);
    }
  }
  shadowed.erase(kStepVariable);
  const VariableId final_step = add_scalar();
  const VariableId end = add_scalar();  // of the executions that have not been reversed
  const Expr remaining_intervals =
      apply(Operator::floor, {(load(end) + constant(double(interval - 1))) / interval_length});
  const VariableId length = add_scalar();
  Statements body{assign(execution_, (remaining_intervals - constant(1)) * interval_length),
                  assign(length, load(end) - load(execution_)), assign(end, load(execution_))};
  body.append_range(restore);
  body.push_back(
      {.kind = Statement::Kind::loop, .value = load(length), .body = replay_execution(sweeps)});
  body.append_range(reverse_interval);
  return {Part{{}, load(run_count_)}.write(first_executions_, load(execution_)),
          assign(final_step, load(kStepVariable)),
          assign(end, load(execution_)),
          {.kind = Statement::Kind::loop, .value = remaining_intervals, .body = std::move(body)},
          assign(kStepVariable, load(final_step))};
}

}  // namespace hebbly::gradient
