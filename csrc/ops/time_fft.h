// The FFT along time of all 32 channels at once.
//
// A point's first 16 channels are taken as real parts and its last 16 as imaginary parts, so two
// real signals ride each complex transform. The bins are in bit-reversed order.
#pragma once

#include "ops/butterflies.h"

namespace shmfast::SHMFAST_TARGET {

using Samples = Points<kWidth>;

// The next window's samples and bins. The stages that run in cache fetch them, a point at a time.
struct NextWindow {
  Ahead samples, bins;

  SHMFAST_INLINE void operator()() {
    if (samples.floats > 0) samples.fetch(kWidth), bins.fetch(kWidth);
  }
};

// One window of one row.
inline void time_fft(Roots roots, Samples samples, Samples bins, NextWindow& next) {
  radix4<false>(roots, samples, roots.count, roots.count, bins, Nothing{});
  even_stages<false>(roots, bins, roots.count, roots.count / 4, next);
}

// Unscaled; it overwrites `bins`.
inline void add_inverse_time_fft(Roots roots, Samples bins, Samples sum, NextWindow& next) {
  even_stages<true>(roots, bins, roots.count, roots.count / 4, next);
  radix4<true>(
      roots, bins, roots.count, roots.count,
      [=](int at, Complex z) SHMFAST_LAMBDA { sum(at, sum.get(at) + z); }, Nothing{});
}

// Where the forward transform leaves a frequency, and where it leaves the negative of it.
struct BinPlaces {
  int positive, negative;
};

// `index` runs from 0 to samples / 2, through the frequencies of a real signal in storage order.
SHMFAST_INLINE BinPlaces bin_places(int index) {
  if (index < 2) return {index, index};  // zero and Nyquist are their own negatives
  const int place = 2 * (index - 1);
  return {place, place ^ ((1 << (31 - __builtin_clz(place))) - 1)};
}

}  // namespace shmfast::SHMFAST_TARGET
