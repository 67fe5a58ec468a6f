#include "engine/backend/cpu/cpu_backend.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "engine/backend/cpu/program.hpp"
#include "engine/backend/module.hpp"
#include "engine/machine.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace hebbly::cpu {
namespace {

// More would leave each agent too few steps between two progress reports to repay loading it.
constexpr i64 kAgentsPerThread = 128;
constexpr i64 kMaxAgentsSideBySide = 48;

// Zeroed pages, which land near the thread that first uses them.
class Pages {
 public:
  explicit Pages(i64 bytes)
      : bytes_(bytes + 1),
        data_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    prefer_huge_pages(data_, bytes_);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(data_, bytes_); }

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  size_t bytes_;
  void* data_;
};

// A decaying trace sticks at a subnormal number, which costs some processors 100 cycles a use.
class FlushSubnormals {
#ifdef __x86_64__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | 0x8040U); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

// A forked child would wait for the threads of its parent's OpenMP pool, which it does not have. So
// the pool is released before a fork, and each process makes a new one when it needs it.
[[maybe_unused]] const int kForkHandlerStatus =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

// Idle threads wait at the end of the parallel loop, where they take up tasks.
class IdleThreads final : public ThreadPool {
 public:
  IdleThreads(int threads, i64 jobs) : threads_(threads), jobs_left_(jobs) {}

  [[nodiscard]] int size() const override { return int(divide_up(threads_, jobs_left_)); }
  void finish_job() { --jobs_left_; }

  void run(int parts, Task task, const void* work) const override {
    for (int part = 1; part < parts; ++part) {
#pragma omp task firstprivate(task, work, part)
      {
        [[maybe_unused]] const FlushSubnormals flush;
        task(work, part);
      }
    }
    task(work, 0);
#pragma omp taskwait
  }

 private:
  int threads_;
  std::atomic<i64> jobs_left_;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(const Plan& plan, int threads, const std::string& instruction_set)
      : plan_(plan),
        threads_(threads > 0 ? threads : omp_get_max_threads()),
        program_(plan, load_kernels(instruction_set)) {
    description_.device =
        fmt::format("cpu ({} thread{}, {})", threads_, threads_ == 1 ? "" : "s", instruction_set);

    if (plan.precision == Precision::tf32)
      description_.notes.emplace_back("a CPU has no tf32, so this runs in f32");
  }

  [[nodiscard]] const Layout& layout() const override { return program_.layout(); }
  [[nodiscard]] Description describe() const override { return description_; }
  [[nodiscard]] i64 free_bytes() const override { return free_bytes_; }
  [[nodiscard]] i64 largest_wave() const override { return kAgentsPerThread * threads_; }

  void start(i64 agents, i64 stride) override {
    if (!shared_) {
      shared_.emplace(layout().shared_bytes);
      upload_tables({});
    }
    wave_.emplace(agents * stride);
    agents_ = agents;
    stride_ = stride;
  }

  void upload_tables(const TableFilter& filter) override {
    if (!shared_) return;
    layout().fill_shared(plan_, filter, threads_ > 1,
                         [&](i64 offset, std::span<const std::byte> bytes) {
                           std::ranges::copy(bytes, shared_->data() + offset);
                         });
  }

  void stop() override {
    wave_.reset();
    shared_.reset();
  }

  void write(i64 offset, i64 bytes, const std::byte* from) override {
    for_each_agent(bytes, [&](i64 agent) {
      std::memcpy(memory_of(agent) + offset, from + agent * bytes, bytes);
    });
  }

  void read(i64 offset, i64 bytes, std::byte* to) override {
    for_each_agent(bytes, [&](i64 agent) {
      std::memcpy(to + agent * bytes, memory_of(agent) + offset, bytes);
    });
  }

  void read_shared(i64 offset, i64 bytes, std::byte* to) override {
    std::memcpy(to, shared_->data() + offset, bytes);
  }

  [[nodiscard]] std::byte* host_memory() const override { return wave_->data(); }

  void run(std::span<const Command> commands) override { run_on_threads(commands, {}); }

  // With no core to spare, one more thread would hold up a worker, and all would wait for that.
  void run_beside(std::span<const Command> commands,
                  const std::function<void()>& background_task) override {
    threads_ < omp_get_num_procs() ? Backend::run_beside(commands, background_task)
                                   : run_on_threads(commands, background_task);
  }

 private:
  void run_on_threads(std::span<const Command> commands,
                      const std::function<void()>& background_task) {
    const i64 agents =
        !commands.empty() && commands.front().routine == kSharedInitRoutine.index() ? 1 : agents_;
    const i64 jobs =
        program_.has_barriers()
            ? std::min(agents, round_up(divide_up(agents, kMaxAgentsSideBySide), threads_))
            : agents;
    const i64 background_tasks = background_task ? 1 : 0;
    const bool is_large = layout().agent_bytes + layout().shared_bytes >= kMinShare;
    const auto threads =
        int(is_large ? threads_ : std::min<i64>(threads_, jobs + background_tasks));
    IdleThreads idle(threads, jobs + background_tasks);
    const auto run_job = [&](i64 job) {
      [[maybe_unused]] const FlushSubnormals flush;
      std::vector<Frame> frames;
      for (i64 agent = agents * job / jobs; agent < agents * (job + 1) / jobs; ++agent)
        frames.push_back({memory_of(agent), shared_->data(), &idle});
      program_.run(commands, frames);
    };
#pragma omp parallel num_threads(threads)
#pragma omp for schedule(dynamic)
    for (i64 job = -background_tasks; job < jobs; ++job) {
      job < 0 ? background_task() : run_job(job);
      idle.finish_job();
    }
  }

  template <class Copy>
  void for_each_agent(i64 bytes, const Copy& copy) const {
    if (bytes * agents_ < kMinShare || agents_ == 1) {
      for (i64 agent = 0; agent < agents_; ++agent) copy(agent);
      return;
    }
#pragma omp parallel for num_threads(threads_)
    for (i64 agent = 0; agent < agents_; ++agent) copy(agent);
  }

  [[nodiscard]] std::byte* memory_of(i64 agent) const { return wave_->data() + agent * stride_; }

  const Plan& plan_;
  int threads_;
  Description description_;
  Program program_;
  std::optional<Pages> shared_, wave_;
  i64 free_bytes_ = available_memory();
  i64 agents_ = 0;
  i64 stride_ = 0;
};

}  // namespace

const Kernels& load_kernels(const std::string& instruction_set) {
  void* entry = load_from_module("cpu_" + instruction_set, "hebbly_cpu_kernels");
  return *reinterpret_cast<decltype(&hebbly_cpu_kernels)>(entry)();
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    sets.emplace_back("avx512");
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    sets.emplace_back("avx2");
  }
#endif
  sets.emplace_back("baseline");
  return sets;
}

std::unique_ptr<Backend> make_backend(const Plan& plan, int threads,
                                      const std::string& instruction_set) {
  return std::make_unique<CpuBackend>(plan, threads, instruction_set);
}

}  // namespace hebbly::cpu
