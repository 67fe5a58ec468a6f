#include "hebbly/simulation.hpp"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/model/algebra.hpp"
#include "engine/run/compiled_model.hpp"

namespace hebbly {

// The run has a stack of its own, on which it waits in its supervisor while the caller has the
// turn.
struct Simulation::State {
  using Fibre = boost::context::fiber;
  static constexpr size_t kStackBytes = 8 << 20;

  State(const CheckedModel& model, const RunSettings& options)
      : run(model, options), file(model.file) {}

  Fibre work(Fibre caller) {
    try {
      report = run.execute([&](CompiledModel& running_model, i64 reached, bool over) {
        compiled_model = &running_model;
        step = reached;
        is_over = over;
        caller = std::move(caller).resume();
        return std::max<i64>(goal - step, 0);
      });
    } catch (...) {
      error = std::current_exception();
    }
    is_over = true;
    return caller;
  }

  void let_it_run() {
    worker = std::move(worker).resume();
    if (error) std::rethrow_exception(std::exchange(error, nullptr));
  }

  VariableId variable(const std::string& name) const {
    const SourceLocation origin{file, name, ""};
    if (!worker) origin.fail("the simulation is finished", "Read its result file.");
    const auto variable_id = compiled_model->find(name);
    if (variable_id && compiled_model->backend().layout().has(*variable_id)) return *variable_id;
    if (variable_id) origin.fail(fmt::format("no statement or record uses {}", name), "Record it.");
    std::vector<std::string> names;
    for (const Variable& candidate : compiled_model->model.variables) {
      if (!candidate.name.contains(' ') && compiled_model->find(candidate.name))
        names.push_back(candidate.name);
    }
    origin.fail("the agents have no such variable of their own", suggest(name, names, ""));
  }

  // Fails unless the parameter, and each that it defines, can change between two steps.
  void check_parameter(VariableId parameter) const {
    const CheckedModel& model = compiled_model->model;
    std::set<VariableId> affected{parameter};
    add_derived_parameters(model, affected);
    const SourceLocation origin{file, model.variables[parameter].name, ""};
    for (const VariableId index : affected) {
      const Variable& affected_variable = model.variables[index];
      if (affected_variable.fixes_size || affected_variable.fixes_time)
        origin.fail(fmt::format("parameter {} cannot change during a simulation: it sets {}",
                                affected_variable.name,
                                affected_variable.fixes_size ? "a size, a graph or dt"
                                                             : "the length of a phase"),
                    "Set it at the start.");
      // The end of such a phase would restore a value that no longer follows the written one.
      for (const Phase& phase : model.phases) {
        if (index != parameter && (std::ranges::contains(phase.set, index, &Statement::target) ||
                                   std::ranges::contains(phase.derived, index, &Statement::target)))
          origin.fail(fmt::format("parameter {} defines {}, which the phase {} also changes",
                                  origin.path, affected_variable.name, phase.name),
                      fmt::format("Write {} itself.", affected_variable.name));
      }
    }
  }

  // The tape holds only the changes that the model's own statements make.
  void check_no_gradient(const SourceLocation& origin) const {
    for (const auto [phase, routines] :
         std::views::zip(compiled_model->model.phases, compiled_model->plan().phases)) {
      if (phase.gradient && compiled_model->read(routines.inside).front() != 0)
        origin.fail(fmt::format("a write would invalidate the gradient of the running phase {}",
                                phase.name),
                    "Write during another phase, or give the values as a table.");
    }
  }

  void update_derived_parameters(VariableId parameter) const {
    std::set<VariableId> affected{parameter};
    add_derived_parameters(compiled_model->model, affected);
    affected.erase(parameter);
    for (const Statement& definition : compiled_model->model.initial) {
      if (!affected.contains(definition.target)) continue;
      std::map<VariableId, std::vector<double>> operands;
      for (const VariableId index : variables_in(definition.value))
        operands[index] = compiled_model->read(index);
      IdVector<VariableId, double> scalars(compiled_model->model.variables.size());
      std::vector<double> values(run.forecast().agents);
      for (size_t agent = 0; agent < values.size(); ++agent) {
        for (const auto& [index, by_agent] : operands) scalars[index] = by_agent[agent];
        values[agent] = evaluate(definition.value, {scalars});
      }
      compiled_model->write<double>(definition.target, values);
    }
  }

  Runner run;
  std::string file;
  bool is_over = false;
  CompiledModel* compiled_model = nullptr;
  i64 step = 0, goal = 0;
  Report report;
  std::exception_ptr error;
  Fibre worker;  // until the run has ended
};

Simulation::Simulation(const Model& model, const RunOptions& options)
    : Simulation(model.get_checked(), {options, {}}) {}

Simulation::Simulation(CheckedModel model, RunSettings options) {
  const SourceLocation origin{model.file, "", ""};
  if (options.device == DeviceKind::all_gpus || options.team || options.checkpoint_seconds > 0 ||
      options.resume || options.schedule == Schedule::deferred)
    origin.fail("a simulation has one device, no checkpoints and no deferred updates",
                "Leave that option out, or use run.");
  if (options.schedule == Schedule::automatic) options.schedule = Schedule::immediate;
  options.progress = {};
  model.exposes_state = true;
  for (Variable& variable : model.variables) variable.is_host_writable = variable.is_own_state();
  check_output(model, options);
  state_ = std::make_unique<State>(model, options);
  if (state_->run.forecast().waves > 1)
    origin.fail("the agents differ in size, or do not all fit in memory", "Use fewer.");
  state_->worker = {
      std::allocator_arg, boost::context::protected_fixedsize_stack(State::kStackBytes),
      [state = state_.get()](State::Fibre&& caller) { return state->work(std::move(caller)); }};
  state_->let_it_run();
}

Simulation::~Simulation() {
  for (state_->goal = 0; state_->worker;) state_->worker = std::move(state_->worker).resume();
}

i64 Simulation::step() const { return state_->step; }
bool Simulation::is_over() const { return state_->is_over; }

void Simulation::advance(i64 steps, const std::function<bool(double)>& progress) {
  State& state = *state_;
  if (state.is_over && steps > 0)
    SourceLocation{state.file, "protocol", ""}.fail(
        "the protocol has ended, or every agent has failed",
        "Make it longer, or see what finish reports.");
  state.goal = state.step + steps;
  while (state.step < state.goal && !state.is_over) {
    state.let_it_run();
    if (progress && !progress(1 - double(state.goal - state.step) / double(steps))) return;
  }
}

std::vector<i64> Simulation::shape(const std::string& name) const {
  const VariableId variable = state_->variable(name);
  std::vector<i64> axes = state_->compiled_model->get_shape(variable);
  axes.insert(axes.begin(), state_->run.forecast().agents);
  return axes;
}

Array Simulation::read(const std::string& name) {
  const VariableId variable = state_->variable(name);
  const Variable& definition = state_->compiled_model->plan().variables[variable];
  Array array{{}, shape(name), state_->compiled_model->read(variable)};
  array.axes =
      definition.is_table() ? std::vector<std::string>{"agent", "row", "column"}
      : array.shape.size() == 3
          ? std::vector<std::string>{"agent", "target", "source"}
          : std::vector<std::string>{"agent", definition.shape.is_sparse() ? "synapse" : "unit"};
  array.axes.resize(array.shape.size());
  return array;
}

Array Simulation::read_samples(const std::string& name) {
  const VariableId original = state_->variable(name);
  CompiledModel& compiled_model = *state_->compiled_model;
  const CheckedModel& model = compiled_model.model;
  const SourceLocation origin{state_->file, name, ""};
  if (compiled_model.running_phase == kNoPhase ||
      model.phases[compiled_model.running_phase].batch == 0)
    origin.fail("the running phase has no batch", "Use read.");
  const Phase& phase = model.phases[compiled_model.running_phase];
  // The phase's `before` ends with the statements that initialise the samples' copies.
  const auto entry = std::ranges::find_if(phase.before, [&](const Statement& statement) {
    return statement.target != kNoId && model.variables[statement.target].is_batch &&
           model.variables[statement.target].name == name;
  });
  if (entry == phase.before.end())
    origin.fail(fmt::format("{} is the same in all samples of phase {}", name, phase.name),
                "Use read.");
  const std::vector<double> by_unit = compiled_model.read(entry->target);
  const Shape& shape = model.variables[original].shape;
  const i64 agents = state_->run.forecast().agents;
  if (shape.is_scalar()) return {{"agent", "sample"}, {agents, phase.batch}, by_unit};
  Array array{{"agent", "sample", "unit"}, {agents, phase.batch, shape.rows}, by_unit};
  for (auto value = by_unit.begin();
       const auto [agent, unit, sample] : std::views::cartesian_product(
           std::views::iota(0LL, agents), std::views::iota(0LL, shape.rows),
           std::views::iota(0LL, phase.batch)))
    array.values[(agent * phase.batch + sample) * shape.rows + unit] = *value++;
  return array;
}

std::pair<Array, Array> Simulation::read_synapses(const std::string& name) {
  const VariableId variable = state_->variable(name);
  if (!state_->compiled_model->is_synapse_list(variable))
    SourceLocation{state_->file, name, ""}.fail(
        fmt::format("variable {} is not on a sparse projection", name), "Use read.");
  const SynapseEnds ends = state_->compiled_model->read_synapse_ends(
      state_->compiled_model->plan().variables[variable].shape.graph);
  const auto make_array = [&](const Buffer<int>& units) {
    return Array{{"agent", "synapse"}, shape(name), {units.begin(), units.end()}};
  };
  return {make_array(ends.sources), make_array(ends.targets)};
}

void Simulation::write(const std::string& name, std::span<const double> values) {
  const VariableId variable = state_->variable(name);
  const Variable& definition = state_->compiled_model->plan().variables[variable];
  const SourceLocation origin{state_->file, name, ""};
  const bool is_parameter = definition.role == Variable::Role::parameter;
  state_->check_no_gradient(origin);
  if (is_parameter) state_->check_parameter(variable);
  i64 count = 1;
  for (const i64 axis : shape(name)) count *= axis;
  if (std::ssize(values) != count)
    origin.fail(fmt::format("{} takes {} values, and {} were given", name, count, values.size()),
                "Give the shape that read returns.");
  const Buffer<int> sources =
      state_->compiled_model->is_synapse_list(variable)
          ? state_->compiled_model->read_synapse_ends(definition.shape.graph).sources
          : Buffer<int>();
  for (size_t index = 0; index < values.size(); ++index) {
    if (!sources.empty() && sources[index] < 0) continue;
    if (!std::isfinite(values[index])) origin.fail("a value is not finite", "Replace it.");
    if (definition.is_event && values[index] != 0 && values[index] != 1)
      origin.fail(fmt::format("an event cannot have the value {}", values[index]), "Write 0 or 1.");
  }
  state_->compiled_model->write(variable, values);
  if (is_parameter) state_->update_derived_parameters(variable);
}

Report Simulation::finish() {
  for (state_->goal = 0; state_->worker;) state_->let_it_run();
  return state_->report;
}

}  // namespace hebbly
