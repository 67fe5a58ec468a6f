// Writes a saved state, in the format that docs/long-runs.md describes.
#pragma once

#include "engine/run/compiled_model.hpp"
#include "engine/run/identity.hpp"

namespace hebbly {

constexpr i64 kStateFormat = 2;
// Groups that are no variable of the model have a space in their name.
constexpr std::string_view kSynapsesGroupPrefix = "synapses of ";
constexpr std::string_view kHistoryGroupPrefix = "delayed ";
constexpr std::string_view kPhaseGroupPrefix = "phase ";
constexpr const char* kFailedGroup = "has failed";

// The numbers that determine what a run computes again on loading: each parameter's value, and
// under "synapses of NAME" the expected size of each sparse projection.
std::map<std::string, double> list_settings(const CheckedModel& model);

// From a dataset's path to each phase's repeat number and start, where the plan reads them. They
// keep their last values after the phase has ended.
std::map<std::string, VariableId> list_phase_counters(const CompiledModel& compiled_model);

// The wave's state after `step` steps: every variable that the protocol or the host has written,
// the ends of their synapses, the delayed values in flight, the phases' counters, and which agents
// have failed.
std::vector<StateArray> capture_state(CompiledModel& compiled_model, i64 step);

class StateWriter {
 public:
  StateWriter(const CheckedModel& model, const Conditions& conditions, const RunSettings& options,
              const RunIdentity& identity, bool replace);
  void write(const SegmentOutput& segment_output);
  // Completes the file. Unless this is called, no file is left.
  void finish(i64 last_step);

 private:
  ResultWriter file_;
  i64 agent_count_;
  std::map<std::string, int> datasets_;
};

}  // namespace hebbly
