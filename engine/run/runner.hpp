// Chooses the devices of a run, compiles the model for each, and executes it. The public class Run
// is a handle to one.
#pragma once

#include "engine/compiler/compile_model.hpp"
#include "hebbly/compiled_run.hpp"

namespace hebbly {

struct Job;
class CompiledModel;

// What the library and its tests can set beyond the public options.
struct RunInternals {
  std::shared_ptr<cuda::Device> gpu{};                // replaces the machine's first GPU
  std::vector<std::shared_ptr<cuda::Device>> gpus{};  // replace the machine's GPUs under all_gpus
  std::string instruction_set{};                      // replaces the CPU's best
  double segment_seconds = 0.2;                       // of work, between two calls of `progress`
  bool prefers_gpu = false;  // `automatic` takes a GPU however small the run is
  int memory_sharers = 1;    // set by Runner: the tasks that divide the device's free memory
  PassObserver after_pass{};
  std::optional<u64> agent_seed{};  // replaces the seed in each agent's own draws
  ScheduleRequest request{};        // except for its schedule, which is the public option
};

struct RunSettings : RunOptions, RunInternals {};

// Called between segments, with the step reached. Returns the maximum steps to take next, or 0 to
// stop.
using Supervisor = std::function<i64(CompiledModel& agents, i64 step, bool is_over)>;

class Runner {
 public:
  Runner(const CheckedModel& model, RunSettings options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  [[nodiscard]] const Forecast& forecast() const;
  [[nodiscard]] std::string dump_plan(const std::string& after_pass) const;
  [[nodiscard]] Report execute(const Supervisor& supervisor = {});
  // The job of the first device, for execute_in_memory.
  [[nodiscard]] Job& acquire_job();

 private:
  void plan_on_gpus(const CheckedModel& model, RunSettings options);
  void plan_automatically(const CheckedModel& model, const RunSettings& options);
  void plan_jobs(const CheckedModel& model, RunSettings options);

  std::vector<std::unique_ptr<Job>> jobs_;  // one for each device
  std::shared_ptr<char> reserved_memory_;   // on the GPU that `automatic` chose, until `execute`
};

// As the public check_output, for a CheckedModel.
void check_output(const CheckedModel& model, const RunOptions& options);

}  // namespace hebbly
