// Elementwise functions, accurate to float32's rounding. Each passes a NaN on.
#pragma once

#include "simd/pack.h"

namespace shmfast::SHMFAST_TARGET {

// Coefficients run from the highest power down.
template <int N, int Terms>
SHMFAST_INLINE Pack<N> polynomial(const Pack<N>& x, const float (&coefficients)[Terms]) {
  Pack<N> sum = Pack<N>::all(coefficients[0]);
  SHMFAST_UNROLL
  for (int i = 1; i < Terms; ++i) sum = fma(sum, x, Pack<N>::all(coefficients[i]));
  return sum;
}

// 2^x for |x| <= 125. The polynomial is a minimax fit on [-1/2, 1/2], with a relative error of
// 9e-8.
template <int N>
SHMFAST_INLINE Pack<N> exp2_in_range(const Pack<N>& x) {
  constexpr float kFit[] = {0.00132647425f, 0.009671518f, 0.0555073376f,
                            0.24022242f,    0.693146978f, 1.0f};
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
  const auto rounder = Pack<N>::all(12582912.0f);
  const Pack<N> whole = x + rounder;
  const Pack<N> fraction = polynomial(x - (whole - rounder), kFit);
  return Pack<N>::of(
      [&](int i) SHMFAST_LAMBDA { return (Vec)((Bits)fraction.v[i] + ((Bits)whole.v[i] << 23)); });
}

// 2^x for x <= 0, as a softmax needs it.
template <int N>
SHMFAST_INLINE Pack<N> exp2(const Pack<N>& x) {
  return exp2_in_range(max(Pack<N>::all(-125), x));
}

struct Identity {
  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    return x;
  }
};

struct Exp2InRange {
  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    return exp2_in_range(x);
  }
};

struct Relu {
  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    return max(Pack<N>::all(0), x);
  }
};

// The exact (erf) form, as max(x, 0) - |x| Phi(-|x|). The normal tail Phi is one over the 16th
// power of a polynomial, a minimax fit that gives GELU to 3e-7 and needs no clamp at any x.
struct Gelu {
  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    constexpr float kFit[] = {6.45041143e-06f, 4.46735174e-05f, 5.75218833e-05f, 0.00340052954f,
                              0.0220890376f,   0.0520728879f,   1.04427386f};
    Pack<N> power = polynomial(abs(x), kFit);
    SHMFAST_UNROLL
    for (int i = 0; i < 4; ++i) power = power * power;
    return Relu::apply(x) - abs(x) / power;
  }
};

SHMFAST_INLINE Vec leaky_relu(Vec x) { return max(x * 0.01f, x); }

}  // namespace shmfast::SHMFAST_TARGET
