// Decides which devices a run takes, and opens them.
#pragma once

#include "engine/run/runner.hpp"

namespace hebbly {

// Whether the run is large enough to repay starting a GPU and compiling for it. The answer depends
// only on the statements, the sizes, the whole protocol and the number of agents. Records, threads,
// `from`, `until` and timings do not enter it, so none of them can change a result's bits.
bool is_gpu_worthwhile(const CheckedModel& model, const RunSettings& options);

// The device of the checkpoint that `options` resume, or `automatic` if there is none.
DeviceKind get_checkpoint_device(const RunSettings& options);

// Opens the GPUs that `options` select, or throws a std::runtime_error with the cause. Sets
// `options.memory_sharers` if other tasks of the same launcher take the same GPU.
std::vector<std::shared_ptr<cuda::Device>> open_gpus(RunSettings& options);

// Whether the machine has an NVIDIA GPU, even one that this process cannot use.
bool has_nvidia_hardware();

}  // namespace hebbly
