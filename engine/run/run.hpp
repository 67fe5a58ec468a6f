// Runs a model for many agents, into a result file.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/backend/backend.hpp"

namespace hebbly {

namespace cuda {
class Device;
}

struct Job;
class Communicator;
class CompiledModel;

enum class DeviceKind { automatic, cpu, cuda, all_gpus };

struct RunOptions {
  i64 agents = 1;  // in each condition of a sweep
  u64 seed = 0;
  std::filesystem::path out = "result.h5";
  bool force = false;  // replace `out` if it exists
  DeviceKind device = DeviceKind::automatic;
  Precision precision = Precision::f32;
  Schedule schedule = Schedule::automatic;
  int threads = 0;       // 0 for every core
  i64 memory_limit = 0;  // bytes on the device; 0 for most of what is free
  // Called several times a second with the share that is done. Returning false stops the run.
  std::function<bool(double)> progress{};
  std::shared_ptr<cuda::Device> gpu{};  // in place of the machine's first
  std::string instruction_set{};        // in place of the CPU's best

  double checkpoint_seconds = 0;  // between checkpoints; 0 for none
  bool resume = false;
  std::string from{}, until{};  // the first top-level phase that runs, and the first that does not
  std::filesystem::path load_state{}, save_state{};
  std::shared_ptr<Communicator> team{};               // with which the agents are shared
  std::vector<std::shared_ptr<cuda::Device>> gpus{};  // for all_gpus, in place of the machine's
  double segment_seconds = 0.2;                       // of work, between two calls of `progress`
  std::optional<int> gpu_index{};  // for `cuda`; by default the task's rank on its machine
  bool prefers_gpu = false;        // `automatic` takes a GPU however small the run is
  std::function<void(std::string_view, const Plan&)> after_pass{};
  int memory_sharers = 1;  // set by Run: the tasks that divide the device's free memory

  // `device` and `gpu_index` as a value of --device. An unknown name throws a UserError.
  [[nodiscard]] std::string get_device() const;
  void set_device(const std::string& name);
};

// What a run will take, as `hebbly check` prints it.
struct Forecast {
  Description description;
  i64 agents = 0;
  i64 steps = 0;     // of one agent
  i64 synapses = 0;  // of one agent, in the largest condition
  i64 waves = 0;
  i64 agent_bytes = 0;
  i64 memory_bytes = 0;
  double output_bytes = 0;
};

struct Report {
  enum class Ending { finished, interrupted, disk_full };
  struct Fault {
    i64 row;    // on the result's agent axis
    i64 agent;  // its number within its condition
    double time;
    bool is_divergence;  // otherwise a subscript or a count was out of range
    std::string message;
  };
  struct CappedLoop {
    SourceLocation origin;
    i64 times;
  };
  struct Seconds {
    double compile = 0, build = 0, simulate = 0;
  };

  Forecast forecast;
  Ending ending = Ending::finished;
  std::vector<Fault> faults;
  std::vector<CappedLoop> capped_loops;
  Seconds seconds;
  // The files that `force` replaced, which are kept unless the run is ok.
  std::vector<std::filesystem::path> backups;

  [[nodiscard]] const char* status() const;
  [[nodiscard]] bool ok() const { return ending == Ending::finished && faults.empty(); }
};

// Called between segments, with the step reached. Returns the most steps to take next, or 0 to
// stop.
using Supervisor = std::function<i64(CompiledModel& agents, i64 step, bool is_over)>;

class Run {
 public:
  // Plans and compiles, and refuses what cannot run. Nothing is written yet.
  Run(const Model& model, RunOptions options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  [[nodiscard]] const Forecast& forecast() const;
  // In a team, every member gets the whole report, and the first writes the result.
  [[nodiscard]] Report execute(const Supervisor& supervisor = {});
  // For the next `execute`, with no new plan: as many values as before, in SI units, for a swept
  // parameter that fixes no size.
  void change_sweep(size_t sweep, const std::vector<double>& values);

 private:
  void plan_on_gpus(const Model& model, RunOptions options);
  void plan_automatically(const Model& model, const RunOptions& options);
  void plan_jobs(const Model& model, RunOptions options);

  std::vector<std::unique_ptr<Job>> jobs_;  // one for each device
  std::shared_ptr<char> reserved_memory_;   // on the GPU that `automatic` chose, until `execute`
};

// Throws a UserError unless the result may be written where `options` say.
void check_output(const Model& model, const RunOptions& options);

[[nodiscard]] Report run(const Model& model, const RunOptions& options);

// The seed of the run that saved this state, which one that loads it must have too.
u64 seed_of_state(const std::filesystem::path& state);

const char* version();

}  // namespace hebbly
