// The stages of an FFT whose points are whole vectors, so that no butterfly needs a shuffle.
//
// A point is `Width` floats: its real parts, then its imaginary parts. Forward stages leave the
// frequencies out of order, and the inverse ones, unscaled, expect them so.
#pragma once

#include "networks/tfgformer.h"
#include "simd/pack.h"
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
};

template <int Width>
struct Points {
  float* data;

  SHMFAST_INLINE Complex get(int offset) const {
    return {load(data + offset), load(data + offset + Width / 2)};
  }
  SHMFAST_INLINE void operator()(int offset, Complex z) const {
    store(data + offset, z.re);
    store(data + offset + Width / 2, z.im);
  }
};

// Held in registers, because the compiler must assume that any store could change the table.
template <bool Conjugate>
struct Twiddle {
  Vec cosine, sine;

  SHMFAST_INLINE Twiddle(Roots roots, int index)
      : cosine(splat(roots.table[2 * index])), sine(splat(roots.table[2 * index + 1])) {}
  SHMFAST_INLINE Complex operator()(Complex z) const {
    if constexpr (Conjugate)
      return {fma(z.re, cosine, z.im * sine), fma(z.im, cosine, -(z.re * sine))};
    return {fma(z.re, cosine, -(z.im * sine)), fma(z.im, cosine, z.re * sine)};
  }
};

struct NoTwiddle {
  SHMFAST_INLINE Complex operator()(Complex z) const { return z; }
};

template <bool Inverse, int Width, class Turn, class Put>
SHMFAST_INLINE void butterfly4(Points<Width> in, int first, int quarter, Turn turn1, Turn turn2,
                               Turn turn3, const Put& put) {
  SHMFAST_UNROLL
  for (int lane = 0; lane < Width / 2; lane += kLanes) {
    const int at = first + lane;
    const Complex a = in.get(at), b = in.get(at + quarter), c = in.get(at + 2 * quarter),
                  d = in.get(at + 3 * quarter);
    if constexpr (Inverse) {
      const Complex y2 = turn2(b), y1 = turn1(c), y3 = turn3(d);
      put(at, (a + y2) + (y1 + y3));
      put(at + 2 * quarter, (a + y2) - (y1 + y3));
      put(at + quarter, (a - y2).plus_i(y1 - y3));
      put(at + 3 * quarter, (a - y2).minus_i(y1 - y3));
    } else {
      put(at, (a + c) + (b + d));
      put(at + quarter, turn2((a + c) - (b + d)));
      put(at + 2 * quarter, turn1((a - c).minus_i(b - d)));
      put(at + 3 * quarter, turn3((a - c).plus_i(b - d)));
    }
  }
}

struct Nothing {
  SHMFAST_INLINE void operator()() const {}
};

// One radix-4 stage on each run of `length` among `count` points; put(offset, z) takes the results.
// between() is called after each butterfly.
template <bool Inverse, int Width, class Put, class Between>
SHMFAST_INLINE void radix4(Roots roots, Points<Width> in, int count, int length, const Put& put,
                           const Between& between) {
  using Turn = Twiddle<Inverse>;
  const int quarter = length / 4 * Width, turn = roots.count / length;
  for (int run = 0; run < count * Width; run += length * Width) {
    butterfly4<Inverse>(in, run, quarter, NoTwiddle{}, NoTwiddle{}, NoTwiddle{}, put);
    between();
    for (int j = 1; j < length / 4; ++j) {
      butterfly4<Inverse>(in, run + j * Width, quarter, Turn(roots, j * turn),
                          Turn(roots, 2 * j * turn), Turn(roots, 3 * j * turn), put);
      between();
    }
  }
}

// The DFT of 2, 3 or 5 points, in place. The inverse one is unscaled.
template <bool Inverse, int Radix>
SHMFAST_INLINE void small_dft(Complex (&z)[Radix]) {
  // Frequencies k and -k share their sum of cosines and their sum of sines.
  const auto set_pair = [&](int k, Complex cosines, Complex sines) SHMFAST_LAMBDA {
    z[Inverse ? k : Radix - k] = cosines.plus_i(sines);
    z[Inverse ? Radix - k : k] = cosines.minus_i(sines);
  };
  const Complex first = z[0];
  if constexpr (Radix == 2) {
    z[0] = first + z[1], z[1] = first - z[1];
  } else if constexpr (Radix == 3) {
    const Complex sum = z[1] + z[2];
    z[0] = first + sum;
    set_pair(1, first.plus_times(sum, -0.5f), (z[1] - z[2]).times(0.866025404f));
  } else {
    // Of one and of two fifths of a turn.
    constexpr float kCos1 = 0.309016994f, kCos2 = -0.809016994f;
    constexpr float kSin1 = 0.951056516f, kSin2 = 0.587785252f;
    const Complex sum1 = z[1] + z[4], sum2 = z[2] + z[3], odd1 = z[1] - z[4], odd2 = z[2] - z[3];
    z[0] = first + (sum1 + sum2);
    set_pair(1, first.plus_times(sum1, kCos1).plus_times(sum2, kCos2),
             odd1.times(kSin1).plus_times(odd2, kSin2));
    set_pair(2, first.plus_times(sum1, kCos2).plus_times(sum2, kCos1),
             odd1.times(kSin2).plus_times(odd2, -kSin1));
  }
}

// turn(n) gives the twiddle of point n.
template <bool Inverse, int Radix, int Width, class Turn>
SHMFAST_INLINE void small_butterfly(Points<Width> points, int first, int step, const Turn& turn) {
  SHMFAST_UNROLL
  for (int lane = 0; lane < Width / 2; lane += kLanes) {
    const int at = first + lane;
    Complex z[Radix];
    SHMFAST_UNROLL
    for (int n = 0; n < Radix; ++n) {
      z[n] = points.get(at + n * step);
      if (Inverse && n > 0) z[n] = turn(n)(z[n]);
    }
    small_dft<Inverse>(z);
    SHMFAST_UNROLL
    for (int n = 0; n < Radix; ++n) points(at + n * step, Inverse || n == 0 ? z[n] : turn(n)(z[n]));
  }
}

// One stage of radix 2, 3 or 5 on each run of `length` among `count` points, in place.
template <bool Inverse, int Radix, int Width>
void small_radix(Roots roots, Points<Width> points, int count, int length) {
  const int step = length / Radix * Width, turn = roots.count / length;
  for (int run = 0; run < count * Width; run += length * Width) {
    small_butterfly<Inverse, Radix>(points, run, step,
                                    [](int) SHMFAST_LAMBDA { return NoTwiddle{}; });
    for (int j = 1; j < length / Radix; ++j) {
      small_butterfly<Inverse, Radix>(points, run + j * Width, step, [&](int n) SHMFAST_LAMBDA {
        return Twiddle<Inverse>(roots, n * j * turn);
      });
    }
  }
}

// kEven leaves runs of the length's odd factor to be transformed: after the stages, or before them
// in an inverse. kAll needs a length with no prime factor above 5.
enum class Factors { kEven, kAll };

// The stages for those factors on each run of `length` among `count` points, in place.
template <bool Inverse, Factors Which, int Width, class Between = Nothing>
void fft_stages(Roots roots, Points<Width> points, int count, int length, Between&& between = {}) {
  if (Which == Factors::kEven ? length % 2 : length == 1) return;
  // Depth first: each part is finished while it is still in the cache.
  constexpr int kInL1 = 4096 / Width;  // 16 KB
  const int radix = first_radix(length), part = larger(1, kInL1 / length) * length;
  for (int first = 0; first < count; first += part) {
    const Points<Width> at{points.data + first * Width};
    const int in_part = smaller(part, count - first);
    if (Inverse) fft_stages<Inverse, Which>(roots, at, in_part, length / radix, between);
    if (radix == 4) {
      auto in_registers = between;
      radix4<Inverse>(roots, at, in_part, length, at, [&]() SHMFAST_LAMBDA { in_registers(); });
      between = in_registers;
    }
    if (radix == 2) small_radix<Inverse, 2>(roots, at, in_part, length);
    if constexpr (Which == Factors::kAll) {
      if (radix == 3) small_radix<Inverse, 3>(roots, at, in_part, length);
      if (radix == 5) small_radix<Inverse, 5>(roots, at, in_part, length);
    }
    if (!Inverse) fft_stages<Inverse, Which>(roots, at, in_part, length / radix, between);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
