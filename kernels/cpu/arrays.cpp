// Reductions, checks, conversions and tables.
#include <algorithm>
#include <atomic>

#include "kernels/cpu/packets.hpp"

namespace hebbly::cpu {
namespace {

// Combines map(value) over `count` values, group by group and then across the group.
template <Operator kCombiner, class T, class Map>
HEBBLY_INLINE Group<T> by_lane(const T* values, int count, Map map) {
  const T none = neutral<T>(kCombiner);
  Group<T> lanes = Group<T>::Constant(none);
  const int whole = count - count % kGroup;
  int first = 0;
  // Four groups are combined apart from the total, whose every addition waits for the last.
  for (; first + 4 * kGroup <= whole; first += 4 * kGroup) {
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) {
      const auto pair = [&](int at) {
        return Apply<kCombiner>::to(map(values[first + at + k]),
                                    map(values[first + at + kGroup + k]));
      };
      lanes[k] = Apply<kCombiner>::to(lanes[k], Apply<kCombiner>::to(pair(0), pair(2 * kGroup)));
    }
  }
  for (; first < whole; first += kGroup) {
#pragma omp simd
    for (int k = 0; k < kGroup; ++k)
      lanes[k] = Apply<kCombiner>::to(lanes[k], map(values[first + k]));
  }
  if (whole == count) return lanes;
#pragma omp simd
  for (int k = 0; k < kGroup; ++k) {
    const T value = map(values[whole + k]);
    lanes[k] = Apply<kCombiner>::to(lanes[k], k < count - whole ? value : none);
  }
  return lanes;
}

template <Operator kCombiner, class T>
HEBBLY_INLINE T combined(const T* values, int count) {
  Group<T> lanes = by_lane<kCombiner>(values, count, [](T value) { return value; });
  if constexpr (kCombiner == Operator::add) return lanes.sum();
  Group<T> nans;
#pragma omp simd
  for (int k = 0; k < kGroup; ++k) nans[k] = op::is_nan(lanes[k]) ? 1 : 0;
  if (nonzero_bits(nans.data()) != 0) return NAN;
  return kCombiner == Operator::min ? lanes.minCoeff() : lanes.maxCoeff();
}

template <Operator kCombiner, class T>
HEBBLY_KERNEL const Call* reduce(const Call* call, const Frame& frame) {
  double& total = *frame.at<double>(call->out);
  total = Apply<kCombiner>::to(total,
                               double(combined<kCombiner>(frame.at<T>(call->in[0]), call->count)));
  return call + 1;
}

template <Operator kCombiner, class T>
HEBBLY_KERNEL const Call* reduce_lines(const Call* call, const Frame& frame) {
  const T* values = frame.at<T>(call->in[0]);
  for (int line = 0; line < call->lines; ++line, values += padded(call->count))
    frame.at<T>(call->out)[line] = combined<kCombiner>(values, call->count);
  return call + 1;
}

template <Operator kCombiner, class T>
HEBBLY_KERNEL const Call* merge_lines(const Call* call, const Frame& frame) {
  for (int first = 0; first < call->count; first += kGroup) {
    auto out = view<Group<T>>(frame.at<T>(call->out) + first);
    Group<T> lanes = out;
    const T* values = frame.at<T>(call->in[0]) + first;
    for (int line = 0; line < call->lines; ++line, values += padded(call->count)) {
#pragma omp simd
      for (int k = 0; k < kGroup; ++k) lanes[k] = Apply<kCombiner>::to(lanes[k], values[k]);
    }
    out = lanes;
  }
  return call + 1;
}

// Its bits are all 0 if the value is finite or, without kFinite, if it is 0.
template <bool kFinite, class T>
HEBBLY_INLINE BitsOf<T> badness(T value) {
  return magnitude_bits(kFinite ? value * 0 : value);
}

template <class T, bool kFinite>
HEBBLY_INLINE bool any_is_bad(const T* values, int count, int lines) {
  using Bits = BitsOf<T>;
  const int whole = (count - 1) / kGroup * kGroup;
  std::array<Bits, kGroup> inner{};
  std::array<Bits, kGroup> last{};
  for (int line = 0; line < lines; ++line, values += whole + kGroup) {
    for (int first = 0; first < whole; first += kGroup) {
#pragma omp simd
      for (int k = 0; k < kGroup; ++k) inner[k] |= badness<kFinite>(values[first + k]);
    }
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) last[k] |= badness<kFinite>(values[whole + k]);
  }
  Bits all = 0;
#pragma omp simd reduction(| : all)
  for (int k = 0; k < kGroup; ++k) all |= inner[k] | (last[k] & (0 - Bits(k < count - whole)));
  return all != 0;
}

__attribute__((noinline)) const Call* fail(const Call* call, const Frame& frame, u64 at_start) {
  const std::atomic_ref<u64> fault(frame.at<AgentHeader>(0)->fault);
  const u64 code = at_start + fault_code(u64(*frame.at<double>(kStepOffset)), false, 0);
  for (u64 seen = fault; code < seen && !fault.compare_exchange_weak(seen, code);) {
  }
  return call + 1;
}

template <class T, bool kFinite>
HEBBLY_KERNEL const Call* check(const Call* call, const Frame& frame) {
  if (any_is_bad<T, kFinite>(frame.at<T>(call->in[0]), call->count, call->lines))
    return fail(call, frame, call->number);
  return call + 1;
}

template <bool kFinite>
const Call* check_scalar(const Call* call, const Frame& frame) {
  if (badness<kFinite>(*frame.at<double>(call->in[0])) != 0) return fail(call, frame, call->number);
  return call + 1;
}

template <class T, bool kBySource>
HEBBLY_KERNEL const Call* broadcast(const Call* call, const Frame& frame) {
  T* out = frame.at<T>(call->out);
  const T* in = frame.at<T>(call->in[0]);
  const auto pitch = int(padded(call->count));
  for (int first = 0, lines = call->lines; first < pitch; first += kGroup) {
    for (int line = 0; line < lines; ++line) {
      if constexpr (kBySource) {
        view<Group<T>>(out + line * pitch + first).setConstant(in[line]);
      } else {
        view<Group<T>>(out + line * pitch + first) = view<Group<T>>(in + first);
      }
    }
  }
  return call + 1;
}

template <class To, class From>
const Call* convert(const Call* call, const Frame& frame) {
  To* out = frame.at<To>(call->out);
  const From* in = frame.at<From>(call->in[0]);
  for (int first = 0; first < call->count; first += kGroup) {
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) out[first + k] = To(in[first + k]);
  }
  return call + 1;
}

template <class To, class From>
const Call* convert_one(const Call* call, const Frame& frame) {
  *frame.at<To>(call->out) = To(*frame.at<From>(call->in[0]));
  return call + 1;
}

template <class T, bool kOffDiagonal>
const Call* number_units(const Call* call, const Frame& frame) {
  T* out = frame.at<T>(call->out);
  for (int k = 0; k < round_up(call->count, kGroup); ++k) {
    out[k] = kOffDiagonal ? T(call->first + k != call->line) : T(call->first + k);
  }
  return call + 1;
}

template <class T, class Cell, unsigned kScalars>
const Call* gather(const Call* call, const Frame& frame) {
  const auto& table = detail_of<TableView>(call);
  const Cell* cells = cells_of<Cell>(table, frame);
  const double* rows = frame.at<double>(call->in[0]);
  const double* columns = frame.at<double>(call->in[1]);
  for (int k = 0; k < call->count; ++k) {
    const auto row = i64(rows[(kScalars & 1) != 0 ? 0 : k]);
    frame.at<T>(call->out)[k] =
        T(cells[row * table.columns + i64(columns[(kScalars & 2) != 0 ? 0 : k])]);
  }
  return call + 1;
}

template <class T, class Cell>
const Call* read_row(const Call* call, const Frame& frame) {
  const auto& table = detail_of<TableView>(call);
  const Cell* row =
      cells_of<Cell>(table, frame) + i64(*frame.at<double>(call->in[0])) * table.columns;
  std::copy_n(row + call->first, call->count, frame.at<T>(call->out));
  return call + 1;
}

template <class T, class Cell>
const Call* store(const Call* call, const Frame& frame) {
  const auto& window = detail_of<Window>(call);
  const i64 begin = std::max<i64>(call->first, window.first);
  const i64 count = std::min<i64>(call->first + call->count, window.first + window.count) - begin;
  if (count <= 0) return call + 1;
  const T* values = frame.at<T>(call->in[0]) + (begin - call->first);
  const auto row = i64(*frame.at<double>(call->in[1]));
  Cell* cells = frame.at<Cell>(call->out) + row * window.pitch +
                (begin - window.first) * window.columns + call->line * window.line_stride;
  if (window.columns == 1) {
    std::copy_n(values, count, cells);
  } else {
    for (i64 k = 0; k < count; ++k) cells[k * window.columns] = Cell(values[k]);
  }
  return call + 1;
}

template <class T>
const Call* running_sum(const Call* call, const Frame& frame) {
  T* out = frame.at<T>(call->out);
  const T* values = frame.at<T>(call->in[0]);
  double& carried = *frame.at<double>(call->in[1]);
  T sum = call->first == 0 ? 0 : T(carried);
  const int count = call->count;
#pragma omp simd reduction(inscan, + : sum)
  for (int k = 0; k < count; ++k) {
    sum += values[k];
#pragma omp scan inclusive(sum)
    out[k] = sum;
  }
  carried = sum;
  return call + 1;
}

template <class T, class Cell>
constexpr std::array<Kernel, 4> kGathers{gather<T, Cell, 0>, gather<T, Cell, 1>, gather<T, Cell, 2>,
                                         gather<T, Cell, 3>};

template <class T, class Other>
void add(TypedKernels& kernels) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HEBBLY_BY_COMBINER(name)                                                        \
  kernels.name = [](Operator combiner) -> Kernel {                                      \
    if (combiner == Operator::add) return name<Operator::add, T>;                       \
    return combiner == Operator::min ? name<Operator::min, T> : name<Operator::max, T>; \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  HEBBLY_BY_COMBINER(reduce);
  HEBBLY_BY_COMBINER(reduce_lines);
  HEBBLY_BY_COMBINER(merge_lines);
  kernels.repeat_targets = broadcast<T, false>;
  kernels.broadcast_sources = broadcast<T, true>;
  kernels.gather = [](bool is_f64, unsigned scalars) {
    return (is_f64 ? kGathers<T, double> : kGathers<T, float>).at(scalars);
  };
  kernels.read_row = [](bool is_f64) -> Kernel {
    return is_f64 ? read_row<T, double> : read_row<T, float>;
  };
  kernels.store = [](bool is_f64) -> Kernel { return is_f64 ? store<T, double> : store<T, float>; };
  kernels.convert = convert<T, Other>;
  kernels.from_scalar = convert_one<T, double>;
  kernels.index = number_units<T, false>;
  kernels.off_diagonal = number_units<T, true>;
  kernels.check = check<T, false>;
  kernels.check_finite = check<T, true>;
  kernels.running_sum = running_sum<T>;
}

}  // namespace

void add_array_kernels(Kernels& kernels) {
  add<float, double>(kernels.f32);
  add<double, float>(kernels.f64);
  kernels.fail = fail;
  kernels.check = check_scalar<false>;
  kernels.check_finite = check_scalar<true>;
}

}  // namespace hebbly::cpu
