#include "engine/run/step_cost.hpp"

#include <algorithm>
#include <cmath>

#include "engine/model/bounds.hpp"

namespace hebbly {
namespace {

// Of one arithmetic operation on one element.
constexpr double kDenseSynapseSeconds = 0.015e-9;
constexpr double kSparseSynapseSeconds = 0.002e-9;  // most are inactive on any one step
constexpr double kUnitSeconds = 0.05e-9;
constexpr double kScalarSeconds = 1e-9;
constexpr double kTranscendentalFactor = 10;  // for a draw too
constexpr double kUnknownTripCount = 100;

class StepCostEstimator {
 public:
  explicit StepCostEstimator(const CheckedModel& model) : model_(model), bounds_(model, false) {}

  double estimate(const Statements& statements) {
    double seconds = 0;
    for (const Statement& statement : statements) {
      if (statement.target != kNoId && !statement.subscript)
        seconds += estimate(model_.variables[statement.target].shape);
      for_each_node(statement.value, [&](const Node& node) { seconds += estimate(node); });
      const double max_count =
          statement.kind == Statement::Kind::loop ? bounds_.of(statement.value).high : 1;
      seconds += (std::isfinite(max_count) ? max_count : kUnknownTripCount) *
                 std::max(estimate(statement.body), estimate(statement.otherwise));
    }
    return seconds;
  }

 private:
  [[nodiscard]] double estimate(const Shape& shape) const {
    if (!shape.is_synapses()) return kUnitSeconds * double(shape.rows);
    return (shape.is_sparse() ? kSparseSynapseSeconds : kDenseSynapseSeconds) *
           model_.synapses_of(shape);
  }

  [[nodiscard]] double estimate(const Node& node) const {
    using enum Operator;
    constexpr std::array kTranscendental{exp,    log,   sin, cos, tanh,  sigmoid, softplus,
                                         exprel, power, tan, erf, log1p, atan2};
    switch (node.kind) {
      case Node::Kind::product:
        return estimate(model_.variables[node.variable].shape) * double(node.shape.columns);
      case Node::Kind::outer:
        return estimate(node.shape) * double(node.args[0]->shape.columns);
      case Node::Kind::draw:
        return kTranscendentalFactor * estimate(node.shape);
      case Node::Kind::apply:
        if (node.shape.is_scalar()) return kScalarSeconds;
        return estimate(node.shape) *
               (std::ranges::contains(kTranscendental, node.op) ? kTranscendentalFactor : 1);
      default:
        return estimate(node.domain);
    }
  }

  const CheckedModel& model_;
  Bounds bounds_;
};

}  // namespace

std::vector<double> estimate_step_seconds(const CheckedModel& model) {
  StepCostEstimator estimator(model);
  std::vector<double> seconds;
  seconds.reserve(model.steps.size());
  for (const Statements& step : model.steps) seconds.push_back(estimator.estimate(step));
  return seconds;
}

}  // namespace hebbly
