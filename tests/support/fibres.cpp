#include "tests/support/fibres.hpp"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <stdexcept>
#include <vector>

namespace hebbly::testing {
namespace {

using boost::context::fiber;
constexpr unsigned kWarp = 32;
constexpr int kShuffling = -1;
constexpr int kFinished = -2;
constexpr int kOfCluster = 1 << 30;  // added to a barrier's line

struct Thread {
  fiber self, scheduler;
  int waits_at = 0;  // a barrier's line, or one of the above
  unsigned shuffles = 0;
  std::array<unsigned long long, 2> offered{};  // a lane may be one shuffle ahead of its reader
  unsigned number = 0;
};

struct Block {
  char* shared;
  std::vector<Thread> threads;
  bool is_running = false;
};

Thread* running = nullptr;
Block* running_block = nullptr;
std::vector<Block> cluster;
bool reached_idle_block = false;

void* in_block(void* own, unsigned rank) {
  reached_idle_block = reached_idle_block || !cluster.at(rank).is_running;
  return cluster[rank].shared + (static_cast<char*>(own) - running_block->shared);
}

int get_common_barrier(std::span<const Thread> threads) {
  for (const Thread& thread : threads) {
    if (thread.waits_at != threads.front().waits_at)
      throw std::logic_error("threads diverge at a barrier or shuffle");
  }
  return threads.front().waits_at;
}

std::vector<unsigned> random_order(size_t count, std::mt19937& random) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

// Up to the cluster's next barrier, or the end. Returns which.
int run_block(Block& block, HostRuntime& runtime, std::mt19937& random) {
  running_block = &block;
  runtime.shared = block.shared;
  block.is_running = true;
  int barrier_id = 0;
  do {
    for (const unsigned warp : random_order(block.threads.size() / kWarp, random)) {
      const auto lanes = std::span(block.threads).subspan(size_t{warp} * kWarp, kWarp);
      do {
        const unsigned order = random() % kWarp;
        for (unsigned lane = 0; lane < kWarp; ++lane) {
          Thread* thread = running = &lanes[lane ^ order];
          runtime.thread.x = thread->number;
          thread->self = std::move(thread->self).resume();
        }
      } while (get_common_barrier(lanes) == kShuffling);
    }
    barrier_id = get_common_barrier(block.threads);
  } while (barrier_id != kFinished && barrier_id < kOfCluster);
  block.is_running = barrier_id != kFinished;
  return barrier_id;
}

void wait_at(int barrier_id) {
  Thread* thread = running;
  thread->waits_at = barrier_id;
  thread->scheduler = std::move(thread->scheduler).resume();
}

unsigned long long shuffle(unsigned long long bits, unsigned source_lane) {
  Thread* thread = running;
  const unsigned side = thread->shuffles++ % 2;
  thread->offered.at(side) = bits;
  wait_at(kShuffling);
  return (thread - thread->number % kWarp + source_lane)->offered.at(side);
}

}  // namespace

struct Fibres::State {
  boost::context::pooled_fixedsize_stack stacks{size_t{128} << 10};
};

Fibres::Fibres() : state_(std::make_unique<State>()) {
  runtime.barrier = [](int line, bool of_cluster) {
    wait_at(line + (of_cluster ? kOfCluster : 0));
  };
  runtime.in_block = in_block;
  runtime.shuffle = shuffle;
}

Fibres::~Fibres() = default;

void Fibres::run_cluster(unsigned first_block, std::span<char* const> shared, unsigned threads,
                         const std::function<void()>& kernel) {
  const std::unique_ptr<std::vector<Block>, void (*)(std::vector<Block>*)> ending(
      &cluster, [](auto* blocks) { blocks->clear(); });
  reached_idle_block = false;
  for (char* memory : shared) cluster.push_back({memory, std::vector<Thread>(threads)});
  for (Block& block : cluster) {
    for (unsigned number = 0; number < threads; ++number) {
      Thread& thread = block.threads[number];
      thread.number = number;
      thread.self = fiber(std::allocator_arg, state_->stacks, [&](fiber&& scheduler) {
        thread.scheduler = std::move(scheduler);
        kernel();
        thread.waits_at = kFinished;
        return std::move(thread.scheduler);
      });
    }
  }
  for (std::set<int> barrier_ids; !barrier_ids.contains(kFinished);) {
    barrier_ids.clear();
    for (const unsigned rank : random_order(cluster.size(), random)) {
      runtime.block.x = first_block + rank;
      barrier_ids.insert(run_block(cluster[rank], runtime, random));
    }
    if (barrier_ids.size() > 1) throw std::logic_error("threads diverge at a cluster's barrier");
    if (reached_idle_block)
      throw std::logic_error("a thread reached into a block that is not running");
  }
}

}  // namespace hebbly::testing
