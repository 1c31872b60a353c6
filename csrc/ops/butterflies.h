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

template <bool Inverse, int Width, class Turn>
SHMFAST_INLINE void butterfly2(Points<Width> points, int first, int half, Turn turn) {
  SHMFAST_UNROLL
  for (int lane = 0; lane < Width / 2; lane += kLanes) {
    const int at = first + lane;
    const Complex a = points.get(at), b = points.get(at + half);
    points(at, Inverse ? a + turn(b) : a + b);
    points(at + half, Inverse ? a - turn(b) : turn(a - b));
  }
}

template <bool Inverse, int Width>
SHMFAST_INLINE void radix2(Roots roots, Points<Width> points, int count, int length) {
  const int half = length / 2 * Width, turn = roots.count / length;
  for (int run = 0; run < count * Width; run += length * Width) {
    butterfly2<Inverse>(points, run, half, NoTwiddle{});
    for (int j = 1; j < length / 2; ++j) {
      butterfly2<Inverse>(points, run + j * Width, half, Twiddle<Inverse>(roots, j * turn));
    }
  }
}

// All the stages of 4 and 2 on each run of `length` among `count` points, in place. That leaves
// runs of length's odd factor to be transformed: after this, or before it in an inverse.
template <bool Inverse, int Width, class Between = Nothing>
void even_stages(Roots roots, Points<Width> points, int count, int length, Between&& between = {}) {
  if (length % 2) return;
  if (length % 4) return radix2<Inverse>(roots, points, count, length);
  // Depth first: each part is finished while it is still in the cache.
  constexpr int kInL1 = 4096 / Width;  // 16 KB
  const int part = larger(1, kInL1 / length) * length;
  for (int first = 0; first < count; first += part) {
    const Points<Width> at{points.data + first * Width};
    const int in_part = smaller(part, count - first);
    if (Inverse) even_stages<Inverse>(roots, at, in_part, length / 4, between);
    auto in_registers = between;
    radix4<Inverse>(roots, at, in_part, length, at, [&]() SHMFAST_LAMBDA { in_registers(); });
    between = in_registers;
    if (!Inverse) even_stages<Inverse>(roots, at, in_part, length / 4, between);
  }
}

}  // namespace shmfast::SHMFAST_TARGET
