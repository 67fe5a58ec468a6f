// Processes or threads that share the agents of one run.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace hebbly {

class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  // Waits for all members, and gives each the messages of all.
  virtual std::vector<std::string> exchange(const std::string& message) = 0;

  int rank = 0, size = 1;
  // Set when a run has returned on this member, so that all members are about to leave. One that
  // leaves at any other time has failed, and must not wait for the others.
  bool has_finished = false;
  int local_rank = 0, local_size = 1;  // among those on this machine
};

// The ranks of the mpirun or srun that started this process, or nothing if there is only one.
std::shared_ptr<Communicator> join_launched_team();

// The tasks that one mpirun or srun started on this machine, and this process's rank among them.
struct LocalTasks {
  int rank = 0;
  int count = 1;
};
// Without a team, as under --alone, they are read from the launcher's environment variables.
LocalTasks get_local_tasks(const Communicator* team);

// The cores in this member's affinity mask, divided among the members on its machine that may use
// them too. All members must call it together.
int count_own_cores(Communicator& team);

// A member that is destroyed makes the others' next exchange throw.
std::vector<std::shared_ptr<Communicator>> make_thread_communicators(int size);

}  // namespace hebbly

// In libhebbly_mpi.so.
extern "C" void hebbly_join_mpi(std::shared_ptr<hebbly::Communicator>& team);
