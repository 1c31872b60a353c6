// Elementwise functions in float32. Each passes a NaN on. Their polynomials are minimax fits, as
// long as the precision of the matmul that takes their results can show.
#pragma once

#include "simd/pack.h"
#include "simd/words.h"

namespace shmfast::SHMFAST_TARGET {

// Coefficients run from the highest power down.
template <int N, int Terms>
SHMFAST_INLINE Pack<N> polynomial(const Pack<N>& x, const float (&coefficients)[Terms]) {
  Pack<N> sum = Pack<N>::all(coefficients[0]);
  SHMFAST_UNROLL
  for (int i = 1; i < Terms; ++i) sum = fma(sum, x, Pack<N>::all(coefficients[i]));
  return sum;
}

// 2^x for |x| <= 125.
template <int N>
SHMFAST_INLINE Pack<N> exp2_in_range(const Pack<N>& x) {
#if defined(SHMFAST_BFLOAT16) || defined(SHMFAST_INT8)
  // on [-1/2, 1/2], with a relative error of 1e-4
  constexpr float kFit[] = {0.0549863371f, 0.24218952f, 0.693284012f, 1.0f};
#else  // and of 9e-8
  constexpr float kFit[] = {0.00132647425f, 0.009671518f, 0.0555073376f,
                            0.24022242f,    0.693146978f, 1.0f};
#endif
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

// An activation works on kChains vectors in step, which is one if it has no latency to hide.
struct Identity {
  static constexpr int kChains = 1;

  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    return x;
  }
};

struct Exp2InRange {
  static constexpr int kChains = kLanes == 16 ? 8 : 4;

  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    return exp2_in_range(x);
  }
};

struct Relu {
  static constexpr int kChains = 1;

  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    return max(Pack<N>::all(0), x);
  }
};

// The exact (erf) form, as (x + |x| (1 - erfc(|x| / sqrt 2))) / 2, with erfc as an eighth power.
// Its input and output are scaled by kGeluGains, which makes the leading coefficients one.
struct Gelu {
  static constexpr int kChains = 4;

  template <int N>
  static SHMFAST_INLINE Pack<N> apply(const Pack<N>& x) {
    const Pack<N> size = abs(x);
    Pack<N> root = eighth_root_of_erfc(size);
    root = root * root, root = root * root;
    return fma(size, Pack<N>::all(1) - root * root, x);
  }

 private:
  template <int N, int Terms>
  static SHMFAST_INLINE Pack<N> monic(const Pack<N>& x, const float (&coefficients)[Terms]) {
    Pack<N> sum = x + Pack<N>::all(coefficients[0]);
    SHMFAST_UNROLL
    for (int i = 1; i < Terms; ++i) sum = fma(sum, x, Pack<N>::all(coefficients[i]));
    return sum;
  }

  template <int N>
  static SHMFAST_INLINE Pack<N> eighth_root_of_erfc(const Pack<N>& size) {
#if defined(SHMFAST_BFLOAT16) || defined(SHMFAST_INT8)
    // GELU to 5e-4, where rounding a result of one costs up to 4e-3
    return monic(min(Pack<N>::all(1), size), {-1.418459f, -0.580572353f, 1.0f});
#else  // GELU to 1e-7 before rounding, with no need of a clamp
    return (Pack<N>::all(1.59132761f) - size) /
           monic(size, {-0.213328624f, 0.848039274f, 1.52370709f, -0.14660458f, 1.59132771f});
#endif
  }
};

SHMFAST_INLINE Vec leaky_relu(Vec x) { return max(x * 0.01f, x); }

}  // namespace shmfast::SHMFAST_TARGET
