#include "engine/run/conditions.hpp"

#include <fmt/format.h>

#include <map>

#include "engine/model/limits.hpp"
#include "engine/model/read_model.hpp"
#include "engine/model/source.hpp"

namespace hebbly {

Conditions::Conditions(const CheckedModel& model, i64 agents_per_condition, bool is_independent)
    : model_(&model),
      strides_(model.swept.size()),
      first_indices_(model.swept.size()),
      agents_per_condition_(agents_per_condition),
      agents_(whole_number(double(agents_per_condition), 1, limits::kAgents,
                           {model.file, "--agents", ""})),
      is_independent_(is_independent) {
  std::optional<size_t> last_column;
  for (size_t sweep = model.swept.size(); sweep-- > 0;) {
    const SweptParameter& swept = model.swept[sweep];
    if (model.variables[swept.variable].fixes_time &&
        std::ranges::count(swept.values, swept.values.front()) != std::ssize(swept.values)) {
      swept.origin.fail(
          fmt::format("{} fixes the timeline, which all agents of a run share", swept.given.name),
          "Make one run for each value, with --set.");
    }
    for (std::map<double, size_t> indices; const double value : swept.values) {
      if (!is_structural(sweep)) break;
      auto& firsts = first_indices_[sweep];
      firsts.push_back(indices.try_emplace(value, firsts.size()).first->second);
    }
    if (swept.given.is_column && last_column) {
      const SweptParameter& other = model.swept[*last_column];
      if (swept.values.size() != other.values.size())
        swept.origin.fail(
            fmt::format("column {} has {} values, and column {} has {}", swept.given.name,
                        swept.values.size(), other.given.name, other.values.size()),
            "Give every column a value for each condition.");
      strides_[sweep] = strides_[*last_column];
      continue;
    }
    if (swept.given.is_column) last_column = sweep;
    strides_[sweep] = agents_ / agents_per_condition;
    agents_ *= std::ssize(swept.values);
    if (agents_ > limits::kAgents) {
      swept.origin.fail(fmt::format("the sweep is over the limit of {} agents", limits::kAgents),
                        "Split it into several runs.");
    }
  }
}

size_t Conditions::choice(i64 row, size_t sweep) const {
  return size_t(row / agents_per_condition_ / strides_[sweep]) % model_->swept[sweep].values.size();
}

std::vector<size_t> Conditions::variant(i64 row) const {
  std::vector<size_t> choices;
  for (size_t sweep = 0; sweep < model_->swept.size(); ++sweep) {
    if (is_structural(sweep)) choices.push_back(first_indices_[sweep][choice(row, sweep)]);
  }
  return choices;
}

CheckedModel Conditions::load_variant(i64 row) const {
  std::vector<Sweep> sweeps;
  for (size_t sweep = 0; sweep < model_->swept.size(); ++sweep) {
    const Sweep& requested = model_->swept[sweep].given;
    sweeps.push_back(is_structural(sweep)
                         ? Sweep{requested.name, {requested.values[choice(row, sweep)]}}
                         : requested);
  }
  return read_model(parse_document(model_->resolved, model_->file), {}, sweeps);
}

}  // namespace hebbly
