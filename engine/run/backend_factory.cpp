#include "engine/run/backend_factory.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "engine/backend/cpu/cpu_backend.hpp"
#include "engine/backend/cuda/cuda_backend.hpp"

namespace hebbly {
namespace {

constexpr int kMaxExtraSharedRows = 2;

// The file is matched against the configs that the compiler can choose, so no value in it can reach
// a pass or a code generator unchecked.
ScheduleRequest find_stored_request(const CheckedModel& model, const TargetInfo& target,
                                    const RunOptions& options) {
  const SourceLocation location{options.schedule_config, "--schedule-config", ""};
  if (options.schedule != Schedule::automatic)
    location.fail(fmt::format("a schedule config cannot be combined with the {} schedule",
                              name_of(options.schedule)),
                  "Leave out --schedule. A Simulation takes no schedule config.");
  if (!std::filesystem::is_regular_file(options.schedule_config))
    location.fail("there is no such file", "Check its name.");
  const auto configs =
      nlohmann::json::parse(std::ifstream(options.schedule_config), nullptr, false);
  if (!configs.is_array())
    location.fail(
        "the file is not a JSON array of schedule configs",
        "Give a file that hebbly tune wrote, or a copy of a result's attribute schedule_config.");
  for (int rows = 0; rows <= kMaxExtraSharedRows; ++rows) {
    for (ScheduleRequest request : list_tuning_requests()) {
      request.extra_shared_rows = rows;
      const CompiledPlan compiled = compile_model(model, target, {options.precision, request});
      if (std::ranges::contains(configs,
                                nlohmann::json::parse(compiled.config.to_json(compiled.plan))))
        return request;
    }
  }
  location.fail(fmt::format("no config in the file suits the model {} at these sizes on this {}",
                            model.file, target.gpu ? "GPU" : "CPU"),
                "Give the same --device, --precision and --set as to hebbly tune, or tune again.");
}

}  // namespace

BackendFactory::BackendFactory(const CheckedModel& model, const RunSettings& options)
    : model_(model),
      options_(options),
      target_{options.gpu ? std::optional(options.gpu->limits()) : std::nullopt},
      request_(options.request) {
  request_.schedule = options.schedule;
  if (!options.schedule_config.empty()) request_ = find_stored_request(model, target_, options);
  current_ = generate(request_);
  if (current_.backend->exceeds_shared_memory()) current_ = generate_without_resident_kernel();
  if (target_.gpu && options.schedule == Schedule::resident &&
      !current_.compiled->config.resident) {
    SourceLocation{model.file, "--schedule", name_of(options.schedule)}.fail(
        fmt::format("an agent does not fit on one {}", target_.gpu->cluster_blocks == 1
                                                           ? "multiprocessor"
                                                           : "cluster of multiprocessors"),
        "Use auto, or fewer units.");
  }
}

BackendFactory::Candidate BackendFactory::generate(const ScheduleRequest& request) const {
  auto compiled = std::make_unique<const CompiledPlan>(
      compile_model(model_, target_, {options_.precision, request, options_.after_pass}));
  auto backend =
      options_.gpu
          ? cuda::make_backend(compiled->plan, compiled->config, compiled->stages, options_.gpu)
          : cpu::make_backend(compiled->plan, options_.threads,
                              options_.instruction_set.empty() ? cpu::instruction_sets().front()
                                                               : options_.instruction_set);
  return {request, std::move(compiled), std::move(backend)};
}

BackendFactory::Candidate BackendFactory::generate_without_resident_kernel() const {
  ScheduleRequest request = request_;
  request.allows_resident = false;
  return generate(request);
}

void BackendFactory::compile() {
  current_.backend->compile();
  if (!options_.schedule_config.empty()) return;
  // Moving a row of weights to shared memory frees registers, and changes no result.
  for (int rows = 1; current_.backend->get_spilled_bytes() > 0 && rows <= kMaxExtraSharedRows;
       ++rows) {
    ScheduleRequest request = request_;
    request.extra_shared_rows = rows;
    Candidate candidate = generate(request);
    if (candidate.backend->exceeds_shared_memory()) break;
    current_ = std::move(candidate);
    current_.backend->compile();
  }
  const int spilled_bytes = current_.backend->get_spilled_bytes();
  if (spilled_bytes == 0) return;
  const bool is_forced = options_.schedule == Schedule::resident;
  notes_.push_back(
      fmt::format("the resident kernel needs {} bytes a thread beyond its registers, {}",
                  spilled_bytes, is_forced ? "which may make it slow" : "so it is not used"));
  if (is_forced) return;
  current_ = generate_without_resident_kernel();
  current_.backend->compile();
}

Description BackendFactory::describe() const {
  const CompiledPlan& compiled = *current_.compiled;
  Description description = current_.backend->describe();
  description.schedule = compiled.schedule;
  description.schedule_config = compiled.config.to_json(compiled.plan);
  description.choices = compiled.choices;
  description.gradients = compiled.gradients;
  for (const auto& [matrix, log] : compiled.plan.update_logs) {
    for (ScheduleChoice& choice : description.choices) {
      if (choice.variable == compiled.plan.variables[matrix].name)
        choice.reason += "; its updates are applied in its product";
    }
  }
  description.notes.append_range(notes_);
  return description;
}

void BackendFactory::observe_passes(const PassObserver& observer) const {
  compile_model(model_, target_, {options_.precision, current_.request, observer});
}

}  // namespace hebbly
