#include "engine/gradient/differentiate.hpp"

#include <fmt/format.h>

#include "engine/gradient/dependence.hpp"
#include "engine/gradient/forward_mode.hpp"
#include "engine/gradient/invariants.hpp"
#include "engine/gradient/reverse_mode.hpp"
#include "engine/model/algebra.hpp"

namespace hebbly {
namespace {

// Forward mode costs about two runs for each scalar, and reverse mode two or three for all.
constexpr size_t kMaxForwardScalars = 1;

GradientReport differentiate_phase(CheckedModel& model, int phase, Precision precision) {
  gradient::Region region(model, phase, precision);
  gradient::check_dependence(region);
  gradient::hoist_invariants(region);
  region.active = gradient::find_active_variables(region);
  const Gradient& request = region.get_request();
  const auto array = std::ranges::find_if(request.inputs, [&](const Gradient::Input& input) {
    return !model.variables[input.variable].shape.is_scalar();
  });
  const bool has_array = array != request.inputs.end();
  if (request.mode == GradientMode::forward && has_array) {
    request.mode_origin.fail(fmt::format("forward mode takes only scalars, and {} is an array",
                                         model.variables[array->variable].name),
                             R"(Remove "mode".)");
  }
  const bool is_forward = request.mode ? request.mode == GradientMode::forward
                                       : !has_array && request.inputs.size() <= kMaxForwardScalars;
  return is_forward ? gradient::add_forward_mode(region) : gradient::add_reverse_mode(region);
}

}  // namespace

std::vector<GradientReport> differentiate(CheckedModel& model, Precision precision) {
  std::vector<GradientReport> reports;
  if (!model.has_gradient()) return reports;
  for (int phase = 0; phase < std::ssize(model.phases); ++phase) {
    if (model.phases[phase].gradient)
      reports.push_back(differentiate_phase(model, phase, precision));
  }
  substitute_everywhere(model, remove_gradient_operators);
  return reports;
}

}  // namespace hebbly
