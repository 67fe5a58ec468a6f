#include "hebbly/statistics.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/common/wiring.hpp"

namespace hebbly {

Series ranks_of(const Series& values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t k) { return values[k]; });
  Series ranks(values.size());
  for (size_t first = 0, end = 0; first < order.size(); first = end) {
    for (end = first + 1; end < order.size() && values[order[end]] == values[order[first]];) ++end;
    for (size_t k = first; k < end; ++k) ranks[order[k]] = double(first + end + 1) / 2;
  }
  return ranks;
}

double rank_correlation(const Series& a, const Series& b) {
  return correlation(ranks_of(a), ranks_of(b));
}

double permutation_test(const Series& a, const Series& b, i64 permutations) {
  std::vector<double> pooled(std::begin(a), std::end(a));
  pooled.insert(pooled.end(), std::begin(b), std::end(b));
  const double expected = (a.sum() + b.sum()) * double(a.size()) / double(pooled.size());
  if (!std::isfinite(expected)) return NAN;
  // A permutation that ties with the data counts, whatever the order of its sum.
  const double observed =
      std::abs(a.sum() - expected) - 1e-12 * (std::abs(a).sum() + std::abs(b).sum());
  i64 as_extreme = 1;
  u64 draws = 0;
  for (i64 done = 0; done < permutations; ++done) {
    double sum = 0;
    for (size_t k = 0; k < a.size(); ++k) {
      std::swap(pooled[k], pooled[k + pick(0, ++draws, pooled.size() - k, true)]);
      sum += pooled[k];
    }
    as_extreme += i64(std::abs(sum - expected) >= observed);
  }
  return double(as_extreme) / double(permutations + 1);
}

double signed_rank_test(const Series& differences) {
  const Series signs = differences[differences != 0.0];
  const auto count = double(signs.size());
  if (count == 0) return 1;
  const Series ranks = ranks_of(std::abs(signs));
  const double above = (ranks * (1.0 + signs / std::abs(signs))).sum() / 2;
  const double smaller = std::min(above, count * (count + 1) / 2 - above);
  const double squares = (ranks * ranks).sum();
  if (count > 50 || signs.size() < differences.size() ||
      squares != count * (count + 1) * (2 * count + 1) / 6)
    return std::erfc((count * (count + 1) / 4 - smaller) / std::sqrt(squares / 2));
  std::vector<double> ways(size_t(smaller) + 1);  // in which some of the ranks add up to each sum
  ways[0] = 1;
  for (size_t rank = 1; rank <= signs.size(); ++rank) {
    for (size_t sum = ways.size() - 1; sum >= rank; --sum) ways[sum] += ways[sum - rank];
  }
  return std::min(1.0, 2 * std::reduce(ways.begin(), ways.end()) / std::exp2(count));
}

}  // namespace hebbly
