// Creates and queries the communicators of the ranks that divide the agents of one run.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hebbly/run.hpp"

namespace hebbly {

// The tasks that one mpirun or srun started on this machine, and this process's rank among them.
struct LocalTasks {
  int rank = 0;
  int count = 1;
};
// If `team` is null, as under --alone, reads them from the launcher's environment variables.
LocalTasks get_local_tasks(const Communicator* team);

// The cores in this rank's affinity mask, divided among the ranks on its machine that may use them
// too. All ranks must call it together.
int count_rank_cores(Communicator& team);

// Destroying one rank's communicator makes the other ranks' next exchange throw.
std::vector<std::shared_ptr<Communicator>> make_thread_communicators(int size);

}  // namespace hebbly

// In libhebbly_mpi.so.
extern "C" void hebbly_join_mpi(std::shared_ptr<hebbly::Communicator>& team);
