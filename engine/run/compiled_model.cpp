#include "engine/run/compiled_model.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <cstring>

#include "engine/model/limits.hpp"
#include "engine/run/step_cost.hpp"

namespace hebbly {
namespace {

constexpr double kSegmentBytes = 32 << 20;       // of samples, for a whole wave
constexpr double kCachedSegmentBytes = 2 << 20;  // on a CPU, if that holds so many steps
constexpr double kStepsInSegment = 256;
constexpr i64 kSampleCopies = 3;  // being made, being fetched, and being written
constexpr double kUsableShare = 0.9;
constexpr double kGpuSpeedup = 256;            // over one CPU core
constexpr double kMinSharedSeconds = 20e-6;    // of an agent's step, for each thread that shares it
constexpr double kEstimatedSegmentFactor = 2;  // times RunSettings::segment_seconds

}  // namespace

CompiledModel::CompiledModel(CheckedModel checked, const RunSettings& options)
    : model(std::move(checked)), factory(model, options), options_(options) {
  std::ignore = agents_that_fit(1);
}

i64 CompiledModel::agents_that_fit(int sharer_count) const {
  const Layout& layout = backend().layout();
  double usable = kUsableShare * double(backend().free_bytes()) / sharer_count;
  if (options_.memory_limit > 0) usable = std::min(usable, double(options_.memory_limit));
  const double bytes_per_agent =
      double(layout.agent_bytes) + kSampleCopies * double(get_min_sample_capacity(model, plan()));
  const double agents = (usable - double(layout.shared_bytes)) / bytes_per_agent;
  if (agents >= 1 || sharer_count > 1) return std::max<i64>(i64(agents), 1);
  const Variable& largest = plan().variables[layout.largest];
  const std::string culprit = layout.largest == kStepVariable
                                  ? ""
                                  : fmt::format(". The largest array is {}, {} x {}", largest.name,
                                                largest.shape.rows, largest.shape.columns);
  throw ModelTooLarge(SourceLocation{model.file, largest.origin.path, largest.origin.text}.message(
      fmt::format(
          "the model is too large: one agent needs {} of memory, and {} is available on {}{}",
          format_bytes(bytes_per_agent + double(layout.shared_bytes)), format_bytes(usable),
          backend().describe().device, culprit),
      "Make the populations smaller, or use a device with more memory."));
}

void CompiledModel::prepare(const Extent& extent, i64 agents, bool in_one_wave) {
  if (!is_compiled_) {
    factory.compile();
    step_seconds_ = estimate_step_seconds(model);
    is_compiled_ = true;
  }
  // The other tasks on the device may be idle, so a run that needs one wave may take their shares.
  const i64 fitting =
      std::min(agents_that_fit(1), agents_that_fit(in_one_wave ? 1 : options_.memory_sharers));
  const i64 waves =
      divide_up(agents, in_one_wave ? fitting : std::min(fitting, backend().largest_wave()));
  wave_size = divide_up(agents, waves);
  const i64 min_capacity = get_min_sample_capacity(model, plan());
  double all = 0;
  for (int record = 0; record < std::ssize(model.records); ++record) {
    all += double(extent.records[record].samples) * double(sample_bytes(model, plan(), record));
  }
  // Samples get more than their minimum capacity only out of memory that no agent needs.
  const double spare =
      double(fitting - wave_size) * double(backend().layout().agent_bytes) / kSampleCopies;
  const double requested =
      std::clamp(kStepsInSegment * double(min_capacity) * double(wave_size),
                 options_.gpu ? kSegmentBytes : kCachedSegmentBytes, kSegmentBytes);
  sample_capacity_ =
      min_capacity + i64(std::min(all, std::min(spare, requested) / double(wave_size)));
}

void CompiledModel::release_memory() {
  backend().stop();
  shared_fault_.reset();
}

void CompiledModel::set_initial_values(const Wave& wave, const Conditions& conditions) {
  const Layout& layout = backend().layout();
  backend().start(wave.agents, stride());
  std::vector<std::byte> scalar_regions(wave.agents * layout.scalar_end);
  for (i64 agent = 0; agent < wave.agents; ++agent) {
    std::byte* scalar_region = &scalar_regions[agent * layout.scalar_end];
    const auto set = [&](VariableId variable, double value) {
      if (layout.has(variable))
        std::memcpy(scalar_region + layout.offsets[variable], &value, sizeof value);
    };
    const i64 row = wave.first_row + agent;
    const AgentHeader header{
        agent_key(options_.agent_seed.value_or(options_.seed), conditions.number(row)),
        shared_key(options_.seed), kNoFault};
    std::memcpy(scalar_region, &header, sizeof header);
    set(kAgentVariable, double(conditions.number(row)));
    for (const VariableId variable : model.variables.ids()) {
      if (model.variables[variable].role == Variable::Role::parameter)
        set(variable, model.variables[variable].value);
    }
    for (size_t sweep = 0; sweep < model.swept.size(); ++sweep)
      set(model.swept[sweep].variable, conditions.value(row, sweep));
  }
  backend().write(0, layout.scalar_end, scalar_regions.data());
  if (!shared_fault_) {
    const Command common{kSharedInitRoutine.index(), 0, 1};
    backend().run({&common, 1});
    shared_fault_ = read_faults().front();
  }
  // A fault in what all agents share is a fault of each.
  if (shared_fault_ != kNoFault) write_faults(std::vector(wave.agents, *shared_fault_));
  const Command initial{kAgentInitRoutine.index(), 0, 1};
  backend().run({&initial, 1});
  const Command clock{kSetScalar, kStepOffset, double(model.first_step)};
  if (model.first_step > 0) backend().run({&clock, 1});
}

// Of the wave's first agent.
i64 CompiledModel::count_synapses() {
  double synapses = 0;
  for (const Variable& variable : model.variables) {
    if (variable.is_weight() && !variable.shape.is_sparse())
      synapses += double(variable.shape.present());
  }
  for (const SparseProjection& graph : model.sparse_projections) {
    if (graph.is_auxiliary) continue;
    const auto drawn = read_array<u32>(plan().graph_arrays[graph.shape.graph].row_offsets,
                                       graph.shape.columns * graph.delay_count() + 1, 1);
    if (std::ranges::max(drawn)[0] > graph.capacity) {
      graph.origin.fail(fmt::format("an agent has drawn {} synapses of {}, which has memory for {}",
                                    std::ranges::max(drawn)[0], graph.name, graph.capacity),
                        R"(Give the projection a larger "capacity".)");
    }
    synapses += drawn[0][0];
  }
  return i64(synapses);
}

void CompiledModel::start(const Wave& wave, const Conditions& conditions, Report& report) {
  const Stopwatch building;
  wave_ = wave;
  set_initial_values(wave, conditions);
  has_flushed_updates_ = true;
  report.forecast.synapses = std::max(report.forecast.synapses, count_synapses());
  std::map<GraphId, std::vector<Synapses>> recorded;
  for (const Record& record : model.records) {
    if (record.lists_synapses && !model.sparse_projections[record.shape.graph].is_rewirable &&
        !recorded.contains(record.shape.graph))
      recorded[record.shape.graph] = read_graph(record.shape.graph);
  }
  synapses_ = std::make_shared<const decltype(recorded)>(std::move(recorded));
  synapse_cache_.clear();
  report.seconds.build += building.seconds();
}

// A segment is sized by the time of the last one, which says nothing of a phase or a branch that
// has yet to run. So its estimated time is limited too.
std::vector<i64> CompiledModel::limit_segment_steps() const {
  const double worker_count = options_.gpu           ? kGpuSpeedup
                              : options_.threads > 0 ? options_.threads
                                                     : omp_get_max_threads();
  std::vector<i64> step_limits;
  for (const double seconds : step_seconds_) {
    const auto agents = double(wave_.agents);
    const double speedup =
        std::min(worker_count, agents * std::max(seconds / kMinSharedSeconds, 1.0));
    const double steps =
        kEstimatedSegmentFactor * options_.segment_seconds * speedup / (seconds * agents);
    step_limits.push_back(i64(std::clamp(steps, 1.0, double(limits::kSteps))));
  }
  return step_limits;
}

void CompiledModel::run(i64 mark, const Conditions& conditions, Report& report,
                        const std::function<i64(SegmentOutput, i64)>& take,
                        const std::future<void>& deferred) {
  const Wave wave = wave_;
  // These records write only where there is an event or a synapse.
  const bool needs_zeros = std::ranges::any_of(model.records, [](const Record& record) {
    return record.lists_events || record.shape.is_sparse();
  });

  const Stopwatch simulating;
  for_each_segment(
      model, plan(), backend().layout(), options_.seed, sample_capacity_, limit_segment_steps(),
      mark, [&](TimeSegment segment) -> i64 {
        const Stopwatch running;
        const auto samples = unused_buffer();
        samples->clear();
        if (downloads_samples) samples->resize(wave.agents * segment.sample_bytes);
        if (needs_zeros && segment.sample_bytes > 0) clear_samples(segment.sample_bytes);
        deferred.valid() && segment.steps > 0
            ? backend().run_beside(segment.commands, [&] { deferred.wait(); })
            : backend().run(segment.commands);
        has_flushed_updates_ = false;
        std::erase_if(synapse_cache_, [&](const auto& entry) {
          return model.sparse_projections[entry.first].is_rewirable;
        });
        running_phase = segment.repeats.empty() ? kNoPhase : segment.repeats.back().phase;
        const auto steps = double(segment.steps);
        const double next_steps = std::max(
            std::min(steps * options_.segment_seconds / running.seconds(), 16 * steps), 1.0);
        SegmentOutput segment_output{&model,        &plan(), std::move(segment), wave.first_row,
                                     read_faults(), samples, synapses_};
        if (!samples->empty())
          backend().read(backend().layout().agent_bytes, segment_output.segment.sample_bytes,
                         samples->data());
        return take(std::move(segment_output), i64(next_steps));
      });
  buffers_ = {};
  add_outcome(wave, conditions, report);
  report.seconds.simulate += simulating.seconds();
}

// New memory for each segment would cost more than writing it. The caller keeps at most one segment
// output for writing, unless it gathers small ones.
std::shared_ptr<Buffer<std::byte>> CompiledModel::unused_buffer() {
  std::swap(buffers_[0], buffers_[1]);
  if (buffers_[0].use_count() != 1) buffers_[0] = std::make_shared<Buffer<std::byte>>();
  return buffers_[0];
}

void CompiledModel::add_outcome(const Wave& wave, const Conditions& conditions, Report& report) {
  const auto faults = read_faults();
  for (i64 agent = 0; agent < wave.agents; ++agent) {
    if (faults[agent] == kNoFault) continue;
    const i64 row = wave.first_row + agent;
    const i64 step = fault_step(faults[agent]);
    const Plan::FaultSite site =
        fault_site(faults[agent]) == kSavedFaultSite
            ? Plan::FaultSite{{options_.load_state, "--load-state", ""},
                              "there was a failure before the state was saved,",
                              "See the messages of the run that saved it.",
                              true}
            : plan().sites.at(fault_site(faults[agent]));
    std::string who = fmt::format("agent {}", conditions.number(row));
    for (size_t sweep = 0; sweep < model.swept.size(); ++sweep) {
      who += fmt::format(", {} = {}", model.swept[sweep].given.name, conditions.value(row, sweep));
    }
    const double time = model.time_of(step);
    report.faults.push_back({row, conditions.number(row), time, site.is_divergence,
                             site.origin.message(fmt::format("{} in {}, at t = {} s (step {})",
                                                             site.problem, who, time, step),
                                                 site.hint)});
  }
  report.capped_loops.resize(plan().capped_loops.size());
  for (size_t loop = 0; loop < plan().capped_loops.size(); ++loop) {
    const auto& [counter, origin] = plan().capped_loops[loop];
    report.capped_loops[loop].origin = origin;
    const auto counts = read_per_agent<double>(backend().layout().offsets[counter]);
    for (i64 agent = 0; agent < wave.agents; ++agent) {
      if (faults[agent] == kNoFault) report.capped_loops[loop].times += i64(counts[agent]);
    }
  }
}

}  // namespace hebbly
