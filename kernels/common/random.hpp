// Random draws as pure functions of where and when they are made.
#pragma once

#include "kernels/common/math.hpp"

namespace hebbly {

enum class Distribution { uniform, normal, poisson, permuted, binomial, gamma };

constexpr u64 agent_key(u64 seed, u64 agent) { return combine(seed, agent + 1); }
constexpr u64 shared_key(u64 seed) { return combine(seed, 0); }

// One execution of one draw. `iteration` tells the executions within a step apart.
struct Stream {
  u64 key, step;
};

template <class Step, class Iteration>
HEBBLY_INLINE Stream stream_of(u64 key, u64 rng_site_id, Step step, Iteration iteration) {
  return {key ^ rng_site_id ^ u64(iteration) * 0x9E3779B97F4A7C15ULL, u64(step)};
}

template <class T>
struct Quad {
  T a, b, c, d;
};

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011). Only the low 32 bits of a Word count, and
// `multiply` gives their product with a constant in 64.
template <class Word, class Multiply>
HEBBLY_INLINE Quad<Word> philox(u64 key, Quad<Word> counter, Multiply multiply) {
  u32 low_key = u32(key);
  u32 high_key = u32(key >> 32);
#ifdef __CUDACC_RTC__
#pragma unroll
#else
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    const auto first = multiply(counter.a, 0xD2511F53ULL);
    const auto second = multiply(counter.c, 0xCD9E8D57ULL);
    counter = {Word(second >> 32) ^ (counter.b ^ low_key), Word(second),
               Word(first >> 32) ^ (counter.d ^ high_key), Word(first)};
    low_key += 0x9E3779B9U;
    high_key += 0xBB67AE85U;
  }
  return counter;
}

HEBBLY_INLINE Quad<u32> philox(u64 key, Quad<u32> counter) {
  return philox(key, counter, [](u32 word, u64 factor) { return word * factor; });
}

// The bits of units 4 * quad to 4 * quad + 3. For a synapse, `line` is its source.
HEBBLY_INLINE Quad<u32> bits_of(Stream stream, u32 quad, u32 line) {
  return philox(stream.key, {quad, line, u32(stream.step), u32(stream.step >> 32)});
}

// Strictly between 0 and 1 in both precisions.
template <class T>
HEBBLY_INLINE T unit_interval(u32 bits) {
  const T value = (T(bits) + T(0.5)) * T(0x1p-32);
  return sizeof(T) == sizeof(float) && value == 1 ? T(1 - 0x1p-24) : value;
}

template <class T>
HEBBLY_INLINE Quad<T> uniform_quad(Quad<u32> bits) {
  return {unit_interval<T>(bits.a), unit_interval<T>(bits.b), unit_interval<T>(bits.c),
          unit_interval<T>(bits.d)};
}

// One of the two normals that the Box-Muller transform makes of two uniforms.
template <class T>
HEBBLY_INLINE T box_muller(T for_radius, T for_angle, bool second) {
  const T half_turns = 2 * for_angle;
  return op::sqrt(-2 * op::log(for_radius)) *
         (second ? op::sin_pi(half_turns) : op::cos_pi(half_turns));
}

template <class T>
HEBBLY_INLINE Quad<T> normal_quad(Quad<u32> bits) {
  const Quad<T> u = uniform_quad<T>(bits);
  return {box_muller(u.a, u.b, false), box_muller(u.a, u.b, true), box_muller(u.c, u.d, false),
          box_muller(u.c, u.d, true)};
}

template <class T>
HEBBLY_INLINE T uniform_at(Stream stream, u32 unit, u32 line) {
  const Quad<u32> bits = bits_of(stream, unit / 4, line);
  const bool odd = unit % 2 != 0;
  return unit_interval<T>(unit % 4 < 2 ? (odd ? bits.b : bits.a) : (odd ? bits.d : bits.c));
}

template <class T>
HEBBLY_INLINE T normal_at(Stream stream, u32 unit, u32 line) {
  const Quad<u32> bits = bits_of(stream, unit / 4, line);
  const bool low = unit % 4 < 2;
  return box_muller(unit_interval<T>(low ? bits.a : bits.c),
                    unit_interval<T>(low ? bits.b : bits.d), unit % 2 != 0);
}

// log P(count) by Stirling's series, arranged so that nothing cancels at a large mean.
HEBBLY_INLINE double poisson_log_probability(double count, double mean) {
  if (count < 10) {
    double factorial = 1;
    for (int factor = 2; factor <= count; ++factor) factorial *= factor;
    return count * op::log(mean) - mean - op::log(factorial);
  }
  const double inverse_square = 1 / (count * count);
  const double series = (1.0 / 12 - (1.0 / 360 - inverse_square / 1260) * inverse_square) / count;
  return count - mean - count * op::log1p((count - mean) / mean) - op::log(2 * kPi * count) / 2 -
         series;
}

HEBBLY_INLINE bool is_inverted(double mean) { return mean >= 0 && mean < 10; }

HEBBLY_INLINE double poisson_by_inversion(double uniform, double mean) {
  double probability = op::exp(-mean);
  double count = 0;
  double left = uniform;
  while (left > probability) {
    left -= probability;
    count += 1;
    probability *= mean / count;
  }
  return count;
}

// The bits of one attempt of a rejection method.
HEBBLY_INLINE Quad<u32> bits_of_attempt(Stream stream, u32 unit, u32 line, u64 attempt) {
  return bits_of({combine(stream.key, attempt), stream.step}, unit, line);
}

// Inversion for small means, and Hörmann's (1993) transformed rejection for the rest.
HEBBLY_INLINE double poisson_at(Stream stream, u32 unit, u32 line, double mean) {
  if (is_inverted(mean)) return poisson_by_inversion(uniform_at<double>(stream, unit, line), mean);
  if (!(mean >= 0) || op::non_finite(mean) != 0) return op::sqrt(-1.0);
  const double b = 0.931 + 2.53 * op::sqrt(mean);
  const double a = -0.059 + 0.02483 * b;
  for (u64 attempt = 0;; ++attempt) {
    const Quad<u32> bits = bits_of_attempt(stream, unit, line, attempt);
    const double u = unit_interval<double>(bits.a) - 0.5;
    const double v = unit_interval<double>(bits.b);
    const double margin = 0.5 - op::abs(u);
    const double count = op::floor((2 * a / margin + b) * u + mean + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (op::log(height) <= poisson_log_probability(count, mean)) return count;
  }
}

// Hörmann's (1993) transformed rejection, for a probability up to 1/2 and a mean from 10 on.
HEBBLY_INLINE double binomial_by_rejection(Stream stream, u32 unit, u32 line, double trials,
                                           double probability) {
  const double mean = trials * probability;
  const double stddev = op::sqrt(mean * (1 - probability));
  const double b = 1.15 + 2.53 * stddev;
  const double a = -0.0873 + 0.0248 * b + 0.01 * probability;
  // Up to a constant, P(count) is the product of the Poisson probabilities of both outcomes.
  const auto get_log_weight = [&](double count) {
    return poisson_log_probability(count, mean) +
           poisson_log_probability(trials - count, trials - mean);
  };
  for (u64 attempt = 0;; ++attempt) {
    const Quad<u32> bits = bits_of_attempt(stream, unit, line, attempt);
    const double u = unit_interval<double>(bits.a) - 0.5;
    const double v = unit_interval<double>(bits.b);
    const double margin = 0.5 - op::abs(u);
    const double count = op::floor((2 * a / margin + b) * u + mean + 0.5);
    if (count < 0 || count > trials) continue;
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return count;
    const double height = v * (2.83 + 5.1 / b) * stddev / (a / (margin * margin) + b);
    if (op::log(height) <= get_log_weight(count) - get_log_weight(op::floor(mean + probability)))
      return count;
  }
}

// NaN unless `trials` is a whole number and `probability` is from 0 to 1.
HEBBLY_INLINE double binomial_at(Stream stream, u32 unit, u32 line, double trials,
                                 double probability) {
  if (op::in_range(trials, 0x1p53) == 0 || !(probability >= 0 && probability <= 1))
    return op::sqrt(-1.0);
  const double rarer = op::min(probability, 1 - probability);
  double count = 0;
  if (is_inverted(trials * rarer)) {
    double term = op::exp(trials * op::log1p(-rarer));
    double left = uniform_at<double>(stream, unit, line);
    while (left > term && term > 0 && count < trials) {
      left -= term;
      term *= (trials - count) / (count + 1) * rarer / (1 - rarer);
      count += 1;
    }
  } else {
    count = binomial_by_rejection(stream, unit, line, trials, rarer);
  }
  return probability > 0.5 ? trials - count : count;
}

// With a scale of 1 (Marsaglia and Tsang 2000). NaN unless `shape` is positive and finite.
HEBBLY_INLINE double gamma_at(Stream stream, u32 unit, u32 line, double shape) {
  if (!(shape > 0) || op::non_finite(shape) != 0) return op::sqrt(-1.0);
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  for (u64 attempt = 0;; ++attempt) {
    const Quad<double> u = uniform_quad<double>(bits_of_attempt(stream, unit, line, attempt));
    const double x = box_muller(u.a, u.b, false);
    const double v = op::cube(1 + x / op::sqrt(9 * d));
    if (v > 0 && op::log(u.c) < x * x / 2 + d * (1 - v + op::log(v)))
      return shape < 1 ? d * v * op::exp(op::log(u.d) / shape) : d * v;
  }
}

// Element `position % count` of the permutation numbered `floor(position / count)`, by the
// swap-or-not shuffle (Hoang, Morris and Rogaway 2012), which needs no memory.
struct Shuffle {
  static constexpr u64 kRounds = 64;
  u64 epoch_key, size, element;  // the size is 0 if an argument is out of range
};

HEBBLY_INLINE Shuffle start_shuffle(u64 key, double position, double count) {
  if (op::in_range(position, 0x1p53) == 0 || op::in_range(count - 1, 0x1p31) == 0) return {0, 0, 0};
  const double offset = op::modulo(position, count);
  return {combine(combine(key, u64(count)), u64((position - offset) / count)), u64(count),
          u64(offset)};
}

HEBBLY_INLINE u64 shuffle_once(u64 epoch_key, u64 size, u64 element, u64 round) {
  const u64 round_key = scramble(epoch_key + round * 0x9E3779B97F4A7C15ULL);
  const u64 pivot = (round_key >> 32) * size >> 32;
  // Masks, since a branch on a coin is mispredicted half of the time.
  const u64 partner = pivot - element + (size & (0 - ((pivot - element) >> 63)));
  const u64 coin = scramble(round_key + (element > partner ? element : partner)) % 2;
  return element ^ ((element ^ partner) & (0 - coin));
}

HEBBLY_INLINE double shuffled(u64 size, u64 element) {
  return size == 0 ? op::sqrt(-1.0) : double(element);
}

HEBBLY_INLINE double permuted_at(u64 key, double position, double count) {
  Shuffle at = start_shuffle(key, position, count);
  HEBBLY_ROLLED
  for (u64 round = 0; round < Shuffle::kRounds; ++round)
    at.element = shuffle_once(at.epoch_key, at.size, at.element, round);
  return shuffled(at.size, at.element);
}

}  // namespace hebbly
