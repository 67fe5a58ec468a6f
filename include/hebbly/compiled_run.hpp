// A model that is compiled once and run many times, with its results in memory.
#pragma once

#include "result.hpp"
#include "run.hpp"

namespace hebbly {

// An array of float or double in a GPU's memory, in row-major order with no gaps.
struct DeviceArray {
  std::shared_ptr<void> values;  // its device address, and what keeps that memory allocated
  std::vector<i64> shape;
  bool is_f64 = false;
  int gpu_index = 0;
};

// What may differ between two runs of a CompiledRun.
struct RunInputs {
  // The values of one parameter in SI units, with one for each condition.
  struct Column {
    std::string name;
    std::vector<double> values;
  };
  std::vector<Column> conditions{};
  // Tables that replace the model's, for this run only. Their values are in the table's "unit".
  std::map<std::string, Array> data{};
  // Likewise, on the GPU of CompiledRun::get_gpu_index. Only a run that is planned again copies
  // them to the host.
  std::map<std::string, DeviceArray> device_data{};
  // Of each agent's own draws. Shared projections, shared() and the timeline keep RunOptions::seed,
  // which is also the default.
  std::optional<u64> seed{};
  i64 agents = 0;  // in each condition; 0 for RunOptions::agents
  std::function<bool(double)> progress{};
};

struct RunOutput {
  Report report;
  std::shared_ptr<const MemoryResult> result;
};

struct DeviceOutput {
  Report report;
  std::map<std::string, DeviceArray> records;
};

struct RunInternals;

// The compiler chooses precisions from the values of parameters and tables, so a plan is valid for
// a range of each. A run that leaves a range, varies other parameters than the previous run, or
// changes a table's shape is planned again. One thread at a time may use an object.
class CompiledRun {
 public:
  // Compiles for the conditions that `free` describes. `options` may not ask for checkpoints, a
  // saved state as output, or several ranks, and its `out` is not used.
  HEBBLY_API CompiledRun(const Source& source, const RunOptions& options,
                         const std::vector<FreeParameter>& free = {},
                         const std::vector<Setting>& settings = {}, const std::string& preset = "");
  // For the library's own tests.
  CompiledRun(const RunInternals& internals, const Source& source, const RunOptions& options,
              const std::vector<FreeParameter>& free = {},
              const std::vector<Setting>& settings = {}, const std::string& preset = "");
  CompiledRun(const CompiledRun&) = delete;
  CompiledRun& operator=(const CompiledRun&) = delete;
  HEBBLY_API ~CompiledRun();

  [[nodiscard]] HEBBLY_API RunOutput run(const RunInputs& inputs = {});
  // As `run`, but returns only the values of the records `names`, which stay on the GPU. They must
  // not be lists of events or synapses, and the model must be on a GPU.
  [[nodiscard]] HEBBLY_API DeviceOutput run_on_device(const std::vector<std::string>& names,
                                                      const RunInputs& inputs = {});
  // Empty if the model runs on the CPU.
  [[nodiscard]] HEBBLY_API std::optional<int> get_gpu_index() const;
  // Converts values such as "20 ms" to SI numbers, and checks them against the parameter's unit.
  [[nodiscard]] HEBBLY_API std::vector<double> evaluate(const Sweep& column) const;
  // How often the model has been planned and compiled, including by the constructor.
  [[nodiscard]] HEBBLY_API i64 get_plan_count() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hebbly
