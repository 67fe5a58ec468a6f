// libhebbly_mpi.so: the only code that links to MPI.
#include <mpi.h>

#include <numeric>
#include <thread>

#include "engine/run/communicator.hpp"

namespace hebbly {
namespace {

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_size(machine, &local_size);
    MPI_Comm_free(&machine);
  }
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  // A rank that has failed must not wait for the others. Its exit makes the launcher end them.
  ~MpiCommunicator() override {
    if (has_finished) MPI_Finalize();
  }

  std::vector<std::string> exchange(const std::string& message) override {
    // MPI's own waiting would take a core from the ranks that still work.
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));

    const auto length = int(message.size());
    std::vector<int> lengths(size);
    MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> starts(size + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    std::string all(starts.back(), '\0');
    MPI_Allgatherv(message.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(),
                   MPI_CHAR, MPI_COMM_WORLD);
    std::vector<std::string> messages(size);
    for (int other = 0; other < size; ++other)
      messages[other] = all.substr(starts[other], lengths[other]);
    return messages;
  }
};

}  // namespace
}  // namespace hebbly

void hebbly_join_mpi(std::shared_ptr<hebbly::Communicator>& team) {
  team = std::make_shared<hebbly::MpiCommunicator>();
}
