// The interface of the CPU kernels. They are built once for each x86-64 level, as libraries of
// their own, so no Eigen type may cross here.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/common/agent.hpp"
#include "kernels/common/graph.hpp"

namespace hebbly::cpu {

// Arrays are padded to whole groups. Padding holds anything, and is never part of a result.
constexpr int kGroup = 16;
constexpr i64 padded(i64 length) { return round_up(length, kGroup); }

// A compiler does not vectorise calls to libm, so these take Eigen's versions.
constexpr bool is_transcendental(Operator op) {
  using enum Operator;
  return op == exp || op == log || op == sin || op == cos || op == tanh || op == sigmoid ||
         op == softplus || op == exprel;
}

// Threads that have no agent of their own to run.
class ThreadPool {
 public:
  using Task = void (*)(const void* work, int part);
  // Among how many threads, this one included, a job may be split just now.
  [[nodiscard]] virtual int size() const = 0;
  // Part 0 runs on this thread.
  virtual void run(int parts, Task task, const void* work) const = 0;

 protected:
  ~ThreadPool() = default;
};

// Fewer weights than this are not worth handing to another thread.
constexpr i64 kMinShare = 1 << 17;

inline i64 distance(const void* from, const void* to) {
  return reinterpret_cast<std::intptr_t>(to) - reinterpret_cast<std::intptr_t>(from);
}

struct Frame {
  std::byte* agent;
  std::byte* shared;
  const ThreadPool* thread_pool;
  i64 scratch_shift = 0;       // from the agent's scratch space to this thread's
  std::mutex* turn = nullptr;  // among the threads that share a traversal

  // The agent's own scratch space goes with the part of a job that begins at 0.
  [[nodiscard]] Frame for_part(i64 first, i64 scratch, i64 scratch_bytes) const {
    struct alignas(64) CacheLine {
      std::array<std::byte, 64> bytes;
    };
    Frame own = *this;
    if (first == 0) return own;
    thread_local std::vector<CacheLine> lines;
    lines.resize(std::max<size_t>(lines.size(), divide_up(scratch_bytes, sizeof(CacheLine))));
    own.scratch_shift = distance(agent + scratch, lines.data());
    return own;
  }

  // Calls work(first, end) on ranges that cover 0 to `count`, cut at multiples of `granule`.
  // Where they are cut must change no result. `weights` is what the whole job comes to.
  template <class Work>
  void share(i64 count, i64 granule, i64 weights, const Work& work) const {
    const i64 granules = divide_up(count, granule);
    const i64 most = std::min(granules, weights / kMinShare);
    const i64 parts = most > 1 ? std::min<i64>(most, thread_pool->size()) : 1;
    if (parts == 1) return work(0, count);
    const auto one_part = [&](int part) {
      work(granules * part / parts * granule,
           std::min(count, granules * (part + 1) / parts * granule));
    };
    thread_pool->run(
        int(parts),
        [](const void* each, int part) { (*static_cast<decltype(&one_part)>(each))(part); },
        &one_part);
  }

  template <class T>
  [[nodiscard]] T* at(i64 offset) const {
    return reinterpret_cast<T*>(agent + offset);
  }
  // One of the fields of Listed.
  [[nodiscard]] u32* listed(i64 offset) const { return at<u32>(offset + scratch_shift); }
};

// One instruction. Operands are offsets into the agent, and a scalar is always a double.
struct Call;
using Kernel = const Call* (*)(const Call*, const Frame&);  // returns the next one to run

struct Call {
  Kernel run = nullptr;
  i64 out = 0;
  std::array<i64, 3> in{};
  int count = 1;   // of units in this tile
  int first = 0;   // its first unit
  int line = 0;    // the source, in a parallel loop over synapses
  u64 number = 0;  // a draw's place, a fault's code at step 0, or a jump's length
  const void* detail = nullptr;
  int lines = 1;  // that lie end to end, each padded to whole groups, if the kernel takes several
};

// Units `first` to `first + count - 1` of a parallel loop over `columns` sources go to one row.
struct Window {
  i64 first, count, columns, pitch;
  i64 line_stride = 1;
};

// A few units' uniform or normal draws for the next steps, which cost no more than one step's.
struct alignas(64) PrefetchedDraws {
  static constexpr int kMaxUnits = 2 * kGroup;

  std::array<double, size_t{5} * kGroup> values;  // in the draw's own precision
  u64 key, end_step;
};

struct TableView {
  i64 offset, rows, columns;
  bool shared;
};

// Vectors that lie `pitch` apart: a matrix's columns, one for each source, or a table's rows.
struct Columns {
  i64 offset, length, pitch;
  i64 count;     // the most, if a scalar says how many are in use
  i64 count_at;  // that scalar, or -1
  bool shared, excludes_diagonal;
  i64 symmetry_at = -1;  // a scalar of Plan::symmetry_flags, or -1

  template <class T>
  [[nodiscard]] T* in(const Frame& frame) const {
    return reinterpret_cast<T*>((shared ? frame.shared : frame.agent) + offset);
  }
  [[nodiscard]] i64 used(const Frame& frame) const {
    return count_at < 0 ? count : i64(*frame.at<double>(count_at));
  }
};

struct Outer {
  Columns matrix, by_target, by_source;
};

constexpr int kMaxUpdateTerms = 8;

struct Update {
  struct Factor {
    i64 offset;
    bool by_row;
  };
  Columns matrix;
  Factor keep, change;
  i64 scratch;  // for two columns
  int terms;
  std::array<i64, kMaxUpdateTerms> posts, pres;
  i64 low = -1, high = -1;  // scalars, if the result is clipped
};

struct ProductTerm {
  Columns matrix;
  bool transposed, negative;
  bool adds;  // to what `out` holds
};

// The offsets of a TargetLog's variables.
struct TargetLogLayout {
  struct Operand {
    i64 variable, pitch, row, values, history;
    bool is_f64;
  };
  i64 words, events;
  bool has_f64_events;
  i64 is_eager, is_full;
  u32 max_entries, max_events;
  bool is_adaptive;
  std::vector<Operand> scalars{}, by_source{}, by_target{};
  std::vector<std::pair<i64, i64>>
      synapse_arrays{};  // to prefetch: the offset, and a value's bytes
};

// Which synapses of a graph to visit.
struct TraversalArguments {
  enum class Kind { all, from_sources, to_targets, candidates };
  Kind kind;
  GraphLayout graph;
  bool shared;
  i64 events;  // an event list, or a value per target
  u32 slots, pitch;
  i64 clock;
  bool is_delayed, has_f64_events;
  const TargetLogLayout* log = nullptr;  // if the traversal replays it
};

// Where the fields of a tile's synapses are listed, or -1 for those that no call reads.
struct Listed {
  i64 position = -1, number = -1, target = -1, source = -1, delay_steps = -1;
  i64 log_entry = -1, log_event = -1;
};

// The number of a take or put whose list counts up: all the way, or row by row.
constexpr u64 kInOrder = 1, kInRuns = 2;

struct SparseLoop {
  TraversalArguments arguments;
  Listed listed;
  int tile;
  i64 scratch, scratch_bytes;
  bool is_divisible;  // among threads
  bool is_in_order;   // so the positions in a tile must be consecutive
  struct Step {
    Call call;                       // a count of 0 stands for the tile's
    std::array<bool, 4> is_scratch;  // `out`, and then `in`
  };
  std::vector<Step> steps{};
};

// Adds weight * factor to each synapse's target.
struct Transmission {
  TraversalArguments arguments;
  i64 weights;  // or -1
  bool shared_weights;
  i64 factor;           // a scalar, or a table's row if there is one
  TableView by_source;  // its offset is -1 if not
};

struct EdgeInsertion {
  TraversalArguments arguments;
  Listed listed;
};

// Kernels in one precision. The comments give `out`, `in` and `detail`.
struct TypedKernels {
  // Bit k of `scalars` is set if operand k is one. Only `copy` may have nothing but scalars.
  Kernel (*elementwise)(Operator op, unsigned scalars);
  Kernel (*reduce)(Operator combiner);        // scalar, which is combined with it; values
  Kernel (*draw)(Distribution, bool shared);  // values; two arguments and the parallel loop
  Kernel (*prefetch_draws)(Distribution, bool shared);    // as `draw`, with a PrefetchedDraws first
  Kernel (*gather)(bool is_f64_table, unsigned scalars);  // values; row, column; TableView
  Kernel (*read_row)(bool is_f64_table);                  // values; row; TableView
  Kernel (*store)(bool is_f64_table);                     // table; values, row; Window
  Kernel convert;                                         // values; values in the other precision
  Kernel from_scalar;                                     // one element
  Kernel index, off_diagonal;                             // values
  Kernel check, check_finite;                             // none; values, of several lines
  Kernel repeat_targets, broadcast_sources;  // values, of several lines; a value per target or line
  Kernel (*reduce_lines)(Operator combiner);  // a value per line; values, of several lines
  Kernel (*merge_lines)(Operator combiner);   // a value per target, which is combined with them
  Kernel running_sum;  // values; values, and a scalar that carries the sum from tile to tile
  Kernel product;      // values; operand; ProductTerm
  Kernel update;       // Update
  Kernel forward, accumulate_outer, backward, outer;  // Outer
  Kernel pending;                                     // values; none; Outer, with no matrix
  Kernel (*even_poisson)(bool shared);                // as `draw`, with a scalar mean
  Kernel (*even_bernoulli)(bool shared);              // as `draw`, with a scalar probability
  Kernel list;                                        // none; values, time; TraversalArguments
  Kernel mark;                                        // table; values, row; Window

  // On the synapses that a traversal has listed.
  Kernel (*take)(bool is_f64_table);           // values; list, row; TableView
  Kernel (*put)(bool is_f64_table);            // none; values, list, row; TableView
  Kernel (*put_in_matrix)(bool is_f64_table);  // table; values, row; pair of Window and Listed
  Kernel (*scatter)(Operator combiner);        // values per unit; values, list
  Kernel (*draw_listed)(Distribution, bool shared);  // as `draw`; Listed, of unit and line
  Kernel widen;                                      // values; list
  Kernel transmit;                                   // values per target; none; Transmission

  // As `product`, with a shared matrix, for agents of one wave.
  void (*shared_product)(const Call* call, std::span<const Frame> agents);
};

struct Kernels {
  int vector_bytes;  // of a register with which loops can be assembled, or 0
  const Call* (*fail)(const Call*, const Frame&, u64 fault);  // at step 0, as a check's `number`
  Kernel (*scalar)(Operator op);
  TypedKernels f32, f64;
  Kernel check, check_finite;                 // none; a scalar
  Kernel traversal;                           // SparseLoop
  Kernel count_edge, insert_edge;             // none; delays in float64; Placing
  Kernel sum_rows, sort_rows, index_targets;  // TraversalArguments
  Kernel append_to_log, clear_log;            // TraversalArguments

  // Gives a tridiagonal matrix with the same eigenvalues.
  void (*tridiagonalise)(const double* symmetric, i64 size, double* diagonal, double* below);
};

}  // namespace hebbly::cpu

extern "C" __attribute__((visibility("default"))) const hebbly::cpu::Kernels* hebbly_cpu_kernels();
