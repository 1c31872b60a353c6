// Fetching memory before it is needed, behind other arithmetic.
#pragma once

#include "simd/vec.h"

namespace shmfast::SHMFAST_TARGET {

constexpr int kLineFloats = 16;

// Starts loading `floats` floats into L2, from `offset` floats after `base`. This never faults, so
// it may reach past the end of an array.
SHMFAST_INLINE void prefetch(const float* base, ptrdiff_t offset, int floats) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(base) + offset * sizeof(float);
  for (int i = 0; i < floats; i += kLineFloats) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + i * sizeof(float)), 0, 2);
  }
}

// Memory that a later step needs. A kernel fetches a little at a time, spread over its own work.
struct Ahead {
  const float* base = nullptr;
  ptrdiff_t offset = 0;
  int floats = 0;

  SHMFAST_INLINE int share(int parts) const {
    return round_up(divide_up(floats, parts), kLineFloats);
  }
  // Hands over the first `count` floats, or what is left, for another to fetch.
  SHMFAST_INLINE Ahead take(int count) {
    const Ahead taken{base, offset, smaller(count, floats)};
    offset += count, floats -= count;
    return taken;
  }
  SHMFAST_INLINE void fetch(int count) {
    prefetch(base, offset, count);
    offset += count, floats -= count;
  }
};

}  // namespace shmfast::SHMFAST_TARGET
