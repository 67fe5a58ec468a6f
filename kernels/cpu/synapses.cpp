// Moves values between arrays and a tile of listed synapses.
#include "kernels/cpu/gather.hpp"

namespace hebbly::cpu {
namespace {

template <class Cell>
Cell* row_of(const Call* call, const Frame& frame, i64 row) {
  const auto& table = detail_of<TableView>(call);
  return cells_of<Cell>(table, frame) + i64(*frame.at<double>(row)) * table.columns;
}

// Calls move(k, the k-th of the list), as one vector for each group that counts up.
template <class Move>
HEBBLY_INLINE void move_runs(const u32* list, int count, Move move) {
  int first = 0;
  for (; first + kGroup <= count; first += kGroup) {
    const size_t start = list[first];
    std::array<u32, kGroup> gaps;
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) gaps[k] = list[first + k] != u32(start + k) ? 1 : 0;
    if (nonzero_bits(gaps.data()) == 0) {
#pragma omp simd
      for (int k = 0; k < kGroup; ++k) move(first + k, start + k);
    } else {
      for (int k = first; k < first + kGroup; ++k) move(k, list[k]);
    }
  }
  for (; first < count; ++first) move(first, list[first]);
}

template <class T, class Cell>
const Call* take(const Call* call, const Frame& frame) {
  const Cell* cells = row_of<Cell>(call, frame, call->in[1]);
  const u32* list = frame.at<u32>(call->in[0]);
  T* __restrict out = frame.at<T>(call->out);
  if (call->number == kInOrder) {
    std::copy_n(cells + list[0], call->count, out);
  } else if (call->number == kInRuns) {
    move_runs(list, call->count, [&](size_t k, size_t index) { out[k] = T(cells[index]); });
  } else {
    gather_values(out, call->count, [&](size_t k) { return cells[list[k]]; });
  }
  return call + 1;
}

template <class T, class Cell>
const Call* put(const Call* call, const Frame& frame) {
  Cell* cells = row_of<Cell>(call, frame, call->in[2]);
  const T* values = frame.at<T>(call->in[0]);
  const u32* list = frame.at<u32>(call->in[1]);
  if (call->number == kInOrder) {
    std::copy_n(values, call->count, cells + list[0]);
  } else if (call->number == kInRuns) {
    move_runs(list, call->count, [&](size_t k, size_t index) { cells[index] = Cell(values[k]); });
  } else {
#pragma GCC unroll 4
    for (int k = 0, count = call->count; k < count; ++k) cells[list[k]] = Cell(values[k]);
  }
  return call + 1;
}

template <class T, class Cell>
const Call* put_in_matrix(const Call* call, const Frame& frame) {
  const auto& [window, listed] = detail_of<std::pair<Window, Listed>>(call);
  Cell* cells = frame.at<Cell>(call->out) + i64(*frame.at<double>(call->in[1])) * window.pitch;
  for (int k = 0; k < call->count; ++k) {
    const i64 row = frame.listed(listed.target)[k] - window.first;
    if (row >= 0 && row < window.count)
      cells[row * window.columns + frame.listed(listed.source)[k]] =
          Cell(frame.at<T>(call->in[0])[k]);
  }
  return call + 1;
}

template <Operator kCombiner, class T>
const Call* scatter(const Call* call, const Frame& frame) {
  T* out = frame.at<T>(call->out);
  const T* values = frame.at<T>(call->in[0]);
  const u32* list = frame.at<u32>(call->in[1]);
  for (int k = 0, count = call->count; k < count; ++k)
    out[list[k]] = Apply<kCombiner>::to(out[list[k]], values[k]);
  return call + 1;
}

template <class T>
const Call* widen(const Call* call, const Frame& frame) {
  std::copy_n(frame.at<u32>(call->in[0]), call->count, frame.at<T>(call->out));
  return call + 1;
}

template <class T>
void add(TypedKernels& kernels) {
  kernels.take = [](bool is_f64) -> Kernel { return is_f64 ? take<T, double> : take<T, float>; };
  kernels.put = [](bool is_f64) -> Kernel { return is_f64 ? put<T, double> : put<T, float>; };
  kernels.put_in_matrix = [](bool is_f64) -> Kernel {
    return is_f64 ? put_in_matrix<T, double> : put_in_matrix<T, float>;
  };
  kernels.scatter = [](Operator combiner) -> Kernel {
    if (combiner == Operator::add) return scatter<Operator::add, T>;
    return combiner == Operator::min ? scatter<Operator::min, T> : scatter<Operator::max, T>;
  };
  kernels.widen = widen<T>;
}

}  // namespace

void add_synapse_kernels(Kernels& kernels) {
  add<float>(kernels.f32);
  add<double>(kernels.f64);
}

}  // namespace hebbly::cpu
