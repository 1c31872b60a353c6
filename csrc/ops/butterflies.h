// The stages of an FFT whose points are whole vectors, so that no butterfly needs a shuffle.
//
// A point is `Width` floats: its real parts, then its imaginary parts. Stages that split make a
// forward transform, and leave the frequencies out of order. Stages that join undo them, unscaled.
#pragma once

#include "networks/fourier_tables.h"
#include "simd/prefetch.h"

namespace shmfast::SHMFAST_TARGET {

struct Complex {
  Vec re, im;

  SHMFAST_INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  SHMFAST_INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  SHMFAST_INLINE Complex plus_i(Complex z) const { return {re - z.im, im + z.re}; }
  SHMFAST_INLINE Complex minus_i(Complex z) const { return {re + z.im, im - z.re}; }
  SHMFAST_INLINE Complex times(float factor) const { return {re * factor, im * factor}; }
  SHMFAST_INLINE Complex plus_times(Complex z, float factor) const {
    return {fma(z.re, splat(factor), re), fma(z.im, splat(factor), im)};
  }
  SHMFAST_INLINE Complex minus_times(Complex z, float factor) const {
    return {fma(-z.re, splat(factor), re), fma(-z.im, splat(factor), im)};
  }
  SHMFAST_INLINE Complex turned(float cosine, float sine) const {
    return {fma(re, splat(cosine), -(im * sine)), fma(im, splat(cosine), re * sine)};
  }
  // A forward DFT between two swaps is an inverse one, and in registers a swap is free.
  template <bool Swap>
  SHMFAST_INLINE Complex swapped_if() const {
    return Swap ? Complex{im, re} : *this;
  }
};

template <int Width>
struct Points {
  float* data;

  SHMFAST_INLINE Complex get(ptrdiff_t offset) const {
    return {load(data + offset), load(data + offset + Width / 2)};
  }
  SHMFAST_INLINE void put(ptrdiff_t offset, Complex z) const {
    store(data + offset, z.re);
    store(data + offset + Width / 2, z.im);
  }
  SHMFAST_INLINE Points at(ptrdiff_t offset) const { return {untracked(data + offset)}; }
  SHMFAST_INLINE Points from(int point) const { return {data + point * Width}; }
};

// The forward DFT of get(0), get(1) and so on; put(k, z) takes the results. It calls each once, and
// every get before any put, in the order that keeps the fewest values waiting.
template <int Radix, class Get, class Put>
SHMFAST_INLINE void small_dft(const Get& get, const Put& put) {
  // Frequencies k and -k share their sum of cosines and their sum of sines.
  [[maybe_unused]] const auto put_pair = [&](int k, Complex cosines, Complex sines) SHMFAST_LAMBDA {
    put(k, cosines.minus_i(sines));
    put(Radix - k, cosines.plus_i(sines));
  };
  if constexpr (Radix == 1) {
    put(0, get(0));
  } else if constexpr (Radix == 2) {
    const Complex a = get(0), b = get(1);
    put(0, a + b);
    put(1, a - b);
  } else if constexpr (Radix == 3) {
    const Complex first = get(0), up = get(1), down = get(2), sum = up + down;
    put(0, first + sum);
    put_pair(1, first.plus_times(sum, -0.5f), (up - down).times(0.866025404f));
  } else if constexpr (Radix == 4) {
    const Complex a = get(0), c = get(2), even_sum = a + c, cosines = a - c;
    const Complex b = get(1), d = get(3), odd_sum = b + d, sines = b - d;
    put(0, even_sum + odd_sum);
    put(2, even_sum - odd_sum);
    put_pair(1, cosines, sines);
  } else if constexpr (Radix == 5) {
    // Of one and of two fifths of a turn.
    constexpr float kCos1 = 0.309016994f, kCos2 = -0.809016994f;
    constexpr float kSin1 = 0.951056516f, kSin2 = 0.587785252f;
    const Complex z1 = get(1), z4 = get(4), sum1 = z1 + z4, odd1 = z1 - z4;
    const Complex z2 = get(2), z3 = get(3), sum2 = z2 + z3, odd2 = z2 - z3, first = get(0);
    put(0, first + (sum1 + sum2));
    put_pair(1, first.plus_times(sum1, kCos1).plus_times(sum2, kCos2),
             odd1.times(kSin1).plus_times(odd2, kSin2));
    put_pair(2, first.plus_times(sum1, kCos2).plus_times(sum2, kCos1),
             odd1.times(kSin2).minus_times(odd2, kSin1));
  } else {
    static_assert(Radix == 8);
    constexpr float kRootHalf = 0.707106781f;
    Complex even[4];
    small_dft<4>([&](int n) SHMFAST_LAMBDA { return get(2 * n); },
                 [&](int k, Complex z) SHMFAST_LAMBDA { even[k] = z; });
    const auto join = [&](int k, Complex odd) SHMFAST_LAMBDA {
      if (k == 0) {
        put(0, even[0] + odd);
        put(4, even[0] - odd);
      } else if (k == 2) {
        put_pair(2, even[2], odd);
      } else {
        const Complex turned = k == 1 ? odd.minus_i(odd) : odd.plus_i(odd);
        put(k == 1 ? 1 : 7, even[k].plus_times(turned, kRootHalf));
        put(k == 1 ? 5 : 3, even[k].minus_times(turned, kRootHalf));
      }
    };
    small_dft<4>([&](int n) SHMFAST_LAMBDA { return get(2 * n + 1); }, join);
  }
}

enum class Pass { kSplit, kJoin, kJoinAndAdd };

// One stage on `count` points. `out` may be `in`. Without `Turns`, each run is one butterfly.
// If there is anything `ahead`, it fetches as much of that as it transforms.
template <Pass Does, int Radix, bool Turns, int Width>
__attribute__((noinline)) void butterflies(const FftStage& stage, Points<Width> in,
                                           Points<Width> out, int count, Ahead ahead = {}) {
  constexpr bool kJoins = Does != Pass::kSplit;
  const int in_run = Turns ? stage.length / Radix : 1;
  const ptrdiff_t step = in_run * Width;
  for (const float* const end = in.data + count * Width; in.data < end;) {
    const float* twiddles = stage.twiddles;
    const auto turn = [&](int n, Complex z) SHMFAST_LAMBDA {
      return Turns && n > 0 ? z.turned(twiddles[2 * n - 2], twiddles[2 * n - 1]) : z;
    };
#pragma GCC unroll 1
    for (int j = 0; j < in_run; ++j) {
      if (ahead.floats > 0) ahead.fetch(Radix * Width);
#pragma GCC unroll 1
      for (int lane = 0; lane < Width / 2; lane += kLanes) {
        small_dft<Radix>(
            [&](int n) SHMFAST_LAMBDA {
              const Complex z = in.at(n * step).get(0).template swapped_if<kJoins>();
              return kJoins ? turn(n, z) : z;
            },
            [&](int k, Complex z) SHMFAST_LAMBDA {
              z = kJoins ? z.swapped_if<true>() : turn(k, z);
              const auto to = out.at(k * step);
              to.put(0, Does == Pass::kJoinAndAdd ? to.get(0) + z : z);
            });
        in.data += kLanes, out.data += kLanes;
      }
      in.data += Width / 2, out.data += Width / 2;
      if (Turns) twiddles += 2 * (Radix - 1);
    }
    in.data += (Radix - 1) * step, out.data += (Radix - 1) * step;
  }
}

// Calls body(Constant<value>), if the value is among those listed.
template <int N>
struct Constant {
  static constexpr int kValue = N;
};
template <int... Values, class Body>
SHMFAST_INLINE bool with_constant(int value, const Body& body) {
  return (... || (value == Values && (body(Constant<Values>{}), true)));
}

}  // namespace shmfast::SHMFAST_TARGET
