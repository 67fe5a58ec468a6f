// Products with a matrix, and sums of outer products into one.
#include <numeric>
#include <vector>

#include "kernels/cpu/products.hpp"

namespace hebbly::cpu {
namespace {

// So many bytes of each of 64 vectors stay in a core's second cache while a product reuses them.
constexpr i64 kPanelBytes = 4096;

// Calls work(first, end) on panels of rows, on as many threads as are idle.
template <class T, class Work>
void for_each_panel(const Frame& frame, const Columns& matrix, Work work) {
  frame.share(
      padded(matrix.length), 4 * kGroup, matrix.length * matrix.count, [&](i64 first, i64 end) {
        const i64 rows = round_up(
            divide_up(end - first, divide_up(end - first, kPanelBytes / sizeof(T))), 4 * kGroup);
        for (; first < end; first += rows) work(first, std::min(end, first + rows));
      });
}

template <class T>
void dot_range(T* out, const T* columns, const Columns& matrix, const T* operand, i64 first,
               i64 end) {
  constexpr int kColumns = 8;  // so many sums hide the latency of a multiply-add
  for (; first + kColumns <= end; first += kColumns)
    dot_columns<kColumns>(out + first, columns + first * matrix.pitch, matrix.pitch, operand,
                          matrix.length);
  for (; first < end; first += 4) {
    with_constant<4>(end - first, [&](auto count) {
      dot_columns<count>(out + first, columns + first * matrix.pitch, matrix.pitch, operand,
                         matrix.length);
    });
  }
}

template <class T>
const Call* product(const Call* call, const Frame& frame) {
  const auto& term = detail_of<ProductTerm>(call);
  const Columns& matrix = term.matrix;
  T* out = frame.at<T>(call->out);
  const T* operand = frame.at<T>(call->in[0]);
  const T* columns = matrix.in<T>(frame);
  const i64 count = matrix.used(frame);
  const ColumnSum<T> sum{out,     padded(matrix.length),     columns,  matrix.pitch,
                         operand, T(term.negative ? -1 : 1), term.adds};
  if (matrix.symmetry_at >= 0 && is_mostly_nonzero(operand, count) &&
      test_symmetry<T>(frame, matrix)) {
    multiply_symmetric(frame, sum, count);
  } else if (term.transposed) {
    frame.share(count, 4, count * matrix.length,
                [&](i64 first, i64 end) { dot_range(out, columns, matrix, operand, first, end); });
  } else {
    share_column_sum(frame, sum, count);
  }
  return call + 1;
}

// Adds `sign` * matrix @ operand to each result, or replaces it if the sign is 0. A source that is
// 0 in every operand is not read.
template <class T>
void multiply_many(const Frame& frame, const Columns& matrix, const T* operands, T sign,
                   std::span<const typename OuterSum<T>::Column> results) {
  constexpr int kTerms = OuterSum<T>::kMaxTerms;
  const T* columns = matrix.in<T>(frame);
  const auto list_terms = [&](i64 first, OuterSum<T>& sum) {
    List list;
    sum.sign = sign == 0 ? 1 : sign;
    sum.adds = sign != 0 || first > 0;
    sum.count = list_used<T>(
        std::ssize(results), [&](i64 k) { return operands + results[k].offset + first; },
        int(std::clamp<i64>(matrix.count - first, 0, kTerms)), list);
    for (int k = 0; k < sum.count; ++k)
      sum.terms[k] = {columns + (first + list[k]) * matrix.pitch, operands + first + list[k]};
  };
  for_each_panel<T>(frame, matrix, [&](i64 first_row, i64 end_row) {
    thread_local std::vector<typename OuterSum<T>::Column> kept;
    kept.assign(results.begin(), results.end());
    const std::span fetching(kept);
    std::array<OuterSum<T>, 2> sums;
    list_terms(0, sums[0]);
    for (i64 block = 0; block * kTerms < matrix.count; ++block) {
      const OuterSum<T>& sum = sums[block % 2];
      OuterSum<T>& next = sums[(block + 1) % 2];
      list_terms((block + 1) * kTerms, next);
      for (int k = 0; k < std::ssize(fetching); ++k)
        fetching[k].next = k < next.count ? next.terms[k].vector : fetching[k].values;
      if (sum.count > 0 || !sum.adds) sum.run(first_row, end_row, fetching);
    }
  });
}

template <class T>
const Call* ahead(const Call* call, const Frame& frame) {
  const auto& outer = detail_of<Outer>(call);
  const Columns& matrix = outer.matrix;
  const i64 steps = outer.by_source.used(frame);
  const T* operands = outer.by_source.in<T>(frame);
  T* results = outer.by_target.in<T>(frame);
  const auto operand_of = [&](i64 step) { return operands + step * outer.by_source.pitch; };
  const auto result_of = [&](i64 step) { return results + step * outer.by_target.pitch; };

  // Sparse inputs that change on every step are cheaper one step at a time.
  i64 active = 0;
  List list;
  for (i64 step = 0; step < steps && active * 16 < steps * matrix.count; ++step) {
    for (i64 done = 0; done < matrix.count; done += kListed)
      active += list_nonzero(operand_of(step) + done,
                             int(std::min<i64>(kListed, matrix.count - done)), list);
  }
  if (steps < 3 || active * 16 < steps * matrix.count) {
    frame.share(padded(matrix.length), kGroup, active * matrix.length, [&](i64 first, i64 end) {
      for (i64 step = 0; step < steps; ++step) {
        ColumnSum<T>{result_of(step) + first,
                     end - first,
                     matrix.in<T>(frame) + first,
                     matrix.pitch,
                     operand_of(step),
                     1,
                     false}
            .run(matrix.count);
      }
    });
    return call + 1;
  }
  thread_local std::vector<typename OuterSum<T>::Column> kept;
  kept.resize(std::max<size_t>(kept.size(), steps));
  const std::span columns(kept.data(), steps);
  for (i64 step = 0; step < steps; ++step)
    columns[step] = {result_of(step), step * outer.by_source.pitch};
  multiply_many<T>(frame, matrix, operands, 0, columns);
  return call + 1;
}

template <class T>
void shared_product(const Call* call, std::span<const Frame> agents) {
  const auto& term = detail_of<ProductTerm>(call);
  const Columns& matrix = term.matrix;
  const Frame& leader = agents.front();
  if (term.transposed) {
    const i64 at_once = round_up(divide_up(1 << 14, matrix.length), 4);
    leader.share(matrix.count, at_once, matrix.count * matrix.length, [&](i64 first, i64 end) {
      for (; first < end; first += at_once) {
        for (const Frame& agent : agents) {
          dot_range(agent.at<T>(call->out), matrix.in<T>(leader), matrix, agent.at<T>(call->in[0]),
                    first, std::min(end, first + at_once));
        }
      }
    });
    return;
  }
  std::vector<typename OuterSum<T>::Column> columns;
  for (const Frame& agent : agents) {
    if (!term.adds) span_of(agent.at<T>(call->out), padded(matrix.length)).setZero();
    columns.push_back({agent.at<T>(call->out), (agent.agent - leader.agent) / i64(sizeof(T))});
  }
  multiply_many<T>(leader, matrix, leader.at<T>(call->in[0]), term.negative ? -1 : 1, columns);
}

// Adds the terms to some rows of the matrix. Without a decay, a source that is 0 in all is skipped.
template <class T>
void add_terms(const OuterSum<T>& sum, T* values, const Columns& matrix, i64 first_row,
               i64 end_row) {
  for (i64 done = 0; done < matrix.count; done += kListed) {
    const int count = int(std::min<i64>(kListed, matrix.count - done));
    List list;
    int listed = count;
    if (sum.keep != nullptr || !sum.adds) {
      std::iota(list.begin(), list.begin() + count, 0);
    } else {
      listed = list_used<T>(
          sum.count, [&](i64 k) { return sum.terms[k].coefficients + done; }, count, list);
    }
    std::array<typename OuterSum<T>::Column, kListed> columns;
    const auto top_of = [&](int k) {
      return values + (done + list[std::min(k, listed - 1)]) * matrix.pitch;
    };
    for (int k = 0; k < listed; ++k)
      columns[k] = {top_of(k), done + list[k], top_of(k + OuterSum<T>::kWidth)};
    sum.run(first_row, end_row, std::span(columns).first(listed));
  }
  for (i64 unit = first_row; matrix.excludes_diagonal && unit < std::min(end_row, matrix.length);
       ++unit)
    values[unit * matrix.pitch + unit] = 0;
}

template <class T, bool kAdds>
const Call* accumulate_outer(const Call* call, const Frame& frame) {
  const auto& outer = detail_of<Outer>(call);
  const i64 count = outer.by_target.used(frame);
  if (outer.matrix.symmetry_at >= 0 && !has_symmetric_terms<T>(outer, frame))
    *frame.at<double>(outer.matrix.symmetry_at) = kAsymmetric;
  OuterSum<T> sum;
  for (i64 done = 0; done < count; done += sum.count) {
    sum.adds = kAdds || done > 0;
    sum.count = int(std::min<i64>(count - done, OuterSum<T>::kMaxTerms));
    for (int k = 0; k < sum.count; ++k) {
      sum.terms[k] = {outer.by_target.in<T>(frame) + (done + k) * outer.by_target.pitch,
                      outer.by_source.in<T>(frame) + (done + k) * outer.by_source.pitch};
    }
    for_each_panel<T>(frame, outer.matrix, [&](i64 first, i64 end) {
      add_terms(sum, outer.matrix.in<T>(frame), outer.matrix, first, end);
    });
  }
  return call + 1;
}

// Eigen transposes one square at a time within the registers.
template <class T>
HEBBLY_KERNEL void transpose(const Frame& frame, const Columns& transposed, const Columns& matrix) {
  T* const to = transposed.in<T>(frame);
  const T* const from = matrix.in<T>(frame);
  const i64 to_pitch = transposed.pitch;
  const i64 to_count = transposed.count;
  constexpr int kSide = kLanes<T>;
  for (i64 column = 0; column < padded(matrix.count); column += kSide) {
    for (i64 row = 0; row < matrix.length; row += kSide) {
      Eigen::Array<T, kSide, kSide> square;
      unrolled<kSide>([&](int k) {
        const i64 present = std::min(column + k, matrix.count - 1);
        square.col(k) = view<Packet<T>>(from + present * matrix.pitch + row);
      });
      square.transposeInPlace();
      unrolled<kSide>([&](int k) {
        if (row + k < to_count) view<Packet<T>>(to + (row + k) * to_pitch + column) = square.col(k);
      });
    }
  }
}

// Returns the transpose of `matrix` in this thread's buffer, which has space for `extra` more
// values.
template <class T>
Columns transpose_into_buffer(const Frame& frame, const Columns& matrix, i64 extra) {
  thread_local Eigen::Array<T, Eigen::Dynamic, 1> buffer;
  const i64 pitch = padded(matrix.count);
  buffer.resize(std::max<i64>(buffer.size(), pitch * matrix.length + extra));
  const i64 offset = reinterpret_cast<std::byte*>(buffer.data()) - frame.agent;
  const Columns transposed{offset, matrix.count, pitch, matrix.length, -1, false, false};
  transpose<T>(frame, transposed, matrix);
  return transposed;
}

// by_source = transpose(matrix) by_target. If the matrix is much larger than the batch, this
// computes transpose(by_target) matrix instead, which reads the matrix in place.
template <class T>
const Call* back(const Call* call, const Frame& frame) {
  const auto& [matrix, by_target, by_source] = detail_of<Outer>(call);
  const i64 pitch = padded(by_target.count);
  if (pitch > 4 * kGroup || 4 * pitch > std::min(matrix.length, matrix.count) ||
      3 * pitch >= 4 * by_target.count) {
    const Outer forward{transpose_into_buffer<T>(frame, matrix, 0), by_source, by_target};
    const Call product{.detail = &forward};
    ahead<T>(&product, frame);
    return call + 1;
  }
  const Columns batch = transpose_into_buffer<T>(frame, by_target, pitch * matrix.count);
  const Columns result{batch.offset + pitch * batch.count * i64(sizeof(T)),
                       batch.length,
                       pitch,
                       matrix.count,
                       -1,
                       false,
                       false};
  constexpr i64 kColumnsAtOnce = 8 * OuterSum<T>::kWidth;
  frame.share(matrix.count, kColumnsAtOnce, matrix.length * matrix.count, [&](i64 first, i64 end) {
    for (; first < end; first += kColumnsAtOnce) {
      std::array<typename OuterSum<T>::Column, kColumnsAtOnce> columns;
      const i64 count = std::min(kColumnsAtOnce, end - first);
      for (i64 k = 0; k < count; ++k)
        columns[k] = {result.in<T>(frame) + (first + k) * pitch, (first + k) * matrix.pitch};
      multiply_many<T>(frame, batch, matrix.in<T>(frame), 0, std::span(columns).first(count));
    }
  });
  transpose<T>(frame, by_source, result);
  return call + 1;
}

// A clipped rule with one term and no decay, which is the usual kind, in one sweep.
template <class T>
HEBBLY_KERNEL void add_and_clip(T* column, const T* post, T pre, i64 first, i64 end, T low,
                                T high) {
  for (; first < end; first += kGroup) {
#pragma omp simd
    for (int k = 0; k < kGroup; ++k) {
      const T sum = column[first + k] + post[first + k] * pre;
      const T raised = sum < low ? low : sum;
      column[first + k] = raised > high ? high : raised;
    }
  }
}

// Other rules go a few columns at a time, which are still in the cache when they are clipped.
template <class T>
void add_clipped(const OuterSum<T>& sum, T* values, const Columns& matrix, i64 first, i64 end,
                 T low, T high) {
  const bool is_plain = sum.keep == nullptr && sum.count == 1;
  for (i64 source = 0; source < matrix.count; ++source) {
    T* column = values + source * matrix.pitch;
    if (!is_plain && source % OuterSum<T>::kWidth == 0) {
      std::array<typename OuterSum<T>::Column, OuterSum<T>::kWidth> columns;
      const i64 count = std::min(matrix.count - source, std::ssize(columns) + 0LL);
      for (i64 k = 0; k < count; ++k) columns[k] = {column + k * matrix.pitch, source + k, column};
      sum.run(first, end, std::span(columns).first(count));
    }
    is_plain ? add_and_clip(column, sum.terms[0].vector, sum.terms[0].coefficients[source], first,
                            end, low, high)
             : add_and_clip(column, column, T(0), first, end, low, high);
    if (matrix.excludes_diagonal && source >= first && source < end) column[source] = 0;
  }
}

template <class T>
const Call* update(const Call* call, const Frame& frame) {
  const auto& update = detail_of<Update>(call);
  const Columns& matrix = update.matrix;
  const i64 rows = padded(matrix.length);
  const auto is_scalar = [&](const Update::Factor& factor, double value) {
    return !factor.by_row && *frame.at<double>(factor.offset) == value;
  };
  const auto by_row = [&](const Update::Factor& factor, T* buffer) -> const T* {
    if (factor.by_row) return frame.at<T>(factor.offset);
    span_of(buffer, rows).setConstant(T(*frame.at<double>(factor.offset)));
    return buffer;
  };
  OuterSum<T> sum;
  if (!is_scalar(update.keep, 1) || !is_scalar(update.change, 0)) {
    sum.keep = by_row(update.keep, frame.at<T>(update.scratch));
    sum.change = by_row(update.change, frame.at<T>(update.scratch) + rows);
  }
  sum.count = update.terms;
  for (int k = 0; k < sum.count; ++k)
    sum.terms[k] = {frame.at<T>(update.posts[k]), frame.at<T>(update.pres[k])};
  frame.share(rows, 4 * kGroup, rows * matrix.count, [&](i64 first, i64 end) {
    if (update.low < 0) return add_terms(sum, matrix.in<T>(frame), matrix, first, end);
    add_clipped(sum, matrix.in<T>(frame), matrix, first, end, T(*frame.at<double>(update.low)),
                T(*frame.at<double>(update.high)));
  });
  return call + 1;
}

template <class T>
const Call* pending(const Call* call, const Frame& frame) {
  const auto& outer = detail_of<Outer>(call);
  const i64 count = outer.by_target.used(frame);
  std::array<T, kListed> coefficients;
  for (i64 k = 0; k < count; ++k)
    coefficients.at(k) = outer.by_source.in<T>(frame)[k * outer.by_source.pitch + call->line];
  ColumnSum<T>{frame.at<T>(call->out),
               padded(call->count),
               outer.by_target.in<T>(frame) + call->first,
               outer.by_target.pitch,
               coefficients.data(),
               1,
               false}
      .run(count);
  return call + 1;
}

template <class T>
void add(TypedKernels& kernels) {
  kernels.product = product<T>;
  kernels.shared_product = shared_product<T>;
  kernels.forward = ahead<T>;
  kernels.accumulate_outer = accumulate_outer<T, true>;
  kernels.backward = back<T>;
  kernels.outer = accumulate_outer<T, false>;
  kernels.update = update<T>;
  kernels.pending = pending<T>;
}

}  // namespace

void add_weight_kernels(Kernels& kernels) {
  add<float>(kernels.f32);
  add<double>(kernels.f64);
}

}  // namespace hebbly::cpu
