// Compiled once for each instruction set, which SHMFAST_TARGET names.
#include "signal/kernels.h"

#include "simd/doubles.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

void read_singles(const float* __restrict from, size_t count, double* __restrict to) {
  // Infinity times zero is NaN, and a zero keeps its sign.
  for (size_t i = 0; i < count; ++i) to[i] = from[i] + from[i] * 0;
}

// With no arithmetic, which would flush a denormal that a stream has to give back.
void read_doubles(const double* __restrict from, size_t count, double* __restrict to) {
  for (size_t i = 0; i < count; ++i) {
    to[i] = __builtin_fabs(from[i]) == __builtin_inf() ? __builtin_nan("") : from[i];
  }
}

// On the bits, since a compiler would not turn a choice between numbers into vectors.
template <class T, class Word>
void merge(const double* __restrict from, const uint8_t* __restrict marks, size_t count,
           T* __restrict to) {
  for (size_t i = 0; i < count; ++i) {
    const T value = from[i];
    Word fill, kept;
    std::memcpy(&fill, &value, sizeof fill), std::memcpy(&kept, to + i, sizeof kept);
    kept ^= (kept ^ fill) & -Word{marks[i]};
    std::memcpy(to + i, &kept, sizeof kept);
  }
}

bool mark_lost(const double* __restrict values, size_t count, uint8_t* __restrict marks) {
  uint8_t any = 0;
  for (size_t i = 0; i < count; ++i) any |= marks[i] = values[i] != values[i];
  return any;
}

void unmark_lost(const double* __restrict values, size_t count, uint8_t* __restrict marks) {
  for (size_t i = 0; i < count; ++i) marks[i] &= values[i] == values[i];
}

SHMFAST_INLINE Doubles get(Doubles, const double* from) { return load(from); }
SHMFAST_INLINE double get(double, const double* from) { return *from; }
SHMFAST_INLINE void put(double* to, Doubles x) { store(to, x); }
SHMFAST_INLINE void put(double* to, double x) { *to = x; }

// A few channels would leave most of a vector empty, so several rows make one line.
struct Lines {
  explicit Lines(int channels)
      : channels(channels),
        rows(channels > 16  ? 1
             : channels > 4 ? 4
                            : 16),
        width(rows * channels) {}

  // Calls body(place in a line, its row, its channel).
  template <class Body>
  SHMFAST_INLINE void for_each_place(const Body& body) const {
    for (int row = 0; row < rows; ++row) {
      for (int c = 0; c < channels; ++c) body(row * channels + c, row, c);
    }
  }

  // Calls step(a zero of the vector or the number to work on, index, place, the line's first row).
  template <class Step>
  SHMFAST_INLINE void for_each(size_t count, const Step& step) const {
    double top = 0;
    for (size_t first = 0, size = count * channels; first < size; first += width, top += rows) {
      const ptrdiff_t end = size - first < size_t(width) ? size - first : width;
      ptrdiff_t i = 0;
      for (; i + kDoubleLanes <= end; i += kDoubleLanes) step(Doubles{}, first + i, i, top);
      for (; i < end; ++i) step(0.0, first + i, i, top);
    }
  }

  int channels, rows, width;
};

void extremes(const double* rows, size_t count, int channels, double* low, double* high) {
  const Lines lines(channels);
  alignas(64) double lows[kMostChannels], highs[kMostChannels];
  for (int i = 0; i < lines.width; ++i) lows[i] = __builtin_inf(), highs[i] = -__builtin_inf();
  lines.for_each(count, [&](auto zero, size_t at, ptrdiff_t i, double) SHMFAST_LAMBDA {
    const auto x = get(zero, rows + at), least = get(zero, lows + i), most = get(zero, highs + i);
    put(lows + i, x < least ? x : least), put(highs + i, x > most ? x : most);
  });
  lines.for_each_place([&](int i, int row, int c) {
    if (!row || lows[i] < low[c]) low[c] = lows[i];
    if (!row || highs[i] > high[c]) high[c] = highs[i];
  });
}

void moments(const double* rows, size_t count, int channels, const double* origins, double* sums) {
  const Lines lines(channels);
  alignas(64) double from[kMostChannels], parts[5][kMostChannels + 8];
  lines.for_each_place([&](int i, int, int c) { from[i] = origins[c]; });
  for (double* part : parts) std::memset(part, 0, lines.width * sizeof(double));
  lines.for_each(count, [&](auto zero, size_t at, ptrdiff_t i, double t) SHMFAST_LAMBDA {
    const auto value = get(zero, rows + at) - get(zero, from + i);
    const auto one = value == value ? zero + 1 : zero, x = value == value ? value : zero;
    const decltype(zero) terms[] = {one, one * t, one * (t * t), x, x * t};
    SHMFAST_UNROLL
    for (int n = 0; n < 5; ++n) put(parts[n] + i, get(zero, parts[n] + i) + terms[n]);
  });
  std::memset(sums, 0, 5 * channels * sizeof(double));
  lines.for_each_place([&](int i, double row, int c) {
    sums[c] += parts[0][i];
    sums[channels + c] += parts[1][i] + row * parts[0][i];
    sums[2 * channels + c] += parts[2][i] + row * (2 * parts[1][i] + row * parts[0][i]);
    sums[3 * channels + c] += parts[3][i];
    sums[4 * channels + c] += parts[4][i] + row * parts[3][i];
  });
}

template <bool Fills>
void with_lines(const double* rows, size_t count, int channels, const double* starts,
                const double* slopes, const double* factors, double* out) {
  const Lines lines(channels);
  alignas(64) double start[kMostChannels], slope[kMostChannels], factor[kMostChannels];
  lines.for_each_place([&](int i, int row, int c) {
    start[i] = starts[c] + row * slopes[c], slope[i] = slopes[c], factor[i] = factors[c];
  });
  lines.for_each(count, [&](auto zero, size_t at, ptrdiff_t i, double t) SHMFAST_LAMBDA {
    const auto line = get(zero, start + i) + t * get(zero, slope + i), x = get(zero, rows + at);
    if constexpr (Fills) {
      const auto own = get(zero, out + at), estimate = line + x * get(zero, factor + i);
      put(out + at, own == own ? own : estimate);
    } else {
      put(out + at, (x - line) * get(zero, factor + i));
    }
  });
}

}  // namespace

extern const SignalKernels signal_kernels{read_singles,
                                          read_doubles,
                                          merge<float, uint32_t>,
                                          merge<double, uint64_t>,
                                          mark_lost,
                                          unmark_lost,
                                          extremes,
                                          moments,
                                          with_lines<false>,
                                          with_lines<true>};

}  // namespace shmfast::SHMFAST_TARGET
