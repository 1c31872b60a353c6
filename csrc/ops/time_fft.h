// The FFT along time of all 32 channels at once.
//
// A point's first 16 channels are taken as real parts and its last 16 as imaginary parts, so two
// real signals ride each complex transform, and every butterfly is whole vectors with no shuffles.
// The forward transform leaves its bins in bit-reversed order, and the inverse expects them so.
#pragma once

#include "networks/tfgformer.h"
#include "simd/pack.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kHalfWidth = kWidth / 2;

template <class T>
struct Complex {
  T re, im;

  SHMFAST_INLINE Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  SHMFAST_INLINE Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  SHMFAST_INLINE Complex plus_i(const Complex& z) const { return {re - z.im, im + z.re}; }
  SHMFAST_INLINE Complex minus_i(const Complex& z) const { return {re + z.im, im - z.re}; }
};
using Point = Complex<Vec>;

SHMFAST_INLINE Point load_point(const float* from) { return {load(from), load(from + kHalfWidth)}; }
SHMFAST_INLINE void store_point(float* to, Point z) {
  store(to, z.re);
  store(to + kHalfWidth, z.im);
}

// z times a twiddle, or times its conjugate.
template <bool Conjugate>
SHMFAST_INLINE Point rotate(Point z, const float* twiddle) {
  const Vec cosine = splat(twiddle[0]), sine = splat(twiddle[1]);
  if constexpr (Conjugate)
    return {fma(z.re, cosine, z.im * sine), fma(z.im, cosine, -(z.re * sine))};
  return {fma(z.re, cosine, -(z.im * sine)), fma(z.im, cosine, z.re * sine)};
}

struct InPlace {
  float* points;
  SHMFAST_INLINE void operator()(int offset, Point z) const { store_point(points + offset, z); }
};

// One radix-4 stage on each run of `length` among `count` points; put(offset, z) takes the results.
template <bool Inverse, class Put>
SHMFAST_INLINE void radix4(const FourierTables& tables, const float* in, int count, int length,
                           const Put& put) {
  const int quarter = length / 4 * kWidth, turn = 2 * tables.samples / length;
  const float* const twiddles = tables.twiddles;
  for (int run = 0; run < count * kWidth; run += length * kWidth) {
    for (int j = 0; j < length / 4; ++j) {
      const auto turned = [&](Point z, int power) SHMFAST_LAMBDA {
        return length == 4 ? z : rotate<Inverse>(z, twiddles + power * j * turn);
      };
      SHMFAST_UNROLL
      for (int lane = 0; lane < kHalfWidth; lane += kLanes) {
        const int at = run + j * kWidth + lane;
        const Point a = load_point(in + at), b = load_point(in + at + quarter),
                    c = load_point(in + at + 2 * quarter), d = load_point(in + at + 3 * quarter);
        if constexpr (Inverse) {
          const Point y2 = turned(b, 2), y1 = turned(c, 1), y3 = turned(d, 3);
          put(at, (a + y2) + (y1 + y3));
          put(at + 2 * quarter, (a + y2) - (y1 + y3));
          put(at + quarter, (a - y2).plus_i(y1 - y3));
          put(at + 3 * quarter, (a - y2).minus_i(y1 - y3));
        } else {
          put(at, (a + c) + (b + d));
          put(at + quarter, turned((a + c) - (b + d), 2));
          put(at + 2 * quarter, turned((a - c).minus_i(b - d), 1));
          put(at + 3 * quarter, turned((a - c).plus_i(b - d), 3));
        }
      }
    }
  }
}

// The last stage of a length that is not a power of four. It is its own inverse.
inline void radix2(float* points, int count) {
  for (float* pair = points; pair < points + count * kWidth; pair += 2 * kWidth) {
    using Whole = Pack<kWidth / kLanes>;
    const auto a = Whole::at(pair), b = Whole::at(pair + kWidth);
    store(pair, a + b);
    store(pair + kWidth, a - b);
  }
}

// Transforms each run of `length` among `count` points, in place.
template <bool Inverse>
void transform_runs(const FourierTables& tables, float* points, int count, int length) {
  constexpr int kInL1 = 128;  // 16 KB
  if (length == 2) return radix2(points, count);
  if (length == 4) return radix4<Inverse>(tables, points, count, 4, InPlace{points});
  // Depth first: each part is finished while it is still in the cache.
  const int part = smaller(count, larger(length, kInL1));
  for (float* at = points; at < points + count * kWidth; at += part * kWidth) {
    if (Inverse) transform_runs<Inverse>(tables, at, part, length / 4);
    radix4<Inverse>(tables, at, part, length, InPlace{at});
    if (!Inverse) transform_runs<Inverse>(tables, at, part, length / 4);
  }
}

// One window of one row.
inline void time_fft(const FourierTables& tables, const float* samples, float* bins) {
  radix4<false>(tables, samples, tables.samples, tables.samples, InPlace{bins});
  transform_runs<false>(tables, bins, tables.samples, tables.samples / 4);
}

// Unscaled; it overwrites `bins`, and hands the samples to put(offset, z).
template <class Put>
SHMFAST_INLINE void inverse_time_fft(const FourierTables& tables, float* bins, const Put& put) {
  transform_runs<true>(tables, bins, tables.samples, tables.samples / 4);
  radix4<true>(tables, bins, tables.samples, tables.samples, put);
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
