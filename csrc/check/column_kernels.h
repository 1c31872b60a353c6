// The kernels that turn rows into spectra. Part of kernels.cpp.
#pragma once

#include "check/kernels.h"
#include "simd/doubles.h"

namespace shmfast::SHMFAST_TARGET {
namespace {

using namespace check;

constexpr int kParts = kBins / kLanes;  // vectors in a Bins
constexpr float kInfinity = __builtin_inff();

SHMFAST_INLINE Vec part_of(const Bins& bins, int part) { return load(bins.at + part * kLanes); }
SHMFAST_INLINE void set_part(Bins& bins, int part, Vec x) { store(bins.at + part * kLanes, x); }

SHMFAST_INLINE Vec reversed(Vec x) {
#ifdef __clang__
  Vec result;
  for (int i = 0; i < kLanes; ++i) result[i] = x[kLanes - 1 - i];
  return result;
#else
  Bits order;
  for (int i = 0; i < kLanes; ++i) order[i] = kLanes - 1 - i;
  return __builtin_shuffle(x, order);
#endif
}

bool block_means(const double* rows, int count, int channels, int step, double* means) {
  const double* const end = rows + ptrdiff_t{count} * channels;
  Doubles all{};  // NaN once a sample is
  for (int top = 0; top < count; top += step, means += channels) {
    const int length = smaller(step, count - top);
    const double* block = rows + ptrdiff_t{top} * channels;
    // Lanes beyond a row's end are of the next one. The next mean overwrites them.
    for (int c = 0; c < channels; c += kDoubleLanes) {
      Doubles sum{}, measured{}, plain{};
      const double* from = block + c;
      for (int i = 0; i < length; ++i, from += channels) {
        Doubles x{};
        if (end - from >= kDoubleLanes) {
          x = load(from);
        } else {
          std::memcpy(&x, from, (end - from) * sizeof(double));
        }
        sum += x == x ? x : Doubles{}, measured += x == x ? Doubles{} + 1 : Doubles{}, plain += x;
      }
      store(means + c, sum / measured);
      all += plain;
    }
  }
  return __builtin_isnan(sum_doubles(all));
}

bool to_columns(const double* rows, int count, int channels, const double* levels,
                const double* factors, float* columns, int stride) {
  using Half = Lanes<kDoubleLanes>::Floats;
  const ptrdiff_t width = channels;
  Doubles all{};  // NaN once a sample is
  int top = 0;
  for (; top + kLanes <= count; top += kLanes) {
    const double* from = rows + top * width;
    float* to = columns + top;
    for (int c = 0; c < channels; ++c, ++from, to += stride) {
      Doubles x[2];
      SHMFAST_UNROLL
      for (int half = 0; half < 2; ++half) {
        Doubles gathered{};
        SHMFAST_UNROLL
        for (int i = 0; i < kDoubleLanes; ++i)
          gathered[i] = from[(half * kDoubleLanes + i) * width];
        x[half] = (gathered - levels[c]) * factors[c];
        const Half singles = __builtin_convertvector(x[half], Half);
        std::memcpy(to + half * kDoubleLanes, &singles, sizeof singles);
      }
      all += x[0] + x[1];
    }
  }
  double sum = sum_doubles(all);
  for (; top < count; ++top) {
    for (ptrdiff_t c = 0; c < width; ++c) {
      sum += columns[c * stride + top] = (rows[top * width + c] - levels[c]) * factors[c];
    }
  }
  return __builtin_isnan(sum);
}

void ranges(const float* column, int halves, float* ranges) {
  for (int half = 0; half < halves; ++half, column += kHalfSegment) {
    Vec high = splat(-kInfinity), low = splat(kInfinity);
    for (int t = 0; t < kHalfSegment; t += kLanes) {
      const Vec x = load(column + t);
      high = x > high ? x : high, low = x < low ? x : low;
    }
    high = max(high, reversed(high)), low = min(low, reversed(low));
    float highest = high[0], lowest = low[0];
    for (int i = 1; i < kLanes / 2; ++i) {
      highest = high[i] > highest ? high[i] : highest, lowest = low[i] < lowest ? low[i] : lowest;
    }
    ranges[half] = highest - lowest;
  }
}

// A segment without its mean, and with 0 where lost, as the sums and the differences of the rows
// that mirror each other. Returns the lost share.
SHMFAST_INLINE float fold(const Waves& waves, const float* segment, float* even, float* odd) {
  Vec sum{}, measured{}, lost{};
  SHMFAST_UNROLL
  for (int t = 0; t < kSegment; t += kLanes) {
    const Vec x = load(segment + t);
    const Bits is_measured = Bits(x == x);
    sum += Vec(Bits(x) & is_measured), measured += Vec(Bits(splat(1)) & is_measured);
    lost += Vec(Bits(load(waves.shares + t)) & ~is_measured);
  }
  const float mean = sum_lanes(sum) / sum_lanes(measured);
  const auto centred = [&](int t) SHMFAST_LAMBDA {
    const Vec x = load(segment + t);
    return Vec(Bits(x - mean) & Bits(x == x));
  };
  SHMFAST_UNROLL
  for (int t = 0; t < kHalfSegment; t += kLanes) {
    const Vec early = centred(t), late = reversed(centred(kSegment - kLanes - t));
    store(even + t, early + late), store(odd + t, early - late);
  }
  return sum_lanes(lost);
}

void transform(const Waves& waves, const float* column, int segments, int apart, Spectrum* spectra,
               int stride, float* powers, float* lost) {
  constexpr int kAtOnce = kSegmentBatch / kParts;
  for (int first = 0; first < segments; first += kSegmentBatch) {
    const int count = smaller(kSegmentBatch, segments - first);
    float folded[2][kSegmentBatch][kHalfSegment];
    for (int s = 0; s < round_up(count, kAtOnce); ++s) {
      const int segment = first + smaller(s, count - 1);
      lost[segment * kBins] = fold(waves, column + segment * apart, folded[0][s], folded[1][s]);
    }
    for (int some = 0; some < count; some += kAtOnce) {
      SHMFAST_UNROLL
      for (int plane = 0; plane < 2; ++plane) {
        const auto of = plane ? &Spectrum::im : &Spectrum::re;
        Vec sums[kAtOnce * kParts] = {};
        _Pragma("GCC unroll 2") for (int t = 0; t < kHalfSegment; ++t) {
          SHMFAST_UNROLL
          for (int i = 0; i < kAtOnce * kParts; ++i) {
            sums[i] += part_of(waves.at[t].*of, i % kParts) * folded[plane][some + i / kParts][t];
          }
        }
        SHMFAST_UNROLL
        for (int i = 0; i < kAtOnce * kParts; ++i) {
          set_part(spectra[(first + some + i / kParts) * stride].*of, i % kParts, sums[i]);
        }
      }
    }
    for (int s = first; s < first + count; ++s) {
      Vec power{};
      for (int part = 0; part < kParts; ++part) {
        const Vec re = part_of(spectra[s * stride].re, part);
        const Vec im = part_of(spectra[s * stride].im, part);
        power += re * re + im * im;
      }
      powers[s * kBins] += sum_lanes(power);
    }
  }
}

void scale(Spectrum* spectra, const float* factors, int count) {
  for (int i = 0; i < count; ++i) {
    const float factor = factors[i];
    for (int part = 0; part < kParts; ++part) {
      set_part(spectra[i].re, part, part_of(spectra[i].re, part) * factor);
      set_part(spectra[i].im, part, part_of(spectra[i].im, part) * factor);
    }
  }
}

// Counting has no branches, and beats sorting at these sizes.
void ranked(const Bins* values, int count, const Bins& ranks, Bins& chosen) {
  using Counts = decltype(Vec{} < Vec{});
  constexpr int kAtOnce = 4;
  for (int part = 0; part < kParts; ++part) {
    const Counts rank = __builtin_convertvector(part_of(ranks, part), Counts);
    Vec best = splat(-kInfinity);
    for (int first = 0; first < count; first += kAtOnce) {
      Vec own[kAtOnce];
      Counts before[kAtOnce] = {};
      SHMFAST_UNROLL
      for (int i = 0; i < kAtOnce; ++i)
        own[i] = part_of(values[smaller(first + i, count - 1)], part);
      for (int j = 0; j < count; ++j) {
        SHMFAST_UNROLL
        for (int i = 0; i < kAtOnce; ++i) before[i] -= part_of(values[j], part) < own[i];
      }
      SHMFAST_UNROLL
      for (int i = 0; i < kAtOnce; ++i)
        best = ((before[i] <= rank) & (own[i] > best)) ? own[i] : best;
    }
    set_part(chosen, part, best);
  }
}

void dots(const float* a, int apart, int count, const float* b, int length, float* out) {
  constexpr int kAtOnce = 4;
  for (int first = 0; first < count; first += kAtOnce) {
    const float* from[kAtOnce];
    SHMFAST_UNROLL
    for (int i = 0; i < kAtOnce; ++i) from[i] = a + smaller(first + i, count - 1) * apart;
    Vec sums[kAtOnce * kParts] = {};
    for (int t = 0; t < length; t += kBins) {
      SHMFAST_UNROLL
      for (int i = 0; i < kAtOnce * kParts; ++i) {
        const int at = t + i % kParts * kLanes;
        sums[i] += load(from[i / kParts] + at) * load(b + at);
      }
    }
    SHMFAST_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      SHMFAST_UNROLL
      for (int part = 1; part < kParts; ++part) sums[i * kParts] += sums[i * kParts + part];
      if (first + i < count) out[first + i] = sum_lanes(sums[i * kParts]);
    }
  }
}

}  // namespace
}  // namespace shmfast::SHMFAST_TARGET
