#include "engine/plan/sampler.hpp"

#include <algorithm>
#include <cmath>

namespace hebbly {

namespace {

using Role = Variable::Role;

// The sum or mean over units of which `value` is a constant multiple, if its mask never changes.
Expr lone_sum(const Expr& value) {
  if (is_operator(value, Operator::multiply) || is_operator(value, Operator::divide)) {
    const bool leads =
        value->op == Operator::multiply && value->args[0]->kind == Node::Kind::constant;
    return value->args[leads ? 0 : 1]->kind == Node::Kind::constant
               ? lone_sum(value->args[leads ? 1 : 0])
               : nullptr;
  }
  const bool is_sum = value->kind == Node::Kind::reduce && value->domain.is_units() &&
                      (value->reduction == Reduction::sum || value->reduction == Reduction::mean);
  const Expr mask = is_sum && value->args.size() == 2 ? value->args[1] : constant(1);
  return is_sum && variables_in(mask).empty() && !contains(mask, Node::Kind::draw) ? value
                                                                                   : nullptr;
}

}  // namespace

Sampler::Sampler(Plan& plan, const Record& record, const Expr& live, const SamplingConfig& config)
    : plan_(plan), record_(record), live_(live) {
  output_.table = plan.add_variable(record.name, Role::output, {Shape::Rank::synapses});
  plan.variables[output_.table].origin = record.origin;
  if (record.lists_events) plan.variables[output_.table].integer_bytes = 4;
  output_.cursor = plan.add_variable("", Role::hidden);
  plan.outputs.push_back(output_);
  for (const int phase : record.get_required_phases())
    active_ = active_ * load(plan.phases[phase].inside);
  if (record.skips_steps()) ticks_ = plan.add_variable("", Role::hidden);
  if (!record.mean) return;

  spatial_sum_ = config.defers_spatial_reductions ? lone_sum(record.value) : nullptr;
  summand_ = spatial_sum_ ? spatial_sum_->args[0] : record.value;
  const Shape shape = spatial_sum_ ? spatial_sum_->domain : record.shape;
  const bool is_compensated =
      config.compensates_sums && plan.precision != Precision::f64 && shape.is_units() &&
      std::ranges::none_of(variables_in(summand_), [&](VariableId variable) {
        return plan.variables[variable].is_f64 && !plan.variables[variable].shape.is_scalar();
      });
  counted_ = plan.add_variable("", Role::hidden);
  sum_ = plan.add_variable("the mean of " + record.name, Role::hidden, shape, !is_compensated);
  plan.variables[sum_].origin = record.origin;
  if (is_compensated) residual_ = plan.add_variable("", Role::hidden, shape);
}

// Kahan's summation, if there is a residual.
void Sampler::accumulate(Lowering& code) const {
  const Expr sum = plan_.read(sum_);
  if (residual_ == kNoId) return code.assign(sum_, sum + summand_);
  const Expr term =
      plan_.read(code.materialize_temporary(plan_.read(residual_) + summand_, sum->shape, false));
  const Expr rounded = plan_.read(code.materialize_temporary(sum + term, sum->shape, false));
  code.assign(residual_, term - (rounded - sum));
  code.assign(sum_, rounded);
}

// The record's value, summed over time, in float64.
Expr Sampler::read_total(Lowering& code) const {
  Expr sum = plan_.read(sum_);
  if (residual_ != kNoId)
    sum = plan_.read(code.materialize_temporary(sum + plan_.read(residual_), sum->shape, true));
  if (!spatial_sum_) return sum;
  std::vector<Expr> args = spatial_sum_->args;
  args[0] = sum;
  return substitute(record_.value, [&](const Expr& part) {
    return part == spatial_sum_ ? with_args(part, args) : nullptr;
  });
}

void Sampler::enter(Lowering& code, int phase) const {
  if (!record_.restarts_at(phase)) return;
  if (ticks_ != kNoId) code.assign(ticks_, constant(0));
  if (record_.mean) clear(code);
}

void Sampler::after_step(Lowering& code) const {
  code.branch(active_, [&] {
    if (record_.mean) {
      if_counted(code,
                 [&] {
                   code.check_subscripts(record_.value, record_.origin);
                   accumulate(code);
                   code.assign(counted_, load(counted_) + constant(1));
                 },
                 {});
    }
    if (!record_.samples_on_steps()) return;
    if (ticks_ == kNoId) return sample(code);
    code.assign(ticks_, load(ticks_) + constant(1));
    code.branch_to_sample(equals(load(ticks_), constant(double(record_.every))), [&] {
      code.assign(ticks_, constant(0));
      sample(code);
    });
  });
}

void Sampler::leave(Lowering& code, int phase) const {
  if (record_.samples_after(phase)) sample(code);
}

void Sampler::finish(Lowering& code) const {
  if (record_.samples_at_end()) sample(code);
}

void Sampler::if_counted(Lowering& code, const Lowering::Code& then,
                         const Lowering::Code& otherwise) const {
  const Expr counted = record_.where ? both(live_, record_.where) : live_;
  code.check_subscripts(counted, record_.origin);
  code.branch(counted, then, otherwise);
}

void Sampler::sample(Lowering& code) const {
  const Expr row = load(output_.cursor);
  const auto store = [&](const Expr& value, const Shape& domain) {
    if (!record_.lists_events) {
      code.store(output_.table, row, value, domain, record_.first_unit, record_.unit_count);
    } else if (value == record_.value) {
      code.mark(output_.table, row, value, domain, record_.first_unit, record_.unit_count);
    }
  };
  if (record_.mean) {
    store(read_total(code) / load(counted_), record_.shape);
    clear(code);
  } else {
    if_counted(
        code,
        [&] {
          code.check_subscripts(record_.value, record_.origin);
          store(record_.value, record_.shape);
        },
        [&] { store(constant(NAN), record_.shape); });
  }
  code.assign(output_.cursor, row + constant(double(record_.width())));
}

void Sampler::clear(Lowering& code) const {
  code.assign(sum_, constant(0));
  if (residual_ != kNoId) code.assign(residual_, constant(0));
  code.assign(counted_, constant(0));
}

}  // namespace hebbly
