#include "engine/run/device_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "engine/backend/cuda/device.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/run/communicator.hpp"
#include "engine/run/step_cost.hpp"

namespace hebbly {
namespace {

constexpr std::array kDeviceNames{"auto", "cpu", "cuda", "cuda:all"};  // by DeviceKind

// A GPU needs this long to start and to compile a small model, and this long for any step.
constexpr double kGpuStartSeconds = 3;
constexpr double kGpuStepSeconds = 0.3e-6;

}  // namespace

std::string RunOptions::get_device() const {
  return gpu_index ? fmt::format("cuda:{}", *gpu_index) : kDeviceNames.at(size_t(device));
}

void RunOptions::set_device(const std::string& name) {
  gpu_index.reset();
  if (const auto* kind = std::ranges::find(kDeviceNames, name); kind != kDeviceNames.end()) {
    device = DeviceKind(kind - kDeviceNames.begin());
    return;
  }
  constexpr std::string_view kPrefix = "cuda:";
  const char* const end = name.data() + name.size();
  unsigned short index = 0;
  if (!name.starts_with(kPrefix) || std::from_chars(name.data() + kPrefix.size(), end, index) !=
                                        std::from_chars_result{end, std::errc{}})
    SourceLocation{"--device", "", name}.fail(
        "unknown device", "Give auto, cpu, cuda, cuda:all, or a GPU such as cuda:0.");
  device = DeviceKind::cuda;
  gpu_index = index;
}

bool is_gpu_worthwhile(const CheckedModel& model, const RunSettings& options) {
  const Conditions conditions(model, options.agents);
  const auto step_count = double(measure_timeline(model, options.seed).steps);
  std::map<std::vector<size_t>, double> seconds_by_variant{
      {conditions.variant(0), std::ranges::max(estimate_step_seconds(model))}};
  double step_seconds = 0;
  for (i64 row = 0; row < conditions.agents(); row += conditions.get_agents_per_condition()) {
    const auto [entry, is_new] = seconds_by_variant.try_emplace(conditions.variant(row));
    if (is_new)
      entry->second = std::ranges::max(estimate_step_seconds(conditions.load_variant(row)));
    step_seconds += entry->second * double(conditions.get_agents_per_condition());
  }
  return step_count * (step_seconds - kGpuStepSeconds) >
         kGpuStartSeconds * double(seconds_by_variant.size());
}

DeviceKind get_checkpoint_device(const RunSettings& options) {
  auto last = options.resume ? Journal(options.out, 0).last() : std::nullopt;
  if (!last) return DeviceKind::automatic;
  return last->first.identity.entries["device"] == "cuda" ? DeviceKind::cuda : DeviceKind::cpu;
}

std::vector<std::shared_ptr<cuda::Device>> open_gpus(RunSettings& options) {
  const int gpu_count = cuda::count_gpus();
  std::vector<std::shared_ptr<cuda::Device>> gpus;
  if (options.device == DeviceKind::all_gpus && !options.team) {
    for (int index = 0; index < gpu_count; ++index) gpus.push_back(cuda::open_gpu(index));
    return gpus;
  }
  const auto [rank, task_count] = get_local_tasks(options.team.get());
  const int index = options.gpu_index.value_or(rank % gpu_count);
  if (index < 0 || index >= gpu_count) {
    throw std::runtime_error(
        fmt::format("there is no GPU {}: the driver shows {}, numbered from 0", index, gpu_count));
  }
  options.memory_sharers =
      options.gpu_index ? task_count : int(divide_up(task_count - index, gpu_count));
  return {cuda::open_gpu(index)};
}

bool has_nvidia_hardware() { return std::filesystem::exists("/dev/nvidiactl"); }

}  // namespace hebbly
