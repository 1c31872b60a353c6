// Several vectors that go through the same arithmetic in step.
//
// A polynomial is one long chain of dependent instructions. Interleaving a few chains keeps the
// FMA pipes busy, where the CPU's own reordering does not reach far enough.
#pragma once

#include "simd/vec.h"

namespace shmfast::SHMFAST_TARGET {

template <int N>
struct Pack {
  static constexpr int kSize = N;
  Vec v[N];

  template <class Make>
  static SHMFAST_INLINE Pack of(const Make& make) {
    Pack result;
    SHMFAST_UNROLL
    for (int i = 0; i < N; ++i) result.v[i] = make(i);
    return result;
  }
  static SHMFAST_INLINE Pack all(float x) {
    return of([&](int) SHMFAST_LAMBDA { return splat(x); });
  }
  // From vectors that lie `stride` floats apart.
  static SHMFAST_INLINE Pack at(const float* from, ptrdiff_t stride = kLanes) {
    return of([&](int i) SHMFAST_LAMBDA { return load(from + i * stride); });
  }
};

template <int N>
SHMFAST_INLINE void store(float* to, const Pack<N>& x, ptrdiff_t stride = kLanes) {
  SHMFAST_UNROLL
  for (int i = 0; i < N; ++i) store(to + i * stride, x.v[i]);
}

#define SHMFAST_PACK_BINARY(name, expression)                             \
  template <int N>                                                        \
  SHMFAST_INLINE Pack<N> name(const Pack<N>& a, const Pack<N>& b) {       \
    return Pack<N>::of([&](int i) SHMFAST_LAMBDA { return expression; }); \
  }
SHMFAST_PACK_BINARY(operator+, a.v[i] + b.v[i])
SHMFAST_PACK_BINARY(operator-, a.v[i] - b.v[i])
SHMFAST_PACK_BINARY(operator*, a.v[i] * b.v[i])
SHMFAST_PACK_BINARY(operator/, a.v[i] / b.v[i])
SHMFAST_PACK_BINARY(max, max(a.v[i], b.v[i]))
SHMFAST_PACK_BINARY(min, min(a.v[i], b.v[i]))
#undef SHMFAST_PACK_BINARY

template <int N>
SHMFAST_INLINE Pack<N> fma(const Pack<N>& a, const Pack<N>& b, const Pack<N>& c) {
  return Pack<N>::of([&](int i) SHMFAST_LAMBDA { return fma(a.v[i], b.v[i], c.v[i]); });
}

template <int Count, int N>
SHMFAST_INLINE Pack<N> join_sums(const Pack<N>& a, const Pack<N>& b) {
  return Pack<N>::of([&](int i) SHMFAST_LAMBDA { return join_sums<Count>(a.v[i], b.v[i]); });
}

template <int N>
SHMFAST_INLINE Vec sum_vectors(const Pack<N>& x) {
  Vec even = x.v[0], odd = x.v[1];
  static_assert(N % 2 == 0);
  SHMFAST_UNROLL
  for (int i = 2; i < N; i += 2) even += x.v[i], odd += x.v[i + 1];
  return even + odd;
}

template <int N>
SHMFAST_INLINE float sum_lanes(const Pack<N>& x) {
  return sum_lanes(sum_vectors(x));
}

template <int N>
SHMFAST_INLINE float max_lane(const Pack<N>& x) {
  Vec largest = x.v[0];
  for (int i = 1; i < N; ++i) largest = max(largest, x.v[i]);
  float result = largest[0];
  for (int i = 1; i < kLanes; ++i) result = largest[i] > result ? largest[i] : result;
  return result;
}

template <int N>
SHMFAST_INLINE Pack<N> abs(const Pack<N>& x) {
  return Pack<N>::of([&](int i) SHMFAST_LAMBDA { return (Vec)((Bits)x.v[i] & 0x7fffffffu); });
}

// Its lanes add up to the dot product.
template <int N>
SHMFAST_INLINE Vec sum_products(const Pack<N>& a, const Pack<N>& b) {
  Vec sum = a.v[0] * b.v[0];
  SHMFAST_UNROLL
  for (int i = 1; i < N; ++i) sum = fma(a.v[i], b.v[i], sum);
  return sum;
}

}  // namespace shmfast::SHMFAST_TARGET
