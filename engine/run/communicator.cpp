#include "engine/run/communicator.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstring>

#include "engine/backend/module.hpp"
#include "engine/error.hpp"

namespace hebbly {
namespace {

struct SharedExchange {
  explicit SharedExchange(int size) : barrier(size), messages(size) {}
  std::barrier<> barrier;
  std::vector<std::string> messages;
  std::atomic<bool> has_lost_one = false;
};

class ThreadCommunicator final : public Communicator {
 public:
  explicit ThreadCommunicator(std::shared_ptr<SharedExchange> exchange_state)
      : exchange_state_(std::move(exchange_state)) {}
  ThreadCommunicator(const ThreadCommunicator&) = delete;
  ThreadCommunicator& operator=(const ThreadCommunicator&) = delete;
  ~ThreadCommunicator() override {
    exchange_state_->has_lost_one = true;
    exchange_state_->barrier.arrive_and_drop();
  }

  std::vector<std::string> exchange(const std::string& message) override {
    exchange_state_->messages[rank] = message;
    exchange_state_->barrier.arrive_and_wait();
    if (exchange_state_->has_lost_one)
      throw std::runtime_error("the run has failed on another GPU");
    std::vector<std::string> all = exchange_state_->messages;
    exchange_state_->barrier.arrive_and_wait();
    return all;
  }

 private:
  std::shared_ptr<SharedExchange> exchange_state_;
};

}  // namespace

std::shared_ptr<Communicator> join_launched_team() {
  // Slurm sets SLURM_NTASKS for a batch script too, which is one process.
  long launched = 1;
  for (const char* name : {"SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}) {
    if (const char* value = std::getenv(name)) launched = std::strtol(value, nullptr, 10);
  }
  // A shell from `srun --pty` has the job's task count, but the other tasks do not run its
  // commands.
  const bool is_interactive_shell =
      std::getenv("SLURM_PTY_PORT") != nullptr && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr &&
      std::getenv("MPI_LOCALNRANKS") == nullptr &&
      (isatty(STDIN_FILENO) != 0 ||
       (std::getenv("PMI_SIZE") == nullptr && std::getenv("PMIX_RANK") == nullptr));
  if (launched <= 1 || is_interactive_shell) return nullptr;
  const SourceLocation origin{fmt::format("{} ranks", launched), "", ""};
  std::shared_ptr<Communicator> team;
  try {
    reinterpret_cast<decltype(&hebbly_join_mpi)>(load_from_module("mpi", "hebbly_join_mpi"))(team);
  } catch (const std::runtime_error& error) {
    origin.fail(fmt::format("MPI is not available ({})", error.what()),
                "Build Hebbly with this machine's MPI, or use --alone.");
  }
  if (team->size != launched) {
    origin.fail(fmt::format("MPI sees only {}", team->size),
                "Use the launcher of the MPI that Hebbly was built with, or srun --mpi=pmix.");
  }
  return team;
}

LocalTasks get_local_tasks(const Communicator* team) {
  if (team != nullptr) return {team->local_rank, team->local_size};
  // Slurm lists counts by node, as in "4(x2),3". By default the first is the largest.
  for (const auto& [rank_name, count_name] :
       {std::pair{"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
        {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
        {"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"}}) {
    const char* rank_text = std::getenv(rank_name);
    if (rank_text == nullptr) continue;
    const char* count_text = std::getenv(count_name);
    const int rank = std::max(int(std::strtol(rank_text, nullptr, 10)), 0);
    const int count = count_text != nullptr ? int(std::strtol(count_text, nullptr, 10)) : 1;
    return {rank, std::max(count, rank + 1)};
  }
  return {};
}

int count_rank_cores(Communicator& team) {
  struct Placement {
    std::array<char, 256> host;
    cpu_set_t cores;
  } local{};
  gethostname(local.host.data(), local.host.size() - 1);
  sched_getaffinity(0, sizeof local.cores, &local.cores);
  int sharer_count = 0;
  for (const std::string& message :
       team.exchange({reinterpret_cast<const char*>(&local), sizeof local})) {
    Placement other{};
    std::memcpy(&other, message.data(), sizeof other);
    CPU_AND(&other.cores, &other.cores, &local.cores);
    if (other.host == local.host && CPU_COUNT(&other.cores) > 0) ++sharer_count;
  }
  return std::max(CPU_COUNT(&local.cores) / std::max(sharer_count, 1), 1);
}

std::vector<std::shared_ptr<Communicator>> make_thread_communicators(int size) {
  const auto exchange_state = std::make_shared<SharedExchange>(size);
  std::vector<std::shared_ptr<Communicator>> members;
  for (int rank = 0; rank < size; ++rank) {
    Communicator& member =
        *members.emplace_back(std::make_shared<ThreadCommunicator>(exchange_state));
    member.rank = member.local_rank = rank;
    member.size = size;
  }
  return members;
}

}  // namespace hebbly
