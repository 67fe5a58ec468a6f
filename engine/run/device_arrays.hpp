// The tables and records of a compiled model that stay in its GPU's memory.
#pragma once

#include "engine/backend/cuda/array_kernels.hpp"
#include "engine/run/job.hpp"
#include "engine/run/replaceable_tables.hpp"

namespace hebbly {

class DeviceArrays {
 public:
  DeviceArrays(std::shared_ptr<cuda::Device> gpu, int gpu_index);

  // Waits for the kernels that other libraries have launched, which may still write `arrays`.
  // Throws a UserError if one is empty, is on another GPU, or has a value that is not finite.
  std::map<std::string, TableSummary> summarize(const std::map<std::string, DeviceArray>& arrays,
                                                const std::string& model_file);
  [[nodiscard]] Array download(const DeviceArray& array) const;
  // Overwrites the GPU's copy of each table for which `is_target` holds.
  void write_table(const DeviceArray& array, CompiledModel& model, const TableFilter& is_target);
  // As execute_in_memory, with the values of the records `names` as the only output.
  DeviceOutput execute(Job& job, const std::vector<std::string>& names,
                       const std::function<bool(double)>& progress);

 private:
  DeviceArray allocate_record(const Job& job, int record_index);
  void copy_samples(const Job& job, int record_index, const SegmentOutput& output,
                    const DeviceArray& array);

  std::shared_ptr<cuda::Device> gpu_;
  int gpu_index_;
  cuda::ArrayKernels kernels_;
};

}  // namespace hebbly
