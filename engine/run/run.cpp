// The public interface of runs.
#include "hebbly/run.hpp"

#include "engine/run/runner.hpp"

namespace hebbly {

const char* version() { return HEBBLY_VERSION; }

const char* name_of(Precision precision) {
  return std::array{"f32", "f64", "tf32"}.at(static_cast<size_t>(precision));
}

const char* name_of(Schedule schedule) {
  return std::array{"auto", "immediate", "streaming", "event-driven", "resident", "deferred"}.at(
      static_cast<size_t>(schedule));
}

const char* Report::status() const {
  if (ending == Ending::finished)
    return faults.empty() ? "complete" : "complete, but some agents failed";
  return ending == Ending::interrupted ? "incomplete: interrupted" : "incomplete: the disk is full";
}

Run::Run(const Model& model, const RunOptions& options)
    : runner_(std::make_unique<Runner>(model.get_checked(), RunSettings{options, {}})) {}

Run::~Run() = default;

const Forecast& Run::forecast() const { return runner_->forecast(); }

std::string Run::dump_plan(const std::string& after_pass) const {
  return runner_->dump_plan(after_pass);
}

Report Run::execute() { return runner_->execute(); }

void check_output(const Model& model, const RunOptions& options) {
  check_output(model.get_checked(), options);
}

Report run(const Model& model, const RunOptions& options) {
  check_output(model, options);
  return Run(model, options).execute();
}

}  // namespace hebbly
