// Runs a model for many agents into a result file. An agent is one independent copy of the network.
#pragma once

#include <functional>
#include <optional>

#include "model.hpp"

namespace hebbly {

class Runner;

// `cuda` is one GPU, and `all_gpus` divides the agents among all GPUs of the machine.
enum class DeviceKind { automatic, cpu, cuda, all_gpus };
// tf32 is f32, except that a GPU's matrix products use its tensor cores.
enum class Precision { f32, f64, tf32 };
// How a projection's synapses are updated. `immediate` is the automatic choice among the schedules
// that do not defer updates.
enum class Schedule { automatic, immediate, streaming, event_driven, resident, deferred };

HEBBLY_API const char* name_of(Precision precision);
HEBBLY_API const char* name_of(Schedule schedule);

// Connects the processes or threads, called ranks, that divide the agents of one run.
class HEBBLY_API Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  // An all-gather: waits for all ranks, and returns each one's message.
  virtual std::vector<std::string> exchange(const std::string& message) = 0;

  int rank = 0, size = 1;
  // Set when a run has returned on this rank, so that all ranks are about to exit. A rank that
  // exits at any other time has failed, and must not wait for the others.
  bool has_finished = false;
  int local_rank = 0, local_size = 1;  // among the ranks on this machine
};

// Connects to the other ranks of the mpirun or srun that started this process. Returns null if
// there is only one rank.
HEBBLY_API std::shared_ptr<Communicator> join_launched_team();

// The options of `hebbly run`. docs/command.md and docs/long-runs.md explain them.
struct RunOptions {
  i64 agents = 1;  // in each condition of a sweep
  u64 seed = 0;
  std::filesystem::path out = "result.h5";
  bool force = false;  // replace `out` if it exists
  DeviceKind device = DeviceKind::automatic;
  Precision precision = Precision::f32;
  Schedule schedule = Schedule::automatic;
  int threads = 0;       // 0 for every core
  i64 memory_limit = 0;  // bytes on the device; 0 for most of the free memory
  // Called several times a second with the fraction that is done. Returning false stops the run.
  std::function<bool(double)> progress{};

  double checkpoint_seconds = 0;  // between checkpoints; 0 for none
  bool resume = false;            // continue from the last checkpoint of `out`
  std::string from{}, until{};  // the first top-level phase that runs, and the first that does not
  std::filesystem::path load_state{}, save_state{};  // saved-state files; empty for none
  std::shared_ptr<Communicator> team{};              // the ranks that divide the agents
  std::optional<int> gpu_index{};  // for `cuda`; by default the task's rank on its machine
  // Such as "sm_90": plan and compile for a GPU that need not be present. The run cannot execute.
  std::string gpu_architecture{};
  // A file that `hebbly tune` wrote, whose choices replace those of the cost models.
  std::filesystem::path schedule_config{};

  // Called before each call of `progress` with a line that names the running phase and, if `watch`
  // is the name of a scalar record, the mean of its latest sample over the running agents.
  std::function<void(const std::string&)> status{};
  std::string watch{};
  // Numbers the agents through all conditions, so that no two share their random draws.
  bool independent = false;

  // `device` and `gpu_index` as a value of --device. An unknown name throws a UserError.
  [[nodiscard]] HEBBLY_API std::string get_device() const;
  HEBBLY_API void set_device(const std::string& name);
};

// The schedule of one projection.
struct ScheduleChoice {
  std::string variable;
  Schedule schedule;
  std::string reason;
};

// A variable that is stored in float64 although the run is in float32.
struct WidenedVariable {
  std::string name, reason;
};

// How the gradient of one phase is computed.
struct GradientReport {
  std::string phase;
  GradientMode mode;
  i64 bytes;  // of one agent's tangents, or of its tape and snapshots
};

// The launch configuration and resource use of one generated GPU kernel.
struct KernelReport {
  std::string name;
  i64 blocks_per_agent;
  int threads_per_block;
  int registers;     // of a thread
  int local_bytes;   // of a thread's stack frame, which includes its spilled registers
  int shared_bytes;  // of a block
};

// How the model has been compiled.
struct Description {
  std::string device;
  std::vector<ScheduleChoice> choices;
  Schedule schedule = Schedule::streaming;  // the most advanced one in use
  std::vector<std::string> notes{};
  std::string device_reason{};          // why `auto` preferred the CPU to a GPU that is present
  std::vector<std::string> warnings{};  // about likely mistakes in the model
  std::vector<WidenedVariable> widened{};
  std::string schedule_config{};  // a JSON object of every scheduling choice
  // Only on a GPU:
  std::vector<KernelReport> kernels{};
  double launches_per_step = 0;  // in the costliest phase
  std::string source{};          // the generated device code

  std::vector<GradientReport> gradients{};
};

// The predicted size of a run, as `hebbly check` prints it.
struct Forecast {
  Description description;
  i64 agents = 0;
  i64 steps = 0;            // of one agent
  i64 synapses = 0;         // of one agent, in the largest condition
  i64 waves = 0;            // groups of agents that run one after another
  i64 agent_bytes = 0;      // the memory of one agent
  i64 memory_bytes = 0;     // the memory of one wave
  double output_bytes = 0;  // the size of the result file
};

// How a run ended, and how long it took.
struct Report {
  enum class Ending { finished, interrupted, disk_full };
  // An agent that failed. The results of the others are valid.
  struct Fault {
    i64 row;             // on the result's agent axis
    i64 agent;           // the agent's index within its condition
    double time;         // of the fault, in simulated seconds
    bool is_divergence;  // otherwise a subscript or a count was out of range
    std::string message;
  };
  // A `repeat` that reached its count before its `until` became true.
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

  // Such as "complete" or "incomplete: interrupted".
  [[nodiscard]] HEBBLY_API const char* status() const;
  [[nodiscard]] bool ok() const { return ending == Ending::finished && faults.empty(); }
};

// A run in two stages: the constructor compiles the model, and `execute` simulates it.
class Run {
 public:
  // Plans and compiles, and throws a UserError if the model cannot run. Writes no file.
  HEBBLY_API Run(const Model& model, const RunOptions& options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  HEBBLY_API ~Run();

  [[nodiscard]] HEBBLY_API const Forecast& forecast() const;
  // The compiled plan of the first condition as text: the final one, or the one after the last run
  // of the named compiler pass.
  [[nodiscard]] HEBBLY_API std::string dump_plan(const std::string& after_pass = "") const;
  // With several ranks, each gets the whole report, and rank 0 writes the result.
  [[nodiscard]] HEBBLY_API Report execute();

 private:
  std::unique_ptr<Runner> runner_;
};

// Throws a UserError if an output file of `options` cannot be created, is an input of `model`, or
// exists and may not be replaced.
HEBBLY_API void check_output(const Model& model, const RunOptions& options);

// Checks the output, compiles, simulates and writes the result.
[[nodiscard]] HEBBLY_API Report run(const Model& model, const RunOptions& options);

// Returns the seed of the run that saved the file `state`. A run that loads the state must use the
// same seed.
HEBBLY_API u64 seed_of_state(const std::filesystem::path& state);

// What `hebbly bench` prints.
struct Throughput {
  Forecast forecast;
  double seconds_a_step;    // for one step of all agents
  double updates_a_second;  // counts the synapses whose weight a step assigns
};

// Times the steps of `model`. Stops the run after about `seconds`, and keeps no result.
HEBBLY_API Throughput measure_throughput(const Model& model, RunOptions options, double seconds);

// Times the default schedule config and its likeliest rivals, each for about `seconds`, and returns
// them with the default first. `options.progress` gets the fraction of them that is done.
HEBBLY_API std::vector<Throughput> tune_schedule(const Model& model, const RunOptions& options,
                                                 double seconds);

// The updates per second of a loop that only reads and writes each weight of a very large matrix.
HEBBLY_API double measure_bandwidth_limit(RunOptions options, double seconds);

// Whether `path_or_name` is a learning rule, built in or in a file, and not a whole model.
HEBBLY_API bool is_rule(const std::string& path_or_name);

// Builds a benchmark model that applies a rule to all synapses between two populations of `units`
// units, driven by noise. A credit-assignment algorithm gets layers of 784, `units` and 10 units.
HEBBLY_API Model model_around_rule(const std::string& path_or_name, i64 units,
                                   const std::vector<Setting>& settings);

}  // namespace hebbly
