// The FFT along time of all 32 channels at once.
//
// A point's first 16 channels are taken as real parts and its last 16 as imaginary parts, so two
// real signals ride each complex transform. The bins stay out of order: see FourierTables::bins.
#pragma once

#include "ops/butterflies.h"
#include "ops/operands.h"

namespace shmfast::SHMFAST_TARGET {

using Samples = Points<kWidth>;

// The next window's samples and bins. The stages that run in cache fetch them, a point at a time.
struct NextWindow {
  Ahead samples, bins;

  SHMFAST_INLINE void operator()() {
    if (samples.floats > 0) samples.fetch(kWidth), bins.fetch(kWidth);
  }
};

// Transforms each window among `count` samples of one row.
inline void time_fft(Roots roots, Samples samples, int count, Samples bins, NextWindow& next) {
  int length = roots.count;
  if (length % 4 == 0) {  // the first stage makes the copy
    radix4<false>(roots, samples, count, length, bins, Nothing{});
    length /= 4;
  } else {
    std::memcpy(bins.data, samples.data, count * kWidth * sizeof(float));
  }
  fft_stages<false, Factors::kAll>(roots, bins, count, length, next);
}

// Adds all but the first `dropped` samples to `sum`. Unscaled; it overwrites `bins`.
inline void add_inverse_time_fft(Roots roots, Samples bins, int count, int dropped, Samples sum,
                                 NextWindow& next) {
  const bool last_stage_adds = roots.count % 4 == 0 && dropped == 0;
  fft_stages<true, Factors::kAll>(roots, bins, count, roots.count / (last_stage_adds ? 4 : 1),
                                  next);
  if (last_stage_adds) {
    radix4<true>(
        roots, bins, count, roots.count,
        [=](int at, Complex z) SHMFAST_LAMBDA { sum(at, sum.get(at) + z); }, Nothing{});
  } else {
    copy<kWidth>(count - dropped, From{bins.data + dropped * kWidth, kWidth},
                 AddInto{sum.data + dropped * kWidth, kWidth});
  }
}

}  // namespace shmfast::SHMFAST_TARGET
