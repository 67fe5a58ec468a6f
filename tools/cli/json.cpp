// Output for programs.
#include <nlohmann/json.hpp>

#include "kernels/common/base.hpp"
#include "tools/cli/output.hpp"

namespace hebbly::cli {
namespace {

using Object = nlohmann::ordered_json;

Object describe(const Forecast& forecast, const RunOptions& options) {
  const Description& description = forecast.description;
  Object projections = Object::object();
  for (const auto& [variable, schedule, reason] : description.choices) {
    projections[variable] = {{"schedule", name_of(schedule)}, {"reason", reason}};
  }
  Object widened = Object::object();
  for (const auto& [name, reason] : description.widened) widened[name] = reason;
  return {{"steps", forecast.steps},
          {"agents", forecast.agents},
          {"synapses", forecast.synapses},
          {"device", description.device},
          {"precision", name_of(options.precision)},
          {"schedule", name_of(description.schedule)},
          {"projections", projections},
          {"float64_variables", widened},
          {"notes", description.notes},
          {"warnings", description.warnings},
          {"waves", forecast.waves},
          {"memory_bytes", forecast.memory_bytes},
          {"output_bytes", i64(forecast.output_bytes)}};
}

}  // namespace

std::string dump(const Object& object) {
  return object.dump(-1, ' ', false, Object::error_handler_t::replace);
}

std::string forecast_json(const Forecast& forecast, const RunOptions& options) {
  Object object = describe(forecast, options);
  const Description& description = forecast.description;
  for (const auto& [phase, mode, bytes] : description.gradients)
    object["gradients"][phase] = {{"mode", name_of(mode)}, {"bytes", bytes}};
  if (!description.kernels.empty()) object["launches_per_step"] = description.launches_per_step;
  for (const KernelReport& kernel : description.kernels) {
    object["kernels"].push_back(
        {{"name", kernel.name},
         {"grid", kernel.blocks_per_agent * divide_up(forecast.agents, forecast.waves)},
         {"blocks_per_agent", kernel.blocks_per_agent},
         {"threads_per_block", kernel.threads_per_block},
         {"registers", kernel.registers},
         {"local_bytes", kernel.local_bytes},
         {"shared_bytes", kernel.shared_bytes}});
  }
  return dump(object);
}

std::string report_json(const Report& report, const RunOptions& options) {
  Object object = describe(report.forecast, options);
  object["seconds"] = {{"compile", report.seconds.compile},
                       {"build", report.seconds.build},
                       {"simulate", report.seconds.simulate}};
  object["out"] = options.out.string();
  object["complete"] = report.ending == Report::Ending::finished;
  object["faults"] = Object::array();
  for (const Report::Fault& fault : report.faults) {
    object["faults"].push_back({{"row", fault.row},
                                {"agent", fault.agent},
                                {"time", fault.time},
                                {"message", fault.message}});
  }
  object["capped_loops"] = Object::array();
  for (const auto& [origin, times] : report.capped_loops)
    object["capped_loops"].push_back({{"place", origin.path}, {"times", times}});
  return dump(object);
}

}  // namespace hebbly::cli
