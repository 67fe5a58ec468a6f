#include "engine/run/runner.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "engine/backend/cuda/device.hpp"
#include "engine/io/output_path.hpp"
#include "engine/plan/print.hpp"
#include "engine/plan/verify.hpp"
#include "engine/run/device_choice.hpp"
#include "engine/run/job.hpp"

namespace hebbly {
namespace {

constexpr int kMaxThreads = 1024;

// Each has a thread, and the first the caller's, with the caller's progress.
Report execute_side_by_side(const std::vector<std::unique_ptr<Job>>& jobs) {
  std::vector<std::shared_ptr<Communicator>> team = make_thread_communicators(int(jobs.size()));
  const auto progress = jobs.front()->options.progress;
  const auto goes_on = std::make_shared<std::atomic<bool>>(true);
  std::vector<std::exception_ptr> errors(jobs.size());
  std::atomic<size_t> failures = 0;
  const auto run_one = [&](size_t k) {
    const std::shared_ptr<Communicator> communicator = std::move(team[k]);
    if (k > 0) jobs[k]->options.status = {};
    jobs[k]->options.progress = [=](double done) {
      if (k == 0 && progress && !progress(done)) *goes_on = false;
      return goes_on->load();
    };
    try {
      return execute(*jobs[k], communicator.get(), {});
    } catch (...) {
      errors[failures++] = std::current_exception();
      *goes_on = false;
      return Report{};
    }
  };
  std::vector<std::jthread> others;
  for (size_t k = 1; k < jobs.size(); ++k) others.emplace_back(run_one, k);
  Report report = run_one(0);
  others.clear();
  jobs.front()->options.progress = progress;
  if (failures > 0) std::rethrow_exception(errors.front());
  return report;
}

}  // namespace

Runner::Runner(const CheckedModel& model, RunSettings options) {
  whole_number(options.threads, 0, kMaxThreads, {model.file, "--threads", ""});
  if (options.team && options.threads == 0)
    options.threads = std::min(count_rank_cores(*options.team), omp_get_max_threads());
  if (!options.gpu_architecture.empty())
    options.gpu = cuda::open_compiler(options.gpu_architecture);
  if (options.device == DeviceKind::cpu) options.gpu.reset();
  if (options.gpu && (options.device != DeviceKind::all_gpus || options.gpus.empty())) {
    options.gpus = {options.gpu};
  } else if (options.device != DeviceKind::all_gpus) {
    options.gpus.clear();
  }
  const bool is_automatic = options.device == DeviceKind::automatic;
  if (is_automatic && options.gpus.empty()) options.device = get_checkpoint_device(options);
  if (options.device == DeviceKind::cpu || !options.gpus.empty()) {
    plan_jobs(model, options);
  } else if (options.device == DeviceKind::automatic) {
    plan_automatically(model, options);
  } else {
    try {
      plan_on_gpus(model, options);
    } catch (const UserError&) {
      throw;
    } catch (const std::runtime_error& error) {
      if (is_automatic) {
        SourceLocation{Journal::get_directory(options.out), "--resume", ""}.fail(
            fmt::format("the checkpoint was written on a GPU, and no GPU can be used: {}",
                        error.what()),
            "Resume on a machine with a usable GPU, or start again with --force and without "
            "--resume.");
      }
      SourceLocation{model.file, "--device", options.get_device()}.fail(
          fmt::format("there is no GPU to use: {}", error.what()),
          "Use --device cpu, or a machine with an NVIDIA driver and CUDA Toolkit 12 or later.");
    }
  }
}

void Runner::plan_on_gpus(const CheckedModel& model, RunSettings options) {
  options.gpus = open_gpus(options);
  plan_jobs(model, options);
}

void Runner::plan_automatically(const CheckedModel& model, const RunSettings& options) {
  if (!options.prefers_gpu && !is_gpu_worthwhile(model, options)) {
    plan_jobs(model, options);
    if (has_nvidia_hardware())
      jobs_.front()->forecast.description.device_reason =
          "the run is too small to repay compiling for a GPU; --device cuda uses it anyway";
    return;
  }
  std::string failure;
  bool has_gpu = has_nvidia_hardware();
  try {
    has_gpu = cuda::count_gpus() > 0;
    plan_on_gpus(model, options);
    // Another process must not take the memory after the choice can no longer be changed.
    reserved_memory_ = jobs_.front()->options.gpu->allocate(forecast().memory_bytes + 1);
  } catch (const ModelTooLarge&) {
    failure = "the GPU's free memory does not hold one agent";
  } catch (const UserError&) {
    throw;
  } catch (const std::runtime_error& error) {
    failure = error.what();
  }
  // A result names one kind of device, so all ranks take the CPU if one has to.
  const auto failures = options.team ? options.team->exchange(failure) : std::vector{failure};
  const auto first = std::ranges::find_if_not(failures, &std::string::empty);
  if (first == failures.end()) return;
  reserved_memory_.reset();
  plan_jobs(model, options);
  if (!has_gpu) return;
  jobs_.front()->forecast.description.notes.push_back(fmt::format(
      "running on the CPU, because {} cannot be used: {}",
      options.team ? fmt::format("the GPU of rank {}", first - failures.begin()) : "the GPU",
      *first));
}

void Runner::plan_jobs(const CheckedModel& model, RunSettings options) {
  const Communicator* team = options.team.get();
  if (options.gpus.empty()) options.memory_sharers = get_local_tasks(team).count;
  const int devices = std::max(int(options.gpus.size()), 1);
  const int rank_count = team != nullptr ? team->size : devices;
  jobs_.clear();
  for (int k = 0; k < devices; ++k) {
    options.gpu = options.gpus.empty() ? nullptr : options.gpus[k];
    jobs_.push_back(
        std::make_unique<Job>(model, options, team != nullptr ? team->rank : k, rank_count));
  }
  if (rank_count > 1)
    jobs_.front()->forecast.description.notes.push_back(fmt::format(
        "the agents are shared among {} {}", rank_count, team != nullptr ? "ranks" : "GPUs"));
}

Runner::~Runner() = default;

const Forecast& Runner::forecast() const { return jobs_.front()->forecast; }

std::string Runner::dump_plan(const std::string& after_pass) const {
  const CompiledModel& compiled_model = jobs_.front()->get_compiled_model(0);
  std::vector<std::string> pass_names;
  std::string text;
  compiled_model.factory.observe_passes([&](std::string_view name, const Plan& plan) {
    verify_plan(plan);
    if (!std::ranges::contains(pass_names, name)) pass_names.emplace_back(name);
    if (after_pass.empty() || name == after_pass) text = print_plan(plan);
  });
  if (text.empty()) {
    SourceLocation{compiled_model.model.file, "--dump-plan-after", after_pass}.fail(
        "no pass of that name runs for this model and device",
        fmt::format("Give one of: {}.", fmt::join(pass_names, ", ")));
  }
  return fmt::format(
      "schedule {}\n\n{}",
      compiled_model.factory.get_compiled_plan().config.to_json(compiled_model.plan()), text);
}

Job& Runner::acquire_job() {
  reserved_memory_.reset();
  return *jobs_.front();
}

Report Runner::execute(const Supervisor& supervisor) {
  reserved_memory_.reset();
  Job& first = *jobs_.front();
  if (jobs_.size() > 1) return execute_side_by_side(jobs_);
  Communicator* const team = first.options.team.get();
  if (team != nullptr) team->has_finished = false;
  Report report = hebbly::execute(first, team, supervisor);
  if (team != nullptr) team->has_finished = true;
  return report;
}

void check_output(const CheckedModel& model, const RunOptions& options) {
  namespace fs = std::filesystem;
  if (options.team && options.team->rank > 0) return;
  const bool has_checkpoint = fs::exists(Journal::get_directory(options.out));
  if (has_checkpoint && !options.resume && !options.force) {
    SourceLocation{Journal::get_directory(options.out), "", ""}.fail(
        "an unfinished run has left this checkpoint",
        "Go on with --resume, or start again with --force.");
  }
  std::vector<fs::path> taken(model.inputs.begin(), model.inputs.end());
  taken.append_range(std::array{options.load_state, options.schedule_config});
  check_output_path(options.out, "--out", options.force || options.resume, taken);
  taken.push_back(options.out);
  if (!options.save_state.empty())
    check_output_path(
        options.save_state, "--save-state",
        options.force || (options.resume && (has_checkpoint || fs::exists(options.out))), taken);
}

}  // namespace hebbly
