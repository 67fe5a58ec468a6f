// The file report.json of a fit.
#include <nlohmann/json.hpp>

#include "hebbly/network_fit.hpp"

namespace hebbly {

std::string to_json(const NetworkReport& report) {
  using Object = nlohmann::ordered_json;
  const auto to_object = [](const NetworkReport::Statistic& statistic) {
    return Object{{"data", statistic.data}, {"model", statistic.model}};
  };
  Object scores;
  Object scores_by_horizon;
  for (const auto& [name, error, error_by_horizon] : report.scores) {
    scores[name] = error;
    scores_by_horizon[name] = error_by_horizon;
  }
  Object spectrum{{"frequency", report.free_run.frequencies}};
  for (const auto& [data, model] : report.free_run.spectrum) {
    spectrum["data"].push_back(data);
    spectrum["model"].push_back(model);
  }
  Object currents = Object::array();
  for (const auto& [target, source, strength, t_statistic, is_reliable] : report.currents) {
    currents.push_back({{"target", target},
                        {"source", source},
                        {"strength", strength},
                        {"t_statistic", t_statistic},
                        {"reliable", is_reliable}});
  }
  const auto& [shift_test_p, shift_test_effect, agreement, threshold, reliable_fraction] =
      report.reliability;
  const Object root{{"format", 1},
                    {"recording", report.recording},
                    {"network", report.network},
                    {"rate", report.rate},
                    {"frames",
                     {{"training", report.training_frames},
                      {"validation", report.validation_frames},
                      {"test", report.test_frames}}},
                    {"context", report.context},
                    {"horizon", report.horizon},
                    {"updates", report.updates},
                    {"scores", scores},
                    {"scores_by_horizon", scores_by_horizon},
                    {"free_run",
                     {{"correlation", to_object(report.free_run.correlation)},
                      {"correlation_match", report.free_run.correlation_match},
                      {"dimensionality", to_object(report.free_run.dimensionality)},
                      {"spectrum", spectrum}}},
                    {"reliability",
                     {{"shift_test_p", shift_test_p},
                      {"shift_test_effect", shift_test_effect},
                      {"agreement", agreement},
                      {"threshold", threshold},
                      {"reliable_fraction", reliable_fraction}}},
                    {"regions", report.regions},
                    {"currents", currents},
                    {"warnings", report.warnings},
                    {"units", report.rois}};
  return root.dump(-1, ' ', false, Object::error_handler_t::replace);
}

}  // namespace hebbly
