// Vectors of float64, as wide as those of vec.h.
#pragma once

#include "simd/vec.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kDoubleLanes = kLanes / 2;
typedef double Doubles __attribute__((vector_size(8 * kDoubleLanes)));
typedef double UnalignedDoubles __attribute__((vector_size(8 * kDoubleLanes), aligned(8)));

SHMFAST_INLINE Doubles load(const double* from) {
  return *reinterpret_cast<const UnalignedDoubles*>(from);
}
SHMFAST_INLINE void store(double* to, Doubles x) { *reinterpret_cast<UnalignedDoubles*>(to) = x; }

SHMFAST_INLINE double sum_doubles(Doubles x) {
  SHMFAST_UNROLL
  for (int half = kDoubleLanes / 2; half > 0; half /= 2) {
    Doubles upper{};
    SHMFAST_UNROLL
    for (int i = 0; i < half; ++i) upper[i] = x[half + i];
    x += upper;
  }
  return x[0];
}

// Lane i is the sum of the lanes of make(i): fewer shuffles than summing each alone.
template <int First = 0, int Count = kDoubleLanes, class Make>
SHMFAST_INLINE Doubles sum_each_double(const Make& make) {
  if constexpr (Count == 1) {
    return make(First);
  } else {
    const Doubles low = sum_each_double<First, Count / 2>(make);
    const Doubles high = sum_each_double<First + Count / 2, Count / 2>(make);
    Doubles own{}, other{};
    SHMFAST_UNROLL
    for (int i = 0; i < kDoubleLanes; ++i) {
      own[i] = i & Count / 2 ? high[i] : low[i];
      other[i] = i & Count / 2 ? high[i ^ Count / 2] : low[i ^ Count / 2];
    }
    return own + other;
  }
}

}  // namespace shmfast::SHMFAST_TARGET
