// Builds graphs, lists their synapses tile by tile, and sends spikes along them.
#include <cstring>
#include <numeric>
#include <optional>
#include <thread>

#include "kernels/cpu/candidates.hpp"
#include "kernels/cpu/target_log.hpp"

namespace hebbly::cpu {
namespace {

struct LoggedSynapse : Synapse {
  u32 log_entry, log_event;
};

class Lister {
 public:
  Lister(const SparseLoop& sparse_loop, const Frame& frame)
      : sparse_loop_(sparse_loop), frame_(frame), graph_(view_of(sparse_loop.arguments, frame)) {}

  // Of the tasks, or of the rows in a traversal over all.
  void run(i64 first, i64 end) {
    const TraversalArguments& arguments = sparse_loop_.arguments;
    if (arguments.log != nullptr) {
      has_16_bit_indices(graph_.wiring.targets) ? replay_rows<unsigned short>()
                                                : replay_rows<u32>();
    } else if (arguments.kind == TraversalArguments::Kind::candidates) {
      add_candidates(first, end);
    } else if (arguments.kind == TraversalArguments::Kind::all) {
      add_rows(u32(first), u32(end));
    } else if (arguments.kind != TraversalArguments::Kind::to_targets) {
      for_each_row(arguments, frame_, [&](u32 row) {
        add_row(row);
        if (sparse_loop_.is_in_order) flush();
      });
    } else {
      arguments.has_f64_events ? add_incoming(frame_.at<double>(arguments.events))
                               : add_incoming(frame_.at<float>(arguments.events));
    }
    flush();
  }

 private:
  // Lists synapse_at(0) to synapse_at(count - 1), one field at a time.
  template <class SynapseAt>
  HEBBLY_INLINE void add(u32 count, SynapseAt synapse_at) {
    for (u32 done = 0; done < count;) {
      const u32 taken = std::min(count - done, u32(sparse_loop_.tile) - listed_);
      const auto fill = [&](i64 offset, auto field) {
        if (offset < 0) return;
        u32* __restrict list = frame_.listed(offset) + listed_;
        for (size_t k = 0; k < taken; ++k) list[k] = field(synapse_at(done + k));
      };
      const Listed& lists = sparse_loop_.listed;
      fill(lists.position, [](const Synapse& synapse) { return synapse.position; });
      fill(lists.number, [](const Synapse& synapse) { return synapse.number; });
      fill(lists.target, [](const Synapse& synapse) { return synapse.target; });
      fill(lists.source, [](const Synapse& synapse) { return synapse.source; });
      fill(lists.delay_steps, [](const Synapse& synapse) { return synapse.delay_steps; });
      if constexpr (std::is_same_v<decltype(synapse_at(0)), LoggedSynapse>) {
        fill(lists.log_entry, [](const LoggedSynapse& synapse) { return synapse.log_entry; });
        fill(lists.log_event, [](const LoggedSynapse& synapse) { return synapse.log_event; });
      }
      done += taken;
      if ((listed_ += taken) == u32(sparse_loop_.tile)) flush();
    }
  }

  HEBBLY_KERNEL void add_candidates(i64 first, i64 end) {
    const GraphView graph = graph_;
    std::array<Synapse, 256> batch;
    u32 count = 0;
    const auto add_batch = [&] {
      add(std::exchange(count, 0), [&](size_t k) { return batch[k]; });
    };
    for_each_candidate(graph, first, end, [&](const Synapse& candidate) {
      batch[count] = candidate;
      if (++count == batch.size()) add_batch();
    });
    add_batch();
  }

  HEBBLY_KERNEL void add_rows(u32 first, u32 end) {
    const u32* row_offsets = graph_.at(graph_.row_offsets);
    const Listed& lists = sparse_loop_.listed;
    if (std::max({lists.number, lists.target, lists.source, lists.delay_steps}) < 0) {
      return add(row_offsets[end] - row_offsets[first],
                 [start = row_offsets[first]](size_t k) { return Synapse{u32(start + k)}; });
    }
    for (u32 row = first; row < end; ++row) {
      if (row_offsets[row] < row_offsets[row + 1]) add_row(row);
    }
  }

  __attribute__((noinline)) HEBBLY_KERNEL void add_row(u32 row) {
    const GraphView graph = graph_;
    const size_t first = graph.at(graph.row_offsets)[row];
    const u32 count = graph.at(graph.row_offsets)[row + 1] - first;
    const auto from = [&](const auto* targets) {
      add(count, [&](size_t k) { return graph.synapse(first + k, row, targets[first + k]); });
    };
    has_16_bit_indices(graph.wiring.targets) ? from(graph.at<unsigned short>(graph.targets))
                                             : from(graph.at(graph.targets));
  }

  // Each row is prefetched while the one before it is replayed.
  template <class Target>
  void replay_rows() {
    const TargetLogAccess log(sparse_loop_.arguments, frame_);
    if (log.header->last_key == 0) return;
    std::optional<u32> previous;
    for_each_row(sparse_loop_.arguments, frame_, [&](u32 row) {
      log.prefetch_row<Target>(row);
      if (previous) replay_row<Target>(log, *previous);
      previous = row;
    });
    if (previous) replay_row<Target>(log, *previous);
  }

  template <class Target>
  HEBBLY_KERNEL void replay_row(const TargetLogAccess& log, u32 row) {
    const GraphView graph = graph_;
    log.replay_row<Target>(row, [&](const u32* positions, const u32* keys, u32 count) {
      add(count, [&](size_t k) {
        return LoggedSynapse{
            graph.synapse(positions[k], row, graph.at<Target>(graph.targets)[positions[k]]),
            TargetLogView::get_entry(keys[k]), TargetLogView::get_event(keys[k])};
      });
      flush();
    });
  }

  // Each column is prefetched while the search for the next one goes on.
  template <class T>
  void add_incoming(const T* events) {
    constexpr u32 kPrefetchedSynapses = 128;
    std::optional<u32> previous;
    for_each_nonzero(events, int(graph_.wiring.targets), [&](int target) {
      const u32 first = graph_.at(graph_.column_offsets)[target];
      for (u32 entry = first; entry < first + kPrefetchedSynapses; entry += kGroup) {
        __builtin_prefetch(graph_.at(graph_.incoming) + entry);
        __builtin_prefetch(graph_.at(graph_.rows) + entry);
      }
      if (previous) add_column(*previous);
      previous = target;
    });
    if (previous) add_column(*previous);
  }

  HEBBLY_KERNEL void add_column(u32 target) {
    const GraphView graph = graph_;
    const u32 first = graph.at(graph.column_offsets)[target];
    const u32 count = graph.at(graph.column_offsets)[target + 1] - first;
    const u32* positions = graph.at(graph.incoming) + first;
    const u32* rows = graph.at(graph.rows) + first;
    if (graph.delay_count > 1 || graph.numbers >= 0)
      return add(count, [&](size_t k) { return graph.synapse(positions[k], rows[k], target); });
    add(count, [&](size_t k) {
      return Synapse{positions[k], positions[k], target, rows[k], graph.min_delay_steps};
    });
  }

  __attribute__((noinline)) void flush() {
    for (size_t k = 0; k < sparse_loop_.steps.size() && listed_ > 0; ++k) {
      auto [call, is_scratch] = sparse_loop_.steps[k];
      call.out += is_scratch[0] ? frame_.scratch_shift : 0;
      for (size_t in = 0; in < call.in.size(); ++in)
        call.in[in] += is_scratch[in + 1] ? frame_.scratch_shift : 0;
      if (call.count == 0) call.count = int(listed_);
      call.run(&call, frame_);
    }
    listed_ = 0;
  }

  const SparseLoop& sparse_loop_;
  const Frame& frame_;
  GraphView graph_;
  u32 listed_ = 0;
};

const Call* traversal(const Call* call, const Frame& frame) {
  const auto& sparse_loop = detail_of<SparseLoop>(call);
  const GraphLayout& graph = sparse_loop.arguments.graph;
  const bool builds = sparse_loop.arguments.kind == TraversalArguments::Kind::candidates;
  std::mutex turn;
  frame.share(builds ? i64(graph.wiring.tasks()) : graph.wiring.sources * graph.delay_count, 1,
              sparse_loop.is_divisible ? (builds ? 4 : 1) * i64{graph.capacity} : 0,
              [&](i64 first, i64 end) {
                Frame own = frame.for_part(first, sparse_loop.scratch, sparse_loop.scratch_bytes);
                own.turn = &turn;
                Lister(sparse_loop, own).run(first, end);
              });
  return call + 1;
}

// Rows go in batches, so that the memory of the later ones is on its way meanwhile.
template <class T, class Target, bool kWeighted>
HEBBLY_KERNEL void send(T* out, const Transmission& transmission, const Frame& frame) {
  const GraphView graph = view_of(transmission.arguments, frame);
  const u32* row_offsets = graph.at(graph.row_offsets);
  const Target* targets = graph.at<Target>(graph.targets);
  const T* weights = cells_of<T>({transmission.weights, 0, 0, transmission.shared_weights}, frame);
  const double scalar = *frame.at<double>(transmission.factor);
  const TableView& table = transmission.by_source;
  const T* factors =
      table.offset < 0 ? nullptr : cells_of<T>(table, frame) + i64(scalar) * table.columns;
  constexpr size_t kBatch = 256;
  constexpr size_t kAhead = 8;
  std::array<u32, kBatch> rows;
  size_t count = 0;
  const auto flush = [&] {
    for (size_t next = 0; next < count + kAhead; ++next) {
      if (next < count) {
        const u32 first = row_offsets[rows[next]];
        const u32 length = std::min(row_offsets[rows[next] + 1] - first, 256U);
        for (u32 k = 0; k < length + 15; k += 16) {
          if (kWeighted) __builtin_prefetch(weights + first + k);
          __builtin_prefetch(targets + first + k);
        }
      }
      if (next < kAhead) continue;
      const u32 row = rows[next - kAhead];
      const T factor = factors == nullptr ? T(scalar) : factors[row / graph.delay_count];
#pragma GCC unroll 2
      for (size_t k = row_offsets[row], end = row_offsets[row + 1]; k < end; ++k)
        out[targets[k]] += kWeighted ? factor * weights[k] : factor;
    }
    count = 0;
  };
  for_each_row(transmission.arguments, frame, [&](u32 row) {
    __builtin_prefetch(row_offsets + row);
    rows[count] = row;
    if (++count == kBatch) flush();
  });
  if (count > 0) flush();
}

template <class T>
const Call* transmit(const Call* call, const Frame& frame) {
  const auto& transmission = detail_of<Transmission>(call);
  constexpr std::array kForms{send<T, u32, false>, send<T, u32, true>,
                              send<T, unsigned short, false>, send<T, unsigned short, true>};
  kForms.at(2 * size_t(has_16_bit_indices(transmission.arguments.graph.wiring.targets)) +
            size_t(transmission.weights >= 0))(frame.at<T>(call->out), transmission, frame);
  return call + 1;
}

template <class T>
HEBBLY_KERNEL const Call* list(const Call* call, const Frame& frame) {
  const EventList events = list_of(detail_of<TraversalArguments>(call), frame);
  const auto now = u64(*frame.at<double>(call->in[1]));
  u32* units = events.units(now);
  u32 count = events.count(now);
  for_each_nonzero(frame.at<T>(call->in[0]), call->count,
                   [&](int unit) { units[count++] = call->first + unit; });
  *events.header(now) = events.stamp(now) + count;
  return call + 1;
}

template <class T>
HEBBLY_KERNEL const Call* mark(const Call* call, const Frame& frame) {
  const auto& window = detail_of<Window>(call);
  u32* words = frame.at<u32>(call->out) + i64(*frame.at<double>(call->in[1]));
  const auto set = [&](int unit) {
    const i64 bit = call->first + unit - window.first;
    if (bit >= 0 && bit < window.count) words[bit / 32] |= 1U << bit % 32;
  };
  const T* values = frame.at<T>(call->in[0]);
  if (call->count == 1) {  // perhaps a scalar, which has no padding
    if (*values != 0) set(0);
  } else if (window.first == 0) {  // then each group has half a word, and needs no branch
    auto* halves = reinterpret_cast<std::byte*>(words) + call->first / 8;
    const auto count = int(std::min<i64>(call->count, window.count - call->first));
    const auto put = [&](int first, int present) {
      const auto bits = uint16_t(nonzero_bits(values + first, present));
      std::memcpy(halves + first / 8, &bits, sizeof bits);
    };
    int first = 0;
#pragma GCC unroll 4
    for (; first + kGroup <= count; first += kGroup) put(first, kGroup);
    if (first < count) put(first, count - first);
  } else {
    for_each_nonzero(values, call->count, set);
  }
  return call + 1;
}

template <bool kInserts>
const Call* build(const Call* call, const Frame& frame) {
  const auto& [arguments, listed] = detail_of<EdgeInsertion>(call);
  const GraphView graph = view_of(arguments, frame);
  // Sorting the rows undoes whatever order the threads come in.
  while (!frame.turn->try_lock()) std::this_thread::yield();  // a turn is shorter than a sleep
  const std::scoped_lock lock(std::adopt_lock, *frame.turn);
  for (int k = 0; k < call->count; ++k) {
    const Synapse candidate{0, frame.listed(listed.number)[k], frame.listed(listed.target)[k],
                            frame.listed(listed.source)[k], 0};
    const double delay_steps = frame.at<double>(call->in[0])[k];
    kInserts ? graph.insert_edge(candidate, delay_steps) : graph.count_edge(candidate, delay_steps);
  }
  return call + 1;
}

// Turns `count` counts into starts, and puts their total after them. Too many leave all empty.
void sum_up(u32* counts, u32 count, u32 capacity) {
  counts[count] = std::reduce(counts, counts + count);
  std::exclusive_scan(counts, counts + count, counts, 0U);
  if (counts[count] > capacity) std::fill_n(counts, count, 0);
}

const Call* sum_rows(const Call* call, const Frame& frame) {
  const GraphView graph = view_of(detail_of<TraversalArguments>(call), frame);
  sum_up(graph.at(graph.row_offsets) + 1, graph.row_count(), graph.capacity);
  return call + 1;
}

const Call* sort_rows(const Call* call, const Frame& frame) {
  const GraphView graph = view_of(detail_of<TraversalArguments>(call), frame);
  frame.share(graph.row_count(), 1, graph.capacity, [&](i64 first, i64 end) {
    for (auto row = u32(first); row < end; ++row)
      graph.sort_row(row, [](auto* values, u32 count) { sort_numbers(values, count); });
  });
  return call + 1;
}

const Call* index_targets(const Call* call, const Frame& frame) {
  const GraphView graph = view_of(detail_of<TraversalArguments>(call), frame);
  const u32* row_offsets = graph.at(graph.row_offsets);
  u32* counts = graph.at(graph.column_offsets) + 1;
  for (u32 position = 0; position < row_offsets[graph.row_count()]; ++position)
    ++counts[graph.target_at(position)];
  sum_up(counts, graph.wiring.targets, graph.capacity);
  for (u32 row = 0; row < graph.row_count(); ++row) {
    for (u32 position = row_offsets[row]; position < row_offsets[row + 1]; ++position)
      graph.insert_incoming_edge(graph.synapse(position, row, graph.target_at(position)));
  }
  return call + 1;
}

template <auto kMember>
const Call* update_log(const Call* call, const Frame& frame) {
  (TargetLogAccess(detail_of<TraversalArguments>(call), frame).*kMember)();
  return call + 1;
}

template <class T>
void add(TypedKernels& kernels) {
  kernels.transmit = transmit<T>;
  kernels.list = list<T>;
  kernels.mark = mark<T>;
}

}  // namespace

void add_traversal_kernels(Kernels& kernels) {
  add<float>(kernels.f32);
  add<double>(kernels.f64);
  kernels.traversal = traversal;
  kernels.count_edge = build<false>;
  kernels.insert_edge = build<true>;
  kernels.sum_rows = sum_rows;
  kernels.sort_rows = sort_rows;
  kernels.index_targets = index_targets;
  kernels.append_to_log = update_log<&TargetLogAccess::append>;
  kernels.clear_log = update_log<&TargetLogAccess::clear>;
}

}  // namespace hebbly::cpu
