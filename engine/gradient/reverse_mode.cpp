#include "engine/gradient/reverse_mode.hpp"

#include <cmath>

#include "engine/gradient/snapshots.hpp"
#include "engine/gradient/statement_writer.hpp"
#include "engine/gradient/tape.hpp"

namespace hebbly::gradient {
namespace {

using Role = Variable::Role;

constexpr i64 kMaxTapeBytes = 256 << 20;  // of one agent

// The backward sweep pops values into shadow variables, so the agent's own keep their final values.
class ReverseModeBuilder {
 public:
  explicit ReverseModeBuilder(Region& region) : region_(region), model_(region.model) {}

  GradientReport build() {
    std::erase_if(region_.segments,
                  [](const Segment& segment) { return segment.statements->empty(); });
    Snapshots snapshots(region_);
    add_adjoints();
    Tape prologue_tape(region_, adjoints_, region_.get_prologue());
    Tape loss_tape(region_, adjoints_, {region_.loss});
    for (const Segment& segment : region_.segments)
      tapes_.emplace_back(region_, adjoints_, *segment.statements);
    mark_pushes(prologue_tape, loss_tape);
    Sweeps prologue = generate(prologue_tape);
    Sweeps epilogue = generate(loss_tape);
    for (Tape& tape : tapes_) sweeps_.push_back(generate(tape));
    add_execution_order();

    const i64 execution_count = std::max<i64>(count_executions(region_), 1);
    const i64 whole_tape_bytes = reserve_tapes(execution_count);
    const GradientMode mode = region_.get_request().mode.value_or(
        whole_tape_bytes > kMaxTapeBytes ? GradientMode::snapshots : GradientMode::reverse);
    i64 bytes = prologue_tape.reserve(1) + loss_tape.reserve(1);
    Statements backward = std::move(epilogue.backward);
    if (mode == GradientMode::snapshots && !tapes_.empty()) {
      // The tape of one interval then takes as much memory as all snapshots.
      const double bytes_per_execution = double(whole_tape_bytes + 1) / double(execution_count);
      const i64 interval = std::clamp<i64>(
          std::llround(std::sqrt(double(execution_count) * double(snapshots.count_state_bytes()) /
                                 bytes_per_execution)),
          1, execution_count);
      backward.append_range(
          snapshots.add(interval, sweeps_, reverse_segments(), start_, shadowed_));
      bytes += reserve_tapes(interval) + snapshots.get_bytes();
    } else {
      bytes += whole_tape_bytes;
      backward.append_range(reverse_segments());
      for (const auto [segment, sweeps] : std::views::zip(region_.segments, sweeps_))
        *segment.statements = std::move(sweeps.forward);
    }
    backward.append_range(prologue.backward);
    start_.append_range(prologue.forward);
    region_.get_prologue() = std::move(start_);
    epilogue.forward.append_range(start_backward_sweep(backward));
    epilogue.forward.append_range(backward);
    region_.finish(std::move(epilogue.forward));
    return {model_.phases[region_.phase].name, mode, bytes};
  }

 private:
  void add_adjoints() {
    for (const Gradient::Input& input : region_.get_request().inputs)
      adjoints_[input.variable] = input.gradient;
    for (const VariableId variable : region_.active) {
      if (!adjoints_.contains(variable)) adjoints_[variable] = add_variable_like(model_, variable);
      Variable& adjoint = model_.variables[adjoints_.at(variable)];
      adjoint.is_adjoint = true;
      adjoint.is_f64 = adjoint.is_f64 || model_.variables[variable].is_f64;
      if (adjoint.role == Role::temporary) adjoint.role = Role::hidden;
    }
  }

  // The segments may run in any order, and any number of times.
  void mark_pushes(Tape& prologue_tape, Tape& loss_tape) {
    VariableSet needed;
    prologue_tape.mark_pushes(needed);
    for (size_t count = SIZE_MAX; std::exchange(count, needed.size()) != needed.size();) {
      for (Tape& tape : tapes_) {
        VariableSet after_segment = needed;
        tape.mark_pushes(after_segment);
        needed.merge(after_segment);
      }
    }
    loss_tape.mark_pushes(needed);
  }

  Sweeps generate(Tape& tape) {
    Sweeps sweeps = tape.generate();
    start_.append_range(tape.reset);
    shadowed_.insert_range(tape.popped);
    // A temporary that the backward sweep reads outlives its list.
    const VariableSet backward_reads = find_read(sweeps.backward);
    for (const VariableId variable : find_assigned(sweeps.forward)) {
      if (model_.variables[variable].role == Role::temporary &&
          (backward_reads.contains(variable) || tape.popped.contains(variable)))
        model_.variables[variable].role = Role::hidden;
    }
    return sweeps;
  }

  // Counts the executions on the tape and, if there are several segments, lists which each was of.
  void add_execution_order() {
    depth_ = model_.variables.add({.role = Role::hidden});
    start_.push_back({.target = depth_, .value = constant(0)});
    if (sweeps_.size() > 1) order_ = add_slot_table(model_, {}, 1, true);
    for (const auto [index, sweeps] : std::views::enumerate(sweeps_)) {
      if (order_ != kNoId)
        sweeps.forward.push_back(write_slot(order_, load(depth_), {}, constant(double(index))));
      sweeps.forward.push_back({.target = depth_, .value = load(depth_) + constant(1)});
    }
  }

  i64 reserve_tapes(i64 max_executions) {
    i64 bytes = 0;
    for (const auto [segment, tape] : std::views::zip(region_.segments, tapes_))
      bytes += tape.reserve(std::min(segment.max_executions, max_executions));
    if (order_ == kNoId) return bytes;
    resize_slot_table(model_, order_, {}, max_executions);
    return bytes + region_.count_bytes(order_);
  }

  // Empties the tape.
  [[nodiscard]] Statements reverse_segments() const {
    Statements body{{.target = depth_, .value = load(depth_) - constant(1)}};
    body.append_range(dispatch(
        order_ == kNoId ? nullptr : read_slot(order_, load(depth_), {}),
        sweeps_ | std::views::transform(&Sweeps::backward) | std::ranges::to<std::vector>()));
    return {{.kind = Statement::Kind::loop, .value = load(depth_), .body = std::move(body)}};
  }

  // Makes `backward` use the shadows, and returns the statements that must precede it.
  Statements start_backward_sweep(Statements& backward) {
    Statements start;
    VariableMap shadows;
    for (const VariableId variable : shadowed_) {
      const VariableId shadow = shadows[variable] = add_variable_like(model_, variable);
      model_.variables[shadow].is_event = model_.variables[variable].is_event;
      if (model_.variables[shadow].role == Role::temporary) continue;
      start.append_range(for_each_part(model_, variable, [&](const Part& part) {
        return part.write(shadow, part.read(variable));
      }));
    }
    rename(backward, shadows);
    for (const VariableId adjoint : std::views::values(adjoints_))
      start.append_range(clear_variable(model_, adjoint));
    start.push_back({.target = adjoints_.at(region_.loss.target), .value = constant(1)});
    return start;
  }

  Region& region_;
  CheckedModel& model_;
  VariableMap adjoints_;
  std::vector<Tape> tapes_;     // by segment
  std::vector<Sweeps> sweeps_;  // by segment
  Statements start_;            // of the prologue
  VariableSet shadowed_;
  VariableId depth_, order_;
};

}  // namespace

GradientReport add_reverse_mode(Region& region) { return ReverseModeBuilder(region).build(); }

}  // namespace hebbly::gradient
